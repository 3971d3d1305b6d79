import json
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support.air_text import alloc, dma, function, in_herd
from support.command import codes, herdsim_command, run_with_report

CASES = Path(__file__).parents[1] / "cases"
GOOD = CASES / "transpose_i32.mlir"


def write(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("suffix", [".mlir", ".py", ".json"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "empty"), (b"\x7fELF\0\1\2", "binary"), (b"{ def (", "")],
)
def test_a_file_that_cannot_be_read_exits_2_with_a_report(tmp_path, suffix, content, cause):
    path = tmp_path / f"kernel{suffix}" if content is None else write(tmp_path, f"kernel{suffix}", content)
    done, report = run_with_report(tmp_path, path)
    assert (done.exit_code, report["runs"]) == (2, [])
    assert cause in report["diagnostics"][0]["message"]
    assert report["diagnostics"][0]["file"] == str(path)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nonesuch"], "segment_alloc"),
        ([GOOD, "--device", "npu9"], "unknown device 'npu9'"),
        ([GOOD, "--function", "other"], "no function 'other'"),
        ([GOOD, "--without", "nothing"], "no scheduling pass"),
        ([GOOD, "--", "--flag"], "only a script takes arguments"),
        ([GOOD, "--timing-only", "--save", "out.npz"], "needs the data"),
        ([GOOD, "--json", "missing/report.json"], "folder does not exist"),
        ([GOOD, "--json", GOOD], "overwrite an input"),
        ([GOOD, "--args", GOOD], "not an .npz file"),
        (["segment_alloc", "--save", "out.npz"], "for .mlir files"),
    ],
)
def test_a_wrong_command_line_names_the_cause(tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    done = herdsim_command("run", *words)
    assert done.exit_code == 2
    assert cause in done.stderr
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"arg0": np.zeros((4, 9), np.int32)}, "4x8xi32 (128 bytes), and got 4x9xint32"),
        ({"arg0": np.zeros((8, 4), np.int32)}, "got 8x4xint32"),
        ({"arg0": np.zeros((4, 8), np.float32)}, "got 4x8xfloat32"),
        ({"arg0": np.array(["text"])}, "holds no numbers"),
        ({"arg7": np.zeros(1)}, "'arg7' is no argument"),
    ],
)
def test_an_argument_of_the_wrong_size_or_type_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "in.npz", **arrays)
    saved = write(tmp_path, "out.npz", "earlier")
    done = herdsim_command("run", GOOD, "--args", tmp_path / "in.npz", "--save", saved)
    assert (done.exit_code, saved.read_text()) == (2, "earlier")
    assert cause in done.stderr


def test_bf16_arrays_go_in_and_come_out_whole(tmp_path):
    host, tile = "memref<8xbf16>", "memref<8xbf16, 2>"
    text = in_herd(
        alloc("p", tile) + dma("%p", tile, "%a", host) + dma("%b", host, "%p", tile), a=host, b=host
    )
    values = np.linspace(-3, 3, 8).astype(ml_dtypes.bfloat16)
    np.savez(tmp_path / "in.npz", arg0=values)
    herdsim_command(
        "run", write(tmp_path, "copy.mlir", text), "--args", tmp_path / "in.npz", "--save", tmp_path / "out"
    )
    assert np.load(tmp_path / "out")["arg1"].tobytes() == values.tobytes()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("source", [GOOD, Path(__file__).parents[2] / "programs" / "segment_alloc.py"])
def test_a_file_as_windows_saves_it_gives_the_same_run(tmp_path, source, encoding):
    comment = "# größer\n" if source.suffix == ".py" else "// größer\n"
    text = (source.read_text() + comment).replace("    ", "\t").replace("\n", "\r\n")
    (tmp_path / "my kernels").mkdir()
    path = write(tmp_path / "my kernels", f"a copy{source.suffix}", text.encode(encoding))
    copied, plain = (json.dumps(run_with_report(tmp_path, one)[1]["runs"]) for one in (path, source))
    assert copied.replace(str(path), str(source)) == plain != "[]"


def test_an_exception_in_a_script_shows_the_user_s_frames_only(tmp_path):
    script = write(tmp_path, "kernel.py", "def inner():\n    return 1 / 0\n\nprint('before')\ninner()\n")
    done, report = run_with_report(tmp_path, script)
    (found,) = report["diagnostics"]
    assert (done.exit_code, done.stdout) == (1, "before\n")
    assert (found["message"], found["line"]) == ("ZeroDivisionError: division by zero", 2)
    assert [(place["file"], place["line"]) for place in found["related"]] == [(str(script), 5)]


