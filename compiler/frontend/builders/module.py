"""Modules, and the decorators that build a module or a region from a Python function."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from herdsim.compiler.frontend.builders.context import Context, InContext, Location, builder, current_location
from herdsim.compiler.frontend.builders.errors import expect, misuse, unsupported, wrong
from herdsim.compiler.frontend.builders.structure import (
    Block,
    InsertionPoint,
    Operation,
    OperationBase,
    view_of,
)
from herdsim.compiler.frontend.builders.types import Type
from herdsim.compiler.frontend.outside.verbatim import require_ops
from herdsim.compiler.ir import ops as ir


class Module(InContext):
    """A whole program. `op` is its `builtin.module`."""

    def __init__(self, op: ir.Op) -> None:
        self.op = expect(
            op, ir.Op, "the argument of Module", "an op; `Module.create()` makes an empty module"
        )

    @staticmethod
    @builder
    def create() -> Module:
        return Module(ir.Op("builtin.module", blocks=[ir.Block()], location=current_location()))

    @staticmethod
    @builder
    def parse(asm: str | bytes) -> Module:
        from herdsim.compiler.frontend.builders.parsing import parse_module

        return Module(parse_module(asm))

    @staticmethod
    @builder
    def parseFile(path: str) -> Module:
        from herdsim.compiler.frontend.builders.parsing import parse_file

        return Module(parse_file(path))

    body = property(lambda self: Block(require_ops(self.op).body))
    operation = property(lambda self: Operation.of(self.op))

    def dump(self) -> None:
        self.operation.print(file=sys.stderr)

    def _describe(self) -> str:
        return "a module"

    def __str__(self) -> str:
        return self.operation.get_asm()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Module) and self.op is other.op

    def __hash__(self) -> int:
        return id(self.op)


def module_op(given: Any, what: str) -> ir.Op:
    """The `builtin.module` behind a Module or its `operation`."""
    if not isinstance(given, Module | OperationBase):
        raise wrong(what, "a module", given)
    if given.op.name != "builtin.module":
        raise unsupported(f"{what} must be a whole module here, not a {given.op.name}", "pass the module")
    return given.op


class SymbolTable(InContext):
    """The functions, channels and globals of a module, by name."""

    def __init__(self, operation: OperationBase) -> None:
        self._op = expect(operation, OperationBase, "the owner of a symbol table", "a module's op").op

    def __contains__(self, name: str) -> bool:
        return ir.lookup(self._op, name) is not None

    def __getitem__(self, name: str) -> Any:
        found = ir.lookup(self._op, name)
        if found is None:
            raise KeyError(name)
        return view_of(found)

    def __delitem__(self, name: str) -> None:
        self[name].erase()

    def _describe(self) -> str:
        return "a symbol table"


def module_builder(module_function: Callable[..., Any]) -> Callable[..., Module]:
    """Make a function return a module that holds the ops it builds."""

    @functools.wraps(module_function)
    def build(*args: Any, **keywords: Any) -> Module:
        module = Module.create()
        with Context(), Location(), InsertionPoint(module.body):
            module_function(*args, **keywords)
        return module

    return build


def results_or_op(view: OperationBase) -> Any:
    """What the function spelling of an op returns: its one result, its results, or else the op."""
    results = view.results
    return results[0] if len(results) == 1 else results or view


def signature_of(body: Any, owner: str) -> inspect.Signature:
    try:
        return inspect.signature(body)
    except (TypeError, ValueError):
        raise wrong(f"the body of {owner}", "a function", body) from None


def run_body(body: Callable[..., Any], block: Block, meaning: str = "", **keywords: Any) -> list[Any]:
    """Fill a block by calling `body` on its arguments, which take the names of the parameters.

    Returns what `body` returned, as a list. `meaning` says what the arguments are.
    """
    owner, arguments = block.ir.parent.name, block.arguments
    signature = signature_of(body, owner)
    try:
        bound = signature.bind(*arguments, **keywords)
    except TypeError:
        name = getattr(body, "__name__", "the body")
        names = ", ".join(name for name in signature.parameters if name not in keywords)
        raise misuse(
            f"{owner} passes {len(arguments)} arguments to its body, which is declared as {name}({names})",
            meaning
            or f"give it one parameter for each of: {', '.join(map(str, arguments.types)) or 'nothing'}",
        ) from None
    for name, given in bound.arguments.items():
        if isinstance(given, tuple):
            for i, value in enumerate(given):
                value.ir.name = f"{name}{i}"
        elif given in arguments and name.strip("_"):
            given.ir.name = name
    with InsertionPoint(block):
        returned = body(*arguments, **keywords)
    return [] if returned is None else list(returned) if isinstance(returned, list | tuple) else [returned]


def region_op(
    op_constructor: Callable[..., Any], terminator: Callable[[list[Any]], Any] | None = None
) -> Any:
    """Turn the builder of an op with one region into a decorator, whose function fills the region."""

    def decorator(*args: Any, **keywords: Any) -> Any:
        if len(args) == 1 and not keywords and callable(args[0]):
            return decorator()(args[0])
        view = op_constructor(*args, **keywords)

        def fill(body: Callable[..., Any]) -> Any:
            blocks = view.regions[0].blocks
            if not blocks:
                blocks.append(*_argument_types(view, body))
            returned = run_body(body, blocks[0], getattr(view, "_arguments_hint", ""))
            if terminator is not None:
                with InsertionPoint(blocks[0]):
                    terminator(returned)
            return results_or_op(view)

        return fill

    decorator.__doc__ = op_constructor.__doc__
    return decorator


def _argument_types(view: Any, body: Callable[..., Any]) -> list[Type]:
    """A region's argument types, from the annotations of its function or else from the op."""
    annotations = [p.annotation for p in signature_of(body, view.op.name).parameters.values()]
    if all(isinstance(annotation, Type) for annotation in annotations):
        return annotations
    if hasattr(view, "_argument_types"):
        return view._argument_types(len(annotations))
    raise misuse(
        f"the types of the arguments of this {view.op.name} are not known",
        "annotate each parameter with its type, as in `def body(i: T.index()):`",
    )
