"""The state of one `build`: where the next op goes, and what each of the user's objects is there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from herdsim.compiler.frontend.api.errors import WrongPlace
from herdsim.compiler.frontend.api.targets import Target
from herdsim.compiler.frontend.builders import structure
from herdsim.compiler.frontend.builders.structure import InsertionPoint
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.attributes import Number
from herdsim.compiler.ir.ops import Block, Op, Operands, Value
from herdsim.compiler.ir.types import INDEX, ScalarType, Type
from herdsim.simulator.diagnostics import Location, Related
from herdsim.simulator.program import dtypes, expr


class Handle(Protocol):
    """A tensor, buffer or coordinate. One handle is a different IR value in each body that receives it."""

    name: str
    location: Location

    @property
    def is_passed_on_use(self) -> bool:
        """Whether a body that uses it, and was not handed it, gets it as a further operand."""

    def unreachable(self, body: str) -> tuple[str, str]:
        """The message and the hint for a use in a body that did not receive this."""


class Frame:
    """The body of the function, a launch, a segment or a herd. It sees nothing that was not passed in."""

    def __init__(self, kind: str, owner: Any, op: Op) -> None:
        self.kind = kind
        self.owner = owner
        self.op = op
        self.values: dict[Handle, Value] = {}
        self.coordinates: list[Any] = []
        self.buffers: list[Any] = []
        self.scratch: dict[Type, Value] = {}
        self.open_loops: list[Location] = []

    def receive(self, handle: Handle, outer: Value) -> None:
        """Make a value from outside an operand of this body's op, and so an argument of the body."""
        self.op.set_group("operands", [*self.op.group("operands"), outer])
        self.values[handle] = self.op.body.add_arg(outer.type, outer.name)


_active: ContextVar[Trace | None] = ContextVar("trace", default=None)


def active(what: str) -> Trace:
    trace = _active.get()
    if trace is None:
        raise WrongPlace.here(
            f"{what} can only be used while a launch body runs",
            "put it in a function decorated with @launch.body",
        )
    return trace


def note_newer() -> None:
    """Record that the kernel being traced, if there is one, is written for the newer air.api."""
    if (trace := _active.get()) is not None:
        trace.newer = True