def test_a_script_runs_as_main_with_its_folder_its_arguments_and_the_device(tmp_path):
    write(tmp_path, "sibling_of_kernel.py", "WORD = 'found'")
    text = "import os, sys, sibling_of_kernel\n"
    text += "print(__name__, sibling_of_kernel.WORD, sys.argv[1:], os.environ['AIR_TARGET_DEVICE'])"
    done = herdsim_command(
        "run", write(tmp_path, "kernel.py", text), "--device", "npu1", "--", "--device", "x"
    )
    assert done.stdout == "__main__ found ['--device', 'x'] npu1\n"
    assert "nothing was simulated" in done.stderr
    assert "air" not in sys.modules


@pytest.mark.parametrize(
    ("ending", "status"), [("exit(0)", 0), ("exit(-1)", 1), ("exit('no')", 1), ("exit(2)", 2)]
)
def test_the_status_of_a_script(tmp_path, ending, status):
    assert (
        herdsim_command("run", write(tmp_path, "kernel.py", f"from sys import exit\n{ending}")).exit_code
        == status
    )


def test_a_name_that_is_lacking_is_unsupported(tmp_path):
    done, report = run_with_report(
        tmp_path, write(tmp_path, "kernel.py", "from air.dialects.air import warp")
    )
    assert (done.exit_code, codes(report)) == (3, ["unsupported"])


def test_strict_fails_on_warnings_and_a_budget_on_cycles(tmp_path):
    racy = CASES / "missing_token.mlir"
    assert [herdsim_command("run", racy, *strict).exit_code for strict in ([], ["--strict"])] == [0, 1]
    assert herdsim_command("run", racy, "--strict", "--no-checks").exit_code == 0
    cycles = run_with_report(tmp_path, GOOD)[1]["runs"][0]["cycles"]
    assert herdsim_command("run", GOOD, "--max-cycles", cycles).exit_code == 0
    assert codes(run_with_report(tmp_path, GOOD, "--max-cycles", cycles - 1)[1]) == ["over-budget"]


def test_several_functions_need_a_choice(tmp_path):
    path = write(tmp_path, "two.mlir", function("") + function("").replace("@main", "@second"))
    assert "main, second" in herdsim_command("run", path).stderr
    assert run_with_report(tmp_path, path, "--function", "second")[1]["runs"][0]["function"] == "second"


def test_a_stand_in_may_come_from_a_file(tmp_path):
    kernels = write(
        tmp_path,
        "kernels.py",
        "import herdsim\n@herdsim.kernel(cycles=5000)\ndef no_such_kernel(x):\n    x += 3\n",
    )
    program = CASES / "unknown_kernel.mlir"
    done, report = run_with_report(tmp_path, program, "--kernels", kernels, "--save", tmp_path / "out.npz")
    assert (done.exit_code, np.load(tmp_path / "out.npz")["arg1"].tolist()) == (0, [3] * 16)
    assert report["runs"][0]["cycles"] > 5000
    assert herdsim_command("run", program).exit_code == 3


def test_the_summary_fits_a_screen_and_the_report_has_the_contract_s_keys(tmp_path):
    done, report = run_with_report(tmp_path, "gemm", "--timing-only")
    assert len(done.stdout.splitlines()) <= 24
    assert "PASS!" not in done.stdout
    assert "not checked" in done.stdout
    (run,) = report["runs"]
    assert report["format"] == 1
    assert run["latency_us"] == pytest.approx(run["dispatch_us"] + run["cycles"] / run["clock_hz"] * 1e6)
    assert set(run["memory"][0]) >= {"tile", "level", "peak_bytes", "reserved_bytes", "capacity_bytes"}


def test_a_small_run_is_the_same_in_any_process_and_imports_nothing_heavy(tmp_path):
    code = "import sys, atexit, herdsim.cli\n"
    code += "atexit.register(lambda: print({'matplotlib', 'rich', 'dask', 'scipy'} & set(sys.modules)))\n"
    code += "herdsim.cli.main()"
    reports = []
    for seed in "12":
        words = [
            sys.executable,
            "-c",
            code,
            "run",
            CASES / "gemm_async.mlir",
            "--json",
            tmp_path / "report.json",
        ]
        done = subprocess.run(
            words, env=os.environ | {"PYTHONHASHSEED": seed}, text=True, capture_output=True
        )
        assert done.stdout.endswith("set()\n")
        reports.append(json.loads((tmp_path / "report.json").read_text()))
    assert reports[0] == reports[1]
