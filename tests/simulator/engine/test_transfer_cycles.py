"""Exact cycle counts, each worked out by hand from docs/timing.md. A stream here moves 4 bytes a cycle."""

import pytest

import herdsim
from support.devices import round_device

HOST = "memref<65536xi32>"
# 1,024 words, so 1,024 cycles on a stream.
L1, L2 = "memref<1024xi32, 2>", "memref<1024xi32, 1>"


def run(device, segment, *, channels=0, grid=1, without=()):
    """Run a segment that has the host buffers %a and %b, with and without data."""
    declarations = "\n".join(f"air.channel @c{n} []" for n in range(channels))
    text = f"""{declarations}
    func.func @main(%in: {HOST}, %out: {HOST}) {{
      %points = arith.constant {grid} : index
      air.launch (%point) in (%n=%points) args(%la=%in, %lb=%out) : {HOST}, {HOST} {{
        air.segment @segment args(%a=%la, %b=%lb) : {HOST}, {HOST} {{
          %one = arith.constant 1 : index
          {segment}
        }}
      }}
      return
    }}"""
    program = herdsim.compile(text, device=device, without=without)
    result = herdsim.run(program)
    assert herdsim.run(program, timing_only=True).activity == result.activity
    for track in result.activity:
        counts = [value for name, value in track._asdict().items() if name.endswith("_cycles")]
        assert min(counts) >= 0
        assert sum(counts) == result.cycles, track
    return result


def herd(body):
    return f"air.herd @herd tile (%x, %y) in (%w=%one, %h=%one) args(%ha=%a, %hb=%b) : {HOST}, {HOST} {{\n{body}\n}}"


def tracks(result, kind, tile=None):
    return [track for track in result.activity if track.kind == kind and tile in (None, track.tile)]


def read(n=0, pattern="[0] [1024] [1]"):
    """A read from L3 into an L2 buffer of its own."""
    return f"""
    %stage{n} = memref.alloc() : {L2}
    air.channel.put @c{n}[] (%a{pattern}) : ({HOST})
    air.channel.get @c{n}[] (%stage{n}[] [] []) : ({L2})"""


def write(n=0):
    return f"""
    %stage{n} = memref.alloc() : {L2}
    air.channel.put @c{n}[] (%stage{n}[] [] []) : ({L2})
    air.channel.get @c{n}[] (%b[{1024 * n}] [1024] [1]) : ({HOST})"""


def reads_in_turn(count, words):
    """Separate ops on one stream, so a shim task each."""
    puts = (f"air.channel.put @c0[] (%a[{n * words}] [{words}] [1]) : ({HOST})" for n in range(count))
    get = f"air.channel.get @c0[] (%stage[0] [{count * words}] [1]) : ({L2})"
    return "\n".join([f"%stage = memref.alloc() : {L2}", *puts, get])


@pytest.mark.parametrize(("width", "cycles"), [(4, 1024), (8, 512), (3, 1366)])
def test_a_lone_transfer_takes_its_bytes_over_the_width(width, cycles):
    # 4,096 bytes, rounded up to whole cycles.
    result = run(round_device(streams={"bytes_per_cycle": width}), read(), channels=1)
    assert result.cycles == cycles
    assert [(track.busy_cycles, track.bytes_moved) for track in tracks(result, "channel")] == [
        (cycles, 4096)
    ] * 2


def test_each_switch_on_the_way_adds_a_hop():
    device = round_device(streams={"hop_cycles": 10})
    # The shim's switch and the memtile's.
    assert run(device, read(), channels=1).cycles == 1024 + 2 * 10
    # And the core's.
    to_core = (
        f"%t = memref.alloc() : {L1}\nair.dma_memcpy_nd (%t[] [] [], %ha[0] [1024] [1]) : ({L1}, {HOST})"
    )
    assert run(device, herd(to_core)).cycles == 1024 + 3 * 10
    # From the only shim, three columns away.
    assert (
        run(round_device(streams={"hop_cycles": 10}, shim_columns=[3]), herd(to_core)).cycles == 1024 + 6 * 10
    )


def test_transfers_back_to_back_pay_for_the_hops_once():
    assert (
        run(round_device(streams={"hop_cycles": 10}), reads_in_turn(4, 256), channels=1).cycles == 1024 + 20
    )


def test_each_descriptor_of_a_split_costs_its_chaining():
    # Rows in reverse take a descriptor each.
    backwards = read(pattern="[-3, 0] [4, 256] [-256, 1]")
    assert run(round_device(streams={"descriptor_cycles": 5}), backwards, channels=1).cycles == 1024 + 4 * 5


def test_two_transfers_share_a_channel():
    both = read(0) + read(1)
    assert run(round_device(columns=1), both, channels=2).cycles == 1024
    # With one shim channel, each has half of its 4 bytes a cycle.
    result = run(round_device(columns=1, shim={"channels": 1}), both, channels=2)
    assert result.cycles == 2048
    assert [(track.busy_cycles, track.bytes_moved) for track in tracks(result, "channel", (0, 0))] == [
        (2048, 8192)
    ]
    assert "channel-limit" in [diagnostic.code for diagnostic in result.diagnostics]


