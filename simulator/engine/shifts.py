"""Where an op that was recorded would be, and what it would be given, some trips later.

Its addresses and scalars are expressions over the counters of the loops around it, and its trip gives those.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from herdsim.simulator.device.model import Tile
from herdsim.simulator.engine.trips import Countdown, Trip, counters, levels
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program import model
from herdsim.simulator.program.model import Compute, Operand, Transfer
from herdsim.simulator.program.queries import address

Site = Transfer | Compute


class Unplayable(Exception):
    """The run does something that a tape does not hold, so it is simulated."""


class Formula(NamedTuple):
    """An address or a scalar, at `position` among an op's inputs. `function` takes the registers `names`."""

    position: int
    names: tuple[str, ...]
    function: Callable[..., int]


class Formulas:
    """Those of one configuration. `registers` are the ones that it began with."""

    def __init__(self, configuration: model.Configuration) -> None:
        self.registers: Mapping[str, Any] = {}
        inside = list(model.walk(configuration.body))
        assigning = (entry for entry in inside if isinstance(entry, model.Assign | model.Await))
        self._assigned = {name for entry in assigning for name in model.definitions(entry)}
        self._ids: dict[Tile | None, dict[str, int]] = {}
        for herd in (entry for entry in inside if isinstance(entry, model.Herd)):
            for tile, ids in zip(herd.cores, itertools.product(*map(range, herd.shape)), strict=True):
                self._ids.setdefault(tile, {}).update(zip(herd.ids, ids, strict=True))
        self.of = functools.cache(_formulas_of)
        self.assigned_inputs = functools.cache(self._assigned_inputs)

    def _assigned_inputs(self, site: Site) -> list[int]:
        """The positions of the inputs that a trip does not give, because they use a register that is assigned."""
        return [formula.position for formula in self.of(site) if self._assigned.intersection(formula.names)]

    def moving(self, site: Site, names: Collection[str]) -> list[Formula]:
        """Those of an op's inputs that use one of these counters."""
        found = [formula for formula in self.of(site) if any(name in names for name in formula.names)]
        if any(formula.position in self.assigned_inputs(site) for formula in found):
            raise Unplayable
        return found

    def known(self, tile: Tile | None, trip: Trip) -> dict[str, Any]:
        """The registers of an issuer in a trip, but for those that are assigned."""
        return {**self.registers, **self._ids.get(tile, {}), **counters(trip)}


def _formulas_of(site: Site) -> list[Formula]:
    """The source is what the site's driver holds too, and `codegen` has checked that."""
    found = []
    for position, entry in enumerate(site.inputs if isinstance(site, Compute) else model.operands(site)):
        expr = address(entry.view) if isinstance(entry, Operand) else entry
        if names := tuple(ex.variables(expr)):
            source = f"lambda {', '.join(names)}: {ex.to_source(expr)}"
            found.append(Formula(position, names, _compiled(source)))
    return found


@functools.lru_cache(maxsize=4096)
def _compiled(source: str) -> Callable[..., int]:
    return eval(source, dict(ex.HELPERS))


def counter_names(loops: Iterable[Countdown]) -> set[str]:
    scopes = (loop.scope for loop in loops)
    return {name for s in scopes for name in (s.ids if isinstance(s, model.Launch) else [s.variable])}


class Shifts:
    """In play n, each loop of `offsets` is `offsets[loop][n]` trips further on than when it was recorded.

    `further` has more trips to add. They may change between plays, so they must move no address and no scalar.
    """

    def __init__(
        self,
        formulas: Formulas | None,
        plays: int,
        offsets: Mapping[Countdown, Sequence[int]],
        further: Mapping[Countdown, int],
    ) -> None:
        self._formulas, self.plays, self.offsets, self._further = formulas, plays, offsets, further
        self._names = counter_names(offsets)
        self._moving: dict[Site, list[Formula]] = {}
        self._values: dict[object, Sequence[int]] = {}

    def around(self, steps: Mapping[Countdown, int], times: int) -> Shifts:
        """Those of a period of `steps` that is played `times` within each of these plays."""
        offsets = {
            loop: [
                outer + steps.get(loop, 0) * turn
                for outer in self.offsets.get(loop, [0] * self.plays)
                for turn in range(1, times + 1)
            ]
            for loop in {*self.offsets, *steps}
        }
        return Shifts(self._formulas, self.plays * times, offsets, self._further)

    def trip(self, trip: Trip, n: int) -> Trip:
        if trip is None:
            return None
        outer, scope, position, loop = trip
        position += self._further.get(loop, 0) + (self.offsets[loop][n] if loop in self.offsets else 0)
        return self.trip(outer, n), scope, position, loop

    def moves(self, site: Site) -> list[Formula]:
        """Those of an op's inputs that may differ from play to play."""
        if self._formulas is None or not self._names:
            return []
        if site not in self._moving:
            self._moving[site] = self._formulas.moving(site, self._names)
        return self._moving[site]

    def inputs(self, site: Site, tile: Tile | None, trip: Trip) -> dict[int, Sequence[int]]:
        """By its position, each input that may move, with its value in every play."""
        if self._formulas is None or not (moving := self.moves(site)):
            return {}
        known = self._formulas.known(tile, trip)
        shifted = {loop: number for loop, number in levels(trip) if loop in self.offsets}
        return {formula.position: self._evaluated(formula, known, shifted) for formula in moving}

    def _evaluated(
        self, formula: Formula, known: Mapping[str, Any], shifted: Mapping[Countdown, int]
    ) -> Sequence[int]:
        key = formula.function, *shifted.items(), *[known[name] for name in formula.names]
        if key not in self._values:
            columns: dict[str, Iterable[int]] = {}
            for loop, number in shifted.items():
                offsets, scope = self.offsets[loop], loop.scope
                if isinstance(scope, model.Launch):
                    points = [loop.point(number + offset) for offset in offsets]
                    columns.update(zip(scope.ids, zip(*points, strict=True), strict=True))
                else:
                    first, step = known[scope.variable], loop.values.step
                    columns[scope.variable] = [first + offset * step for offset in offsets]
            given = (columns.get(name) or [known[name]] * self.plays for name in formula.names)
            self._values[key] = list(map(formula.function, *given))
        return self._values[key]
