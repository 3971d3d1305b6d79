"""Sums intervals and step functions up in columns, for when there are more of them than pixels."""

import numpy as np

from herdsim.simulator.program.dtypes import Array


def coverage(start: Array, end: Array, edges: Array) -> Array:
    """The share of each column that the intervals cover. They are in order of their start, and may overlap."""
    if not len(start):
        return np.zeros(len(edges) - 1)
    reach = np.maximum.accumulate(end)
    start = np.maximum(start, np.concatenate([start[:1], reach[:-1]]))
    reach = np.maximum(reach, start)
    after = np.cumsum(reach - start)
    moments = np.column_stack([start, reach]).ravel()
    covered = np.column_stack([after - (reach - start), after]).ravel()
    return np.clip(np.diff(np.interp(edges, moments, covered)) / np.diff(edges), 0, 1)


def extremes(moments: Array, values: Array, edges: Array) -> tuple[Array, Array]:
    """The least and the most, in each column, of a function that is 0 and then `values` from `moments` on."""
    cuts = np.union1d(edges[:-1], moments[(moments > edges[0]) & (moments < edges[-1])])
    held = np.concatenate([[0], values])[np.searchsorted(moments, cuts, side="right")]
    firsts = np.searchsorted(cuts, edges[:-1])
    return np.minimum.reduceat(held, firsts), np.maximum.reduceat(held, firsts)
