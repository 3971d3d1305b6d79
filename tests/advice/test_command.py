"""What `herdsim advise` takes, and what it says of gains that cannot be trusted or cannot be had."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import herdsim
from herdsim.advice import examine, trials
from herdsim.advice.report import ADVICE_FORMAT
from herdsim.advice.subject import Subject
from herdsim.simulator.kernels import registry
from support.command import herdsim_command

AIR, IRON = (Path(__file__).parent / "designs" / f"{name}_faults.py" for name in ("air", "iron"))
COPY = """
func.func @copy(%in: WHOLE, %out: WHOLE) {
  %one = arith.constant 1 : index
  air.herd tile (%x, %y) in (%w = %one, %h = %one) args(%from = %in, %to = %out) : WHOLE, WHOLE {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %rows = arith.constant ROWS : index
    scf.for %row = %c0 to %rows step %c1 {
      %a = memref.alloc() : memref<WIDTHxi32, 2>
      air.dma_memcpy_nd (%a[] [] [], %from[%row, 0] [1, WIDTH] [WIDTH, 1]) : (memref<WIDTHxi32, 2>, WHOLE)
      BODY
      air.dma_memcpy_nd (%to[%row, 0] [1, WIDTH] [WIDTH, 1], %a[] [] []) : (WHOLE, memref<WIDTHxi32, 2>)
      memref.dealloc %a : memref<WIDTHxi32, 2>
    } {air.disable_ping_pong}
  }
  return
}
"""
SPIN = """
      %word = memref.load %a[%c0] : memref<WIDTHxi32, 2>
      %trips = arith.index_cast %word : i32 to index
      scf.for %i = %c0 to %trips step %c1 { memref.store %word, %a[%i] : memref<WIDTHxi32, 2> }
