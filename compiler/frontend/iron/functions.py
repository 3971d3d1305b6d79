"""The functions that a core calls: declarations of C++ kernels, and kernels written in Python with `@func`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from herdsim.compiler.frontend.builders.dialects import func as func_dialect
from herdsim.compiler.frontend.builders.errors import as_list, expect, misuse
from herdsim.compiler.frontend.builders.structure import InsertionPoint, OperationBase
from herdsim.compiler.frontend.builders.types import wrap_type
from herdsim.compiler.frontend.iron.calls import accepts, listed
from herdsim.compiler.frontend.iron.design import DeviceBody, Part, at_users_lines
from herdsim.compiler.frontend.iron.types import ir_type
from herdsim.compiler.frontend.iron.values import as_scalar, flat_view, index_cast, traced
from herdsim.compiler.frontend.lacking import refuse_unknown_keywords
from herdsim.compiler.ir import types
from herdsim.simulator.program.dtypes import numpy_dtype


def _signature(inputs: Any, outputs: Any, name: str) -> Any:
    sides = (
        tuple(
            ir_type(entry, f"each of the types of `{name}`") for entry in as_list(side, "the argument types")
        )
        for side in (inputs, outputs)
    )
    return wrap_type(types.FunctionType(*sides))


class external_func(func_dialect.FuncOp):
    """Declares a C++ function. Calling the object calls that function."""

    @accepts(ignored="link_with_mode")
    def __init__(
        self, name: str, inputs: Any, outputs: Any = None, visibility: str = "private", link_with: Any = None
    ) -> None:
        super().__init__(name, _signature(inputs, outputs or (), name), visibility=visibility)
        if link_with is not None:
            self.op.attributes["link_with"] = str(link_with)

    def __call__(self, *arguments: Any) -> Any:
        return call(self, arguments)


def _passed(given: Any, wanted: Any, what: str) -> Any:
    """An argument as the callee declares it, where IRON converts it without being asked."""
    value = as_scalar(given.op if isinstance(given, Part) else given, wanted, what)
    if value.ir.type == types.INDEX != wanted and str(wanted).lstrip("us").startswith("i"):
        value = index_cast(value, to=wrap_type(wanted))
    value = flat_view(value, wanted)
    if value.ir.type != wanted:
        hint = "give the function and the buffer the same shape and element type"
        raise misuse(f"{what} is declared as {wanted}, and is given {value.ir.type}", hint)
    return value


@accepts()
def call(callee: Any, arguments: Sequence[Any]) -> Any:
    function = expect(callee, OperationBase, "what is called", "a function").op
    name, inputs = function.attr("sym_name"), function.attr("function_type").inputs
    if len(arguments) != len(inputs):
        raise misuse(
            f"`{name}` is declared with {len(inputs)} arguments, and is called with {len(arguments)}"
        )
    operands = [
        _passed(given, wanted, f"argument {position} of `{name}`")
        for position, (given, wanted) in enumerate(zip(arguments, inputs, strict=True))
    ]
    made = func_dialect.CallOp(func_dialect.FuncOp.of(function), operands)
    results = [traced(result) for result in made.results]
    return results[0] if len(results) == 1 else results or made


def call_body(body: Callable[..., Any], arguments: Sequence[Any], owner: str, hint: str) -> Any:
    """Run a function of the user's to build its ops. Values among the arguments take its parameters' names."""
    try:
        bound = inspect.signature(body).bind(*arguments)
    except TypeError as problem:
        name = getattr(body, "__name__", "its function")
        raise misuse(f"{owner} has {len(arguments)} arguments for `{name}`: {problem}", hint) from None
    for name, given in bound.arguments.items():
        value = getattr(vars(given).get("op", given), "ir", None) if hasattr(given, "__dict__") else None
        if getattr(value, "name", None) == "" and name.strip("_"):
            value.name = name  # type: ignore[union-attr]
    with at_users_lines():
        return body(*arguments)


class PythonKernel(Part):
    """A kernel that is written in Python. Its parameters are annotated with their types."""

    def __init__(self, body: Callable[..., Any]) -> None:
        super().__init__()
        self._body = body
        functools.update_wrapper(self, body)

    def _parameter_types(self) -> list[Any]:
        found = []
        for parameter in inspect.signature(self._body, eval_str=True).parameters.values():
            stated = parameter.annotation
            if stated is parameter.empty:
                raise misuse(f"the parameter `{parameter.name}` of a @func needs its type as an annotation")
            found.append(stated() if inspect.isfunction(stated) else stated)
        return found

    def _build(self) -> Any:
        inputs, name = self._parameter_types(), self._body.__name__
        if self._body.__code__.co_code == (lambda: None).__code__.co_code:
            return external_func(name, inputs)
        symbol = DeviceBody.around("a @func").claim(name, None)
        function = func_dialect.FuncOp(symbol, _signature(inputs, (), name))
        block = function.add_entry_block()
        with InsertionPoint(block):
            returned = call_body(self._body, block.arguments, "a @func", "")
            results = [] if returned is None else [traced(value) for value in listed(returned)]
            func_dialect.DIALECT.build("ReturnOp", results)
        function.function_type = _signature(inputs, [value.type for value in results], name)
        return function

    def emit(self) -> Any:
        return self.op

    def __call__(self, *arguments: Any) -> Any:
        return call(self.op, arguments)


def func(body: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Decorate a Python function to make it a kernel."""
    refuse_unknown_keywords("func", options, ("emit", "sym_visibility", "loc", "ip"))
    return func if body is None else PythonKernel(body)


