"""Programs off the beaten track: host control around device code, globals, odd arithmetic, rare channels."""

import numpy as np
import pytest

import herdsim
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.program.model import Alloc, Configuration, Herd, Loop, Transfer, walk
from support.air_text import (
    add,
    alloc,
    dealloc,
    dma,
    function,
    get,
    herd,
    i32,
    in_herd,
    in_segment,
    l1,
    l2,
    launch,
    loop,
    put,
    segment,
)

TILE, STAGE, ROWS = l1(16), l2(16), i32(4, 16)
BOTH = {"a": ROWS, "b": ROWS}
DATA = np.arange(1, 65, dtype=np.int32).reshape(4, 16)
CHANNEL = "air.channel @ch []"


def row(name, index):
    return f"%{name}[{index}, 0] [1, 16] [16, 1]"


def load(tile, index, source="a"):
    return dma(f"%{tile}", TILE, row(source, index), ROWS)


def store(tile, index, destination="b"):
    return dma(row(destination, index), ROWS, f"%{tile}", TILE)


def only_if(test, body):
    return f"%test = arith.cmpi {test} : index\nscf.if %test {{\n{body}}}\n"


def run(text):
    result = herdsim.run(herdsim.compile(text, device="npu1"), DATA)
    assert not [d for d in result.diagnostics if d.severity != "note" and d.code != "channel-limit"]
    return result


def output(text):
    return run(text).arguments[1].tolist()


def refusal(text):
    with pytest.raises(HerdsimError) as caught:
        run(text)
    return caught.value.diagnostic


def rows(*given):
    return [*(entry.tolist() for entry in given), *[[0] * 16] * (4 - len(given))]


COPY = alloc("p", TILE) + load("p", "%x") + store("p", "%x")
WHOLE_ARRAY = only_if("eq, %y, %c0", COPY)


def test_a_negative_index_is_large_when_compared_unsigned():
    body = "%left = arith.subi %x, %c1 : index\n" + only_if("ult, %left, %c4", COPY)
    assert output(in_herd(body, (4, 1), **BOTH)) == rows(0 * DATA[0], *DATA[1:])


def test_an_i64_that_chooses_an_address_wraps():
    factor = 6364136223846793005
    body = f"""
        %wide = arith.index_cast %x : index to i64
        %factor = arith.constant {factor} : i64
        %shift = arith.constant 62 : i64
        %hash = arith.muli %wide, %factor : i64
        %top = arith.shrui %hash, %shift : i64
        %from = arith.index_cast %top : i64 to index
    """
    body += alloc("p", TILE) + load("p", "%from") + store("p", "%x")
    assert output(in_herd(body, (4, 1), **BOTH)) == rows(*(DATA[x * factor % 2**64 >> 62] for x in range(4)))


def test_a_cast_of_a_view_counts_from_the_view():
    raw = "memref<128xi8, 2>"
    body = alloc("raw", raw) + f"%p = memref.view %raw[%c64][] : {raw} to {TILE}\n" + load("p", 0)
    body += f"%q = memref.reinterpret_cast %p to offset: [0], sizes: [16], strides: [1] : {TILE} to {TILE}\n"
    assert output(in_herd(body + store("q", 0), **BOTH)) == rows(DATA[0])


def test_a_value_may_be_a_number_in_one_copy_of_a_segment_and_data_in_the_next():
    body = (
        alloc("p", TILE)
        + load("p", 0)
        + f"""
        %first = arith.cmpi eq, %copy, %c0 : index
        %v = scf.if %first -> i32 {{
          {load("p", 0)} %zero = arith.constant 0 : i32
          scf.yield %zero : i32
        }} else {{
          %loaded = memref.load %p[%c1] : {TILE}
          scf.yield %loaded : i32
        }}
        %to = arith.index_cast %v : i32 to index
    """
    )
    copies = segment(herd(body + store("p", "%to"), copy="index", **BOTH), 2, **BOTH)
    assert output(function(launch(copies, **BOTH), **BOTH)) == rows(DATA[0], 0 * DATA[0], DATA[0])


def test_a_carried_view_knows_every_buffer_that_later_trips_give_it():
    body = herd(
        alloc("p", TILE) + load("p", "%x", "u") + add("p", "p", "p", TILE) + store("p", "%x", "v"),
        (4, 1),
        u=ROWS,
        v=ROWS,
    )
    swapping = f"%r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%u = %a, %v = %b) -> ({ROWS}, {ROWS}) {{\n"
    result = run(in_segment(f"{swapping}{body}scf.yield %v, %u : {ROWS}, {ROWS}\n}}", **BOTH))
    assert np.array_equal(result.arguments[1], 8 * DATA)
    views = [entry.view for entry in walk(result.program.body) if isinstance(entry, Transfer)]
    assert [view.buffers for view in views] == [(0, 1), (2,), (2,), (0, 1)]