class Trace:
    """`newer`, `narrow_loops` and `dependencies` are kept for `revisions.py`."""

    def __init__(self, module: Op, tensors: Sequence[Any], target: Target) -> None:
        self.module = module
        self.tensors = tensors
        self.target = target
        self.frames: list[Frame] = []
        self.symbols: dict[str, tuple[object, Op]] = {}
        self.implied_launch: Frame | None = None
        self.needs_launch = False
        self.abandoned_loop: Location | None = None
        self.all_frames: list[Frame] = []
        self.opaque_indices: dict[Value, Any] = {}
        self.newer = False
        self.narrow_loops: list[tuple[Block, int]] = []
        self.dependencies: list[tuple[Op, Op]] = []

    @staticmethod
    def current() -> Trace | None:
        return _active.get()

    @contextmanager
    def activated(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def block(self) -> Block:
        """Where ops go. The builders of air.dialects share this, so a body may use both surfaces."""
        return InsertionPoint.current.block.ir

    def _is_open(self, block: Block | None) -> bool:
        inner: Block | None = self.block
        while inner is not None and inner is not block:
            inner = inner.parent.parent if inner.parent else None
        return inner is not None

    def enclosing(self, kind: str) -> Frame | None:
        return next((frame for frame in reversed(self.frames) if frame.kind == kind), None)

    def require(self, kind: str, what: str) -> Frame:
        frame = self.enclosing(kind)
        if frame is None:
            raise WrongPlace.here(
                f"{what} can only be used in the body of a {kind}", f"move it into an air.{kind}'s @body"
            )
        return frame

    def find(self, handle: Handle, depth: int = -1) -> Value | None:
        """What a handle is in the body at `depth`, if it exists at the point that tracing has reached."""
        depth %= len(self.frames)
        frame = self.frames[depth]
        if handle not in frame.values and depth and handle.is_passed_on_use:
            if (outer := self.find(handle, depth - 1)) is None:
                return None
            frame.receive(handle, outer)
            self.newer = True
        value = frame.values.get(handle)
        return value if value is not None and self._is_open(value.block) else None

    def retype(self, handle: Handle, type: Type) -> None:
        for frame in self.all_frames:
            if handle in frame.values:
                frame.values[handle].type = type

    def value(self, handle: Handle) -> Value:
        """What a handle is at the point that tracing has reached."""
        value = self.find(handle)
        if value is None:
            message, hint = handle.unreachable(self.frame.kind)
            origin = Related(handle.location, f"`{handle.name}` comes from here")
            raise WrongPlace.here(message, hint, code="isolation", related=[origin])
        return value

    def emit(
        self,
        name: str,
        operands: Sequence[Value] | Mapping[str, Operands] = (),
        result: Type | None = None,
        attributes: Mapping[str, Any] | None = None,
        *,
        blocks: Sequence[Block] = (),
        at: Location | None = None,
    ) -> Op:
        results = [] if result is None else [result]
        op = Op(name, operands, results, attributes, blocks, at or user_location())
        InsertionPoint.current.place(op)
        return op

    def constant(self, number: int | float, type: ScalarType = INDEX, at: Location | None = None) -> Value:
        exact = float(number) if type.is_float else expr.wrap(int(number), dtypes.bits(type.name))
        return self.emit("arith.constant", (), type, {"value": Number(exact, type)}, at=at).result

    def indices(self, entries: Iterable[Value | int], at: Location | None = None) -> list[Value]:
        return [self.constant(entry, at=at) if isinstance(entry, int) else entry for entry in entries]

    @contextmanager
    def inside(self, block: Block, terminator: str) -> Iterator[None]:
        """Send ops to a block, and end it with its terminator."""
        assert block.parent is not None
        try:
            with InsertionPoint(structure.Block(block)):
                yield
        finally:
            regions = [Block()] if terminator == "scf.forall.in_parallel" else []
            block.append(Op(terminator, blocks=regions, location=block.parent.location))

    @contextmanager
    def loop(
        self,
        start: Value | int,
        stop: Value | int,
        step: int,
        at: Location | None = None,
        carried: Sequence[Value] = (),
    ) -> Iterator[Value]:
        """An `scf.for`. Yields its induction variable. The caller gives the terminator what is `carried`."""
        body = Block([INDEX, *(value.type for value in carried)])
        op = self.emit("scf.for", [*self.indices((start, stop, step), at), *carried], blocks=[body], at=at)
        op.results = [Value(value.type, op) for value in carried]
        with self.inside(body, "scf.yield"):
            yield body.args[0]

    @contextmanager
    def entered(self, frame: Frame) -> Iterator[Frame]:
        terminator = "func.return" if frame.kind == "function" else f"air.{frame.kind}_terminator"
        with self.inside(frame.op.body, terminator):
            self.all_frames += [frame] * (frame not in self.all_frames)
            self.frames.append(frame)
            try:
                yield frame
                self._check_loops_finished(frame)
            finally:
                self.frames.pop()

    def _check_loops_finished(self, frame: Frame) -> None:
        if location := self.abandoned_loop or next(iter(frame.open_loops), None):
            raise WrongPlace.here(
                "this loop was left early. Its body is traced once and stands for every "
                "trip, so leaving it drops the rest of the body from all of them",
                "remove the break or return, and change the loop's bounds instead",
                at=location,
            )

    def declaration(self, name: str, owner: object) -> Op | None:
        """The module-level op that `owner` has already declared under `name`."""
        if name not in self.symbols:
            return None
        first_owner, op = self.symbols[name]
        if first_owner is not owner:
            raise WrongPlace.here(
                f"the name {name!r} is declared twice in one kernel",
                "make each channel or extern once, outside any loop, and give it a name of its own",
                related=[Related(op.location, "first declared here")],
            )
        return op

    def declare(self, owner: object, op: Op, position: int) -> None:
        self.symbols[op.attr("sym_name")] = owner, op
        self.module.body.insert(position, op)
