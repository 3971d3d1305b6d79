"""Spreads the traffic to and from L3 over the shims."""

from collections import Counter
from collections.abc import Collection

from herdsim.simulator.device.model import Tile


def spread_over_shims(
    columns: dict[object, float],
    shims: list[Tile],
    channels: int,
    packets: Collection[object],
    given: dict[object, Tile],
) -> dict[object, Tile]:
    """A shim for each flow of one direction: the nearest to its column among those with a channel to spare.

    If there are too few channels, the flows that are `packets` go last, and share what the others have left.
    The `given` flows have their shims already.
    """
    short = len(columns) + len(given) > len(shims) * channels
    last = [flow for flow in columns if short and flow in packets]
    load, chosen = Counter(given.values()), dict(given)
    for flows in ([flow for flow in columns if flow not in last], last):
        spare = [shim for shim in shims if load[shim] < channels] or shims
        for flow in flows:
            chosen[flow] = min(spare, key=lambda shim: (load[shim] // channels, abs(shim[0] - columns[flow])))
            load[chosen[flow]] += 1
    return chosen
