import json
import runpy
import shutil
import tomllib
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

ROOT = Path(__file__).parents[2]
RUNNER = runpy.run_path(str(ROOT / "benchmarks" / "conformance.py"))
LIST = '''
format = 1
[examples]
good = "npu1 a folder/copy.py"
bad = """
npu2 a folder/silent.py
npu1,npu2 test/xrt/gone.py --size 4
"""
[parse]
Dialect = "gemm"
[runner]
stranded_data = { function = "main" }
size_mismatch = { function = "main", refused = "size-mismatch" }
'''.replace("a folder", "'a folder'")
PORTS = {way: {"count": 4, "bytes_per_second": 4e9} for way in ("inbound", "outbound")}
TILES = {"count": [4, 1], "memory": {"bytes": 65536}, "ports": PORTS}
UNITS = {"count": [4, 1], "memory": {"bytes": 524288}, "ports": PORTS, "tiles": TILES}


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "checkout"
    examples, parse, runner = (
        root / name
        for name in ("programming_examples/a folder", "mlir/test/Dialect", "mlir/test/Util/Runner")
    )
    for folder in (examples, parse, runner):
        folder.mkdir(parents=True)
    (examples / "copy.py").write_text(
        "open('litter', 'w').close()\n" + (ROOT / "programs" / "tiled_copy.py").read_text()
    )
    (examples / "silent.py").write_text("print('PASS!')")
    for name, folder in (("gemm", parse), ("stranded_data", runner), ("size_mismatch", runner)):
        shutil.copy(ROOT / "tests" / "cases" / f"{name}.mlir", folder)
    (runner / "arch.json").write_text(json.dumps({"clock": 10**9, "dus": UNITS, "noc": PORTS}))
    (tmp_path / "list.toml").write_text(LIST)
    return root


def conform(checkout, *words):
    options = ["--list", str(checkout.parent / "list.toml")]
    return CliRunner().invoke(RUNNER["main"], [str(checkout), *options, *words])


def test_it_counts_by_group_gives_reasons_and_leaves_the_checkout_clean(checkout, tmp_path):
    before = sorted(checkout.rglob("*"))
    outcome = conform(checkout, "--jobs", "2", "--json", str(tmp_path / "out.json"))
    assert outcome.exit_code == 1
    assert outcome.output.splitlines()[-4:] == [
        "good: 1 of 1 hold",
        "bad: 0 of 3 hold",
        "parse: 1 of 1 hold",
        "runner: 2 of 2 hold (1 refused with size-mismatch, 1 warned of stranded-data)",
    ]
    assert "warning[stranded-data] stranded_data.mlir:" in outcome.output
    failures = [row["failure"] for row in json.loads((tmp_path / "out.json").read_text())["outcomes"]]
    assert list(filter(None, failures)) == [
        "nothing was simulated",
        *["the checkout has no test/xrt/gone.py"] * 2,
    ]
    assert sorted(checkout.rglob("*")) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["plain"], "no group 'plain'; choose from good, bad, parse, runner"),
        (["--only", "zebra"], "no program matches 'zebra'"),
        (["--list", __file__], "cannot read the list"),
    ],
)
def test_a_wrong_command_line_is_refused(checkout, words, message):
    outcome = conform(checkout, *words)
    assert (outcome.exit_code, message in outcome.output) == (2, True)


def test_the_docs_count_the_programs_that_the_list_has():
    listing = tomllib.loads((ROOT / "benchmarks" / "conformance.toml").read_text())
    page = (ROOT / "docs" / "compatibility.md").read_text()
    for group, count in Counter(row.group for row in RUNNER["read_rows"](listing)).items():
        assert f" of {count} |" in next(line for line in page.splitlines() if line.startswith(f"| `{group}`"))
