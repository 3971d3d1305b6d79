import numpy as np
import pytest

import herdsim
from herdsim import pyxrt as xrt
from herdsim.session import Session
from support.air_text import function
from support.binaries import (
    FROM,
    HOST,
    RAMP,
    TO,
    adder,
    adding,
    buffer,
    compiled,
    fetched,
    from_elf,
    from_xclbin,
)

COMPLETED = xrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED


@pytest.fixture
def session():
    with Session().opened() as opened:
        yield opened


def elf_of(text=None):
    return from_elf(compiled(text, output_format="elf").output_binary)


def test_buffers_keep_their_bytes_between_runs_of_two_designs(session):
    compiled(adder(10))
    add_ten, add_one, a, b = from_xclbin(), elf_of(), buffer(RAMP), buffer()
    for _ in range(4):
        assert add_ten(a, b).wait() == COMPLETED
        add_one(b, a).wait2()
    assert np.array_equal(fetched(a), RAMP + 44)
    assert (len(session.runs), session.diagnostics) == (8, [])


def test_a_run_keeps_its_arguments_and_may_have_one_buffer_for_two(session):
    run, both = xrt.run(elf_of()), buffer(RAMP)
    run.set_arg(0, both)
    run.set_arg(1, both)
    assert run.state() == xrt.ert_cmd_state.ERT_CMD_STATE_NEW
    for _ in range(4):
        run.start()
    assert (run.wait2(), run.state()) == (None, COMPLETED)
    assert np.array_equal(fetched(both), RAMP + 4)


def test_a_launch_reads_what_an_earlier_one_wrote_under_another_name(session):
    two = elf_of(function(adding(1) + adding(10, "c", "d"), a=HOST, b=HOST, c=HOST, d=HOST))
    for step in range(4):
        between, last = buffer(), buffer()
        two(buffer(RAMP + step), between, between, last)
        assert np.array_equal(fetched(last), RAMP + step + 11)


@pytest.mark.parametrize(("output_format", "totals"), [("xclbin", [1, 2, 3, 4]), ("elf", [1, 1, 1, 1])])
def test_l1_outlives_a_dispatch_of_an_xclbin_and_not_of_an_elf(session, output_format, totals):
    never_loaded = "\n".join(line for line in adder().splitlines() if "(%p[] [] []," not in line)
    compiled(never_loaded, output_format=output_format)
    count, output = from_elf() if output_format == "elf" else from_xclbin(), buffer()
    assert [count(buffer(), output).wait() and fetched(output)[0] for _ in totals] == totals


def test_parts_of_a_buffer_share_its_bytes(session):
    whole = xrt.ext.bo(xrt.device(0), 512)
    first, second = xrt.bo(whole, 256, 0), xrt.bo(xrt.bo(whole, 384, 128), 256, 128)
    np.frombuffer(whole.map(), np.int32)[:64] = RAMP
    first.sync(TO)
    elf_of()(first, second)
    assert np.array_equal(fetched(whole), [*RAMP, *RAMP + 1])
    assert (second.address() - whole.address(), session.diagnostics) == (256, [])


def test_a_module_gives_the_instructions_and_a_runlist_runs_in_order(session):
    compiled()
    instructions = xrt.module(xrt.elf(compiled(adder(2), output_format="elf").output_binary))
    context = xrt.hw_context(xrt.device(0), xrt.xclbin("air.xclbin"))
    kernel, runs = xrt.ext.kernel(context, instructions, "MLIR_AIE"), xrt.runlist(context)
    buffers = [buffer(RAMP), buffer(), buffer()]
    for step in range(2):
        runs.add(run := xrt.run(kernel))
        for position, argument in enumerate((3, 0, 0, *buffers[step : step + 2])):
            run.set_arg(position, argument)
    runs.execute()
    runs.wait()
    assert np.array_equal(fetched(buffers[2]), RAMP + 4)
    with pytest.raises(RuntimeError, match="another context"):
        runs.add(xrt.run(from_elf()))


def test_an_argument_that_is_never_touched_may_be_left_out(session):
    elf_of(function(adding(1), a=HOST, b=HOST, unused=HOST))(buffer(RAMP), output := buffer())
    assert np.array_equal(fetched(output), RAMP + 1)


def test_a_timing_only_run_leaves_the_buffers_alone():
    with Session(timing_only=True).opened() as session:
        elf_of()(buffer(RAMP), output := buffer())
        assert not fetched(output).any()
    assert (session.runs.latest[0].cycles > 0, session.diagnostics) == (True, [])