@pytest.mark.parametrize("around_herd", [False, True])
def test_the_points_of_a_parallel_loop_take_turns_on_a_buffer(around_herd):
    large, part = l1(4096), "%k[0] [16] [1]"
    body = alloc("k", large) + dma(part, large, row("a", "%i"), ROWS) + dma(row("b", "%i"), ROWS, part, large)
    body = herd(body, i="index", **BOTH) if around_herd else body + dealloc("k", large)
    text = (in_segment if around_herd else in_herd)(
        f"scf.parallel (%i) = (%c0) to (%c4) step (%c1) {{\n{body}}}", **BOTH
    )
    assert output(text) == DATA.tolist()


@pytest.mark.parametrize("in_loop", [False, True])
def test_herds_outside_a_launch_are_placed_one_after_another(in_loop):
    body = "".join(herd(WHOLE_ARRAY, (4, 4), name, **BOTH) for name in ("one", "two"))
    assert output(function(loop("i", 2, body) if in_loop else body, **BOTH)) == DATA.tolist()


def test_a_channel_ties_together_only_the_launches_that_it_spans():
    fed = herd(alloc("p", TILE) + get("ch", "%p", TILE) + store("p", 0), name="fed", **BOTH)
    launches = (launch(segment(body, **BOTH), **BOTH) for body in (fed, herd(WHOLE_ARRAY, (4, 4), **BOTH)))
    result = run(function(put("ch", row("a", 1), ROWS) + "".join(launches), CHANNEL, **BOTH))
    assert np.array_equal(result.arguments[1], DATA)
    assert sum(isinstance(entry, Configuration) for entry in result.program.body) == 2


def test_a_launch_point_does_not_wait_for_a_get_that_is_not_its_own():
    points = launch(segment(herd(alloc("p", TILE) + get("ch", "%p", TILE) + put("out", "%p", TILE))), 4)
    body = get("out", "%b", ROWS) + put("ch", "%a", ROWS) + points
    assert output(function(body, f"{CHANNEL}\nair.channel @out []", **BOTH)) == DATA.tolist()


def test_a_launch_may_stand_above_the_put_that_feeds_it():
    given = {"point": "index", "b": ROWS}
    body = herd(alloc("p", TILE) + get("ch", "%p", TILE) + store("p", "%point"), **given)
    text = function(launch(segment(body, **given), 4, b=ROWS) + put("ch", "%a", ROWS), CHANNEL, **BOTH)
    assert output(text) == DATA.tolist()


def test_a_core_walks_a_forall_of_two_dimensions():
    body = "%k = affine.apply affine_map<(i, j) -> (i * 2 + j)>(%i, %j)\n"
    body += alloc("p", TILE) + load("p", "%k") + store("p", "%k")
    assert output(in_herd(f"scf.forall (%i, %j) in (2, 2) {{\n{body}}}", **BOTH)) == DATA.tolist()


def test_an_inner_loop_may_carry_a_token_and_no_transfer():
    token = "!air.async.token"
    inner = f"%r = scf.for %j = %c0 to %c2 step %c1 iter_args(%u = %t) -> {token} {{\n"
    inner += add("p", "p", "p", TILE) + f"scf.yield %u : {token}\n}}\n"
    body = alloc("p", TILE) + load("p", 0) + "%t = air.wait_all async\n" + loop("i", 2, inner)
    assert output(in_herd(body + store("p", 0), **BOTH)) == rows(16 * DATA[0])


def test_unnamed_herds_that_one_line_makes_have_their_own_cores():
    body = herd(COPY, name="x", **BOTH).replace("@x", "").rstrip() + ' loc("script.py":3:1)\n'
    program = herdsim.compile(in_segment(body * 2, **BOTH))
    assert len({entry.cores for entry in walk(program.body) if isinstance(entry, Herd)}) == 2


def test_one_copy_of_a_segment_may_broadcast_to_all():
    body = alloc("m", STAGE) + only_if(
        "eq, %copy, %c0", dma("%m", STAGE, row("a", 0), ROWS) + put("ch", "%m", STAGE)
    )
    body += herd(alloc("p", TILE) + get("ch[%copy]", "%p", TILE) + store("p", "%copy"), copy="index", b=ROWS)
    text = function(
        launch(segment(body, 4, **BOTH), **BOTH), "air.channel @ch [1] {broadcast_shape = [4]}", **BOTH
    )
    assert output(text) == rows(*[DATA[0]] * 4)


def test_one_copy_of_a_segment_may_gather_from_all():
    body = alloc("m", STAGE) + herd(alloc("p", TILE) + load("p", 0) + put("ch", "%p", TILE), a=ROWS)
    body += only_if(
        "eq, %copy, %c0", loop("i", 4, get("ch", "%m", STAGE) + dma(row("b", "%i"), ROWS, "%m", STAGE))
    )
    assert output(function(launch(segment(body, 4, **BOTH), **BOTH), CHANNEL, **BOTH)) == rows(*[DATA[0]] * 4)


FILL = alloc("s", TILE) + herd(load("s", 0), name="one", a=ROWS, s=TILE)
ACCUMULATE = herd(alloc("p", TILE) + load("p", 1) + add("s", "s", "p", TILE), name="one", a=ROWS, s=TILE)


