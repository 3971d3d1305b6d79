"""The ways to look inside a run, from a script or from the command line."""

from __future__ import annotations

import difflib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from herdsim import api
from herdsim.compiler.frontend.source import user_location
from herdsim.loaded import Observer, observing
from herdsim.simulator.debug.accounts import element_at, explain_element, outputs_of, read_element
from herdsim.simulator.debug.nonfinite import NonFinite
from herdsim.simulator.debug.watch import Callback, Watch
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Location, error
from herdsim.simulator.dispatch import simulate
from herdsim.simulator.engine.trips import describe
from herdsim.simulator.files import StrPath, replacing
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer, Program
from herdsim.simulator.report.names import printable
from herdsim.simulator.report.result import Result

_MOST_PRINTED = 50
_MOST_SAVED_BYTES = 1 << 30
_FILTER = re.compile(r"(line|trip)=(\d+)|(core)=(\d+),(\d+)|(save)=(.+)")


class _Watcher(Observer):
    def __init__(self, name: str, callback: Callback | None, saves: bool, **filters: Any) -> None:
        self.tap = self.watch = Watch(name, self._show, **filters)
        self.names: dict[str, None] = {}
        self.versions: dict[str, Array] = {}
        self.cycles: list[int] = []
        self.is_known = False
        self._callback, self._saves, self._saved_bytes = callback, saves, 0

    def before(self, program: Program) -> None:
        self.names |= dict.fromkeys(buffer.name for buffer in program.buffers)
        self.is_known |= any(map(self.watch.matches, program.buffers))

    def _show(
        self, buffer: Buffer, task: Any, array: Array, core: Tile | None, trip: tuple[int, ...], cycle: int
    ) -> None:
        self.cycles.append(cycle)
        if self._saves:
            self._saved_bytes += array.nbytes
            if self._saved_bytes > _MOST_SAVED_BYTES:
                message = f"the versions of {buffer.name} take more than {_MOST_SAVED_BYTES >> 30} GiB"
                raise error("limit", message, buffer.location, hint="choose fewer, by line, core or trip")
            # NumPy's files have no type for bf16, and every one of its values is an f32.
            label = f"{len(self.versions)}_cycle{cycle}" + (f"_core{core[0]}_{core[1]}" if core else "")
            self.versions[label] = array.astype(np.float32) if array.dtype.kind == "V" else array
        if self._callback is not None:
            self._callback(array, core, trip, cycle)
        elif not self._saves and len(self.cycles) <= _MOST_PRINTED:
            where = filter(
                None, (f"line {task.site.location.line}", describe(core, task.trip), f"cycle {cycle:,}")
            )
            print(f"{printable(buffer.name)} after {', '.join(where)}:\n{array}")
        elif not self._saves and len(self.cycles) == _MOST_PRINTED + 1:
            print(
                f"Later versions of {printable(self.watch.name)} are not printed. Choose a line, a core or a trip."
            )


@contextmanager
def watch(
    name: str,
    callback: Callback | None = None,
    *,
    line: int | None = None,
    core: tuple[int, int] | None = None,
    trip: int | None = None,
    save: StrPath | None = None,
) -> Iterator[None]:
    """Inside the block, every run shows the buffers of this name each time that they are written.

    Only writes at `line`, on `core` and in the innermost loop's `trip` count, if those are given. Each version goes to
    `callback(array, core, trip, cycle)`, or into the .npz file `save`, or else is printed.
    """
    where = user_location()
    if not isinstance(name, str) or not (callback is None or callable(callback)):
        raise error(
            "input", "herdsim.watch takes the name of a buffer, and then a function or nothing", where
        )
    is_core = core is None or (isinstance(core, tuple | list) and len(core) == 2)
    if not is_core or not all(isinstance(number, Integral | None) for number in (line, trip, *(core or ()))):
        raise error("input", "herdsim.watch takes whole numbers: line=12, core=(0, 2), trip=3", where)
    watcher = _Watcher(name, callback, save is not None, line=line, core=core and tuple(core), trip=trip)
    with _watching(watcher, save, where):
        yield


