import numpy as np
import pytest

import herdsim
from herdsim.air import api as air
from herdsim.session import Session
from support.air_text import add, alloc, dma, i32, in_herd, l1, loop
from support.command import herdsim_command

HOST, TILE, DATA = i32(2, 16), l1(16), np.arange(32, dtype=np.int32).reshape(2, 16)
FLOATS, L1_FLOATS = "memref<16xf32>", "memref<16xf32, 2>"


def by_rows(code, before=""):
    """Each row of `a` comes into `p`, and `q` goes out to that of `b`."""
    row = "[%i, 0] [1, 16] [16, 1]"
    trip = dma("%p", TILE, f"%a{row}", HOST) + code + dma(f"%b{row}", HOST, "%q", TILE)
    return in_herd(alloc("p", TILE) + alloc("q", TILE) + loop("i", 2, trip), before=before, a=HOST, b=HOST)


def vector(code, type="vector<16xi32>"):
    return f"%v = vector.load %p[%c0] : {TILE}, vector<16xi32>\n{code}\nvector.store %w, %q[%c0] : {TILE}, {type}\n"


def sources(text, element="b[1, 3]", *arguments):
    return (
        herdsim.explain(text, element, *(arguments or [DATA])).message.split("\n")[0].split(" comes from ")[1]
    )


REVERSED = ", ".join(map(str, range(15, -1, -1)))
LOOKUP = f"""%k = memref.load %p[%c0] : {TILE}
    %seven = arith.constant 7 : i32
    %low = arith.remsi %k, %seven : i32
    %at = arith.index_cast %low : i32 to index
    %found = memref.load %p[%at] : {TILE}
    memref.store %found, %q[%c3] : {TILE}
"""


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (add("q", "p", "p", TILE), "a[1, 3]"),
        (vector(f"%w = vector.shuffle %v, %v [{REVERSED}] : vector<16xi32>, vector<16xi32>"), "a[1, 12]"),
        (
            vector(
                "%s = vector.reduction <add>, %v : vector<16xi32> into i32\n"
                "%w = vector.broadcast %s : i32 to vector<16xi32>"
            ),
            "a[1, 0:16]",
        ),
        (add("q", "q", "p", TILE), "a[0:2, 3]"),
        (LOOKUP, "a[1, 2]"),
    ],
    ids=["elementwise", "shuffle", "reduction", "running sum", "look-up by data"],
)
def test_an_element_is_followed_lane_by_lane(code, expected):
    assert sources(by_rows(code)) == expected


def test_an_element_is_followed_through_a_kernel_that_hides_its_input():
    @herdsim.kernel("clipped_neighbour", cycles=1)
    def _(p, q):
        q[:] = np.minimum(np.roll(p, 2), 5)

    declaration = f"func.func private @clipped_neighbour({TILE}, {TILE})"
    call = f"func.call @clipped_neighbour(%p, %q) : ({TILE}, {TILE}) -> ()\n"
    assert sources(by_rows(call, declaration)) == "a[1, 1]"


def test_an_element_is_followed_through_cxx_and_fifos():
    for example, element in (("scale_kernel", "arg1[70]"), ("iron_vector_add", "arg2[70]")):
        done = herdsim_command("run", example, "--explain", element)
        (origin,) = (line for line in done.stderr.split("\n") if "note[origin]" in line)
        assert done.exit_code == 0
        assert origin.count("[70]") == origin.count("[") - 1 > 1


def test_a_sum_that_was_never_zeroed_is_named():
    note = herdsim.explain(by_rows(add("q", "q", "p", TILE)), "b[0, 0]", DATA)
    assert "q[0], which this dispatch never wrote" in str(note)


@pytest.mark.parametrize(
    ("element", "problem"),
    [
        ("b", "is not an element"),
        ("c[0]", "no argument is called 'c'"),
        ("b[2, 0]", "has no element"),
        ("b[32]", "has no element"),
    ],
)
def test_an_element_that_is_not_there_is_refused(element, problem):
    with pytest.raises(herdsim.InputError, match=problem):
        herdsim.explain(by_rows(""), element)


