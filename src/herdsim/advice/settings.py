"""What-ifs that compile an AIR design again: with another option, another attribute, or a larger herd."""

import functools
import math
from collections.abc import Callable, Iterator

from herdsim.advice.subject import Baseline, Source
from herdsim.advice.whatif import Kind, Line, WhatIf, line_of
from herdsim.compiler.ir.attributes import Number
from herdsim.compiler.ir.effects import is_pure, reads, writes
from herdsim.compiler.ir.ops import Op, Value, constant_of, replace_uses, trip_count, users
from herdsim.compiler.ir.types import I64, INDEX, L1
from herdsim.compiler.lowering.attributes import TILE_SIZES
from herdsim.compiler.pipeline import SCHEDULING_PASSES
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.program.layout import configurations
from herdsim.simulator.program.model import Herd, Launch, Program, Transfer, operands, walk

PING_PONG = Kind("ping-pong", relieves="waits")
SCHEDULING_PASS = Kind("scheduling-pass", combine=False)
ANOTHER_SHIM = Kind("another-shim", combine=False)
DEEPER_CHANNEL = Kind("deeper-channel", relieves="waits")
LAUNCH_TILE = Kind("launch-tile", relieves="waits")
MORE_CORES = Kind("more-cores", weight=0.25, relieves="cores")
"""It takes more of the array, so it ranks after a change that gains about as much for nothing."""

_NO_PING_PONG = "air.disable_ping_pong"


def recompilations(baseline: Baseline) -> Iterator[WhatIf]:
    if baseline.source is not None and not baseline.program.iron:
        for find in (_ping_pong, _passes, _shims, _deeper_channels, _launch_tiles, _more_cores):
            yield from find(baseline, baseline.source)


def _edited(name: str, line: Line, change: Callable[[Op], object], source: Source) -> Source:
    """A copy in which the ops called `name` at one line are changed."""
    module = source.module.clone()
    for op in module.walk():
        if op.name == name and line_of(op.location) == line:
            change(op)
    return source._replace(module=module)


def _by_line(source: Source, *names: str) -> dict[Line, list[Op]]:
    found: dict[Line, list[Op]] = {}
    for op in source.module.walk():
        if not names or op.name in names:
            found.setdefault(line_of(op.location), []).append(op)
    return found


def _with_pass(name: str, source: Source) -> Source:
    off = tuple(
        one for one in SCHEDULING_PASSES if one != name and one.startswith(tuple(source.options.without))
    )
    return source._replace(options=source.options._replace(without=off))


def _ping_pong(baseline: Baseline, source: Source) -> Iterator[WhatIf]:
    """Double buffering that the program has switched off."""
    program, ways = baseline.program, []
    for level in ("L1", "L2"):
        if (name := f"double-buffer-{level.lower()}") not in program.passes:
            how = f"Leave {level} out of omit_pingpong, or drop --without {name}."
            ways.append((how, functools.partial(_with_pass, name)))
    for line, ops in _by_line(source).items():
        for op in [op for op in ops if _NO_PING_PONG in op.attributes][:1]:
            how = f"Remove {_NO_PING_PONG} at line {op.location.line}."
            allow = functools.partial(
                _edited, op.name, line, lambda op: op.attributes.pop(_NO_PING_PONG, None)
            )
            ways.append((how, allow))
    for how, edit in ways:
        try:
            twin = edit(source).compile_like(program)
        except HerdsimError:
            continue  # It does not fit. Second copies of single buffers are tried anyway.
        pairs = zip(twin.buffers, program.buffers, strict=False)
        if doubled := [old for new, old in pairs if new.copies > old.copies]:
            yield WhatIf(
                PING_PONG,
                doubled[0].location,
                "let the compiler give {names} a second buffer",
                how,
                baseline.slack_cycles,
                names=tuple(buffer.name for buffer in doubled),
                about=frozenset(("copies", line_of(buffer.location)) for buffer in doubled),
                on_source=edit,
            )


def _passes(baseline: Baseline, source: Source) -> Iterator[WhatIf]:
    program = baseline.program
    for name in ("overlap", "broadcast", "split-l2"):
        if name in program.passes:
            continue
        how = f"Drop {'omit_auto_broadcast, or ' * (name == 'broadcast')}--without {name}."
        title, location, about = f"switch the pass {name} on", program.location, frozenset[object]()
        if name == "broadcast":
            shared = _broadcasts(_with_pass(name, source), program)
            if not shared:
                continue
            title, location = (
                f"broadcast {baseline.name_of(shared[0])} to the cores that read it",
                shared[0].location,
            )
            about = frozenset(("reads", transfer.view.buffers[0]) for transfer in shared)
        edit = functools.partial(_with_pass, name)
        yield WhatIf(
            SCHEDULING_PASS, location, title, how, baseline.slack_cycles, about=about, on_source=edit
        )


