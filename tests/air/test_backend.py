import ml_dtypes
import numpy as np
import pytest

import herdsim
from herdsim.air.backend.xrt import XRTBackend
from herdsim.air.backend.xrt_runner import XRTRunner
from herdsim.air.ir import Module
from herdsim.session import Session
from support.air_text import alloc, dealloc, dma, in_herd, loop


def copier(element="i32", shape=(1, 1)):
    host, tile, row = f"memref<4x16x{element}>", f"memref<16x{element}, 2>", "[%i, 0] [1, 16] [16, 1]"
    trip = (
        alloc("p", tile)
        + dma("%p", tile, f"%a{row}", host)
        + dma(f"%b{row}", host, "%p", tile)
        + dealloc("p", tile)
    )
    return Module.parse(in_herd(loop("i", 4, trip), shape, a=host, b=host))


DATA = np.arange(64, dtype=np.int32).reshape(4, 16)


def test_integers_have_to_be_equal(capsys):
    assert XRTRunner().run_test(copier(), [DATA], [DATA]) == 0
    assert capsys.readouterr().out == "PASS!\n"
    assert XRTRunner().run_test(copier(), [DATA], [DATA + (DATA == 20)], atol=5) == -1
    assert capsys.readouterr().out.endswith("failed.\n")


@pytest.mark.parametrize(("element", "dtype"), [("f32", np.float32), ("bf16", ml_dtypes.bfloat16)])
@pytest.mark.parametrize(
    ("tolerance", "status"),
    [
        ({}, -1),
        ({"atol": 2}, 0),
        ({"rtol": 0.1}, 0),
        ({"max_mismatch_percentage": 2}, 0),
        ({"max_mismatch_percentage": 1}, -1),
        ({"atol": 2, "min_correlation": 0.999999}, -1),
    ],
)
def test_floats_have_to_be_close(element, dtype, tolerance, status):
    expected = (DATA + 2 * (DATA == 20)).astype(dtype)
    assert XRTRunner().run_test(copier(element), [DATA.astype(dtype)], [expected], **tolerance) == status


@pytest.mark.parametrize(("value", "status"), [(np.nan, -1), (np.inf, 0)])
def test_nan_is_close_to_nothing(value, status):
    data = np.full((4, 16), value, np.float32)
    assert XRTRunner().run_test(copier("f32"), [data], [data]) == status


@pytest.mark.parametrize("indices", [[[0, 3], [5, 15]], [[2, 1]]])
def test_a_stochastic_output_samples_elements_or_rows(indices):
    sample = {"shape": (4, 16), "indices": np.array(indices), "values": DATA[tuple(indices)]}
    assert XRTRunner().run_test(copier(), [DATA], stochastic_expected_outputs=[sample]) == 0
    assert XRTRunner().run_test(copier(), [DATA + 1], stochastic_expected_outputs=[sample]) == -1


def test_the_callable_takes_raw_bytes_and_leaves_them_alone():
    blank = np.zeros(256, np.uint8)
    _, copied = XRTBackend().compile_and_load(copier())(DATA, blank)
    assert (copied.dtype, copied.tobytes(), blank.any()) == (np.uint8, DATA.tobytes(), False)
    with pytest.raises(herdsim.InputError, match="256 bytes"):
        XRTBackend().compile_and_load(copier())(DATA, blank[:100])
    with pytest.raises(herdsim.InputError, match="takes 2 arguments"):
        XRTBackend().compile_and_load(copier())(DATA)


def test_options_that_change_the_schedule_take_effect():
    def compiled(**options):
        return XRTBackend(**options).compile(copier(shape=(2, 1))).program

    assert [compiled(omit_pingpong=o).buffers[2].copies for o in ("", "L2", "L1", "all", True)] == [
        2,
        2,
        1,
        1,
        1,
    ]
    assert ["broadcast to" in str(compiled(omit_auto_broadcast=o)) for o in (False, True)] == [True, False]
    assert compiled(stack_size=4096).buffers[2].homes[0].address == 4096
    assert compiled(target_device="npu1", debug_ir=True).device.name == "npu1"
    for narrow in ({"num_device_cols": 1}, {"target_device": "npu1_1col"}):
        with pytest.raises(herdsim.FitError):
            compiled(**narrow)
    with pytest.raises(herdsim.UnsupportedError, match="no keyword `turbo`"):
        compiled(turbo=True)


def test_a_chosen_device_wins_over_the_script_s_and_a_timing_loop_is_one_run(capsys):
    with Session(herdsim.load_device("npu2")).opened() as session:
        XRTRunner(target_device="npu1", n_perf_iters=20).run_test(copier(), [DATA], [DATA])
    (result,) = session.runs.latest
    assert (result.program.device.name, [d.code for d in session.diagnostics]) == ("npu2", ["device"])
    assert f"Latency (us): {result.latency_us:.1f}" in capsys.readouterr().out


def delay_line():
    """Each call hands out what its tile holds, and then takes in the input."""
    host, tile = "memref<16xi32>", "memref<16xi32, 2>"
    return in_herd(
        alloc("p", tile) + dma("%b", host, "%p", tile) + dma("%p", tile, "%a", host), a=host, b=host
    )


def test_what_a_tile_holds_outlives_a_dispatch_until_the_design_is_unloaded():
    backend, blank = XRTBackend(), np.zeros(16, np.int32)
    invoke = backend.compile_and_load(delay_line())
    outputs = [invoke(row, blank)[1] for row in DATA]
    assert np.array_equal(outputs[1:], DATA[:-1])
    assert not any(d.code == "uninitialized-read" for d in backend.last_result.diagnostics)
    backend.unload()
    assert not np.array_equal(backend.compile_and_load(delay_line())(blank, blank)[1], DATA[-1])
    assert any(d.code == "uninitialized-read" for d in backend.last_result.diagnostics)


def test_a_loaded_design_follows_the_session_of_each_call():
    backend = XRTBackend()
    invoke = backend.compile_and_load(copier())
    with Session(timing_only=True).opened():
        invoke(DATA, 0 * DATA)
    assert backend.last_result.timing_only
    assert np.array_equal(invoke(DATA, 0 * DATA)[1], DATA.ravel())