def test_what_a_host_asks_of_the_device_and_the_xclbin(session):
    compiled(), compiled(adder(2), "other")
    binary, device = xrt.xclbin("air.xclbin"), xrt.device(0)
    assert [(k.get_name(), k.get_num_args()) for k in binary.get_kernels()] == [("MLIR_AIE", 8)]
    ids = [device.register_xclbin(xrt.xclbin(f"{name}.xclbin")).to_string() for name in ("air", "other")]
    assert binary.get_uuid().to_string() == ids[0] != ids[1]
    assert device.get_info(xrt.xrt_info_device.name) in ("RyzenAI-npu1", "RyzenAI-npu4")
    assert str(COMPLETED) == "ert_cmd_state.ERT_CMD_STATE_COMPLETED"


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: xrt.device(1), RuntimeError, "no device 1"),
        (lambda: xrt.xclbin("absent.xclbin"), RuntimeError, "cannot read"),
        (lambda: buffer().write(RAMP, 4), RuntimeError, "bytes 4 to 260 are outside a buffer of 256"),
        (lambda: buffer().read(257, 0), RuntimeError, "outside"),
        (lambda: buffer().sync(TO, 256, 1), RuntimeError, "outside"),
        (lambda: xrt.bo(buffer(), 200, 100), RuntimeError, "outside"),
        (lambda: buffer().write([1], 0), TypeError, "bytes or an array"),
        (lambda: buffer().sync(0), TypeError, "direction"),
        (lambda: from_elf(name="main:other"), RuntimeError, "no kernel 'main:other'"),
        (lambda: from_elf()(RAMP, buffer()), TypeError, "argument 0 of a kernel"),
        (lambda: from_elf()(buffer()), TypeError, "argument 1 of main"),
        (lambda: from_elf()(buffer(), xrt.bo(buffer(), 8, 0)), herdsim.InputError, "256 bytes"),
        (lambda: xrt.bo.copy, herdsim.UnsupportedError, "has no `bo.copy`"),
    ],
)
def test_a_mistake_raises_what_xrt_would(session, mistake, kind, words):
    compiled(output_format="elf")
    with pytest.raises(kind, match=words) as caught:
        mistake()
    assert isinstance(caught.value, herdsim.HerdsimError)


def view(made):
    return np.frombuffer(made.map(), np.int32)


def written(add, a, b):
    a.write(RAMP + 1, 0)
    add(a, b)


def written_through_an_old_map(add, a, b):
    mapped = view(a)
    a.sync(TO)
    mapped[63] = 7
    add(a, b)


def synced_in_part(add, a, b):
    view(a)[:] = -1
    a.sync(TO, 128, 0)
    add(a, b)


def read(add, a, b):
    add(a, b)
    b.read(4, 0)


def mapped_after(add, a, b):
    add(a, b)
    view(b)


def mapped_before(add, a, b):
    view(b)
    add(a, b)


def strided(add, a, b):
    b.write(RAMP[::2], 0)


def mapped_and_then_synced(add, a, b):
    add(a, b)
    view(b)
    b.sync(FROM)


def synced_where_written(add, a, b):
    view(a)[40] = -1
    a.sync(TO, 4, 160)
    add(a, b)


def scratch_is_mapped_and_never_synced(add, a, b):
    view(b)
    add(a, b)
    add(b, a)
    fetched(a)


def timed_after_the_result_was_read(add, a, b):
    add(a, b)
    b.sync(FROM)
    view(b)
    add(b, b)


@pytest.mark.parametrize(
    ("host", "words"),
    [
        (written, "wrote argument 0 of main and did not sync"),
        (written_through_an_old_map, "wrote argument 0"),
        (synced_in_part, "wrote argument 0"),
        (read, "reads argument 1 of main with no sync"),
        (mapped_after, "maps argument 1"),
        (mapped_before, "never syncs it"),
        (strided, "not contiguous"),
        (mapped_and_then_synced, None),
        (synced_where_written, None),
        (scratch_is_mapped_and_never_synced, None),
        (timed_after_the_result_was_read, None),
    ],
)
@pytest.mark.parametrize("checks", [True, False])
def test_a_missing_sync_is_a_warning_at_the_hosts_line(host, words, checks):
    with Session(checks=checks).opened() as session:
        host(elf_of(), buffer(RAMP), buffer())
    found = [
        (entry.severity, entry.code, entry.file, words in entry.message) for entry in session.diagnostics
    ]
    assert found == [("warning", "hardware", __file__, True)] * bool(words and checks)


def test_a_large_buffer_that_is_filled_and_not_synced_is_found(session):
    add, large = elf_of(), xrt.ext.bo(xrt.device(0), 8 << 20)
    view(large)[:] = 1
    add(large, buffer())
    assert [entry.code for entry in session.diagnostics] == ["hardware"]