def test_watching_gives_each_version_and_changes_nothing(tmp_path):
    program, seen = herdsim.compile(by_rows(add("q", "q", "p", TILE))), []
    with herdsim.watch("q", lambda *version: seen.append(version), save=tmp_path / "q.npz"):
        watched = herdsim.run(program, DATA)
    assert watched.to_dict() == herdsim.run(program, DATA).to_dict()
    assert [(array[3], core, trip) for array, core, trip, _ in seen] == [
        (3, (0, 2), (0,)),
        (22, (0, 2), (1,)),
    ]
    cycles, *versions = np.load(tmp_path / "q.npz").values()
    assert cycles.tolist() == [cycle for *_, cycle in seen]
    assert 0 < cycles[0] < cycles[1] < watched.cycles
    assert np.array_equal(versions, DATA.cumsum(axis=0))


def test_what_cannot_be_watched_is_refused():
    with pytest.raises(herdsim.InputError, match="no buffer is called 'qq'"), herdsim.watch("qq"):
        herdsim.run(by_rows(""))
    with pytest.raises(herdsim.InputError, match="no values"), herdsim.watch("q"):
        herdsim.run(by_rows(""), timing_only=True)


@pytest.mark.parametrize(
    ("code", "made"),
    [
        (f"linalg.log ins(%p : {L1_FLOATS}) outs(%p : {L1_FLOATS})", "log(0) makes -inf in f32"),
        (f"func.call @invert(%p) : ({L1_FLOATS}) -> ()", "@invert makes inf in p, with p from 0 to 0"),
    ],
)
def test_a_run_stops_where_the_first_infinity_is_made(code, made, tmp_path):
    @herdsim.kernel("invert", cycles=1)
    def _(p):
        p[:] = 1 / p

    body = (
        alloc("p", L1_FLOATS)
        + dma("%p", L1_FLOATS, "%a", FLOATS)
        + code
        + "\n"
        + dma("%a", FLOATS, "%p", L1_FLOATS)
    )
    (tmp_path / "f.mlir").write_text(
        in_herd(body, before=f"func.func private @invert({L1_FLOATS})", a=FLOATS)
    )
    done = herdsim_command("run", tmp_path / "f.mlir", "--stop-at-nan")
    assert (done.exit_code, herdsim_command("run", tmp_path / "f.mlir").exit_code) == (1, 0)
    assert f"error[not-finite]: {made}" in done.stderr
    assert "core (0, 2)" in done.stderr


def test_print_names_its_core_and_costs_nothing(capsys):
    prints = 'vector.print str "row: "\nvector.print %i : index punctuation <comma>\nvector.print %w : vector<2xi32>'
    load = f"%w = vector.load %p[%c0] : {TILE}, vector<2xi32>\nvector.store %w, %q[%c0] : {TILE}, vector<2xi32>\n"
    loud, quiet = (herdsim.run(by_rows(load + extra), DATA) for extra in (prints + "\n", ""))
    assert capsys.readouterr().out == "[core (0, 2)] row: 0, ( 0, 1 )\n[core (0, 2)] row: 1, ( 16, 17 )\n"
    assert loud.cycles == quiet.cycles


def test_buffers_of_a_list_are_numbered_and_tensors_are_at_their_own_lines():
    with Session().opened():
        source = air.tensor([16], air.f32)
        result = air.tensor([16], air.f32)
        launch = air.launch()

        @launch.body
        def _():
            herd = air.herd(range(1), shape=[1])

            @herd.body
            def _(_):
                tiles = [air.alloc([8], air.f32, scope=herd.private()) for _ in range(2)]
                for k, tile in enumerate(tiles):
                    air.ops.load(tile, source[8 * k : 8 * k + 8])
                    air.ops.store(tile, result[8 * k : 8 * k + 8])

        buffers = herdsim.compile(launch).buffers
    assert [buffer.name for buffer in buffers] == ["source", "result", "tiles[0]", "tiles[1]"]
    assert buffers[1].location.line == buffers[0].location.line + 1


