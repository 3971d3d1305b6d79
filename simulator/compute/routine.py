"""One piece of core code, ready to run on any core of its herd."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from herdsim.simulator.compute import flow, memory
from herdsim.simulator.compute.arithmetic import unchanged
from herdsim.simulator.compute.bill import Bills
from herdsim.simulator.compute.costs import Prices
from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.compute.footprint import Footprint, Footprints
from herdsim.simulator.compute.interpreter import CLOCK, Interpreter, Registers, Step, getter, to_register
from herdsim.simulator.compute.timing import Timing
from herdsim.simulator.compute.watching import Watcher
from herdsim.simulator.diagnostics import Diagnostic, Location, error
from herdsim.simulator.kernels.linker import Kernels
from herdsim.simulator.program.code import Block, Code, CoreInstruction

if TYPE_CHECKING:
    from herdsim.simulator.compute.sharing import Sharing
    from herdsim.simulator.device.model import Device

Args = tuple[Any, ...]

__all__ = ["Footprint", "Routine"]


class Routine:
    """Runs code, counts its cycles, and says which elements it needs and writes.

    `args` has an entry for each input: an int, an earlier output, or an array for a memref. Arrays are
    recognised by identity, so passing the same ones again is quick. With `whole_loops` off, only the
    reference evaluator is used. `kernels` are the external functions of the design that the code is part of.

    `data_dependence` is the first loop or branch that memory decides. `timing_inputs` are the scalar inputs
    that the cycles may depend on, and `timed_registers` all the registers that they do.
    """

    def __init__(
        self,
        code: Code,
        device: Device,
        *,
        on_core: bool,
        whole_loops: bool = True,
        kernels: Kernels | None = None,
    ) -> None:
        self._code = code
        self._on_core = on_core
        self._whole_loops = whole_loops
        kernels = kernels or Kernels.without_program(device)
        self._kernels = kernels.bind_code(code)
        self.is_native = any(kernel.is_native for kernel in self._kernels.values())
        self._watcher = Watcher(kernels)
        self._caches = memory.Caches()
        self._refs = self._caches.new()
        self._cycles = memory.Cache()
        self.bills = Bills()
        self._prices = Prices(code, device.core)
        self._timing = Timing(code, self._prices, self._kernels)
        self._inputs = [(register, self._converter(register)) for register in code.block.args]
        self._outputs = [
            (register, memory.export if code.types[register].kind == "memref" else unchanged)
            for register in code.block.yields
        ]

        decided = flow.first_data_dependence(code.block.body)
        self.data_dependence: Location | None = decided.location if decided else None
        self._is_metered = on_core and decided is not None
        needed = self._timing.needed(code.block.body)
        self.timed_registers = needed if on_core else set()
        inputs = [i for i, register in enumerate(code.block.args) if register in needed]
        self.timing_inputs = frozenset(i for i in inputs if code.types[code.block.args[i]].kind != "memref")
        self._timed_inputs = inputs
        self._timing_key = getter(inputs)
        self._keyed_by_value = all(code.types[code.block.args[i]].kind == "scalar" for i in inputs)

    @property
    def warnings(self) -> list[Diagnostic]:
        """What the stand-ins of external kernels have had to say so far."""
        return [warning for kernel in self._kernels.values() for warning in kernel.warnings]

    def run(self, args: Args) -> tuple[Args, int]:
        """The outputs and the cycles."""
        if self.is_native and self._watcher.is_curious(args):
            return self._watcher.watch(self._run, args)
        return self._run(args)

    def evaluate(self, args: Args) -> Args:
        """The outputs alone, for a run whose cycles and footprints are known."""
        return self._execute(self._evaluator[1], self._loaded(args), self._outputs)

    @functools.cached_property
    def sharing(self) -> Sharing | None:
        """How several cores can run the code at once, if they can."""
        from herdsim.simulator.compute.sharing import sharing_of

        return sharing_of(self._code, self._kernels)

    @property
    def may_fail(self) -> bool:
        """Whether a run that has gone well once may fail on other data."""
        return self.is_native or self.sharing is None

    def run_watched(self, args: Args) -> tuple[Args, int, list[Footprint]]:
        """Also the footprints of this very run, for code that `is_native`: it calls compiled C++."""
        outputs, cycles = self._watcher.watch(self._run, args)
        return outputs, cycles, self.footprint(args)

    def _loaded(self, args: Args) -> Registers:
        r = self._evaluator[0].copy()
        for (register, convert), value in zip(self._inputs, args, strict=True):
            r[register] = convert(value)
        return r

    def _run(self, args: Args) -> tuple[Args, int]:
        r = self._loaded(args)
        outputs = self._execute(self._evaluator[1], r, self._outputs)
        return outputs, self.bills.settle(r[CLOCK]) if self._is_metered else self.cycles(args)

    def partly(self, wanted: Collection[int], writes: Collection[int]) -> Callable[[Args], tuple[Args, int]]:
        """A `run` that sets only the `wanted` registers and does only these writes. Its other outputs are None."""
        block = self._timing.metered(self._code.block) if self._is_metered else self._code.block
        interpreter = Interpreter(self._code, self._kernels, self._caches, with_data=True)
        step = interpreter.block(flow.pruned(block, wanted, writes))
        outputs = [(r, convert if r in wanted else lambda _: None) for r, convert in self._outputs]

        def run(args: Args) -> tuple[Args, int]:
            r = interpreter.registers.copy()
            for (register, convert), value in zip(self._inputs, args, strict=True):
                r[register] = convert(value) if register in wanted else None
            return self._execute(step, r, outputs), self.bills.settle(
                r[CLOCK]
            ) if self._is_metered else self.cycles(args)

        return run

    def written_by(self, call: CoreInstruction) -> tuple[int, ...]:
        """The positions of the operands that a call may write. Compiled C++ does not say, and may write any."""
        kernel = self._kernels[id(call)]
        memrefs = (i for i, operand in enumerate(call.operands) if self._code.types[operand].kind == "memref")
        return tuple(memrefs) if kernel.is_native else kernel.writes

    def cycles(self, args: Args) -> int:
        """The cycles that `run` would give, without touching data."""
        if not self._on_core:
            return 0
        key = self._timing_key(args)  # type: ignore[arg-type]
        if not self._keyed_by_value:
            key = tuple(self._key_of(i, args[i]) for i in self._timed_inputs)
        cycles = self._cycles.get(key)
        return self._cycles.keep(key, self._count(args)) if cycles is None else cycles

    def block_bytes(self, block: Block, owner: CoreInstruction | None) -> float:
        """The program memory of one block, without those inside it."""
        return self._prices.block(block, owner).size_bytes

    def function_bytes(self, call: CoreInstruction) -> float:
        """The program memory of the function that a call reaches. It is 0 for all but scheduled C++."""
        size_bytes = self._kernels[id(call)].size_bytes
        return size_bytes() if size_bytes else 0

    def footprint(self, args: Args) -> list[Footprint]:
        """For each memref input, the elements that are used before being written, and those written."""
        found = self._footprints.of(
            [convert(value) for (_, convert), value in zip(self._inputs, args, strict=True)]
        )
        return self._watcher.complete(found, args) if self.is_native else found

    @staticmethod
    @np.errstate(all="ignore")
    def _execute(step: Step, r: Registers, outputs: list[tuple[int, Any]]) -> Args:
        try:
            step(r)
            return tuple([convert(r[register]) for register, convert in outputs]) if outputs else ()
        except Fault as fault:
            raise fault.as_error() from None

    def _key_of(self, index: int, value: Any) -> Any:
        kind = self._code.types[self._code.block.args[index]].kind
        if value is None or kind == "scalar":
            return value
        return (value.shape, value.strides) if kind == "memref" else value.tobytes()

    def _count(self, args: Args) -> int:
        if self.data_dependence is not None or any(args[i] is None for i in self._timed_inputs):
            control = (i.location for i in self._code.block.walk() if i.blocks or i.opcode == "call")
            message = "the cycles of this code depend on data, which a timing-only run does not have"
            location = self.data_dependence or next(control, Location())
            raise error("unsupported", message, location, hint="run without --timing-only")
        registers, step = self._counter
        r = registers.copy()
        for i in self._timed_inputs:
            register, convert = self._inputs[i]
            r[register] = convert(args[i])
        self._execute(step, r, [])
        return self.bills.settle(r[CLOCK])

    @functools.cached_property
    def _evaluator(self) -> tuple[Registers, Step]:
        return self._resolve(
            self._timing.metered(self._code.block) if self._is_metered else self._code.block, True
        )

    @functools.cached_property
    def _counter(self) -> tuple[Registers, Step]:
        return self._resolve(self._timing.skeleton(), False)

    def _resolve(self, block: Block, with_data: bool) -> tuple[Registers, Step]:
        kind = Interpreter
        if self._whole_loops and any(instruction.opcode == "for" for instruction in block.walk()):
            from herdsim.simulator.compute.loops import WholeLoopInterpreter

            kind = WholeLoopInterpreter
        interpreter = kind(self._code, self._kernels, self._caches, with_data=with_data)
        return interpreter.registers, interpreter.block(block)

    @functools.cached_property
    def _footprints(self) -> Footprints:
        return Footprints(self._code, self._kernels, self._caches)

    def _converter(self, register: int) -> Callable[[Any], Any]:
        type, refs = self._code.types[register], self._refs
        if type.kind != "memref":
            return to_register(type)

        def ref_of(array: Any) -> memory.Ref:
            known = refs.get(key := (id(array), register))
            if known is None:  # The array is kept too, so that no other can take its id.
                known = refs.keep(
                    key, (self._caches.admit(memory.ref_of(array, self._code.names[register])), array)
                )
            return known[0]

        return ref_of