@pytest.mark.parametrize(("streams", "cycles"), [(1, 1024), (2, 1024), (3, 1536), (8, 4096)])
def test_dram_saturates(streams, cycles):
    # DRAM's 8 bytes a cycle feed two streams. More take 4,096 x streams / 8.
    device = round_device(dram={"read_bytes_per_cycle": 8})
    result = run(device, "".join(map(read, range(streams))), channels=streams)
    assert result.cycles == cycles
    assert result.bottleneck.startswith("DRAM") == (streams > 1)


def test_reads_and_writes_share_the_total():
    traffic = read(0) + read(1) + write(2) + write(3)
    each_way = {"read_bytes_per_cycle": 8, "write_bytes_per_cycle": 8}
    assert run(round_device(dram=each_way), traffic, channels=4).cycles == 1024
    assert (
        run(round_device(dram=each_way | {"total_bytes_per_cycle": 10}), traffic, channels=4).cycles == 1639
    )
    assert 1638 < 4 * 4096 / 10 < 1639


def test_a_transfer_that_ends_leaves_its_share_to_the_others():
    # Both go at 2 bytes a cycle until the 1,024-byte one ends, at 512. The other's last 3,072 bytes go at 4.
    short = read(1, "[0] [256] [1]").replace("%stage1[] [] []", "%stage1[0] [256] [1]")
    result = run(round_device(dram={"read_bytes_per_cycle": 4}), read(0) + short, channels=2)
    assert result.cycles == 512 + 768
    assert sorted(track.busy_cycles for track in tracks(result, "channel")) == [512, 512, 1280, 1280]


@pytest.mark.parametrize(
    ("run_words", "stride_words", "cycles"),
    [
        (64, 100, 1024),  # Runs of 256 bytes have DRAM's full 8 bytes a cycle, so the stream is the limit.
        (32, 100, 1024),  # Half of 8 is still enough.
        (16, 100, 2048),  # A quarter: 4,096 / 2.
        (4, 100, 8192),  # A sixteenth: 4,096 / 0.5.
        (4, 4, 1024),  # Rows that adjoin are one run.
        (64, 1024, 4096),  # At a stride of 4 KiB, 256 / 2,048 of the rate: 4,096 / 1.
        (32, 1024, 5120),  # 128 / 2,048 is under the floor of a tenth: 4,096 / 0.8.
    ],
)
def test_dram_is_slower_on_short_runs(run_words, stride_words, cycles):
    aliasing = {"aliasing_stride_bytes": 4096, "aliasing_run_bytes": 2048, "aliasing_efficiency": 0.1}
    device = round_device(dram={"read_bytes_per_cycle": 8, "full_rate_run_bytes": 256, **aliasing})
    rows = read(pattern=f"[0, 0] [{1024 // run_words}, {run_words}] [{stride_words}, 1]")
    assert run(device, rows, channels=1).cycles == cycles


@pytest.mark.parametrize(
    ("run_words", "stride_words", "cycles"),
    [
        (16, 32, 2048),  # Whole bursts: 4,096 / 2.
        (16, 24, 3072),  # Every second run lies in two bursts.
        (8, 32, 4096),  # Half of each burst is wanted.
    ],
)
def test_a_pattern_with_gaps_moves_whole_bursts(run_words, stride_words, cycles):
    device = round_device(dram={"read_bytes_per_cycle": 4, "strided_efficiency": 0.5, "burst_bytes": 64})
    rows = read(pattern=f"[0, 0] [{1024 // run_words}, {run_words}] [{stride_words}, 1]")
    assert run(device, rows, channels=1).cycles == cycles


def test_each_run_of_a_strided_read_costs_the_shim():
    device = round_device(control={"read_run_cycles": 2})
    assert run(device, read(pattern="[0, 0] [64, 16] [100, 1]"), channels=1).cycles == 1024 + 64 * 2
    assert run(device, read(), channels=1).cycles == 1024


START_UP = {
    "descriptor_cycles": 200,
    "push_cycles": 100,
    "read_start_cycles": 40,
    "first_read_cycles": 1000,
    "write_start_cycles": 7,
}


def test_a_shim_task_is_programmed_and_then_starts_up():
    device = round_device(control=START_UP)
    result = run(device, read(), channels=1)
    assert result.cycles == 200 + 100 + 40 + 1000 + 1024
    assert [track.busy_cycles for track in tracks(result, "controller")] == [300]
    assert [(t.input_cycles, t.busy_cycles) for t in tracks(result, "channel", (0, 1))] == [(1340, 1024)]
    assert run(device, write(), channels=1).cycles == 200 + 100 + 7 + 1024


