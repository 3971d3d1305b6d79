"""Turns the instructions of the controller, of a herd or of a ring into one Python generator that drives a Sequencer.

Loops, branches and addresses then run as Python's own. The source holds only fixed words, integers and
registers whose names have been checked, so nothing that a saved program contains can become code.
"""

import functools
import re
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

from herdsim.simulator.diagnostics import error
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program import model
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Instruction, Operand, View
from herdsim.simulator.program.queries import address, static_dims, view_registers

_DEEPEST_LOOP = 18  # Python compiles at most 20 nested loops.
_TRIP_ENDS = "if s.window and (awaited := s.trip_issued()): yield awaited", "yield from s.end_point({}_grid)"
_REGISTER = re.compile(r"[a-z]\d+[a-z0-9]*")
_WORD = re.compile(rf"\b{_REGISTER.pattern}\b")
_HEADING_LINES = 3


def _register(name: str) -> str:
    if not _REGISTER.fullmatch(name):
        raise error("input", f"the program has a register called {name!r}")
    return name


def _value(expr: Expr) -> str:
    return ex.to_source(expr, _register)


def _tuple(entries: Iterable[str]) -> str:
    return f"({''.join(f'{entry}, ' for entry in entries)})"


def _values(exprs: Iterable[Expr]) -> str:
    return _tuple(map(_value, exprs))


def _shape(view: View) -> tuple[Expr, ...]:
    return () if static_dims(view) is not None else (*view.sizes, *view.strides)


def _operand(view: View) -> tuple[str, str, str]:
    """The buffer, the key of the place in it, and what the place was worked out from."""
    register = _register(view.register)
    key = _tuple([f"{register}.storage", _value(address(view)), *map(_value, _shape(view))])
    return register, key, _values(view_registers(view))


def registers_of(driver: Any) -> tuple[int, dict[str, Any]]:
    """Where in its code a driver is, and what those of its registers hold that it may still need."""
    frame = driver.gi_frame
    values, live = frame.f_locals, frame.f_globals["live_at"](frame.f_lineno - 1)
    return frame.f_lasti, {name: values[name] for name in live if name in values}


def _live_at(source: list[str], loops: list[range], line: int) -> list[str]:
    """A register lives from its first mention to its last, and all through a loop that it comes into."""
    spans: dict[str, list[int]] = {}
    for number, text in enumerate(source):
        for name in _WORD.findall(text):
            spans.setdefault(name, [number, number])[1] = number
    live = []
    for name, (first, last) in spans.items():
        entered = (loop.stop for loop in loops if first < loop.start <= last)
        if first <= line <= max(last, *entered, 0):
            live.append(name)
    return live


class Generated:
    """The driver of one body. It is given a binding for each of `sites`, and a value for each parameter.

    A skip moves the counters while a driver waits, so after each wait it asks for them again. `inherited` are the
    parameters that may be counters of the loops outside.
    """

    def __init__(
        self,
        body: list[Instruction] | model.Ring,
        parameters: Sequence[str],
        results: Sequence[Operand | Expr] = (),
        inherited: Sequence[str] = (),
    ) -> None:
        self._ring = body if isinstance(body, model.Ring) else None
        self.sites: list[Instruction] = []
        self._lines: list[str] = []
        self._loop_lines: list[range] = []
        self._loops, self._counters = 0, [*inherited]
        self._recount(1)
        self._block([body] if isinstance(body, model.Ring) else body, 1)
        returned = (
            _tuple(_operand(entry.view)) if isinstance(entry, Operand) else _value(entry) for entry in results
        )
        source = [
            f"def drive(s, bindings, {', '.join(map(_register, parameters))}):",
            f" {_tuple(f'site_{i}' for i in range(len(self.sites)))} = bindings",
            " transfer, compute, free = s.transfer, s.compute, s.free",
            *self._lines,
            f" return {_tuple(returned)}",
            " yield",
        ]
        live_at = functools.cache(functools.partial(_live_at, source, self._loop_lines))
        namespace: dict[str, Any] = {**ex.HELPERS, "live_at": live_at}
        try:
            exec(compile("\n".join(source), "<herdsim program>", "exec"), namespace)
        except (SyntaxError, MemoryError, RecursionError):
            message = "the branches around the program's transfers are nested too deeply"
            raise error("limit", message) from None
        self._function = namespace["drive"]

    def start(self, sequencer: Any, values: Iterable[Any]) -> Generator[Any, None, Any]:
        sequencer.driver = self._function(sequencer, sequencer.bind(self.sites), *values)
        return sequencer.driver

    def _recount(self, depth: int) -> None:
        if self._counters:
            names, values = _tuple(repr(_register(name)) for name in self._counters), _values(self._counters)
            self._lines.append(" " * depth + f"if s.has_jumped: {values} = s.recount({names}, {values})")

    def _block(self, body: list[Instruction], depth: int) -> None:
        self._lines.append(" " * depth + "pass")
        for instruction in body:
            self.sites.append(instruction)
            site = f"site_{len(self.sites) - 1}"
            # A ring is a loop to its own sequencer, and one instruction to the controller that starts it.
            emit: Any = _loop if instruction is self._ring else _LINES[type(instruction)]
            for entry in emit(instruction, site):
                if isinstance(entry, str):
                    self._lines.append(" " * depth + entry)
                    if "yield" in entry and not isinstance(instruction, model.Loop | model.Launch):
                        self._recount(depth)
                    continue
                nested, loops = not isinstance(instruction, model.Segment | model.Configuration), self._loops
                self._loops += isinstance(instruction, model.Loop | model.Launch)
                if self._loops > _DEEPEST_LOOP:
                    message = f"transfers stand inside more than {_DEEPEST_LOOP} loops"
                    raise error("limit", message, instruction.location)  # type: ignore[union-attr]
                outer, first_line = self._counters, _HEADING_LINES + len(self._lines)
                if self._loops > loops:
                    self._counters = [*outer, *_counters_of(instruction)]
                self._block(entry, depth + nested)
                if self._loops > loops:
                    self._lines.append(
                        " " * (depth + 1) + _TRIP_ENDS[type(instruction) is model.Launch].format(site)
                    )
                    self._recount(depth + 1)
                    self._loop_lines.append(range(first_line, _HEADING_LINES + len(self._lines)))
                self._loops, self._counters = loops, outer


