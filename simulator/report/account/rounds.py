"""The prologues and epilogues of the critical path.

A *round* is a stretch of the path that has core code in it, from the start of a launch or the end of a host wait to the
next. Its prologue lasts until the first core on the path gets its first input, and its epilogue from when the last core
on the path has no more to do.
"""

from typing import NamedTuple

import numpy as np

from herdsim.simulator.engine.trace import INPUT, NEVER
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.report.account.chain import Chain
from herdsim.simulator.report.timeline import Timeline


class Rounds(NamedTuple):
    """How many there are, and for each step of the chain, its cycles in a `prologue` and in an `epilogue`."""

    number: int
    prologue: Array
    epilogue: Array


def rounds_of(timeline: Timeline, chain: Chain, length: Array, is_code: Array) -> Rounds:
    ends = (chain.gap > 0) | np.append(chain.row[1:] < 0, True)
    owner, codes = np.cumsum(ends) - ends, np.flatnonzero(is_code)
    lasts = np.flatnonzero(ends)
    firsts = np.append(0, lasts[:-1] + 1)
    numbers, at = np.unique(owner[codes], return_index=True)
    first_code, last_code = codes[at], codes[np.append(at[1:], len(codes))[: len(at)] - 1]
    first_row, last_row = chain.row[firsts[numbers]], chain.row[lasts[numbers]]
    first_row = np.where(first_row < 0, chain.row[np.minimum(firsts[numbers] + 1, len(ends) - 1)], first_row)
    reached = np.cumsum(length)

    # The path may be far from a core that is at work, as when DRAM holds everything back.
    until, since = np.zeros(len(lasts), np.int64), np.full(len(lasts), NEVER)
    fed = _first_input(timeline, chain.row[first_code], first_row)
    began = (reached - length)[firsts[numbers]]
    until[numbers] = np.minimum(reached[first_code] - length[first_code], began + fed)
    idle = _idle_since(timeline, chain.row[last_code], last_row)
    since[numbers] = np.maximum(reached[last_code], reached[lasts[numbers]] - idle)
    return Rounds(
        int(chain.times[first_code].sum()),
        np.clip(until[owner] - (reached - length), 0, length),
        np.clip(reached - since[owner], 0, length),
    )


def _first_input(timeline: Timeline, code: Array, first: Array) -> Array:
    """How long after the row `first` began the core of the row `code` had an input. NEVER if only for that code."""
    found, cores = np.full(len(code), NEVER), timeline.rows[code, 0]
    began = timeline.simulated(first, "start")
    for core in set(cores.tolist()):
        rows, own = timeline.rows_of(core), cores == core
        if len(rows := rows[timeline.rows[rows, 7] == INPUT]):
            starts = timeline.simulated(rows, "start")
            at = np.minimum(np.searchsorted(starts, began[own], side="right"), len(rows) - 1)
            waited = starts[at] - began[own]
            found[own] = np.where((rows[at] == code[own]) | (waited <= 0), NEVER, waited)
    return found


def _idle_since(timeline: Timeline, code: Array, last: Array) -> Array:
    """How long the core of the row `code` had been idle when the row `last` ended. NEVER if ever since that code."""
    found, cores = np.zeros(len(code), np.int64), timeline.rows[code, 0]
    ended = timeline.simulated(last, "end")
    for core in set(cores.tolist()):
        rows, own = timeline.rows_of(core), cores == core
        latest = rows[np.maximum(np.searchsorted(timeline.simulated(rows, "start"), ended[own]) - 1, 0)]
        idle = np.maximum(ended[own] - timeline.simulated(latest, "end"), 0)
        found[own] = np.where(latest == code[own], NEVER, idle)
    return found
