"""`air.extern`: calls to a function in an object file."""

from collections.abc import Iterable
from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.dtypes import DType, checked, require_signless
from herdsim.compiler.frontend.api.errors import WrongType, WrongValue
from herdsim.compiler.frontend.api.evaluation import scalar_value, shape_of, single_value
from herdsim.compiler.frontend.api.expressions import BufferExpr, Operand
from herdsim.compiler.frontend.api.index import Indexable
from herdsim.compiler.frontend.api.memory import Buffer
from herdsim.compiler.frontend.api.regions import BufferSlice
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.attributes import UNIT, Symbol
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import FunctionType
from herdsim.simulator.diagnostics import Related


def _is_memref(argument: Any) -> bool:
    """`buffer[0:1]` is a region, and `buffer[0]` a number."""
    return isinstance(argument, Buffer) or (isinstance(argument, BufferSlice) and argument.shape != ())


def _memref(argument: Buffer | BufferSlice) -> Value:
    """Of a plain buffer that a herd shares, a kernel gets its core's slab."""
    if isinstance(argument, BufferSlice):
        trace.note_newer()
    elif argument.scope.kind == "shared" and argument.pack is None:
        return argument.slab()
    return argument.memref()


class ExternKernel(PublicObject):
    """A function that a herd can call. Its signature is taken from its first call."""

    def __init__(
        self,
        name: str,
        object: str | None = None,
        scalars: Iterable[DType] = (),
        *,
        link_with: str | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise WrongType.here(f"air.extern takes the function's name as a string, not {name!r}")
        if bool(object) == bool(link_with):
            problem = "is given both link_with= and its older spelling" if object else "names no object file"
            raise WrongValue.here(f"air.extern({name!r}) {problem}", 'pass link_with="kernel.o"')
        self.name = name
        self.object = self.link_with = str(object or link_with)
        self._is_newer = bool(link_with)
        self.location = user_location()
        self.scalars = [checked(dtype, "each entry of scalars=") for dtype in scalars]
        for dtype in self.scalars:
            require_signless(dtype, f"a scalar argument of {name}")

    def __call__(self, *args: Any) -> Op:
        what = f"the external kernel {self.name}"
        tracing = trace.active(what)
        herd = tracing.require("herd", what).op
        tracing.newer |= self._is_newer
        given = sum(not _is_memref(argument) for argument in args)
        if given != len(self.scalars):
            raise WrongType.here(
                f"{self.name} is called with {given} arguments that are not buffers or regions, but its "
                f"scalars= lists {len(self.scalars)}",
                "list one element type for each scalar argument, in order",
                related=[Related(self.location, "declared here")],
            )
        dtypes = iter(self.scalars)
        operands = [_memref(a) if _is_memref(a) else self._scalar(tracing, a, next(dtypes)) for a in args]
        self._declare(tracing, FunctionType(tuple(operand.type for operand in operands), ()))
        linked = herd.attributes.setdefault("link_with", self.object)
        if linked != self.object:
            raise WrongValue.here(
                f"{self.name} is in {self.object}, but herd {herd.attr('sym_name')!r} already links {linked}",
                "a herd links one object file; build both kernels into it, or use two herds",
            )
        return tracing.emit("func.call", operands, None, {"callee": Symbol(self.name)})

    def _scalar(self, tracing: trace.Trace, argument: Any, dtype: DType) -> Value:
        if isinstance(argument, Operand) and shape_of(read := argument.as_expression()) == ():
            return single_value(tracing, read, dtype)
        is_number = isinstance(argument, int | float | Indexable)
        usable = is_number or (hasattr(argument, "__index__") and not dtype.is_float)
        value = scalar_value(tracing, argument, dtype) if usable else None
        if value is None:
            raise WrongType.here(
                f"{self.name} wants a scalar of {dtype.name} where it is given `{argument!r}`",
                "pass a whole buffer without `[:]`"
                if isinstance(argument, BufferExpr)
                else "pass a Python number; coordinates and symbols go only to integer parameters",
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
        return f"air.api.extern({self.name!r}, link_with={self.object!r})"


def extern(
    name: str, object: str | None = None, scalars: Iterable[DType] = (), *, link_with: str | None = None
) -> ExternKernel:
    """The function `name` of the object file `link_with`, which the older air.api calls `object`.

    `scalars` types its arguments that are not buffers.
    """
    return ExternKernel(name, object, scalars, link_with=link_with)
