"""What MLIR-AIR's own backend, or the NPU's driver, would stop runs here with a warning."""

import numpy as np
import pytest

import herdsim
from herdsim.air import api as air
from herdsim.air.backend import compile_cache
from herdsim.air.backend.xrt import XRTBackend, XRTCompileArtifact, get_shared_device
from herdsim.air.backend.xrt_runner import XRTRunner
from herdsim.session import Session
from herdsim.simulator.device.load import with_fields

DATA = np.arange(16, dtype=np.int32)
ELF = {"output_format": "elf", "instance_name": "main"}


def taking(*types):
    return f"func.func @main({', '.join(f'%a{i}: {kind}' for i, kind in enumerate(types))}) {{ return }}"


def copying():
    source, target = air.tensor([16], air.i32), air.tensor([16], air.i32)
    launch = air.launch(name="main")

    @launch.body
    def _():
        herd = air.herd([range(1)], shape=[1])

        @herd.body
        def _(x):
            tile = air.alloc([16], air.i32, scope=herd.private())
            air.ops.load(tile, source[0:16])
            air.ops.store(tile, target[0:16])

    return launch


@pytest.fixture
def warned():
    """Gives the messages of the warnings so far, which have to be `toolchain` and to name this file."""

    def messages():
        found = [entry for entry in session.diagnostics if entry.severity != "note"]
        assert all((d.severity, d.code, d.file) == ("warning", "toolchain", __file__) for d in found)
        return [entry.message for entry in found]

    with Session(default_device="npu2").opened() as session:
        yield messages


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (ELF | {"target_device": "npu1"}, 'rejects output_format="elf" for npu1'),
        (ELF | {"instance_name": "stage"}, "'stage', is no function"),
        ({"output_format": "elf"}, "without an instance_name"),
        ({"output_format": "pdi"}, "cannot load"),
        ({"output_format": "txn"}, "cannot load"),
        ({"output_format": "none"}, "cannot load"),
        ({"output_format": "exe"}, "no output_format 'exe'"),
        ({"emit_txn_cpp": True}, "cannot load what it compiled with emit_txn_cpp"),
        ({"kernel_name": "mine"}, "no kernel 'MLIR_AIE'"),
        ({"num_device_cols": 8}, "the whole of npu2"),
        ({"num_device_cols": 4, "target_device": "npu1"}, "the whole of npu1"),
        ({"num_device_cols": 1, "target_device": "npu1_2col"}, "narrowed already"),
        ({"use_lock_race_condition_fix": True, "use_lock_race_condition_fix_v2": True}, "together with"),
        ({"use_lock_race_condition_fix": True, "use_lock_race_condition_fix_auto": True}, "together with"),
        ({"stack_size": 0}, "stack_size=0"),
        ({"stack_size": np.int64(4096)}, "stack_size="),
        ({"n_perf_iters": -1}, "n_perf_iters=-1"),
        ({"n_warmup_iters": 1.5}, "n_warmup_iters=1.5"),
    ],
)
def test_rejected_options_warn_once_and_still_run(warned, options, words):
    invoke = XRTBackend(**options).compile_and_load(copying().build())
    assert np.array_equal(invoke(DATA, 0 * DATA)[1], DATA)
    (message,) = warned()
    assert words in message


@pytest.mark.parametrize(
    "options",
    [
        {},
        ELF,
        {"instance_name": "any name does for an xclbin", "target_device": "npu1", "num_device_cols": 3},
        {"kernel_name": "MLIR_AIE_2", "num_device_cols": 4, "stack_size": 4096, "n_perf_iters": 5},
        {"use_lock_race_condition_fix": True, "use_lock_race_condition_fix_auto": False},
        {"fuse_sequential_loops": True, "allow_deadlock_prone_routing": True, "device": get_shared_device()},
    ],
)
def test_accepted_options_are_quiet_however_often_a_runner_is_used(warned, options):
    runner, module = XRTRunner(**options), copying().build()
    assert [runner.run_test(module, [DATA], [DATA]) for _ in range(2)] == [0, 0]
    assert warned() == []


