"""Spreads the traffic to and from L3 over the shims."""

from collections import Counter

from herdsim.simulator.device.model import Tile


def spread_over_shims(columns: dict[object, float], shims: list[Tile], channels: int) -> dict[object, Tile]:
    """A shim for each flow of one direction: the nearest to its column among those with a channel to spare."""
    load: Counter[Tile] = Counter()
    chosen = {}
    for flow, column in columns.items():
        chosen[flow] = min(shims, key=lambda shim: (load[shim] // channels, abs(shim[0] - column)))
        load[chosen[flow]] += 1
    return chosen
