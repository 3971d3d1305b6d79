"""Numbers the moves of a run, so that a put and its gets still share a number when skipped repeats are written out."""

import numpy as np

from herdsim.simulator.program.dtypes import Array


class Flows:
    """A *source* is one put on one channel. A flow says which source a move has, and how many moves that made before.

    A get that takes from a FIFO may be turns behind its put, but it is as far behind in each turn.
    """

    def __init__(self, track: Array, site: Array, tag: Array, is_put: Array, is_get: Array) -> None:
        self._puts = puts = np.flatnonzero(is_put & (tag > 0))
        self.of_rows = np.zeros(len(tag), np.int64)
        pairs = track[puts] * (site.max(initial=0) + 1) + site[puts]
        _, self._sources, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        self._width = len(counts) + 1
        order = np.argsort(self._sources, kind="stable")
        before = np.arange(len(puts)) - np.repeat(np.cumsum(counts) - counts, counts)
        self.of_rows[puts[order]] = before * self._width + self._sources[order] + 1
        if len(puts):
            gets = np.flatnonzero(is_get)
            senders = puts[np.minimum(np.searchsorted(tag[puts], tag[gets]), len(puts) - 1)]
            self.of_rows[gets] = self.of_rows[senders] * (tag[senders] == tag[gets])

    def steps(self, rows: range, weights: Array, flows: Array) -> Array:
        """What one turn of these rows adds to each of `flows`. `weights` says how often a turn has each row."""
        inside = slice(*np.searchsorted(self._puts, [rows.start, rows.stop]))
        moves = np.zeros(self._width, np.int64)
        np.add.at(moves, self._sources[inside] + 1, weights[self._puts[inside]])
        found: Array = moves[flows % self._width] * self._width
        return found
