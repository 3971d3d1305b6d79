import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from herdsim.cli import cli
from herdsim.sweep import pool
from support.binaries import compiled
from support.sweeps import invoke, rows_of, write_script

MLIR = """
func.func @load(%in: memref<4096xi32>) {
  %c1 = arith.constant 1 : index
  air.herd @core tile (%x, %y) in (%sx=%c1, %sy=%c1) args(%source=%in) : memref<4096xi32> {
    %buffer = memref.alloc() : memref<4096xi32, 2>
    air.dma_memcpy_nd (%buffer[] [] [], %source[] [] []) : (memref<4096xi32, 2>, memref<4096xi32>)
    memref.dealloc %buffer : memref<4096xi32, 2>
  }
  return
}
"""

ENDINGS = """
if args.do == "mismatch": error = 1
if args.do == "assert": assert False, "the tile must divide n"
if args.do == "exit": print("needs a compiler"); sys.exit(1)
if args.do == "nothing": sys.exit(0)
if args.do == "raise": 1 / 0
if args.do == "greedy": np.ones(1 << 58)
if args.do == "hard": os._exit(0)
if args.do == "kill": os.kill(os.getpid(), signal.SIGKILL)
if args.do == "kill-worker": os.kill(os.getppid(), signal.SIGKILL); os._exit(1)
if args.do == "big": args.tile = args.n = 1 << 16
if args.do == "own-check": copy(); sys.exit("my check failed")
if args.do == "ask": input()
"""


def test_a_grid_of_flags_and_fields_agrees_with_single_runs():
    script = write_script(".", "assert args.shape == [8, 2]")
    rows = rows_of(
        script, "--flag", "tile=64,512", "--flag", "shape=8 2", "--switch", "twice", "--field", "clock_hz=1e9,2e9",
        "--device", "npu1", "--", "--n", 2048,
    )  # fmt: skip
    assert [row["rank"] for row in rows.values()] == list(range(1, 9))
    row = rows["512 8 2 off 1e9"]
    assert row["arguments"] == ["--n", "2048", "--tile", "512", "--shape", "8", "2"]
    CliRunner().invoke(
        cli, ["run", str(script), "--device", "npu1", "--json", "one.json", "--", *row["arguments"]]
    )
    (single,) = json.loads(Path("one.json").read_text())["runs"]
    assert (row["cycles"], row["checked"], row["dram_bytes"]) == (single["cycles"], True, 2 * 2048 * 4)
    assert row["memory_bytes"] == sum(use["reserved_bytes"] for use in single["memory"])
    assert rows["512 8 2 on 1e9"]["cycles"] == 2 * row["cycles"]
    assert rows["512 8 2 off 2e9"]["latency_us"] == pytest.approx(
        single["dispatch_us"] + row["cycles"] / 2000
    )


def test_a_point_states_the_error_of_its_total_with_the_changes_of_design():
    script = write_script(".", "copy(128)\ncopy(64)")
    (row,) = rows_of(script, "--flag", "tile=256").values()
    CliRunner().invoke(cli, ["run", str(script), "--json", "one.json"])
    assert (
        row["expected_error"] == json.loads(Path("one.json").read_text())["total"]["expected_error"]["text"]
    )
    assert "most of all from changes of design" in row["expected_error"]


@pytest.mark.skipif(not pool.CAN_FORK, reason="one point kills the process that it was forked from")
def test_every_ending_is_a_row_with_its_reason():
    expected = {
        "mismatch": ("wrong", "1,024 of 1,024 elements"),
        "own-check": ("wrong", "my check failed"),
        "assert": ("refused", "the tile must divide n (copy_tiles.py:"),
        "exit": ("refused", "needs a compiler"),
        "nothing": ("refused", "without running a program"),
        "big": ("refused", "L1"),
        "raise": ("crashed", "ZeroDivisionError"),
        "greedy": ("crashed", "ran out of memory"),
        "ask": ("crashed", "EOFError"),
        "hard": ("crashed", "ended early with status 0"),
        "kill": ("crashed", "SIGKILL"),
        "kill-worker": ("crashed", "SIGKILL"),
        "fine": ("ok", ""),
    }
    rows = rows_of(write_script(".", ENDINGS), "--flag", f"do={','.join(expected)}", "-j", 1)
    for point, (status, reason) in expected.items():
        assert rows[point]["status"] == status
        assert reason in rows[point]["reason"]
    assert [
        point for point, row in rows.items() if row["rank"] or row["best_trade_off"] or row["cycles"]
    ] == ["fine"]