def _broadcasts(source: Source, program: Program) -> list[Transfer]:
    """The puts of DMAs that have several receivers, once the source is compiled."""
    try:
        twin = source.compile_like(program)
    except HerdsimError:
        return []
    return [
        entry
        for configuration in configurations(twin)
        for entry in walk(configuration.body)
        if isinstance(entry, Transfer) and entry.is_dma and entry.put
        if any(configuration.streams[route.stream].receivers[1:] for route in entry.routes)
    ]


def _shims(baseline: Baseline, source: Source) -> Iterator[WhatIf]:
    """Streams that share a channel of a shim, because the design is kept from the other shims."""
    streams: dict[object, dict[int, Transfer]] = {}
    for site in baseline.shim_sites:
        for route in site.transfer.routes:
            streams.setdefault((site.parents[:1], route.port), {})[route.stream] = site.transfer
    sharing = [transfer for users in streams.values() if len(users) > 1 for transfer in users.values()]
    hows = ["Raise num_device_cols, or leave it out."] * bool(source.options.columns)
    hows += ["Drop --without spread-shims."] * ("spread-shims" not in baseline.program.passes)

    def spread(source: Source) -> Source:
        source = _with_pass("spread-shims", source)
        return source._replace(options=source.options._replace(columns=None))

    if sharing and hows:
        yield WhatIf(
            ANOTHER_SHIM,
            sharing[0].location,
            "use more shims, so that the streams of {names} do not share channels",
            " ".join(hows),
            baseline.slack_cycles,
            names=tuple(map(baseline.name_of, sharing)),
            about=frozenset(["streams"]),
            on_source=spread,
        )


def _deeper_channels(baseline: Baseline, source: Source) -> Iterator[WhatIf]:
    """Channels between cores. Their depth is room in the receiver's L1, which has to be free."""
    program = baseline.program
    ends: dict[str, list[Transfer]] = {}
    for site in baseline.sites:
        if isinstance(site.instruction, Transfer) and not site.instruction.is_dma:
            ends.setdefault(site.instruction.channel.removeprefix("@"), []).append(site.instruction)
    spare = {use.tile: use.capacity_bytes - use.reserved_bytes for use in baseline.result.memory}

    def most_depth(op: Op) -> int:
        transfers = ends.get(op.attr("sym_name"), [])
        buffers = [program.buffers[transfer.view.buffers[0]] for transfer in transfers]
        routes = [route for transfer in transfers if not transfer.put for route in transfer.routes]
        if not routes or any(buffer.level != "L1" for buffer in buffers) or routes[0].port.kind != "dma":
            return 0
        return min(spare[route.port.tile] for route in routes) // max(1, *(one.size_bytes for one in buffers))

    for line, ops in _by_line(source, "air.channel").items():
        least = max(op.attr("buffer_resources", 1) for op in ops)
        for step, depth in enumerate((2 * least, 4 * least, 8 * least)):
            if all(depth <= most_depth(op) for op in ops):
                deepen = functools.partial(_set, "buffer_resources", Number(depth, I64))
                yield WhatIf(
                    DEEPER_CHANNEL,
                    ops[0].location,
                    f"give {{names}} a depth of {depth}",
                    f"Set buffer_resources = {depth} on the channel, in MLIR or air.dialects. air.api lacks it.",
                    baseline.slack_cycles,
                    names=tuple(f"@{op.attr('sym_name')}" for op in ops),
                    step=step,
                    on_source=functools.partial(_edited, "air.channel", line, deepen),
                )


def _set(attribute: str, value: object, op: Op) -> None:
    op.attributes[attribute] = value


def _launch_tiles(baseline: Baseline, source: Source) -> Iterator[WhatIf]:
    """Launches whose points the controller waits for more often than it has to."""
    launches = (site.instruction for site in baseline.sites if isinstance(site.instruction, Launch))
    waiting = {line_of(one.location) for one in launches if one.ids and one.tile != one.shape}
    for line, (op, *_) in _by_line(source, "air.launch").items():
        if line in waiting and (sizes := op.attr(TILE_SIZES)) != (0,):
            how = f"Give the launch the attribute {TILE_SIZES} = array<i64: 0>."
            if sizes is not None:
                how = f"Raise runtime_loop_tiling_sizes, or {TILE_SIZES}, to the size of the grid."
            yield WhatIf(
                LAUNCH_TILE,
                op.location,
                "issue the points of this launch together, with fewer waits between them",
                how,
                baseline.slack_cycles,
                about=frozenset(["prologue"]),
                on_source=functools.partial(
                    _edited, op.name, line, functools.partial(_set, TILE_SIZES, (0,))
                ),
            )


