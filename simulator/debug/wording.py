"""Words a chain, line by line, and how it differs from the chain of a right element."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from herdsim.simulator.debug.history import Chain, Link
from herdsim.simulator.diagnostics import Location, Related
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.trips import describe
from herdsim.simulator.explain.wording import box_of, op_name
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer, Program

_MOST_LINKS = 20
_ONLY_MOVE = ("load", "store", "broadcast", "reshape", "shuffle", "pick")


class Element(NamedTuple):
    """One element of a buffer, by its place in the flat buffer."""

    buffer: Buffer
    position: int

    @property
    def bytes(self) -> Array:
        itemsize = dtypes.itemsize(self.buffer.dtype)
        return self.position * itemsize + np.arange(itemsize)

    def __str__(self) -> str:
        return named(self.buffer, self.bytes)


def _flat(buffer: Buffer, bytes_: Array) -> Array:
    return np.unique(bytes_ // dtypes.itemsize(buffer.dtype))


def named(buffer: Buffer, bytes_: Array) -> str:
    """`A[3, 0:64]`, or `parts of A[0:4, 0:64]` if they do not fill that."""
    is_solid, box = box_of(buffer.shape, _flat(buffer, bytes_))
    return f"{'parts of ' * (not is_solid)}{buffer.name}{box}"


def _taken(link: Link) -> dict[Buffer, Array]:
    joined = {buffer: np.concatenate(parts) for buffer, parts in link.sources.items()}
    return {buffer: bytes_ for buffer, bytes_ in joined.items() if bytes_.size}


def _executions(link: Link) -> int:
    """A put and a get that share a link, as the halves of a DMA do, are one."""
    puts = sum(isinstance(task, Move) and task.site.put for task in link.tasks)
    return max(puts, len(link.tasks) - puts)


def _text(link: Link, program: Program) -> str:
    task = next(iter(link.tasks))
    if isinstance(task, Move):
        sources = [named(*source) for source in _taken(link).items()] + ["zeros of padding"] * (
            "padding" in link.ops
        )
        targets = " and ".join(buffer.name for buffer in link.targets)
        on_chip = program.iron is not None and program.buffers[task.site.view.buffers[0]].level != "L3"
        mover = f"the DMA of {task.site.channel}" if on_chip else op_name(task.site, program)
        verb = "moves" if sources and targets else "sends" if sources else "brings it"
        what = " ".join(filter(None, (mover, verb, " and ".join(sources), targets and f"to {targets}")))
    else:
        ops = [name for name in reversed(link.ops) if name not in _ONLY_MOVE] or list(reversed(link.ops))
        what = f"it goes through {', '.join(ops)}"
    where, times = describe(task.issuer.tile, task.trip), _executions(link)
    when = f"{times:,} times" + ", the last" * bool(where) if times > 1 else ""
    return ", ".join(filter(None, (what, " ".join(filter(None, (when, where and f"at {where}"))))))


def lines_of(chain: Chain, program: Program) -> list[Related]:
    """One for each line that had a part in the element, from the last to the first, and one for each loose end."""
    lines = [Related(link.location, _text(link, program)) for link in chain.links.values()]
    if len(lines) > _MOST_LINKS:
        lines[_MOST_LINKS:] = [
            Related(lines[_MOST_LINKS].location, f"and {len(lines) - _MOST_LINKS} more lines")
        ]
    return lines + list(loose_ends(chain))


def loose_ends(chain: Chain, but: Chain | None = None) -> Iterator[Related]:
    """What a chain takes in that nothing wrote for it, `but` for what another chain takes in as well."""
    but = but or Chain()
    if chain.opaque:  # It may not take these in at all.
        return
    for buffer, get in chain.near_misses.items():
        if buffer not in but.near_misses:
            written = named(buffer, get.place.layout.last_pass.addresses(get.place.address))
            missed = named(buffer, chain.origins[buffer])
            yield Related(
                get.site.location, f"{op_name(get.site)} comes nearest to {missed}, and writes {written}"
            )
    for buffer in chain.leftovers:
        if buffer not in but.leftovers:
            yield Related(buffer.location, f"it takes in what an earlier use of {buffer.name} left there")
    for buffer, bytes_ in chain.origins.items():
        if buffer.level != "L3" and not buffer.initial and buffer not in but.origins:
            yield Related(
                buffer.location, f"it takes in {named(buffer, bytes_)}, which this dispatch never wrote"
            )


def straddles(chain: Chain) -> Iterator[Related]:
    if chain.straddle is not None:
        get, put, split = chain.straddle
        text = (
            f"the get at line {get.site.location.line} takes in {put.handle.buffer.name} from this put, with part of "
            f"{split.handle.buffer.name} from line {split.site.location.line}: are the puts in the order of the gets?"
        )
        yield Related(put.site.location, text)


def origin_of(element: Element, chain: Chain) -> str:
    given = [named(b, bytes_) for b, bytes_ in chain.origins.items() if b.level == "L3" or b.initial]
    if not chain.links:
        return f"{element} is as the caller gave it"
    if not chain.is_whole:
        return f"{element} comes from too much to follow to its end"
    doubt = f" at most, as there is no telling what {' and '.join(chain.opaque)} uses" * bool(chain.opaque)
    return f"{element} comes from {', '.join(given) or 'no input'}{doubt}"


def differences(wrong: Element, ours: Chain, right: Element, theirs: Chain) -> Iterator[Related]:
    """Where the chain of a wrong element departs from that of a right one, the likeliest cause first."""
    if not (ours.is_whole and theirs.is_whole) or ours.opaque or theirs.opaque:
        return
    yield from loose_ends(ours, but=theirs)
    step = _steps(wrong.buffer, wrong.position, right.position)
    for line, link in reversed(ours.links.items()):
        if line not in theirs.links:
            continue
        other = _taken(theirs.links[line])
        for buffer, bytes_ in _taken(link).items():
            if (
                buffer.level == "L3"
                and buffer in other
                and not _moves_along(buffer, bytes_, other[buffer], step)
            ):
                text = f"this takes {named(buffer, bytes_)} for {wrong}, but {named(buffer, other[buffer])} for {right}"
                yield Related(link.location, text)
    for one, two, a, b in ((ours, theirs, wrong, right), (theirs, ours, right, wrong)):
        only: list[Location] = [link.location for line, link in one.links.items() if line not in two.links]
        yield from (Related(place, f"this has a part in {a}, and none in {b}") for place in reversed(only))
    for line, link in ours.links.items():
        if line in theirs.links and (times := _executions(link)) != (
            usual := _executions(theirs.links[line])
        ):
            yield Related(
                link.location, f"this is done {times:,} times for {wrong}, but {usual:,} for {right}"
            )


def _steps(buffer: Buffer, position: int, other: int) -> set[int]:
    """How far apart two elements are, flat and along each dimension."""
    inside = min(buffer.shape, default=0) > 0 and max(position, other) < np.prod(buffer.shape)
    along = np.subtract(*np.transpose(np.unravel_index([position, other], buffer.shape))) if inside else []
    return {position - other, *map(int, along)}


def _moves_along(buffer: Buffer, ours: Array, theirs: Array, output_steps: set[int]) -> bool:
    """Whether an input's elements are as many for both, and stay or move as the output's element does."""
    a, b = _flat(buffer, ours), _flat(buffer, theirs)
    flat, along = int(a[0] - b[0]), _steps(buffer, int(a[0]), int(b[0]))
    along -= {flat} if len(buffer.shape) > 1 else set()
    return a.size == b.size and (flat in output_steps or along <= {0, *output_steps})
