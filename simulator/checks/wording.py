"""Phrases that several checks share."""

from typing import Any

import numpy as np

from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Compute, Transfer


def op_name(site: Any) -> str:
    if isinstance(site, Transfer):
        channel = site.channel.split("/")[0]
        return (
            "the DMA" if site.is_dma else f"the put on {channel}" if site.put else f"the get from {channel}"
        )
    return site.name if isinstance(site, Compute) else f"the {type(site).__name__.lower()}"


def elements_of(shape: tuple[int, ...], flat: Array) -> str:
    """Sorted flat indices, as their count and the box that holds them: `16 elements, [1, 0:16]`."""
    fits = shape and min(shape) > 0 and flat[-1] < np.prod(shape)
    spans = [
        (int(axis.min()), int(axis.max())) for axis in (np.unravel_index(flat, shape) if fits else (flat,))
    ]
    box = ", ".join(str(low) if low == high else f"{low}:{high + 1}" for low, high in spans)
    solid = np.prod([high - low + 1 for low, high in spans]) == flat.size
    return f"{flat.size:,} element{'s' * (flat.size != 1)}{',' if solid else ' within'} [{box}]"


def clusters(shape: tuple[int, ...], flat: Array) -> str:
    """Where sorted flat indices lie, as the runs that they take along each dimension."""
    axes = [np.unique(axis) for axis in np.unravel_index(flat, shape or (1,))]
    solid = np.prod([axis.size for axis in axes]) == np.unique(flat).size
    return f"{'exactly' if solid else 'spread within'} [{', '.join(map(_runs, axes))}]"


def _runs(indices: Array) -> str:
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    words = [
        str(run[0]) if run.size == 1 else f"{run[0]}:{run[-1] + 1}" for run in (*runs[:3], *runs[3:][-1:])
    ]
    if len(runs) <= 4:
        return " and ".join(words)
    periods = np.unique(np.diff([run[0] for run in runs]))
    if periods.size == 1 and len({run.size for run in runs}) == 1:
        return f"{words[0]} and every {periods[0]} on to {words[-1]}"
    return f"{len(runs)} runs from {words[0]} to {words[-1]}"