class Kernel(Part):
    """A C++ function in an object file that was built beforehand."""

    @accepts(ignored="link_with_mode", bin_name="object_file_name")
    def __init__(self, name: str, object_file_name: Any, arg_types: Any = None) -> None:
        super().__init__()
        if not expect(name, str, "a kernel's name", "a string"):
            raise misuse("a kernel's name cannot be empty")
        self.name, self.object_file_name = name, str(object_file_name)
        self._arg_types = as_list(arg_types or (), "`arg_types`")

    bin_name = property(lambda self: self.object_file_name)
    _name = property(lambda self: self.name)

    def arg_types(self) -> list[Any]:
        return list(self._arg_types)

    def arg_shape(self, arg_index: int = 0) -> tuple[int, ...]:
        return self._buffer_argument(arg_index).shape

    def arg_dtype(self, arg_index: int = 0) -> Any:
        return numpy_dtype(str(self._buffer_argument(arg_index).element))

    def tile_size(self, arg_index: int = 0) -> int:
        return self.arg_shape(arg_index)[0]

    def _buffer_argument(self, position: int) -> types.MemRefType:
        found = ir_type(self._arg_types[position], "a type") if position < len(self._arg_types) else None
        if not isinstance(found, types.MemRefType):
            raise misuse(f"argument {position} of `{self.name}` is no buffer")
        return found

    def _identity(self) -> Any:
        """Kernels that agree in this share one declaration."""
        return self.object_file_name, _signature(self._arg_types, (), self.name).ir

    def _link(self, variant: int) -> tuple[str, str]:
        """The symbol to call and its object file. `variant` counts the other kernels of this name in the design."""
        if variant:
            raise misuse(
                f"the design has two kernels called `{self.name}`, which differ in their types or files"
            )
        return self.name, self.object_file_name

    def _build(self) -> Any:
        variants = DeviceBody.around("a kernel").built.setdefault(("kernel", self.name), {})
        if (identity := self._identity()) not in variants:
            symbol, object_file = self._link(len(variants))
            variants[identity] = external_func(symbol, self._arg_types, link_with=object_file)
        return variants[identity]

    def __call__(self, *arguments: Any) -> Any:
        return call(self.op, arguments)

    def _describe(self) -> str:
        return f"the kernel `{self.name}`"
