"""The `func` dialect."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from herdsim.compiler.frontend.builders.attributes import ArrayAttr
from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.errors import expect, misuse
from herdsim.compiler.frontend.builders.module import run_body, signature_of
from herdsim.compiler.frontend.builders.opview import Dialect, OpView
from herdsim.compiler.frontend.builders.structure import Block, InsertionPoint, OperationBase
from herdsim.compiler.frontend.builders.types import FunctionType, wrap_type

DIALECT = Dialect(
    "func",
    """
call_indirect results_:types callee callee_operands:values arg_attrs:attribute? res_attrs:attribute?
constant result:type value:symbol
""",
)


@DIALECT.add
class FuncOp(OpView):
    """A function. It is a declaration until it gets an entry block."""

    def __init__(self, name: str, type: Any, *, visibility: Any = None, body_builder: Any = None) -> None:
        if isinstance(type, tuple) and len(type) == 2:
            type = FunctionType.get(*type)
        wanted = "a FunctionType, or a pair of the input types and the result types"
        super().__init__(
            name, expect(type, FunctionType, "the type of a function", wanted), sym_visibility=visibility
        )
        if body_builder is not None:
            signature_of(body_builder, "func.func")
            with InsertionPoint(self.add_entry_block()):
                body_builder(self)

    name = property(lambda self: self.sym_name)
    type = property(lambda self: wrap_type(self.op.attributes["function_type"]))
    visibility = property(lambda self: self.sym_visibility)
    is_external = property(lambda self: not self.body.blocks)
    arguments = property(lambda self: self.entry_block.arguments)
    result_attrs = property(
        lambda self: self.res_attrs, lambda self, given: setattr(self, "res_attrs", given)
    )

    @property
    def arg_attrs(self) -> ArrayAttr:
        return self.attributes.get("arg_attrs") or ArrayAttr.get([{} for _ in self.type.inputs])

    @property
    def entry_block(self) -> Block:
        if self.is_external:
            raise misuse(f"the function `{self.name.value}` has no body", "call `add_entry_block()` first")
        return self.body.blocks[0]

    def add_entry_block(self, arg_locs: Any = None) -> Block:
        if not self.is_external:
            raise misuse(f"the function `{self.name.value}` already has a body", "use its `entry_block`")
        return self.body.blocks.append(*self.type.inputs)

    @classmethod
    @builder
    def from_py_func(cls, *inputs: Any, results: Any = None, name: str | None = None) -> Callable[..., Any]:
        """Decorate a Python function to build a function from it. What is left in its place builds a call.

        Unless `results` gives the result types, the function returns whatever the Python function returns.
        """
        declared = FunctionType.get(inputs, () if results is None else results)

        def define(body: Callable[..., Any]) -> Callable[..., Any]:
            parameters = signature_of(body, "func.func").parameters
            function = cls(name or body.__name__, declared)
            wants_op = "func_op" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
            hint = "give it one parameter for each type in `from_py_func(...)`"
            returned = run_body(
                body, function.add_entry_block(), hint, **{"func_op": function} if wants_op else {}
            )
            if results is None:
                function._return(returned)
            elif returned:
                raise misuse(
                    f"`{body.__name__}` returns a value, but has `results=`", "end it with ReturnOp instead"
                )
            return _caller(function)

        return define

    def _return(self, returned: list[Any]) -> None:
        is_op = len(returned) == 1 and isinstance(returned[0], OperationBase)
        with InsertionPoint(self.entry_block):
            terminator = DIALECT.build("ReturnOp", returned[0] if is_op else returned)
        self.function_type = FunctionType.get(self.type.inputs, terminator.operands.types)


def _caller(function: FuncOp) -> Any:
    def call(*arguments: Any) -> Any:
        results = CallOp(function, list(arguments)).results
        return results[0] if len(results) == 1 else results

    call.__name__ = call.__qualname__ = function.name.value
    call.func_op = function  # type: ignore[attr-defined]
    return call


@DIALECT.add
class CallOp(OpView):
    """`CallOp(function, arguments)`, or `CallOp(result_types, name, arguments)`."""

    def __init__(self, calleeOrResults: Any, argumentsOrCallee: Any, arguments: Any = None) -> None:
        callee = getattr(calleeOrResults, "func_op", None) if callable(calleeOrResults) else calleeOrResults
        if not isinstance(callee, FuncOp):
            super().__init__(calleeOrResults, argumentsOrCallee, arguments)
        elif arguments is None:
            super().__init__(callee.type.results, callee, argumentsOrCallee)
        else:
            raise misuse("a call to a FuncOp takes one list of arguments", "write `CallOp(function, [a, b])`")


DIALECT.names["func"] = FuncOp.from_py_func
