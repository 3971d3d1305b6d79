"""Where the n-th execution of an op is, and what it is given, from the Program alone.

A slice of the Program is only the loops, branches and assignments that lead to one op. As a Python generator it
passes an execution in a tenth of a microsecond, so it can say what the trips that were not simulated would have done.
"""

from __future__ import annotations

import functools
import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from herdsim.simulator.device.model import Tile
from herdsim.simulator.engine.trips import Trip
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program import model
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Compute, Instruction, Operand, Transfer
from herdsim.simulator.program.queries import address

Site = Transfer | Compute


class Unplayable(Exception):
    """The run does something that a tape does not hold, so it is simulated."""


class Slices:
    """The slices of one configuration."""

    def __init__(self, configuration: model.Configuration) -> None:
        self._body = configuration.body
        self._parents: dict[Instruction, tuple[Instruction, ...]] = {}
        self._definers: dict[str, list[Instruction]] = defaultdict(list)
        self._breaks: dict[Instruction, list[Instruction]] = defaultdict(list)
        self._index(configuration.body, ())
        self._moving: dict[Site, dict[int, Expr]] = {}
        self._functions: dict[Site, tuple[Callable[..., Any], list[str]]] = {}

    def _index(self, body: list[Instruction], parents: tuple[Instruction, ...]) -> None:
        for entry in body:
            self._parents[entry] = parents
            for register in model.definitions(entry):
                self._definers[register].append(entry)
            if isinstance(entry, model.Break):
                self._breaks[[loop for loop in parents if isinstance(loop, model.Loop)][-1]].append(entry)
            for inner in model.bodies(entry):
                self._index(inner, (*parents, entry))

    def is_loaded(self, site: Site) -> bool:
        """Whether it belongs to a core or a ring that outlives a dispatch."""
        return any(isinstance(scope, model.Load) for scope in self._parents[site][:1])

    def moving(self, site: Site) -> dict[int, Expr]:
        """The addresses and scalars that may differ from one execution to the next, by their place among its inputs.

        A result of earlier code is not one of them: it is read from the work that made it.
        """
        if site not in self._moving:
            inputs = site.inputs if isinstance(site, Compute) else model.operands(site)
            exprs = (address(entry.view) if isinstance(entry, Operand) else entry for entry in inputs)
            self._moving[site] = {i: expr for i, expr in enumerate(exprs) if self._moves(expr)}
        return self._moving[site]

    def _moves(self, expr: Expr) -> bool:
        definers = (entry for name in ex.variables(expr) for entry in self._definers.get(name, ()))
        return not all(isinstance(entry, model.Herd | Compute) for entry in definers)

    def executions(
        self, site: Site, tile: Tile | None, indices: Iterable[tuple[int, ...]], start: Start
    ) -> Executions:
        """Those by the core on `tile`, or by a ring or the controller. A transfer's are those with one of `indices`."""
        if site not in self._functions:
            self._functions[site] = self._compile(site)
        function, parameters = self._functions[site]
        trip, registers = start
        for herd in self._parents[site]:
            if isinstance(herd, model.Herd):
                points = dict(zip(herd.cores, itertools.product(*map(range, herd.shape)), strict=True))
                registers = {**registers, **dict(zip(herd.ids, points[tile], strict=True))}  # type: ignore[index]
        values = (registers.get(name) for name in parameters)
        return Executions(functools.partial(function, trip, frozenset(indices), *values))

    def _kept(self, site: Site, exprs: Sequence[Expr]) -> tuple[set[Instruction], set[str]]:
        """The instructions of a site's slice, and the registers that those use."""
        kept: set[Instruction] = set()
        needed: set[str] = set()

        def keep(entry: Instruction) -> None:
            if isinstance(entry, model.Await | Compute) and entry is not site:
                raise Unplayable
            if entry not in kept:
                kept.add(entry)
                for other in (*self._parents[entry], *self._breaks.get(entry, ())):
                    keep(other)
                if isinstance(entry, model.Loop | model.If):
                    need(model.expressions(entry))
                need(entry.shape if isinstance(entry, model.Launch) else ())

        def need(wanted: Iterable[Expr]) -> None:
            for name in ex.variables(*wanted) - needed:
                needed.add(name)
                for entry in self._definers.get(name, ()):
                    if isinstance(entry, Compute):
                        raise Unplayable
                    keep(entry)
                    if isinstance(entry, model.Assign):
                        need([entry.values[entry.registers.index(name)]])

        keep(site)
        need(exprs)
        return kept, needed

    def _compile(self, site: Site) -> tuple[Callable[..., Any], list[str]]:
        """The source holds only registers that the site's driver holds too, and `codegen` has checked those."""
        moving = [*self.moving(site).values()]
        if isinstance(site, Transfer):
            # A transfer of nothing is no execution, because a stream may end it without a word.
            sizes = [size for size in site.view.sizes if not isinstance(size, int)]
            kept, needed = self._kept(site, [*moving, *site.indices, *sizes])
            test = " and ".join([f"{_tuple(site.indices)} in wanted", *map(ex.to_source, sizes)])
            found = f"if {test}: yield {ex.to_source(moving[0]) if moving else 0}, "
        else:
            kept, needed = self._kept(site, moving)
            found = f"yield {_tuple(moving)}, "
        scopes: list[Instruction] = []

        def lines(body: list[Instruction], trip: str) -> Iterator[str]:
            """`trip` is the source of the trip that the body is in."""
            yield "pass"
            for entry in filter(kept.__contains__, body):
                own, scope = f"trip_{len(scopes)}", f"scopes[{len(scopes)}]"
                scopes.append(entry)
                match entry:
                    case model.Assign(registers, values):
                        pairs = [pair for pair in zip(registers, values, strict=True) if pair[0] in needed]
                        yield " = ".join(_tuple(side) for side in zip(*pairs, strict=True))
                    case model.Break():
                        yield "break"
                    case model.If(condition, then, otherwise):
                        yield f"if {ex.to_source(condition)}:"
                        yield from _indented(lines(then, trip))
                        yield "else:"
                        yield from _indented(lines(otherwise, trip))
                    case model.Loop(variable, lower, upper, step, inner):
                        is_ring = isinstance(entry, model.Ring)
                        yield f"for count, {variable} in enumerate(range{_tuple((lower, upper, step))}):"
                        yield f" {own} = {None if is_ring else trip}, {scope}, count"
                        yield from _indented(lines(inner, own))
                        yield "return" if is_ring else "pass"
                    case model.Launch(_, ids, shape, inner) if ids:
                        yield f"for {_tuple(ids)} in points(*map(range, {_tuple(shape)})):"
                        yield f" {own} = {trip}, {scope}, {_tuple(ids)}"
                        yield from _indented(lines(inner, own))
                    case Transfer() | Compute():
                        yield found + trip
                    case _:
                        yield from lines(model.bodies(entry)[0], trip)

        parameters = sorted(needed)
        source = [f"def run(trip, wanted, {', '.join(parameters)}):", *_indented(lines(self._body, "trip"))]
        namespace = {**ex.HELPERS, "scopes": scopes, "points": itertools.product}
        try:
            exec(compile("\n".join(source), "<herdsim slice>", "exec"), namespace)
        except (
            SyntaxError,
            MemoryError,
            RecursionError,
        ):  # The loops of two drivers may be too deep for one.
            raise Unplayable from None
        return namespace["run"], parameters