@pytest.mark.parametrize("trips", [1, 3])
def test_a_herd_reads_shared_l1_after_every_run_of_its_writer(trips):
    body = FILL + loop("k", trips, ACCUMULATE) + herd(store("s", 0), name="two", b=ROWS, s=TILE)
    assert output(in_segment(body, **BOTH)) == rows(DATA[0] + trips * DATA[1])


def test_a_herd_reads_shared_l1_after_its_writer_has_streamed_into_it():
    sums = alloc("p", TILE) + loop("k", 4, load("p", "%k") + add("s", "s", "p", TILE))
    body = FILL + herd(sums, name="one", a=ROWS, s=TILE) + herd(store("s", 0), name="two", b=ROWS, s=TILE)
    assert output(in_segment(body, **BOTH)) == rows(DATA[0] + DATA.sum(0))


def test_herds_in_loops_of_their_own_take_turns_on_shared_l1():
    given = {"s": TILE, "k": "index", **BOTH}
    sides = herd(load("s", "%k"), name="one", **given), herd(store("s", "%k"), name="two", **given)
    body = alloc("s", TILE) + "".join(loop("k", 4, side) for side in sides)
    assert output(in_segment(body, **BOTH)) == DATA.tolist()


def test_a_tile_that_a_copy_fills_is_still_double_buffered_when_buffers_are_reused():
    view = "memref<16xi32, strided<[1], offset: ?>>"
    trip = f"%row = memref.subview %a[%i, 0] [1, 16] [1, 1] : {ROWS} to {view}\n"
    trip += alloc("p", TILE) + f"memref.copy %row, %p : {view} to {TILE}\n" + add("p", "p", "p", TILE)
    trip += trip.split("\n")[0].replace("%row", "%to").replace("%a", "%b")
    trip += f"\nmemref.copy %p, %to : {TILE} to {view}\n"
    program = herdsim.compile(in_herd(loop("i", 4, trip), **BOTH), reuse_buffers=True)
    (trips,) = (entry for entry in walk(program.body) if isinstance(entry, Loop))
    assert [program.buffers[entry.buffer].copies for entry in trips.body if isinstance(entry, Alloc)] == [2]
    assert np.array_equal(herdsim.run(program, DATA).arguments[1], 2 * DATA)


def test_a_herd_may_read_shared_l1_many_times_after_one_write():
    reads = loop("k", 4, herd(store("s", "%k"), name="two", b=ROWS, s=TILE, k="index"))
    assert output(in_segment(FILL + reads, **BOTH)) == rows(*[DATA[0]] * 4)


def test_each_core_has_its_own_copy_of_a_global_in_l1():
    body = (
        f"%g = memref.get_global @g : {TILE}\n"
        + alloc("p", TILE)
        + load("p", "%x")
        + add("g", "g", "p", TILE)
    )
    text = in_herd(body + store("g", "%x"), (4, 1), f"memref.global @g : {TILE} = dense<3>", **BOTH)
    assert output(text) == (DATA + 3).tolist()


def test_a_global_in_l1_has_to_fit():
    table = l1(32768)
    text = in_herd(
        f"%g = memref.get_global @g : {table}\n" + add("g", "g", "g", table),
        before=f"memref.global @g : {table} = dense<3>",
        **BOTH,
    )
    assert refusal(text).code == "out-of-memory"


def test_a_global_in_l2_can_be_sent():
    body = f"%g = memref.get_global @g : {STAGE}\n" + dma(row("b", 0), ROWS, "%g", STAGE)
    assert output(in_segment(body, f"memref.global @g : {STAGE} = dense<3>", **BOTH)) == rows(np.full(16, 3))


@pytest.mark.parametrize("type", [l1(4, 16), l2(4, 16)])
def test_a_transfer_of_an_argument_on_chip_is_refused(type):
    diagnostic = refusal(function(dma("%b", ROWS, "%a", type), a=type, b=ROWS))
    assert (diagnostic.code, diagnostic.line) == ("unsupported", 3)


def test_a_function_may_return_l1():
    text = (
        function(FILL, **BOTH).replace(") {", f") -> {TILE} {{", 1).replace("return", f"return %s : {TILE}")
    )
    assert np.array_equal(run(text).results[0], DATA[0])


def test_code_that_would_write_l3_and_never_runs_is_a_deadlock():
    direct = f"%v = memref.load %p[%c0] : {TILE}\nmemref.store %v, %b[%c1, %c1] : {ROWS}\n"
    assert refusal(in_herd(COPY + get("ch", "%p", TILE) + direct, before=CHANNEL, **BOTH)).code == "deadlock"


def test_host_code_that_never_runs_is_a_deadlock():
    body = dma("%b", ROWS, "%a", ROWS) + alloc("m", STAGE) + get("ch", "%m", STAGE)
    assert (
        refusal(function(body + f"%v = memref.load %m[%c1] : {STAGE}\n", CHANNEL, **BOTH)).code == "deadlock"
    )


def test_a_vast_loop_that_issues_almost_nothing_is_refused_at_once():
    assert refusal(in_herd(loop("i", 2**40, only_if("eq, %i, %c0", COPY)), **BOTH)).code == "limit"