@pytest.mark.parametrize(
    "options", [{"output_format": "pdi"}, {"output_format": "elf"}, {"kernel_name": "k"}]
)
def test_what_only_loading_rejects_may_be_compiled(warned, options):
    XRTBackend(**options).compile(copying().build())
    assert warned() == []


@pytest.mark.parametrize(("count", "options", "warnings"), [(5, {}, 0), (6, {}, 1), (6, ELF, 0)])
def test_an_xclbin_takes_five_buffers(warned, count, options, warnings):
    XRTBackend(**options).compile_and_load(taking(*["memref<16xi32>"] * count))(*[DATA] * count)
    assert ["at most 5 buffers" in message for message in warned()] == [True] * warnings


@pytest.mark.parametrize("timing_only", [False, True])
def test_a_scalar_comes_back_as_it_is_and_needs_more_than_a_plain_xclbin(warned, timing_only):
    Session.current().timing_only = timing_only
    text = taking("memref<16xi32>", "i32")
    scalar = XRTBackend(**ELF).compile_and_load(text)(DATA, 7)[1]
    assert (scalar, type(scalar), warned()) == (7, int, [])
    XRTBackend().compile_and_load(text)(DATA, 7)
    assert "argument 1, which is a Python int" in warned()[0]


def test_a_backend_holds_one_design_until_it_is_unloaded(warned):
    backend, module = XRTBackend(), copying().build()
    backend.compile_and_load(module)
    backend.unload()
    invoke = backend.compile_and_load(module)
    assert warned() == []
    backend.compile(module)
    backend.unload()
    invoke(DATA, DATA)
    loaded, unloaded = warned()
    assert "still has a design loaded" in loaded and "after unload()" in unloaded


@pytest.mark.parametrize(
    ("test", "words"),
    [
        (lambda: XRTRunner().run_test(copying(), [DATA], [DATA]), "a launch of air.api"),
        (lambda: XRTRunner().run_test(copying().build(), (DATA,), [DATA]), "given as a tuple"),
        (lambda: XRTRunner().run_test(copying().build(), [DATA], DATA[None]), "not a list of arrays"),
        (
            lambda: XRTRunner(coalesce_shim_dma=True).run_test(copying().build(), [DATA], [DATA]),
            "on XRTRunner",
        ),
    ],
)
def test_the_runner_s_own_rejections(warned, test, words):
    assert test() == 0
    (message,) = warned()
    assert words in message


def test_without_a_session_the_warning_is_printed(capsys):
    XRTBackend(stack_size=0)
    assert "warning[toolchain]" in capsys.readouterr().out


def test_a_slip_in_an_option_gets_the_nearest_name():
    with pytest.raises(herdsim.UnsupportedError) as refusal:
        XRTRunner(report_precison=True)
    assert "report_precision" in refusal.value.diagnostic.hint


def test_an_artifact_whose_files_are_missing_cannot_be_loaded_and_nothing_is_cached():
    assert compile_cache.entry_for("module", [], "aircc", "peano", []) is None
    with pytest.raises(herdsim.InputError, match="cannot read the file"):
        XRTBackend().load(XRTCompileArtifact("air.xclbin", "MLIR_AIE", "air.insts.bin", host_dir="host"))


def test_a_dispatch_longer_than_the_driver_allows_is_a_hardware_warning():
    def warnings(device):
        found = herdsim.run(herdsim.compile(copying(), device=device)).diagnostics
        return [entry.code for entry in found if entry.severity == "warning"]

    npu = herdsim.load_device("npu1")
    cycles = herdsim.run(herdsim.compile(copying(), device=npu)).cycles
    assert warnings(with_fields(npu, {"clock_hz": cycles / 1.99})) == []
    assert warnings(with_fields(npu, {"clock_hz": cycles / 2.01})) == ["hardware"]
    assert warnings(with_fields(npu, {"clock_hz": 1, "driver_timeout_seconds": 0})) == []
