import json
import runpy
import shutil
from pathlib import Path

from click.testing import CliRunner

ROOT = Path(__file__).parents[2]
RUNNER = runpy.run_path(str(ROOT / "benchmarks" / "npu_tests.py"))
TESTS = {
    "runs": """// REQUIRES: ryzen_ai_npu1, peano
        // RUN: g++-13 %S/test.cpp -o host
        // RUN: %run_on_npu2% false
        // RUN: %run_on_npu1% %python %S/copy_tiles.py | grep PASS""",
    "stops": "// REQUIRES: ryzen_ai\n// RUN: echo 'an error: no luck' && false\n// RUN: true",
    "chess": "// REQUIRES: ryzen_ai, valid_xchess_license\n// RUN: false",
    "host": "// REQUIRES: ryzen_ai\n// RUN: false\n// RUN: %run_on_npu2% ./test.exe",
    "no_npu": "// REQUIRES: peano\n// RUN: false",
}


def test_each_test_of_an_npu_is_counted_under_one_kind(tmp_path):
    folder = tmp_path / "test" / "a folder"
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "programs" / "tiled_copy.py", folder / "copy_tiles.py")
    for name, text in TESTS.items():
        (folder / f"{name}.lit").write_text(text)
    done = CliRunner().invoke(RUNNER["main"], [str(tmp_path), "--json", str(tmp_path / "out.json")])
    assert done.exit_code == 1
    assert "1 of 4 hold (0 of them only compile)" in done.output
    assert "FAIL test/a folder/stops.lit: an error: no luck" in done.output
    outcomes = json.loads((tmp_path / "out.json").read_text())["outcomes"]
    assert {Path(outcome["name"]).stem: outcome["kind"] for outcome in outcomes} == {
        "runs": "holds",
        "stops": "fails: something else goes wrong",
        "chess": "not run: needs the licensed Chess compiler",
        "host": "not run: only a C++ host program checks it",
    }


def test_a_folder_without_tests_is_no_checkout(tmp_path):
    done = CliRunner().invoke(RUNNER["main"], [str(tmp_path)])
    assert done.exit_code == 2 and "has no test that requires an NPU" in done.output
