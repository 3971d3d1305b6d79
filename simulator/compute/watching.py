"""The footprints of code that calls compiled C++, which are known only from watching it run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from herdsim.simulator.compute.footprint import Footprint
from herdsim.simulator.kernels.call import Touched
from herdsim.simulator.kernels.linker import Kernels

Args = tuple[Any, ...]

# A watched call takes several times as long as another.
_UNASKED_FOR_A_CORE = 8
_MOST_KEPT_RUNS = 1024


class Watcher:
    """Keeps what the calls of one routine were seen to touch, by its arguments.

    A race may be found after a run, when it is too late to watch, in a dispatch that cannot start again. So each
    core's first few runs on new arguments are watched unasked.
    """

    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._seen: dict[Args, tuple[dict[int, Touched], Args]] = {}
        self._unasked: Counter[Any] = Counter()

    def is_curious(self, args: Args) -> bool:
        core = self._kernels.core
        if self._unasked[core] >= _UNASKED_FOR_A_CORE or self._key(args) in self._seen:
            return False
        self._unasked[core] += 1
        return True

    def watch(self, run: Callable[[Args], Any], args: Args) -> Any:
        with self._kernels.watching() as touched:
            outcome = run(args)
            seen = {i: touched(value) for i, value in enumerate(args) if isinstance(value, np.ndarray)}
        # The arguments are kept too, so that no other array can take the id of one.
        self._seen[self._key(args)] = seen, args
        if len(self._seen) > _MOST_KEPT_RUNS:
            del self._seen[next(iter(self._seen))]
        return outcome

    def complete(self, footprints: Sequence[Footprint], args: Args) -> list[Footprint]:
        """Add what the C++ was seen to do to the footprints of the code around it."""
        seen, _ = self._seen.get(self._key(args), ({}, ()))
        return [_joined(own, seen[own.index]) if own.index in seen else own for own in footprints]

    @staticmethod
    def _key(args: Args) -> tuple[Any, ...]:
        return tuple([id(value) if isinstance(value, np.ndarray) else value for value in args])


def _joined(own: Footprint, native: Touched) -> Footprint:
    """Which of the two came first is not known, so neither needs what the other writes."""
    needed = _either(_without(own.needed, native.written), _without(native.needed, own.written))
    locate = None if native.needed is None else native.locate
    return own._replace(needed=needed, written=_either(own.written, native.written), locate=locate)


def _without(mask: Any, other: Any) -> Any:
    if mask is None or other is None:
        return mask
    rest = np.logical_and(mask, np.logical_not(other))
    return rest if rest.any() else None


def _either(mask: Any, other: Any) -> Any:
    if mask is None or other is None:
        return other if mask is None else mask
    return True if mask is True or other is True else mask | other