def test_a_timeout_is_a_row_and_the_sweep_fails_if_nothing_ran():
    Path("slow.py").write_text("while True: pass")
    result = invoke("slow.py", "--flag", "a=1,2", "--timeout", 0.1, "-j", 1)
    assert (result.exit_code, result.output.count("still running after 0.1 s")) == (1, 2)


def test_timing_only_rows_say_that_they_were_not_checked():
    result = invoke(write_script(".", "error = 1; print('PASS!')"), "--flag", "tile=64", "--timing-only")
    assert result.exit_code == 0
    assert "not checked" in result.output
    assert "passed" not in result.output


@pytest.mark.parametrize("fork", sorted({False, pool.CAN_FORK}))
def test_points_share_neither_state_nor_files(fork, monkeypatch):
    monkeypatch.setattr(pool, "CAN_FORK", fork)
    Path("project/build").mkdir(parents=True)
    Path("above.txt").write_text("above")
    Path("project/build/log.txt").write_text("mine")
    monkeypatch.chdir("project")
    script = write_script(
        ".",
        """
assert not hasattr(np, "mark") and "MARK" not in os.environ and not os.path.exists("new.txt")
assert open("build/log.txt").read() == "mine" and open("../above.txt").read() == "above"
np.mark = os.environ["MARK"] = "set"
for name in ("new.txt", "build/log.txt"):
    with open(name, "a") as file:
        file.write("!")
assert open("build/log.txt").read() == "mine!"
import shutil; shutil.rmtree("build")
if args.do == "hard": os._exit(7)
""",
    )
    rows = rows_of(script, "--flag", "do=hard,fine", "-j", 1)
    assert (rows["fine"]["status"], rows["hard"]["reason"]) == ("ok", "the process ended early with status 7")
    assert Path("build/log.txt").read_text() == "mine"
    assert not os.path.exists("new.txt")


def test_mlir_over_devices_and_fields():
    Path("load.mlir").write_text(MLIR)
    rows = rows_of(
        "load.mlir", "--device", "npu1", "--device", "npu2", "--field", "streams.bytes_per_cycle=1,2,-1"
    )
    assert rows["npu1 1"]["cycles"] > 4096 * 4 > rows["npu1 2"]["cycles"]
    assert (rows["npu2 2"]["rank"], rows["npu2 2"]["checked"]) == (1, False)
    assert rows["npu2 -1"]["status"] == "refused"
    assert "streams.bytes_per_cycle is -1" in rows["npu2 -1"]["reason"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("s.py", "nothing to sweep"),
        ("absent.py --flag a=1", "cannot read"),
        ("s.py --flag a=1 --switch a", "swept twice"),
        ("s.py --field clock_hs=1", "did you mean clock_hz"),
        ("s.py --device npu1 --device npu9", "unknown device"),
        ("s.py --flag a=1 --plot a.bmp", "has to end in"),
        ("s.py --flag a=1 --csv s.py", "overwrite an input"),
        ("s.py --flag a=1 --csv a --json a", "another output"),
        ("s.py --flag a=1 --csv m.mlir", "left alone"),
        ("s.py --flag a=1 --journal m.mlir", "left alone"),
        ("s.py --flag a=1 --send m.mlir", "no --scheduler"),
        ("s.py --flag a=1 --scheduler=", "is empty"),
        ("m.mlir --flag a=1", "only a script has flags"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(words, message):
    files = {"s.py": "pass", "m.mlir": MLIR}
    for name, text in files.items():
        Path(name).write_text(text)
    result = invoke(*words.split())
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert {path.name: path.read_text() for path in Path().iterdir()} == files


def test_a_field_that_cannot_reach_a_compiled_file_is_not_ranked():
    compiled()
    Path("host.py").write_text(
        "from air.backend.xrt import *\n"
        "XRTBackend().load(XRTCompileArtifact('air.xclbin', 'MLIR_AIE', 'air.insts.bin'))(*np.ones((2, 64), 'i'))"
    )
    rows = rows_of("host.py", "--device", "npu2", "--field", "clock_hz=1.8e9,1e9")
    assert sorted(row["status"] for row in rows.values()) == ["ok", "refused"]