def test_one_controller_programs_every_shim():
    # The third task is pushed at 900.
    assert (
        run(round_device(control=START_UP), write(0) + write(1) + write(2), channels=3).cycles
        == 900 + 7 + 1024
    )


def test_later_tasks_are_programmed_while_the_first_runs():
    # Only the first read is cold. The second waits for the first, and then starts up.
    assert run(round_device(control=START_UP), reads_in_turn(2, 512), channels=1).cycles == 300 + 1000 + 2 * (
        40 + 512
    )


def test_a_loop_becomes_one_task():
    loop = f"""
    %stage = memref.alloc() : {L2}
    affine.for %i = 0 to 8 {{
      air.channel.put @c0[] (%a[%i, 0] [1, 128] [200, 1]) : ({HOST})
    }}
    air.channel.get @c0[] (%stage[] [] []) : ({L2})"""
    assert run(round_device(control=START_UP), loop, channels=1).cycles == 300 + 1040 + 1024


@pytest.mark.parametrize(
    ("depth", "cycles"), [(1, 1010 + 11 * 40), (3, 1020 + 9 * 30), (4, 1020 + 8 * 30), (8, 1020 + 4 * 30)]
)
def test_the_task_queue_holds_the_controller_back(depth, cycles):
    # The receiver is busy for 1,000 cycles, and no task fits the stream's room. A push takes 30 cycles and a task 10,
    # so the queue is full long before 1,000, and after that the controller is the limit.
    # Task k ends at 1,010 + 10 k while the queue lasts. Push k + depth starts when task k has ended, and the push
    # before it too: the 12 - depth that are left run from 1,010 without a gap, and the last task takes 10 more.
    # With a depth of 1, pushes and tasks take turns, at 40 cycles a pair.
    device = round_device(control={"push_cycles": 30, "queue_depth": depth}, streams={"dma_buffer_bytes": 0})
    busy = f"""
    %other = memref.alloc() : {L2}
    %stage = memref.alloc() : {L2}
    air.channel.put @c1[] (%other[0] [1000] [1]) : ({L2})
    air.channel.get @c1[] (%stage[0] [1000] [1]) : ({L2})"""
    tasks = reads_in_turn(12, 10).split("\n", 1)[1]
    assert run(device, f"{busy}\n{tasks}", channels=2).cycles == cycles


def test_a_launch_point_waits_for_the_one_before():
    # Three points, and a wait after all but the last.
    device = round_device(control={"wait_cycles": 50})
    assert run(device, read(), channels=1, grid=3).cycles == 3 * 1024 + 2 * 50


def pipeline(words):
    """Eight trips of read, compute and write."""
    tile = f"memref<{words}xi32, 2>"
    return herd(f"""
    affine.for %i = 0 to 8 {{
      %p = memref.alloc() : {tile}
      %q = memref.alloc() : {tile}
      air.dma_memcpy_nd (%p[] [] [], %ha[%i, 0] [1, {words}] [{words}, 1]) : ({tile}, {HOST})
      linalg.copy ins(%p : {tile}) outs(%q : {tile})
      air.dma_memcpy_nd (%hb[%i, 0] [1, {words}] [{words}, 1], %q[] [] []) : ({HOST}, {tile})
      memref.dealloc %p : {tile}
      memref.dealloc %q : {tile}
    }}""")


@pytest.mark.parametrize(("ops_per_cycle", "compute"), [(2, 100), (0.5, 400)])
def test_a_loop_with_and_without_double_buffering(ops_per_cycle, compute):
    device, move = round_device(core={"ops_per_cycle": {"linalg.copy": {"i32": ops_per_cycle}}}), 200
    doubled = run(device, pipeline(200))
    # A pipeline of three stages: one trip through all of them, and seven more of the slowest.
    assert doubled.cycles == move + compute + move + 7 * max(move, compute)
    single = run(device, pipeline(200), without="double-buffer")
    # The next read and this write both start when the core ends, and the core needs both to end.
    assert single.cycles == move + 8 * (compute + move)
    serial = run(device, pipeline(200), without=["double-buffer", "overlap"])
    assert serial.cycles == 8 * (move + compute + move)
    assert [tracks(result, "core")[0].busy_cycles for result in (doubled, single, serial)] == [
        8 * compute
    ] * 3
    # The core waits for the first read, and then for as long as a read outlasts its work. It is idle in the last write.
    core = tracks(doubled, "core")[0]
    assert core.input_cycles + core.room_cycles == move + 7 * max(0, move - compute)
    assert core.idle_cycles == move


def test_a_core_pays_a_lock_for_each_transfer():
    device = round_device(streams={"lock_cycles": 3})
    # 200 words take the core 25 cycles. Each trip has two transfers, and the last write's lock delays nothing.
    assert tracks(run(device, pipeline(200)), "core")[0].busy_cycles == 8 * 25 + 15 * 3
