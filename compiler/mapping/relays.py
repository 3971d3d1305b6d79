"""Lets an L2 relay pass on everything that it is sent.

A memtile's descriptors form a ring, so a get and a put that only hand a buffer on keep going on the hardware,
whatever trip count is written around them. Working designs rely on that.
"""

from herdsim.compiler.mapping.balance import total_bytes
from herdsim.compiler.mapping.connections import Connection, End, connect
from herdsim.compiler.mapping.design import Design, Site, users_of
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Alloc, Configuration, Free, Loop, Transfer, expressions
from herdsim.simulator.program.queries import static_trips


def extend_relays(design: Design, configuration: Configuration) -> None:
    """Only where the counts prove it: what is sent to the relay is what is taken from it, and is more than it does."""
    pairs = [uses for number, uses in users_of(configuration).items() if _is_relay(design, number, uses)]
    connections = connect(design, configuration) if pairs else []
    for get, put in pairs:
        inward, outward = (_totals(site, connections) for site in (get, put))
        if inward is None or inward != outward or not inward[0] or inward[1] <= inward[0]:
            continue
        loop = get.parents[-1] if get.parents else None
        alone = all(
            isinstance(entry, Alloc | Free) or entry in (get.transfer, put.transfer) for entry in get.block
        )
        trips = static_trips(loop) if isinstance(loop, Loop) and alone else 1
        needed, rest = divmod(inward[1] * (trips or 0), inward[0])
        if rest or not needed:
            continue
        if isinstance(loop, Loop) and alone:
            loop.upper = ex.add(loop.lower, ex.mul(needed, loop.step))
        else:
            loop = Loop(
                design.register("i"), 0, needed, 1, [get.transfer, put.transfer], get.transfer.location
            )
            put.replace()
            get.replace(loop)
        message = (
            f"the relay from {get.transfer.channel} to {put.transfer.channel} is written for {trips:,} of the "
            f"{needed:,} trips that its data needs; a memtile's descriptors loop, so it does them all"
        )
        design.report(
            Diagnostic(
                "note", "relay", message, get.transfer.location, (), f"write a loop of {needed:,} trips"
            )
        )


def _is_relay(design: Design, number: int, uses: list[Site]) -> bool:
    if design.buffers[number].level != "L2" or len(uses) != 2:
        return False
    get, put = (site.instruction for site in uses)
    if not (isinstance(get, Transfer) and isinstance(put, Transfer)) or get.put or not put.put:
        return False
    plain = not any(half.is_dma or half.is_async for half in (get, put))
    # The buffer's own register is all that they may depend on.
    fixed = ex.variables(*expressions(get), *expressions(put)) == {get.view.register}
    return plain and fixed and uses[0].herd is None and uses[0].block is uses[1].block


def _totals(site: Site, connections: list[Connection]) -> tuple[int, int] | None:
    """The bytes that a transfer moves, and those that the other side of its channel does, if both are certain."""
    for connection in connections:
        sides: list[list[End]] = [connection.puts, *connection.gets.values()]
        own = [side for side in sides if [end.site.instruction for end in side] == [site.instruction]]
        others = sides[1:] if site.transfer.put else sides[:1]
        if own and others:
            counts = [[total_bytes(end) for end in side] for side in (own[0], *others)]
            sums = [sum(filter(None, side)) for side in counts]
            return (
                (sums[0], sums[1])
                if all(None not in side for side in counts) and len(set(sums[1:])) == 1
                else None
            )
    return None
