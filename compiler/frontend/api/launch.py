"""A whole kernel: its tensors, its body, and the module that tracing makes of them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.declarations import claim_declarations
from herdsim.compiler.frontend.api.errors import WrongPlace
from herdsim.compiler.frontend.api.grids import parse_grid
from herdsim.compiler.frontend.api.hierarchy import LaunchLevel
from herdsim.compiler.frontend.api.memory import Tensor
from herdsim.compiler.frontend.api.targets import AUTO, Target, resolve_target
from herdsim.compiler.frontend.builders.module import Module
from herdsim.compiler.ir.ops import Block, Op
from herdsim.compiler.ir.types import FunctionType
from herdsim.simulator.diagnostics import Related


class Launch(LaunchLevel):
    """A kernel. Its body is not run until `build`, when the target is known."""

    def __init__(self, grid: Any = None, name: str = "kernel", target: str | None = None) -> None:
        self.tensors, self.symbols = claim_declarations()
        super().__init__([] if grid is None else parse_grid(grid, self.kind), name)
        self.target = target or AUTO
        self._module: Module | None = None

    @property
    def search_space(self) -> dict[str, int]:
        """The value of each symbol that was declared for this launch."""
        return {symbol.name: symbol.value for symbol in self.symbols}

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if not tensor.is_output]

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
            self._check_interface()
            self._module = Module(module)
        return self._module

    def mlir(self) -> str:
        """The module as text."""
        return str(self.build())

    def _device(self, target: str) -> Target:
        return resolve_target(target)

    def _trace(self, device: Target) -> Op:
        signature = FunctionType(tuple(tensor.type for tensor in self.tensors), ())
        attributes = {"sym_name": self.name, "function_type": signature}
        function = Op("func.func", (), (), attributes, [Block()], self.location)
        module = Op("builtin.module", blocks=[Block()], location=self.location)
        frame = trace.Frame("function", self, function)
        for tensor in self.tensors:
            frame.values[tensor] = function.body.add_arg(tensor.type, tensor.name)
        tracing = trace.Trace(module, self.tensors, device)
        tracing.declare(self, function, 0)
        with tracing.activated(), tracing.entered(frame):
            self._trace_body(tracing)
        return module

    def _check_interface(self) -> None:
        """The host passes the inputs and then the outputs, so the tensors must come in that order."""
        if not self.outputs:
            raise self._wrong("writes no output", "store a result to a tensor with ops.store or channel.get")
        for output, later in pairwise(self.tensors):
            if output.is_output and not later.is_output:
                raise self._wrong(
                    f"has the output `{output.name}` before `{later.name}`, which it never writes",
                    "declare every input before the first output",
                    [Related(t.location, f"`{t.name}` is declared here") for t in (output, later)],
                )

    def _wrong(self, complaint: str, hint: str, related: Sequence[Related] = ()) -> WrongPlace:
        return WrongPlace.here(f"launch {self.name!r} {complaint}", hint, at=self.location, related=related)
