"""Follows how many objects of a fifo a core holds at each of its acquires and releases, without running it."""

from collections.abc import Iterator
from typing import NamedTuple

from herdsim.compiler.ir.ops import Block, Op, Value, trip_count
from herdsim.compiler.lowering.iron.fifos import End
from herdsim.simulator.diagnostics import Diagnostic, Related, error

Counts = frozenset[int]

# Authors write "for ever" as a bound of sys.maxsize or of 0xFFFFFFFF.
_AS_GOOD_AS_ENDLESS = 2**32 - 1


def is_endless(loop: Op) -> bool:
    return (trip_count(loop) or 0) >= _AS_GOOD_AS_ENDLESS


class Holding(NamedTuple):
    """For each acquire and release of an end, the numbers of objects that the core may hold just before it."""

    before: dict[Op, set[int]]

    @property
    def is_fixed(self) -> bool:
        """Whether each acquire always asks for the same number more, so that nothing need count at run time."""
        asked = (
            {max(0, op.attr("size") - held) for held in counts}
            for op, counts in self.before.items()
            if op.results
        )
        overdrawn = any(min(counts, default=0) < 0 for counts in self.before.values())
        return not overdrawn and all(len(counts) <= 1 for counts in asked)

    def most_after(self, op: Op) -> int:
        most = max(self.before.get(op) or {0})
        return int(max(most, op.attr("size")) if op.results else most - op.attr("size"))


def follow(end: End, core: Op) -> Holding:
    """Raises if a release is certain to give up more than the core holds."""
    before: dict[Op, set[int]] = {op: set() for op in end.accesses}
    around = {outer for op in end.accesses for outer in op.ancestors()}

    def run(block: Block, counts: Counts, certain: bool) -> Counts:
        for op in block.ops:
            if op in before:
                counts = access(op, counts, certain)
            elif op in around and op.name in ("scf.if", "affine.if", "scf.index_switch"):
                counts = Counts().union(*(run(arm, counts, False) for arm in op.blocks))
            elif op in around:
                counts = repeat(op, counts, certain)
        return counts

    def access(op: Op, counts: Counts, certain: bool) -> Counts:
        before[op] |= counts
        size = op.attr("size")
        if op.results:
            return Counts(max(held, size) for held in counts)
        if certain and counts and 0 <= max(counts) < size:
            message = f"this releases {size} of {end.name}, and the core holds {max(counts)}"
            hint = "acquire(n) makes n the number held, counting those held already; release(n) gives up the oldest n"
            raise error("invalid", message, op.location, hint=hint)
        # A way through the branches that overdraws may never be taken. It is kept as -1, which spoils `is_fixed`.
        return Counts(max(held - size, -1) for held in counts)

    def repeat(loop: Op, counts: Counts, certain: bool) -> Counts:
        trips, seen = trip_count(loop), [counts]
        while trips is None or len(seen) <= trips:
            for block in loop.blocks:
                counts = run(block, counts, certain and trips is not None)
            if counts in seen and trips is not None:
                first = seen.index(counts)
                return seen[first + (trips - first) % (len(seen) - first)]
            if counts in seen:
                return Counts().union(*seen)
            seen.append(counts)
        return counts

    run(core.body, Counts({0}), True)
    return Holding(before)


def uses_after_release(end: End, holding: Holding) -> Iterator[Diagnostic]:
    """The uses of an object, in the block of its acquire, that are certain to follow its release."""
    assert end.pool is not None
    around = {outer for op in end.accesses for outer in op.ancestors()}
    for block in dict.fromkeys(op.parent for op in end.acquires if op.parent):
        # For each object: its place in the window, which is negative once it has been released, and that release.
        places: dict[Value, tuple[int, Op | None]] = {}
        held = 0
        for op in block.ops:
            if op in holding.before:
                held = holding.most_after(op)
                size = 0 if op.results else op.attr("size")
                places = {v: (at - size, op if 0 <= at < size else by) for v, (at, by) in places.items()}
            elif op in around:
                places = {}
            elif op.name == "aie.objectfifo.subview.access" and op.operands[0].op in holding.before:
                places[op.result] = op.attr("index"), None
            elif (
                op.operands
                and op.operands[0] in places
                and op.results
                and hasattr(op.results[0].type, "space")
            ):
                places[op.results[0]] = places[op.operands[0]]
            else:
                for inner in op.walk():
                    for at, release in (places[value] for value in inner.operands if value in places):
                        # The ring may have brought the same buffer round again.
                        if release is not None and at % len(end.pool.objects) >= held:
                            yield _used_after(end, inner, release)


def _used_after(end: End, use: Op, release: Op) -> Diagnostic:
    danger = "it may have been sent already" if end.produces else "the next object may be written over it"
    message = f"an object of {end.name} is used after its release, when {danger}"
    related = (Related(release.location, "it is released here"),)
    return Diagnostic(
        "warning", "use-after-free", message, use.location, related, "release it after its last use"
    )