@contextmanager
def _watching(watcher: _Watcher, save: StrPath | None, where: Location) -> Iterator[None]:
    name = watcher.watch.name
    try:
        with observing(watcher):
            yield
    finally:
        # A run that fails is the one whose versions are wanted most.
        if save is not None and watcher.is_known:
            with replacing(save) as scratch, scratch.open("wb") as file:
                np.savez(file, cycles=np.array(watcher.cycles, np.int64), **watcher.versions)  # type: ignore[arg-type]
    if watcher.names and not watcher.is_known:
        raise _no_such("buffer", name, list(watcher.names), where)
    if watcher.names and not watcher.cycles:
        chosen = " at the line, the core and the trip that were chosen" * watcher.watch.is_narrowed
        print(f"Nothing wrote to {printable(name)}{chosen}.", file=sys.stderr)


def _no_such(kind: str, name: str, names: list[str], where: Location) -> HerdsimError:
    near = difflib.get_close_matches(name, names) or names[:12]
    return error("input", f"no {kind} is called {name!r}", where, hint=f"choose from {', '.join(near)}")


def explain(program: Any, element: str, *arguments: Any) -> Diagnostic:
    """Where an element of an argument or a result, such as "C[3, 5]", comes from after a run on these arguments.

    The note's message names the input elements, and its related places are the chain of lines from there.
    """
    compiled = program if isinstance(program, Program) else api.compile(program)
    explainer = _Explainer(element)
    found = explainer.after(simulate(compiled, arguments), arguments, False)
    explainer.check()
    if not found:
        raise error("input", f"{compiled.name} has no argument or result to explain", compiled.location)
    return found[0]


class _Explainer(Observer):
    """Explains an element in the first dispatch that has it."""

    def __init__(self, text: str) -> None:
        self._name, self._index = read_element(text)
        self._names: dict[str, None] = {}
        self._is_done = False

    def after(self, result: Result, given: Sequence[Any], raw: bool) -> list[Diagnostic]:
        outputs = {} if self._is_done else outputs_of(result)
        self._names |= dict.fromkeys(outputs)
        if self._name not in outputs:
            return []
        self._is_done = True
        buffer, values = outputs[self._name]
        element = element_at(buffer, self._index, values.size)
        return [explain_element(result.program, given, raw, element, values[element.position])]

    def check(self) -> None:
        if not self._is_done and self._names:
            raise _no_such("argument", self._name, list(self._names), Location())


class _Stopper(Observer):
    def before(self, program: Program) -> None:
        self.tap = NonFinite(stops=True)


@contextmanager
def from_options(watches: Sequence[str], elements: Sequence[str], stop_at_nan: bool) -> Iterator[None]:
    """Inside the block, runs follow `--watch`, `--explain` and `--stop-at-nan`."""
    explainers = [_Explainer(text) for text in elements]
    with ExitStack() as stack:
        for text in watches:
            name, options = watch_options(text)
            save = options.pop("save", None)
            stack.enter_context(
                _watching(_Watcher(name, None, save is not None, **options), save, Location())
            )
        for observer in (*explainers, *[_Stopper()] * stop_at_nan):
            stack.enter_context(observing(observer))
        yield
    for explainer in explainers:
        explainer.check()


def watch_options(text: str) -> tuple[str, dict[str, Any]]:
    """Read `acc line=12 core=0,2 trip=3 save=acc.npz`. A name may have spaces in it."""
    name, *filters = re.split(r"\s+(?=\w+=)", text.strip())
    options: dict[str, Any] = {}
    for entry in filters:
        if (match := _FILTER.fullmatch(entry)) is None:
            raise error(
                "input",
                f"--watch cannot read {entry!r}",
                hint="write as in 'acc line=12 core=0,2 trip=3 save=acc.npz'",
            )
        key, *values = filter(None, match.groups())
        options[key] = (
            values[0] if key == "save" else tuple(map(int, values)) if key == "core" else int(values[0])
        )
    return name, options