Start = tuple[Trip, Mapping[str, Any]]
"""The trip in which a configuration begins, and the registers that it finds."""


def _tuple(exprs: Iterable[Expr]) -> str:
    return f"({''.join(f'{ex.to_source(expr)}, ' for expr in exprs)})"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (" " + line for line in lines)


class Executions:
    """Those of one op by one issuer, each as what is moving in it and its trip. They are quickest asked in order.

    What is moving is an address for a transfer, and a tuple for a run of code.
    """

    def __init__(self, start: Callable[[], Iterator[tuple[Any, Trip]]]) -> None:
        self._start = start
        self._rest, self._number = start(), -1
        self._latest: tuple[Any, Trip] | None = None

    def __getitem__(self, number: int) -> tuple[Any, Trip]:
        if number < self._number:
            self._rest, self._number = self._start(), -1
        if number > self._number:
            self._latest = next(itertools.islice(self._rest, number - self._number - 1, None), None)
            self._number = number
        if self._latest is None:
            raise Unplayable
        return self._latest

    def values(self, first: int, count: int) -> Sequence[Any]:
        """What is moving in each of `count` executions."""
        value = self[first][0]
        found: Any = [value] if isinstance(value, tuple) else array("q", [value])
        if count > 1:
            found.extend(value for value, _ in itertools.islice(self._rest, count - 2))
            self._number += count - 2
            found.append(self[first + count - 1][0])
        return found
