"""The module and the device that a design is built in, and the parts of a design that become ops on demand."""

from __future__ import annotations

import dataclasses
import itertools
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from herdsim.compiler.frontend import ambient
from herdsim.compiler.frontend.builders import context
from herdsim.compiler.frontend.builders.errors import View, misuse
from herdsim.compiler.frontend.builders.module import Module
from herdsim.compiler.frontend.builders.structure import Block, InsertionPoint, Operation, emit
from herdsim.compiler.frontend.iron.values import IronContext
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir import ops as ir
from herdsim.simulator.diagnostics import HerdsimError, Location, Related, error

last_designs: weakref.WeakKeyDictionary[Any, ir.Op] = weakref.WeakKeyDictionary()
"""For each session, the module that was built last. It is what runs for a script that only prints."""


def build(
    name: str,
    operands: Any = (),
    results: Iterable[Any] = (),
    attributes: Mapping[str, Any] | None = None,
    *,
    blocks: int = 0,
) -> ir.Op:
    """Make an op at the insertion point, at the user's line. Attributes that are None are left out."""
    stated = {key: value for key, value in (attributes or {}).items() if value is not None}
    return emit(ir.Op(name, operands, results, stated, [ir.Block() for _ in range(blocks)]))


def inside(block: ir.Block) -> InsertionPoint:
    return InsertionPoint(Block(block))


@contextmanager
def at(location: Location) -> Iterator[None]:
    """Inside the block, ops are given a line of the user's that has run before, and so are mistakes."""
    try:
        with context.Location(location):
            yield
    except HerdsimError as problem:
        if problem.diagnostic.location == user_location():
            problem.args = dataclasses.replace(problem.diagnostic, location=location), *problem.args[1:]
        raise


def at_users_lines() -> context.Location:
    """Inside this `with` block, each op is given the line that builds it, whatever `at` says further out."""
    return context.Location()


def _open_ops() -> list[ir.Op]:
    """The ops whose bodies are being built, innermost first."""
    point = InsertionPoint.innermost()
    owner = None if point is None else point.block.ir.parent
    return [] if owner is None else [owner, *owner.ancestors()]


def enclosing(name: str) -> ir.Op | None:
    return next((op for op in _open_ops() if op.name == name), None)


class ModuleContext(NamedTuple):
    context: IronContext
    module: Module


@contextmanager
def mlir_mod_ctx(src: str | None = None, **_: object) -> Iterator[ModuleContext]:
    """A new module, which the ops that are built inside the block go into."""
    module = Module.create() if src is None else Module.parse(src)
    with IronContext() as casting, at_users_lines(), InsertionPoint(module.body):
        yield ModuleContext(casting, module)


class DeviceBody(IronContext):
    """Open while the body of one `aie.device` is built. It knows what is declared there so far."""

    def __init__(self, op: ir.Op) -> None:
        self.op = op
        self.built: dict[Any, Any] = {}
        self._symbols: dict[str, Location | None] = {}

    @classmethod
    def around(cls, what: str) -> DeviceBody:
        body = cls.innermost()
        if body is None:
            hint = "use it in a Worker's function or in the runtime sequence, which the Program calls for you"
            raise misuse(f"{what} is used while no design is being built", hint)
        return body

    def __exit__(self, *problem: object) -> None:
        super().__exit__(*problem)
        session, module = ambient.current(), self.op.parent_op
        if session is not None and module is not None and problem[0] is None:
            last_designs[session] = module

    def declarations(self) -> InsertionPoint:
        """The place in the device's own body that comes before whatever is being built."""
        outer = next((op for op in _open_ops() if op.parent is self.op.body), None)
        return inside(self.op.body) if outer is None else InsertionPoint(Operation.of(outer))

    def claim(self, name: str, stated_at: Location | None) -> str:
        """A symbol of this device. A name that the user stated must be unique, and any other is made so."""
        earlier = self._symbols.get(name)
        if stated_at is not None and earlier is not None:
            first = Related(earlier, "it is first given here")
            raise error("invalid", f"the name `{name}` is given twice", stated_at, related=[first])
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        free = next(symbol for symbol in itertools.chain([name], numbered) if symbol not in self._symbols)
        self._symbols[free] = stated_at
        return free


class Part(View):
    """A piece of a design. Its op is built once for each device, when it is first needed, at the line that made it."""

    def __init__(self) -> None:
        self.location = user_location()

    def _build(self) -> Any:
        raise NotImplementedError

    @property
    def op(self) -> Any:
        body = DeviceBody.around(self._describe())
        if id(self) not in body.built:
            with body.declarations(), at(self.location):
                # The part is kept beside its op, so that no other object takes its id.
                body.built[id(self)] = self._build(), self
        return body.built[id(self)][0]

    def resolve(self, loc: object = None, ip: object = None) -> None:
        _ = self.op

    def _describe(self) -> str:
        return f"this {type(self).__name__}"


class NamedPart(Part):
    """A part with a symbol. If the user states no name, it goes by that of their variable."""

    def __init__(self, stated: str | None, otherwise: str) -> None:
        super().__init__()
        self.name, self.is_named = stated or otherwise, bool(stated)

    @property
    def symbol(self) -> str:
        body, key = DeviceBody.around(self._describe()), ("symbol", id(self))
        if key not in body.built:
            body.built[key] = body.claim(self.name, self.location if self.is_named else None), self
        return body.built[key][0]

    def _describe(self) -> str:
        return f"the {type(self).__name__} `{self.name}`"


class Resolvable:
    """The base of a user's own part. A Program calls `resolve` on each that is among a worker's arguments."""

    def resolve(self, loc: object = None, ip: object = None) -> None:
        pass

    def tiles(self) -> list[Any]:
        return []
