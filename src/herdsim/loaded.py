"""A program that stays on the device between dispatches, and those who look into each."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from herdsim.simulator.diagnostics import Diagnostic, error
from herdsim.simulator.dispatch import LoadedDesign
from herdsim.simulator.engine.context import Tap
from herdsim.simulator.program.model import Program, operands, walk
from herdsim.simulator.report.result import Result

_MOST_UNLOADED = 16
_MOST_UNLOADED_BYTES = 64 << 20


class Unloaded:
    """The designs that a session has unloaded last. One that is loaded again may repeat its earlier dispatches."""

    def __init__(self) -> None:
        self._designs: dict[tuple[Program, bool, bool], LoadedDesign] = {}

    def take(self, program: Program, timing_only: bool, checks: bool) -> LoadedDesign:
        design = self._designs.pop((program, timing_only, checks), None)
        if design is not None and design.can_load_again:
            return design
        return LoadedDesign(program, timing_only=timing_only, checks=checks)

    def keep(self, design: LoadedDesign, timing_only: bool, checks: bool) -> None:
        designs = self._designs
        if design.clear():
            designs[design.program, timing_only, checks] = design
        while (
            len(designs) > _MOST_UNLOADED
            or sum(d.size_bytes for d in designs.values()) > _MOST_UNLOADED_BYTES
        ):
            del designs[next(iter(designs))]


class Loaded:
    """Give it to `Session.run` in place of its program, and on-chip state carries over from call to call.

    It may outlive the session that made it, as in a fixture that several tests share. A session that runs
    with other options gets the design loaded afresh, since the state of one kind of run is no use to another.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self._designs: dict[tuple[bool, bool], LoadedDesign] = {}
        self._unloaded = Unloaded()
        # A design holds the processes of its kernels, and few scripts unload.
        weakref.finalize(self, _unload, self._designs)

    @cached_property
    def touched(self) -> dict[int, bool]:
        """The numbers of the buffers that the program uses, and whether it writes each."""
        found: dict[int, bool] = {}
        for operand in (entry for step in walk(self.program.body) for entry in operands(step)):
            found |= {number: operand.writes or found.get(number, False) for number in operand.view.buffers}
        return found

    def design(self, unloaded: Unloaded, *, timing_only: bool, checks: bool) -> LoadedDesign:
        if (options := (timing_only, checks)) not in self._designs:
            self.unload()
            self._designs[options], self._unloaded = unloaded.take(self.program, *options), unloaded
        return self._designs[options]

    def unload(self) -> None:
        """Forget the state. The next dispatch starts as the first did."""
        while self._designs:
            options, design = self._designs.popitem()
            self._unloaded.keep(design, *options)


def _unload(designs: dict[tuple[bool, bool], LoadedDesign]) -> None:
    while designs:
        designs.popitem()[1].unload()


class Observer:
    """Looks into each dispatch that is made inside `observing`. Its `tap`, if it has one, listens to the engine."""

    tap: Tap | None = None

    def before(self, program: Program) -> None:
        """A dispatch is about to begin."""

    def after(self, result: Result, given: Sequence[Any], raw: bool) -> list[Diagnostic]:
        """What it has to say of a dispatch that has ended."""
        return []


_observers: ContextVar[tuple[Observer, ...]] = ContextVar("observers", default=())


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    token = _observers.set((*_observers.get(), observer))
    try:
        yield
    finally:
        _observers.reset(token)


def dispatch(design: LoadedDesign, arguments: Sequence[Any], *, raw: bool, **options: Any) -> Result:
    """`design.dispatch`, seen by whoever is observing."""
    observers = _observers.get()
    if observers and design.timing_only:
        message = "a timing-only run has no values to look at"
        raise error("input", message, design.program.location, hint="run it without --timing-only")
    for observer in observers:
        observer.before(design.program)
    result = design.dispatch(arguments, raw=raw, taps=[one.tap for one in observers if one.tap], **options)
    result.diagnostics += tuple(found for one in observers for found in one.after(result, arguments, raw))
    return result