"""


def copy(rows, width, body=""):
    return (
        COPY.replace("BODY", body)
        .replace("WHOLE", "memref<ROWSxWIDTHxi32>")
        .replace("ROWS", str(rows))
        .replace("WIDTH", str(width))
    )


def advise(folder, *words):
    done = herdsim_command("advise", "--json", folder / "advice.json", *words)
    assert done.exit_code == 0, done.output
    return done.stdout, json.loads((folder / "advice.json").read_text())


def test_the_text_gives_the_line_the_gain_and_the_way(tmp_path):
    (path := tmp_path / "copy.mlir").write_text(copy(101, 4096))
    text, report = advise(tmp_path, path)
    first, design = report["advice"][0], report["designs"][0]
    assert (report["kind"], report["format"]) == ("herdsim advice", ADVICE_FORMAT)
    assert design["cycles"] == herdsim.run(path).cycles
    assert "      9 | %a = memref.alloc()" in text
    assert f"   gain   {first['gain_cycles']:,} cycles, {first['gain_share']:.0%} of the latency" in text
    assert "Script:" not in text
    assert "   how    Remove air.disable_ping_pong at line 8." in text
    assert [entry["kind"] for entry in report["advice"]].count("second-buffer") == 0


def test_a_gain_within_the_expected_error_is_a_tie():
    advice = herdsim.advise(copy(3, 512))
    entries = advice.to_dict()["advice"]
    assert entries
    assert all(e["verdict"] == "tie" and 0 < e["gain_cycles"] <= e["margin_cycles"] for e in entries)
    assert "No change that herdsim tried gains more than the expected error.\nTie: " in str(advice)


def test_a_second_buffer_that_does_not_fit_is_not_advised():
    advice = herdsim.advise(copy(31, 8192))
    (entry,) = (
        entry for entry in advice.to_dict()["advice"] if entry["kind"] in ("second-buffer", "ping-pong")
    )
    assert (entry["verdict"], entry["obstacle"]) == (
        "blocked",
        "core (0, 2) needs 66,560 bytes and has 65,536",
    )
    assert "\nBlocked: " in str(advice)


def test_a_bound_is_worded_as_one(tmp_path):
    text, _ = advise(tmp_path, AIR, "--timing-only", "--", "reread", 1)
    assert "read W from DRAM once" in text
    assert re.search(r"   bound  [\d,]+ cycles if this cost were gone, ", text)
    assert "is read 16 times" in text


def test_a_saved_program_gets_the_changes_that_need_no_compiler(tmp_path):
    herdsim.compile(copy(101, 4096)).save(tmp_path / "copy.json")
    text, report = advise(tmp_path, tmp_path / "copy.json")
    from_source = herdsim.advise(copy(101, 4096)).to_dict()["advice"][0]
    assert report["advice"][0]["kind"] == "second-buffer"
    assert report["advice"][0]["gain_cycles"] == from_source["gain_cycles"]
    assert "cannot be compiled again" in " ".join(text.split())


def test_a_design_that_its_data_steers_is_simulated_with_the_data():
    source, given = copy(41, 2048, SPIN), np.full((41, 2048), 9, np.int32)
    report = herdsim.advise(source, given).to_dict()
    mended = herdsim.run(source.replace("{air.disable_ping_pong}", ""), given)
    assert not report["designs"][0]["timing_only"]
    assert report["designs"][0]["cycles"] - report["advice"][0]["gain_cycles"] == mended.cycles


def test_the_data_is_that_of_the_dispatch_though_the_script_reuses_its_array(tmp_path):
    (script := tmp_path / "reuses.py").write_text(
        "import herdsim, numpy as np\ngiven = np.full((9, 256), 200, np.int32)\n"
        f"print(herdsim.run({copy(9, 256, SPIN)!r}, given).cycles)\ngiven[:] = 1"
    )
    text, report = advise(tmp_path, script)
    assert report["designs"][0]["cycles"] == int(text.split()[0])


def test_a_dispatch_that_fails_on_a_fresh_device_is_refused_and_not_blamed():
    program, too_far = herdsim.compile(copy(2, 64, SPIN)), np.full((2, 64), 65, np.int32)
    subject = Subject(program, None, (too_far,), registry.current(), 1, 1, 1)
    with pytest.raises(
        herdsim.HerdsimError, match="longest dispatch of copy does not run by itself"
    ) as caught:
        examine([subject])
    assert caught.value.diagnostic.code == "unsupported"


def test_of_several_designs_the_one_that_runs_often_comes_first(tmp_path):
    script = tmp_path / "many.py"
    runs = [(copy(61, 4096).replace("@copy", "@once"), 1), (copy(41, 4096).replace("@copy", "@often"), 3)]
    runs += [(copy(rows, 64), 1) for rows in (1, 2)]
    script.write_text(f"import herdsim\nfor text, n in {runs!r}:\n    for _ in range(n): herdsim.run(text)")
    text, report = advise(tmp_path, script)
    assert [(design["name"], design["dispatches"]) for design in report["designs"][:2]] == [
        ("often", 3),
        ("once", 1),
    ]
    assert (report["advice"][0]["design"], report["designs_passed_over"]) == ("often", 1)
    assert "of the latency of often" in text


def test_a_script_that_keeps_changing_design_is_told_what_that_costs(tmp_path):
    texts = [copy(1, 64), copy(2, 64)]
    (script := tmp_path / "turns.py").write_text(
        f"import herdsim\nfor text in 3 * {texts!r}: herdsim.run(text)"
    )
    text, report = advise(tmp_path, script)
    assert report["total"]["design_changes"] == 5
    assert f"\nScript: changes of design take {report['total']['design_changes_us']:,.0f} us" in text


def test_the_simulations_are_bounded(tmp_path):
    text, report = advise(tmp_path, AIR, "--timing-only", "--simulations", 1, "--", "aliasing", 1)
    assert report["designs"][0]["simulations"] == 1
    assert report["designs"][0]["untried"] > 0
    assert "give --simulations more than 1." in " ".join(text.split())


def test_a_design_that_is_slow_to_simulate_gets_few_changes_unless_more_are_asked_for(tmp_path, monkeypatch):
    now, simulate = [0], trials.simulate

    def slowly(*arguments, **options):
        result = simulate(*arguments, **options)
        now[0] += 60
        return result

    monkeypatch.setattr(trials, "simulate", slowly)
    monkeypatch.setattr(trials, "process_time", lambda: now[0])
    text, report = advise(tmp_path, AIR, "--timing-only", "--", "aliasing", 1)
    assert (report["designs"][0]["simulations"], report["designs"][0]["cut_short"]) == (3, True)
    assert report["advice"][0]["kind"] == "no-aliasing"
    assert "The search stopped early" in " ".join(text.split())
    _, report = advise(tmp_path, AIR, "--timing-only", "--simulations", 40, "--", "aliasing", 1)
    assert not report["designs"][0]["cut_short"]


def test_a_simulation_that_overruns_the_time_is_dropped(monkeypatch):
    now, simulate = [0], trials.simulate

    def with_a_clock(*arguments, on_progress, **options):
        """The baseline is quick, and the time runs out once the first change has begun."""
        if arguments[0].buffers[-1].copies > 1:
            now[0] += 100
            on_progress(None)
        return simulate(*arguments, **options)

    monkeypatch.setattr(trials, "simulate", with_a_clock)
    monkeypatch.setattr(trials, "process_time", lambda: now[0])
    report = herdsim.advise(copy(101, 4096)).to_dict()
    assert (report["advice"], report["designs"][0]["cut_short"]) == ([], True)


def test_the_report_does_not_replace_a_source_that_the_script_builds(tmp_path):
    (kernel := tmp_path / "kernel.cc").write_text("// mine")
    done = herdsim_command("advise", AIR, "--json", kernel)
    assert (done.exit_code, kernel.read_text()) == (2, "// mine")
    assert "would overwrite a source file" in done.stderr


def test_a_program_that_fails_gets_its_error_and_no_advice(tmp_path):
    (path := tmp_path / "large.mlir").write_text(copy(1, 20000))
    (script := tmp_path / "wrong.py").write_text(
        f"import herdsim\nherdsim.run({copy(9, 64)!r})\nassert False"
    )
    for program, code in ((path, "out-of-memory"), (script, "script")):
        done = herdsim_command("advise", program, "--json", tmp_path / "advice.json")
        assert (done.exit_code, done.stdout) == (1, "")
        assert f"error[{code}]" in done.stderr
    assert not (tmp_path / "advice.json").exists()


@pytest.mark.parametrize(
    "words", [("missing.mlir",), (AIR, "--json", AIR), ("--exec", "--without", "overlap", "--", "true")]
)
def test_bad_input_is_refused(words):
    done = herdsim_command("advise", *words)
    assert done.exit_code == 2
    assert "error[input]" in done.stderr


def test_a_script_that_runs_nothing_is_told_so(tmp_path):
    (script := tmp_path / "idle.py").write_text("pass")
    done = herdsim_command("advise", script)
    assert (done.exit_code, done.output) == (0, "Nothing ran on the device, so there is no advice.\n")


def test_a_project_that_compiles_in_one_process_and_runs_in_another(tmp_path):
    (tmp_path / "build.py").write_text(
        f"import runpy, sys\nsys.argv[1:] = 'depth_one', '1'\nprint(runpy.run_path({str(IRON)!r})['module'])"
    )
    (tmp_path / "host.py").write_text(
        "import aie.iron as iron, herdsim, numpy as np\n"
        "from aie.utils import DefaultNPURuntime, NPUKernel\n"
        "herdsim.kernel('work', cycles=lambda a, c, n: n)(lambda a, c, n: np.copyto(c, a))\n"
        "handle = DefaultNPURuntime.load(NPUKernel('final.xclbin', 'insts.bin'))\n"
        "DefaultNPURuntime.run(handle, [iron.zeros(128 * 1024, dtype=np.int32) for _ in range(2)])\n"
    )
    steps = (
        "python build.py > aie.mlir && aiecc --aie-generate-xclbin --xclbin-name=final.xclbin "
        "--aie-generate-npu-insts --npu-insts-name=insts.bin aie.mlir && python host.py"
    )
    words = [
        sys.executable,
        "-m",
        "herdsim",
        "advise",
        "--exec",
        "--json",
        "advice.json",
        "--",
        "sh",
        "-c",
        steps,
    ]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first = json.loads((tmp_path / "advice.json").read_text())["advice"][0]
    assert first["kind"] == "deeper-fifo"
    assert "Write depth=2." in done.stdout


def test_one_design_in_two_sizes_gets_its_advice_once(tmp_path):
    (script := tmp_path / "sizes.py").write_text(
        f"import runpy, sys\nfor size in '12':\n    sys.argv[1:] = 'no_ping_pong', size\n"
        f"    runpy.run_path({str(AIR)!r})"
    )
    text, report = advise(tmp_path, script, "--timing-only")
    assert [entry["kind"] for entry in report["advice"]].count("ping-pong") == 2
    assert text.count("let the compiler give") == 1


def test_a_free_line_keeps_what_steers_the_loops():
    """The product is the loop's bound, so leaving it out would leave out the loop."""
    body = """
      %many = arith.muli %rows, %rows : index
      scf.for %i = %c0 to %many step %c1 {
        %word = memref.load %a[%i] : memref<WIDTHxi32, 2>
        %third = arith.divsi %word, %word : i32
        memref.store %third, %a[%i] : memref<WIDTHxi32, 2>
      }
    """
    source = copy(31, 1024, body)
    ones = np.ones((31, 1024), np.int32)
    report = herdsim.advise(source, ones).to_dict()
    (bound,) = (entry for entry in report["advice"] if entry["kind"] in ("free-line", "main-work"))
    mended = herdsim.run(
        source.replace("memref.store %third", "memref.store %word").replace("divsi", "addi"), ones
    )
    assert "divsi" in source.split("\n")[bound["line"] - 1]
    assert bound["gain_cycles"] == pytest.approx(report["designs"][0]["cycles"] - mended.cycles, rel=0.05)
