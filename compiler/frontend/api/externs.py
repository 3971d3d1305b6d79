"""`air.extern`: calls to a function in an object file."""

from collections.abc import Iterable
from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.dtypes import DType, checked, require_signless
from herdsim.compiler.frontend.api.elementwise import scalar_value
from herdsim.compiler.frontend.api.errors import WrongType, WrongValue
from herdsim.compiler.frontend.api.index import IndexExpr
from herdsim.compiler.frontend.api.memory import Buffer
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.attributes import UNIT, Symbol
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import FunctionType
from herdsim.simulator.diagnostics import Related


class ExternKernel:
    """A function that a herd can call. Its signature is taken from its first call."""

    def __init__(self, name: str, object: str | None = None, scalars: Iterable[DType] = ()) -> None:
        if not isinstance(name, str) or not name:
            raise WrongType.here(f"air.extern takes the function's name as a string, not {name!r}")
        if not object:
            raise WrongValue.here(f"air.extern({name!r}) names no object file", 'add object="kernel.o"')
        self.name = name
        self.object = str(object)
        self.location = user_location()
        self.scalars = [checked(dtype, "each entry of scalars=") for dtype in scalars]
        for dtype in self.scalars:
            require_signless(dtype, f"a scalar argument of {name}")

    def __call__(self, *args: Any) -> Op:
        what = f"the external kernel {self.name}"
        tracing = trace.active(what)
        herd = tracing.require("herd", what).op
        given = sum(not isinstance(argument, Buffer) for argument in args)
        if given != len(self.scalars):
            raise WrongType.here(
                f"{self.name} is called with {given} arguments that are not whole buffers, but its "
                f"scalars= lists {len(self.scalars)}",
                "list one element type for each scalar argument, in order",
                related=[Related(self.location, "declared here")],
            )
        dtypes = iter(self.scalars)
        operands = [
            a.memref() if isinstance(a, Buffer) else self._scalar(tracing, a, next(dtypes)) for a in args
        ]
        self._declare(tracing, FunctionType(tuple(operand.type for operand in operands), ()))
        linked = herd.attributes.setdefault("link_with", self.object)
        if linked != self.object:
            raise WrongValue.here(
                f"{self.name} is in {self.object}, but herd {herd.attr('sym_name')!r} already links {linked}",
                "a herd links one object file; build both kernels into it, or use two herds",
            )
        return tracing.emit("func.call", operands, None, {"callee": Symbol(self.name)})

    def _scalar(self, tracing: trace.Trace, argument: Any, dtype: DType) -> Value:
        is_number = isinstance(argument, int | float | IndexExpr)
        usable = is_number or (hasattr(argument, "__index__") and not dtype.is_float)
        value = scalar_value(tracing, argument, dtype) if usable else None
        if value is None:
            raise WrongType.here(
                f"{self.name} wants a scalar of {dtype.name} where it is given `{argument!r}`",
                "pass a Python number; coordinates and symbols go only to integer parameters",
            )
        return value

    def _declare(self, tracing: trace.Trace, signature: FunctionType) -> None:
        declared = tracing.declaration(self.name, self)
        if declared is None:
            attributes = {
                "sym_name": self.name,
                "function_type": signature,
                "sym_visibility": "private",
                "link_with": self.object,
                "llvm.emit_c_interface": UNIT,
            }
            tracing.declare(self, Op("func.func", (), (), attributes, [Block()], self.location), 0)
        elif (first := declared.attr("function_type")) != signature:
            raise WrongType.here(
                f"{self.name} is called as {signature}, but was first called as {first}",
                "pass buffers of the same types each time, or declare a second kernel",
            )

    def __repr__(self) -> str:
        return f"air.api.extern({self.name!r}, object={self.object!r})"


def extern(name: str, object: str | None = None, scalars: Iterable[DType] = ()) -> ExternKernel:
    """The function `name` of the object file `object`. `scalars` types its arguments that are not buffers."""
    return ExternKernel(name, object, scalars)
