"""What a session records of a script, whatever the script does with the errors."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import herdsim
from herdsim import launcher
from herdsim.air.backend.xrt import XRTBackend
from herdsim.compiler import pipeline
from herdsim.session import Session
from support.air_text import alloc, dma, in_herd

MODULE = "func.func @main(%a: memref<4xi32>) { return }"


def session_of(tmp_path, source):
    script, session = tmp_path / "script.py", Session()
    script.write_text(source)
    launcher.execute(session, str(script))
    return session


def test_a_refusal_counts_even_if_the_script_catches_it(tmp_path):
    source = (
        "from air.backend.xrt import XRTBackend\ntry:\n    XRTBackend(warp=9)\nexcept Exception:\n    pass\n"
    )
    session = session_of(tmp_path, source)
    assert [(d.code, d.line) for d in session.diagnostics] == [("unsupported", 3)]
    assert session.exit_status == 3


def test_a_script_may_probe_for_a_name(tmp_path):
    assert session_of(tmp_path, "import air.ir\nassert not hasattr(air.ir, 'Missing')\n").exit_status == 0


@pytest.mark.parametrize("handler", ["pass", "raise"])
def test_a_fault_of_the_compiler_is_not_blamed_on_the_script(tmp_path, monkeypatch, handler):
    monkeypatch.setattr(pipeline, "inline_calls", None)
    source = f"from air.backend.xrt import XRTBackend\ntry:\n    XRTBackend().compile({MODULE!r})\n"
    (diagnostic,) = session_of(tmp_path, f"{source}except Exception:\n    {handler}\n").diagnostics
    assert (diagnostic.code, diagnostic.line) == ("internal", 3)
    assert diagnostic.message.startswith("herdsim failed with TypeError")


def test_the_outputs_that_run_test_compares_are_counted(tmp_path):
    source = "import numpy as np\nfrom air.backend.xrt_runner import XRTRunner\n"
    source += f"XRTRunner().run_test({MODULE!r}, [], [np.zeros(4, np.int32)])\n"
    assert session_of(tmp_path, source).outputs_compared == 1


def test_exhausted_memory_is_a_limit(tmp_path):
    (diagnostic,) = session_of(tmp_path, "import numpy\nnumpy.ones(1 << 58)\n").diagnostics
    assert (diagnostic.code, diagnostic.line) == ("limit", 2)


@pytest.mark.parametrize("in_session", [True, False])
def test_memory_is_flat_over_many_dispatches_and_the_report_has_them_all(in_session):
    host, tile = "memref<2000000xi32>", "memref<16xi32, 2>"
    body = (
        alloc("p", tile) + dma("%p", tile, "%a[0] [16] [1]", host) + dma("%a[16] [16] [1]", host, "%p", tile)
    )
    data = np.ones(2_000_000, np.int32)
    session = Session()
    with session.opened() if in_session else nullcontext():
        invoke = XRTBackend().compile_and_load(in_herd(body, a=host))
        tracemalloc.start()
        try:
            for _ in range(30):
                invoke(data)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 10 * data.nbytes
    runs = session.report()["runs"]
    assert not in_session or (len(runs) == 30 and runs[1] is runs[2] and runs[1] == runs[-1])


def test_herdsim_s_own_api_does_what_its_arguments_say_and_is_recorded():
    options = {"timing_only": True, "checks": False, "without": ("overlap",), "max_cycles": -1}
    with Session(herdsim.load_device("npu1"), **options).opened() as session:
        plain = herdsim.run(MODULE)
        told = herdsim.run(herdsim.compile(MODULE, device="npu2", without="overlap"), timing_only=True)
    assert [(run.program.device.name, run.timing_only) for run in (plain, told)] == [
        ("npu1", False),
        ("npu2", True),
    ]
    assert plain.arguments and plain._checked
    assert "overlap" in plain.program.passes and "overlap" not in told.program.passes
    assert len(session.runs) == 2 and {found.code for found in session.diagnostics} >= {"over-budget"}


def test_herdsim_s_own_api_says_that_it_does_not_take_a_chosen_device_file(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "npu1"\nname = "mine"\n')
    with Session(herdsim.load_device(tmp_path / "mine.toml")).opened() as session:
        assert herdsim.compile(MODULE).device.name == "npu1"
    assert [(found.severity, found.code) for found in session.diagnostics] == [("note", "device")]


def test_the_variable_chooses_the_default_device_and_a_script_may_change_it(tmp_path, monkeypatch):
    (tmp_path / "mine.toml").write_text('extends = "npu1"\nname = "mine"\n')
    monkeypatch.setenv("AIR_TARGET_DEVICE", str(tmp_path / "mine.toml"))
    with Session().opened():
        assert (herdsim.compile(MODULE).device.name, os.environ["AIR_TARGET_DEVICE"]) == ("mine", "npu1")
        os.environ["AIR_TARGET_DEVICE"] = "npu2"
        assert herdsim.compile(MODULE).device.name == "npu2"


def test_a_script_s_threads_run_under_its_session():
    with Session().opened() as session, ThreadPoolExecutor(1) as pool:
        pool.submit(herdsim.run, MODULE).result()
    assert len(session.runs) == 1
