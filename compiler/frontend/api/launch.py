"""A whole kernel: its tensors, its body, and the module that tracing makes of them."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.allocation import release_buffers
from herdsim.compiler.frontend.api.declarations import claim_declarations
from herdsim.compiler.frontend.api.errors import WrongPlace, WrongType, WrongValue
from herdsim.compiler.frontend.api.grids import parse_grid
from herdsim.compiler.frontend.api.hierarchy import Level, padded_grid
from herdsim.compiler.frontend.api.index import as_index, bind_coordinate, is_integer
from herdsim.compiler.frontend.api.memory import ScalarTensor, Tensor
from herdsim.compiler.frontend.api.revisions import apply_newer_meanings
from herdsim.compiler.frontend.api.targets import AUTO, Target, resolve_target
from herdsim.compiler.frontend.builders.module import Module
from herdsim.compiler.ir.attributes import UNIT, Number
from herdsim.compiler.ir.ops import Block, Op, Value, replace_uses
from herdsim.compiler.ir.types import INDEX, FunctionType
from herdsim.simulator.diagnostics import Related


class Launch(Level):
    """A kernel. Its body is not run until `build`, when the target is known.

    With no grid and no `repeat`, there is no `air.launch` op unless a segment or a channel needs one.
    """

    kind = "launch"

    def __init__(
        self,
        grid: Any = None,
        name: str = "kernel",
        target: str | None = None,
        repeat: Any = None,
        attrs: Any = None,
    ) -> None:
        self.tensors, self.symbols = claim_declarations()
        super().__init__([] if grid is None else parse_grid(grid, self.kind), name)
        self.repeat = _checked_repeat(repeat)
        self._attributes |= _unit_attributes(attrs)
        self.target = target or AUTO
        self._module: Module | None = None

    @property
    def search_space(self) -> dict[str, int]:
        """The value of each symbol that was declared for this launch."""
        return {symbol.name: symbol.value for symbol in self.symbols}

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.inout or not tensor.is_output]

    @property
    def outputs(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.is_output]

    def build(self, target: str | None = None) -> Module:
        """Trace the body, and settle `self.target`. Later calls return the same module."""
        if self._module is None:
            if self._body is None:
                raise self._wrong("has no body", "decorate a function with @launch.body")
            if not self.tensors:
                raise self._wrong("has no tensors", "declare them with air.tensor before air.launch(...)")
            device = self._device(target or self.target)
            self.target = device.name
            module = self._trace(device)
            self._module = Module(module)
        return self._module

    def mlir(self) -> str:
        """The module as text."""
        return str(self.build())

    def _device(self, target: str) -> Target:
        return resolve_target(target)

    def _trace(self, device: Target) -> Op:
        function = Op("func.func", (), (), {"sym_name": self.name}, [Block()], self.location)
        module = Op("builtin.module", blocks=[Block()], location=self.location)
        frame = trace.Frame("function", self, function)
        for tensor in self.tensors:
            frame.values[tensor] = function.body.add_arg(tensor.type, tensor.name)
            function.body.args[-1].declared = tensor.location
        tracing = trace.Trace(module, self.tensors, device)
        tracing.declare(self, function, 0)
        with tracing.activated(), tracing.entered(frame):
            self._trace_body(tracing)
        self._finish(tracing, function)
        return module

    def _coordinate_names(self) -> list[str]:
        """The body of a launch that repeats may take the number of the repeat, after its coordinates."""
        names = self._parameter_names()
        takes_repeat = self.repeat is not None and len(names) == len(self.grid) + 1
        return names[:-1] if takes_repeat else super()._coordinate_names()

    def _trace_body(self, tracing: trace.Trace) -> None:
        extra = self._parameter_names()[len(self._coordinate_names()) :]
        with ExitStack() as levels:
            repeats = []
            if self.repeat is not None:
                tracing.newer = True
                number = levels.enter_context(tracing.loop(0, as_index(self.repeat).emit(), 1, self.location))
                repeats = [bind_coordinate(tracing.frame, number, name, "repeat") for name in extra]
            if self.grid or self.repeat is not None or self._attributes:
                levels.enter_context(
                    self._region(tracing, padded_grid(self.grid), [*tracing.tensors, *repeats])
                )
            self._call_body([*tracing.frame.coordinates, *repeats])

    def _finish(self, tracing: trace.Trace, function: Op) -> None:
        """Settle what depends on the whole of the body."""
        tracing.newer |= any(tensor.inout for tensor in self.tensors)
        if tracing.newer:
            for tensor in self.tensors:
                if isinstance(tensor, ScalarTensor) and not tensor.is_moved:
                    tensor.is_scalar = True
                    tracing.retype(tensor, tensor.dtype.element)
            apply_newer_meanings(tracing)
        elif not self.outputs:
            raise self._wrong("writes no output", "store a result to a tensor with ops.store or channel.get")
        for frame in tracing.all_frames:
            release_buffers(frame)
        if tracing.needs_launch and not (self.grid or self.repeat is not None or self._attributes):
            _wrap_in_one_launch(function)
        function.attributes["function_type"] = FunctionType(tuple(arg.type for arg in function.body.args), ())
        self._check_order()

    def _check_order(self) -> None:
        """The host passes the inputs and then the outputs, so the tensors must come in that order."""
        one_way = [tensor for tensor in self.tensors if not (tensor.inout or tensor.is_scalar)]
        for output, later in pairwise(one_way):
            if output.is_output and not later.is_output:
                raise self._wrong(
                    f"has the output `{output.name}` before `{later.name}`, which it never writes",
                    "declare every input before the first output, or mark the output inout=True",
                    [Related(t.location, f"`{t.name}` is declared here") for t in (output, later)],
                )

    def _wrong(self, complaint: str, hint: str, related: Sequence[Related] = ()) -> WrongPlace:
        return WrongPlace.here(f"launch {self.name!r} {complaint}", hint, at=self.location, related=related)


def _checked_repeat(repeat: Any) -> Any:
    if is_integer(repeat) and repeat < 1:
        raise WrongValue.here(f"repeat={repeat} would never run the launch")
    is_argument = isinstance(repeat, ScalarTensor) and not repeat.dtype.is_float
    if not (repeat is None or is_integer(repeat) or is_argument):
        raise WrongType.here(f"repeat= takes an integer or a rank-0 integer tensor, not {repeat!r}")
    return repeat


def _unit_attributes(names: Any) -> dict[str, Any]:
    if not isinstance(names, list | tuple | None) or not all(isinstance(name, str) for name in names or ()):
        raise WrongType.here(f"attrs= takes a list of the names of attributes, not {names!r}")
    return dict.fromkeys(names or (), UNIT)


def _wrap_in_one_launch(function: Op) -> None:
    """Put the whole body in a launch of one point, in place of those that its segments were given."""
    body, location = function.body, function.location
    for implied in [op for op in body.walk() if op.name == "air.launch"]:
        replace_uses(implied.body, dict(zip(implied.body.args[4:], implied.group("operands"), strict=True)))
        implied.insert_before(*implied.body.ops[:-1])
        implied.detach()
    inner = Block([INDEX] * 4, [*body.ops[:-1], Op("air.launch_terminator", location=location)])
    arguments: dict[Value, Value] = {arg: inner.add_arg(arg.type, arg.name) for arg in body.args}
    replace_uses(inner, arguments)
    one = Op("arith.constant", (), [INDEX], {"value": Number(1, INDEX)}, location=location)
    launch = Op("air.launch", {"sizes": [one.result] * 2, "operands": body.args}, (), None, [inner], location)
    del body.ops[:-1]
    body.insert(0, one, launch)