def _counters_of(scope: Any) -> Sequence[str]:
    return scope.ids if isinstance(scope, model.Launch) else [scope.variable]


Lines = Iterable[str | list[Instruction]]


def _assigning(token: str, call: str) -> str:
    return f"{_register(token)} = {call}" if token else call


def _loop(loop: model.Loop, site: str) -> Lines:
    bounds = _values((loop.lower, loop.upper, loop.step))
    yield f"for {_register(loop.variable)} in s.trips({site}, *{bounds}):"
    yield loop.body
    yield "s.trip = s.trip[0]"


def _transfer(transfer: model.Transfer, site: str) -> Lines:
    view = transfer.view
    destination = () if transfer.destination is None else (transfer.destination,)
    endpoint = f"{site}[{_values((*transfer.indices, *destination, *_shape(view)))}]"
    place = f"{_register(view.register)}, {_value(address(view))}, {_values(view_registers(view))}"
    call = f"transfer({endpoint}, {place}, {_values(transfer.after)})"
    yield _assigning(transfer.token, call)


def _compute(compute: model.Compute, site: str) -> Lines:
    scalars = _values(entry for entry in compute.inputs if not isinstance(entry, Operand))
    operands = [_operand(entry.view) for entry in compute.inputs if isinstance(entry, Operand)]
    handles, keys, values = (_tuple(operand[part] for operand in operands) for part in range(3))
    placed = f"{site}.get(keys := {keys}) or {site}.add(keys, {values})"
    yield f"work = compute({site}, {scalars}, {handles}, {placed}, {_values(compute.after)})"
    for position, result in enumerate(compute.results):
        yield f"{_register(result)} = s.cell(work, {position})"
    if compute.token:
        yield f"{_register(compute.token)} = work"


def _segment(segment: model.Segment, site: str) -> Lines:
    yield f"s.enter({site}, {_values(segment.after)})"
    yield segment.body
    yield _assigning(segment.token, "s.leave()")


def _launch(launch: model.Launch, site: str) -> Lines:
    yield f"{site}_grid = s.launch({site}, {_values(launch.shape)}, {_values(launch.after)})"
    yield f"for {_values(launch.ids)} in s.points({site}_grid):"
    yield launch.body
    yield _assigning(launch.token, "s.leave()")


def _herd(herd: model.Herd, site: str) -> Lines:
    call = f"yield from s.herd({site}, {_values(model.captured(herd))}, {_values(herd.after)})"
    yield _assigning(herd.token, call)


def _load(load: model.Load, site: str) -> Lines:
    """The body runs in the first dispatch alone, and the later ones get its registers back."""
    setting = (entry for entry in load.body if isinstance(entry, model.Alloc | model.Assign))
    registers = _values(name for entry in setting for name in model.definitions(entry))
    yield "if s.loaded is None:"
    yield load.body
    yield f" yield from s.load({registers})"
    yield f"{registers} = s.begin_sequence()"


_LINES: dict[type, Callable[[Any, str], Lines]] = {
    model.Assign: lambda i, _: [f"{_values(i.registers)} = {_values(i.values)}"],
    model.Await: lambda i, site: [
        f"{_register(i.register)} = yield from s.fetch({site}, {_value(i.source)})"
    ],
    model.Loop: _loop,
    model.Break: lambda *_: ["break"],
    model.If: lambda i, _: [f"if {_value(i.condition)}:", i.body, "else:", i.otherwise],
    model.Alloc: lambda i, site: [f"{_register(i.register)} = {site}.allocate()"],
    model.Free: lambda i, site: [f"free({site}, {_register(i.register)})"],
    model.Transfer: _transfer,
    model.Compute: _compute,
    model.Join: lambda i, _: [_assigning(i.token, f"s.join({_values(i.after)}, {bool(i.blocking)})")],
    model.Barrier: lambda _, site: [f"yield s.barrier({site})"],
    model.Wait: lambda i, site: [f"yield from s.wait({site}, {_values(i.after)})"],
    model.Acquire: lambda i, site: [f"s.acquire({site}, {_value(i.count)})"],
    model.Release: lambda i, site: [
        f"s.release({site}, {_value(i.count)}, {_register(i.register) if i.register else None})"
    ],
    model.Ring: lambda i, site: [f"s.ring({site}, {_values(model.captured(i))})"],
    model.Load: _load,
    model.Herd: _herd,
    model.Segment: _segment,
    model.Launch: _launch,
    model.Configuration: lambda i, site: [f"s.configure({site}, locals())", i.body, "yield from s.drain()"],
}
