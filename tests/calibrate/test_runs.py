import pytest

from herdsim import HerdsimError
from herdsim.calibrate.runs import read_runs


@pytest.fixture
def read(tmp_path):
    (tmp_path / "a.py").write_text("pass")

    def read(text, encoding="utf-8", **options):
        (tmp_path / "runs.csv").write_bytes(text.encode(encoding))
        return read_runs(str(tmp_path / "runs.csv"), **options)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "script,flags,latency_us\na.py,--n 4,1234.5\na.py,,80\n",
        "My board, März;;\r\n;;\r\nScript;Flags;Latency (µs)\r\na.py;--n 4;1.234,5\r\n;;\r\na.py;;80\r\n",
        'sep=,\n\nlatency [ms], program, args, note\n"1,2345", a.py, --n 4, x\n"0,080", a.py\n',
        "\tscript\tflags\tlatency\n\ta.py\t--n 4\t1\u00a0234,5 us\n\ta.py\t\t0,08 ms\n",
        "script,flags,measured_us,,\n# warm\na.py,'--n' 4,\"1,234.5\",,\na.py,,8E+01,,",
    ],
)
def test_a_spreadsheet_is_read_however_it_was_saved(read, text, encoding):
    runs = read(text, encoding)
    assert [(run.script.name, run.flags, run.kernel) for run in runs] == [
        ("a.py", ("--n", "4"), "a"),
        ("a.py", (), "a"),
    ]
    assert [run.latency_us for run in runs] == pytest.approx([1234.5, 80])


@pytest.mark.parametrize(
    ("cells", "decimal", "first"),
    [
        (["1.234", "2,5"], None, 1234),
        (["1.234", "2.5"], None, 1.234),
        (["1,234", "0,123"], None, 1.234),
        (["1,234", "1,234,567"], None, 1234),
        (["1,234", "7"], ",", 1.234),
        (["1,234", "7"], ".", 1234),
    ],
)
def test_another_row_or_the_option_settles_an_ambiguous_number(read, cells, decimal, first):
    text = "script;latency_us\n" + "".join(f"a.py;{cell}\n" for cell in cells)
    assert read(text, decimal=decimal)[0].latency_us == first


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("script;latency_us\na.py;80\na.py;1.234", 3, "could be 1.234 or 1234"),
        ("script;latency_us\na.py;1.5\na.py;2,5", 3, "not a number with '.' as the decimal mark"),
        ("script,latency_us\na.py,12,5", 2, "more cells than the header"),
        ("script,latency\na.py,12", 2, "has no unit"),
        ("script,latency_us\na.py,nan", 2, "not a number"),
        ("script,latency_us\na.py,1e999", 2, "the latency is 1e999"),
        ("script,latency_us\na.py,-3", 2, "the latency is -3"),
        ("script,latency_us\n\na.py,", 3, "no latency"),
        ("script,latency_us\nb.py,3", 2, "there is no script"),
        ("script,flags,latency_us\na.py,--x 'y,3", 2, "flags cannot be read"),
        ("script,latency_us,latency_ms\na.py,1,2", 1, "both give the latency"),
        ("script,latency_us\n", 0, "no runs"),
        ("a.py,12", 0, "no row names the columns"),
    ],
)
def test_a_doubtful_file_is_refused_at_its_line(read, text, line, words):
    with pytest.raises(HerdsimError, match=words) as refusal:
        read(text)
    assert (refusal.value.diagnostics[0].location.line, refusal.value.exit_status) == (line, 2)
