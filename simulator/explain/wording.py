"""Phrases that several checks share."""

from typing import Any

import numpy as np

from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Compute, Program, Transfer


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def op_name(site: Any, program: Program | None = None) -> str:
    """Given an IRON design, a transfer is named as its author knows it."""
    if isinstance(site, Transfer) and program is not None and program.iron is not None:
        if program.buffers[site.view.buffers[0]].level == "L3":
            return f"the {'fill' if site.put else 'drain'} of {site.channel}"
        return f"the DMA that {'sends' if site.put else 'receives'} {site.channel}"
    if isinstance(site, Transfer):
        channel = site.channel.split("/")[0]
        end = f"the put on {channel}" if site.put else f"the get from {channel}"
        return "the DMA" if site.is_dma else end
    return site.name if isinstance(site, Compute) else f"the {type(site).__name__.lower()}"


def elements_of(shape: tuple[int, ...], flat: Array) -> str:
    """Sorted flat indices, as their count and where they lie: `16 elements, [1, 0:16]`."""
    solid, box = box_of(shape, flat)
    return f"{counted(flat.size, 'element')}{',' if solid else ' within'} {box}"


def clusters(shape: tuple[int, ...], flat: Array) -> str:
    solid, box = box_of(shape, flat)
    return f"{'exactly' if solid else 'spread within'} {box}"


def box_of(shape: tuple[int, ...], flat: Array) -> tuple[bool, str]:
    """The runs that sorted flat indices take along each dimension, and whether they fill all of those."""
    fits = shape and min(shape) > 0 and flat[-1] < np.prod(shape)
    along = np.unravel_index(flat, shape) if fits else ()
    axes = [np.flatnonzero(np.bincount(axis)) for axis in along] or [np.unique(flat)]
    solid = np.prod([axis.size for axis in axes]) == 1 + np.count_nonzero(np.diff(flat))
    runs = list(map(_runs, axes))
    spans = (text or f"{axis[0]}:{axis[-1] + 1}" for text, axis in zip(runs, axes, strict=True))
    return bool(solid) and all(runs), f"[{', '.join(spans)}]"


def _runs(indices: Array) -> str:
    """Sorted indices as slices, or "" if they are too scattered to list."""
    breaks = np.flatnonzero(np.diff(indices) > 1)
    firsts, ends = indices[np.r_[0, breaks + 1]], indices[np.r_[breaks, -1]] + 1

    def run(i: int) -> str:
        return str(firsts[i]) if ends[i] == firsts[i] + 1 else f"{firsts[i]}:{ends[i]}"

    periods, lengths = np.diff(firsts), ends - firsts
    is_regular = periods.size > 0 and not (np.ptp(periods) or np.ptp(lengths))
    if is_regular and lengths[0] == 1 and firsts.size > 2:
        return f"{firsts[0]}:{ends[-1]}:{periods[0]}"
    if firsts.size <= 4:
        return " and ".join(map(run, range(firsts.size)))
    if is_regular:
        return f"{run(0)} and every {periods[0]} on to {run(-1)}"
    return ""