def test_what_a_core_prints_last_needs_no_line_end(capsys):
    herdsim.run(by_rows("vector.print %i : index punctuation <comma>\n"), DATA)
    assert capsys.readouterr().out == "[core (0, 2)] 0, 1, \n"


def test_what_a_function_returns_can_be_explained():
    arguments = f"(%a: {HOST}, %b: {HOST}) {{"
    text = by_rows(add("q", "p", "p", TILE)).replace(
        arguments, f"(%a: {HOST}) -> {HOST} {{\n{alloc('b', HOST)}"
    )
    text = text.replace("\nreturn\n", f"\nreturn %b : {HOST}\n")
    assert sources(text, "result0[1, 3]") == sources(text, "b[19]") == "a[1, 3]"


@pytest.mark.parametrize(
    ("flag", "problem"),
    [
        ("--explain=b[-1]", "is not an element"),
        (f"--explain=b[{10**30}]", "has no element"),
        ("--watch=q lines=3", "cannot read 'lines=3'"),
        ("--watch=qq", "no buffer is called 'qq'"),
    ],
)
def test_a_bad_flag_gives_one_error(flag, problem, tmp_path):
    (tmp_path / "f.mlir").write_text(by_rows(""))
    done = herdsim_command("run", tmp_path / "f.mlir", flag)
    assert (done.exit_code, done.stderr.count("error[")) == (2, 1)
    assert problem in done.stderr
    assert "site-packages" not in done.stderr


def test_a_fifo_is_watched_by_its_own_name_at_either_end(tmp_path):
    watches = [f"--watch={fifo} save={tmp_path / fifo}.npz" for fifo in ("a0", "c0")]
    assert herdsim_command("run", "iron_vector_add", *watches).exit_code == 0
    assert [np.load(tmp_path / f"{fifo}.npz")["cycles"].size for fifo in ("a0", "c0")] == [16, 16]


def test_unnamed_buffers_of_a_tile_are_numbered(tmp_path):
    (tmp_path / "design.py").write_text("""
import herdsim, numpy as np
from aie.dialects.aie import AIEDevice, buffer, device, tile
from aie.dialects.aiex import runtime_sequence
from aie.extras.context import mlir_mod_ctx

with mlir_mod_ctx() as context:
    @device(AIEDevice.npu2)
    def _():
        home, row = tile(0, 2), np.ndarray[(16,), np.dtype[np.int32]]
        rows = [buffer(home, row) for _ in range(2)]
        runtime_sequence(row)(lambda a: None)
print(*(made.name for made in herdsim.compile(context.module).buffers))
""")
    assert herdsim_command("run", tmp_path / "design.py").stdout.startswith("rows[0] rows[1] ")


def test_a_mask_that_is_passed_on_does_not_hide_a_later_infinity(tmp_path):
    rows, row = "memref<8x16xf32>", "[%i, 0] [1, 16] [16, 1]"
    trip = (
        dma("%p", L1_FLOATS, f"%a{row}", rows)
        + dma("%q", L1_FLOATS, "%b", FLOATS)
        + add("q", "p", "p", L1_FLOATS)
        + dma(f"%a{row}", rows, "%q", L1_FLOATS)
    )
    body = alloc("p", L1_FLOATS) + alloc("q", L1_FLOATS) + loop("i", 8, trip)
    (tmp_path / "f.mlir").write_text(in_herd(body, a=rows, b=FLOATS))
    masked = np.zeros((8, 16), np.float32)
    masked[:, 0], masked[7, 1] = -np.inf, 3e38
    np.savez(tmp_path / "in.npz", arg0=masked)
    done = herdsim_command("run", tmp_path / "f.mlir", "--args", tmp_path / "in.npz", "--stop-at-nan")
    assert "addf(3e+38, 3e+38) makes inf" in done.stderr
    assert "trip 7" in done.stderr