def _more_cores(baseline: Baseline, source: Source) -> Iterator[WhatIf]:
    """Herds whose cores each loop over tiles that do not depend on each other."""
    device = baseline.program.device
    herds = (site.instruction for site in baseline.sites if isinstance(site.instruction, Herd))
    free = {line_of(herd.location) for herd in herds if _has_independent_trips(baseline.program, herd)}
    for line, (op, *others) in _by_line(source, "air.herd").items():
        sizes = [constant_of(size) for size in op.group("sizes")]
        if line not in free or others or None in sizes:
            continue
        for factor in (2, 4, 8):
            limits = zip(sizes, (device.columns, device.core_rows), strict=False)
            axis = next((axis for axis, (size, most) in enumerate(limits) if size * factor <= most), None)
            if axis is not None and _loop_to_share(op, axis, factor):
                shape = [size * factor if at == axis else size for at, size in enumerate(sizes)]
                yield WhatIf(
                    MORE_CORES,
                    op.location,
                    f"share the tiles among {math.prod(shape)} cores, not {math.prod(sizes)}",
                    f"Give the herd the shape {shape}, so that each core takes 1/{factor} of its present tiles.",
                    baseline.cycles,
                    step=factor,
                    about=frozenset(["streams"]),
                    on_source=functools.partial(
                        _edited, op.name, line, functools.partial(_grow, axis, factor)
                    ),
                )


def _has_independent_trips(program: Program, herd: Herd) -> bool:
    """Whether its cores only copy from and to L3, and read nothing there that they write."""
    inside = list(walk(herd.body))
    used = [(entry, number) for step in inside for entry in operands(step) for number in entry.view.buffers]
    outer = [(entry, n) for entry, n in used if program.buffers[n].level != "L1" or program.buffers[n].shared]
    return (
        all(step.is_dma for step in inside if isinstance(step, Transfer))
        and all(program.buffers[number].level == "L3" for _, number in outer)
        and {n for entry, n in outer if entry.reads}.isdisjoint(n for entry, n in outer if entry.writes)
    )


def _loop_to_share(herd: Op, axis: int, factor: int) -> Op | None:
    """Of the loops that are all that a herd does, the one for an axis of its grid, or else any that divides."""
    nest = [herd]
    while loop := _only_loop(nest[-1]):
        nest.append(loop)
    loops = [*nest[1 + axis : 2 + axis], *nest[1:]]
    return next((loop for loop in loops if not (trip_count(loop) or 1) % factor), None)


def _only_loop(parent: Op) -> Op | None:
    """The loop that is all that an op does, if no trip leaves a value or a buffer to the next."""
    acting = [op for op in parent.body.ops if not (is_pure(op) or op.is_terminator)]
    loops = [op for op in acting if op.name not in ("memref.alloc", "memref.dealloc")]
    if len(loops) != 1 or loops[0].name != "scf.for" or loops[0].results:
        return None
    for value, (first, *_) in users(loops[0]).items():
        is_outside = getattr(value.type, "space", None) == L1 and loops[0] not in _holders(value)
        if is_outside and (value in reads(first) or value not in writes(first) or first.name == "func.call"):
            return None
    return loops[0]


def _holders(value: Value) -> list[Op]:
    return list(value.op.ancestors()) if value.op else []


def _grow(axis: int, factor: int, herd: Op) -> None:
    """Give each core's trips to `factor` cores. The body still sees the ids and the sizes that it was written for."""
    loop, sizes = _loop_to_share(herd, axis, factor), herd.group("sizes")
    assert loop is not None
    lower, _, step = (constant_of(value) for value in loop.operands[:3])
    share = (trip_count(loop) or 0) // factor * step
    made: list[Op] = []

    def emit(name: str, *given: Value | int) -> Value:
        values = [value if isinstance(value, Value) else constant(value) for value in given]
        made.append(Op(name, values, [INDEX], location=herd.location))
        return made[-1].result

    def constant(number: int) -> Value:
        made.append(
            Op("arith.constant", (), [INDEX], {"value": Number(number, INDEX)}, location=herd.location)
        )
        return made[-1].result

    size, new_id = constant_of(sizes[axis]), herd.body.args[axis]
    sizes[axis] = constant(size * factor)
    herd.insert_before(made.pop())
    herd.set_group("sizes", sizes)

    old_id, old_size = emit("arith.divui", new_id, factor), constant(size)
    start = emit("arith.muli", emit("arith.remui", new_id, factor), share)
    loop.operands[1] = constant(lower + share)
    shifted = Op("arith.addi", [loop.body.args[0], start], [INDEX], location=loop.location)
    replace_uses(herd.body, {new_id: old_id, herd.body.args[len(sizes) + axis]: old_size})
    replace_uses(loop.body, {loop.body.args[0]: shifted.result})
    herd.body.insert(0, *made)
    loop.body.insert(0, shifted)
