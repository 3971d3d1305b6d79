"""Chooses what runs for each call of an external function, and holds the state of a loaded design's kernels."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Location, Related, exception_for
from herdsim.simulator.kernels import registry
from herdsim.simulator.kernels.call import Args, BoundKernel, Call, Operand, Touched, calls_of
from herdsim.simulator.kernels.costs import set_by_user
from herdsim.simulator.kernels.refusal import unknown_kernel
from herdsim.simulator.program.code import Code, CoreInstruction
from herdsim.simulator.program.kernels import KernelObject, NativeCode, NativeFunction
from herdsim.simulator.program.model import Program

if TYPE_CHECKING:
    from herdsim.simulator.device.model import Device, Tile
    from herdsim.simulator.kernels.cxx.native import CallQueue, NativeKernels
    from herdsim.simulator.program.dtypes import Array


class Kernels:
    """The external functions of one loaded design.

    The engine sets `core` before it runs code, and for compiled code `where`, which words the core and the trip.
    `declared` holds the user's stand-ins, and defaults to those that
    are registered when the design is loaded. `rough` names the compiled functions whose cycles are not scheduled.
    """

    def __init__(self, program: Program, declared: registry.Registry | None = None) -> None:
        self.core: Tile | None = None
        self._unprinted: dict[Tile | None, str] = {}
        self.where: Callable[[], str] = str
        self.native = any(record.code for record in program.kernels)
        self._cxx: NativeKernels | None = None
        self.printed: Counter[Tile | None] = Counter()
        self.shown: Counter[Tile | None] | None = Counter()
        """How many of each core's lines an earlier try at this run has shown already."""
        self.runs_user_python = False
        self.rough: set[str] = set()
        self._noted: set[str] = set()
        self._program, self._device = program, program.device
        self._declared = declared or registry.current()
        self._sites: dict[int, tuple[CoreInstruction, BoundKernel]] = {}
        self._by: dict[tuple[str, str], str] = {}

    @classmethod
    def without_program(cls, device: Device) -> Kernels:
        """For code that runs by itself, with stand-ins alone."""
        return cls(Program("", device, (), (), [], [], Location()))

    @property
    def bound(self) -> list[dict[str, str]]:
        """The entries of `runs[].kernels` in the report."""
        pairs = dict.fromkeys((name, by) for (name, _), by in self._by.items())
        return [{"name": name, "by": by} for name, by in pairs]

    @property
    def is_stateless(self) -> bool:
        """Whether they are as they would be if bound now: all are shipped, and no stand-in has been declared since."""
        is_shipped = self._cxx is None and not self.runs_user_python
        return is_shipped and self._declared.stand_ins == registry.current().stand_ins

    def bind_all(self) -> None:
        """Bind every call of the program. Raises one error that has all the functions that cannot run."""
        missing: dict[object, Diagnostic] = {}
        for code, call in calls_of(self._program):
            try:
                self._bind_site(code, call)
            except HerdsimError as problem:
                missing.setdefault(call.attributes, problem.diagnostic)
        if missing:
            # An object that is stale, or that another compiler built, may be the reason.
            doubts = (found for found in self._program.diagnostics if found.code == "kernel")
            raise exception_for(*missing.values(), *doubts)

    def bind_code(self, code: Code) -> dict[int, BoundKernel]:
        """The kernel of each call in the code, by the `id` of its instruction. A `print` is one that costs nothing."""
        steps = list(code.block.walk())
        calls = {id(step): self._bind_site(code, step) for step in steps if step.opcode == "call"}
        return calls | {
            id(step): BoundKernel(functools.partial(self._print, *step.attributes), lambda _: 0, (), ())
            for step in steps
            if step.opcode == "print"
        }

    def _print(self, text: str, args: Args) -> tuple[()]:
        """Each core's line is shown when it ends, so that those of different cores do not mix."""
        *lines, self._unprinted[self.core] = (
            self._unprinted.get(self.core, "") + "".join(map(_shown, args)) + text
        ).split("\n")
        for line in lines:
            self._show(self.core, line)
        return ()

    def _show(self, core: Tile | None, line: str) -> None:
        self.printed[core] += 1
        if self.shown is not None and self.printed[core] > self.shown[core]:
            print(f"[{'host' if core is None else f'core {core}'}] {line}")

    def abandon(self) -> Counter[Tile | None]:
        """Show nothing more. Returns the `shown` of the kernels that do the same run again."""
        shown, self.shown = self.printed | (self.shown or Counter()), None
        return shown

    def _bind_site(self, code: Code, step: CoreInstruction) -> BoundKernel:
        if id(step) not in self._sites:
            operands, results = (
                [
                    Operand(t.dtype, None if t.kind == "scalar" else t.shape)
                    for t in (code.types[r] for r in part)
                ]
                for part in (step.operands, step.results)
            )
            name, object_file = step.attributes
            names = tuple(code.names[register] for register in step.operands)
            # The instruction is kept too, so that no other can take its id.
            self._sites[id(step)] = (
                step,
                self.bind(name, object_file, operands, results, step.location, names),
            )
        return self._sites[id(step)][1]

    def bind(
        self,
        name: str,
        object_file: str | None,
        operands: Sequence[Operand],
        results: Sequence[Operand],
        location: Location,
        names: tuple[str, ...] = (),
    ) -> BoundKernel:
        """The kernel for one call site: the user's stand-in, their C++, the device's latency, or a shipped one.

        Raises `unknown-kernel` if there is none that fits the operands.
        """
        object_file = registry.file_name(object_file or "")
        found = (
            entry for entry in self._program.kernels if entry.name == object_file and name in entry.functions
        )
        record = next(found, None)
        warnings: list[Diagnostic] = []
        if record is None:
            setting = functools.cache(functools.partial(_late_setting, object_file, location, warnings))
        else:
            setting = functools.cache(functools.partial(_stored_setting, record))
        architecture = self._device.architecture
        call = Call(
            name,
            object_file,
            tuple(operands),
            tuple(results),
            architecture,
            location,
            warnings,
            setting,
            names,
        )
        self._by[name, object_file] = "stand-in"
        if stand_in := self._declared.stand_in(name, object_file):
            from herdsim.simulator.kernels.user import bind_user

            self.runs_user_python = True
            return self._scaled(bind_user(stand_in, call), name)
        if record is not None and record.code is not None:
            return self._compiled(call, record.code)
        if name in self._device.custom_kernels:
            return self._scaled(_latency_only(call, math.ceil(self._device.custom_kernels[name])), name)
        if record is not None and record.problem:
            raise unknown_kernel(call, record.problem)
        kernel = self._shipped(call)
        if record is not None and object_file not in self._noted:
            self._noted.add(object_file)
            message = f"the C++ of {object_file} did not run: herdsim's stand-in for MLIR-AIR's kernel took its place"
            hint = "to test the C++, use `herdsim exec -- make run`, or name it with --kernels"
            warnings.append(Diagnostic("note", "stand-in", message, location, hint=hint))
        return kernel

    def _compiled(self, call: Call, code: NativeCode) -> BoundKernel:
        """Its cycles are what the user's device gives for it, or else those of its schedule."""
        from herdsim.simulator.kernels.examples.binding import bind_shipped

        function = next(function for function in code.functions if function.name == call.name)
        self._by[call.name, call.object_file] = function.by
        try:
            shipped = bind_shipped(call._replace(warnings=[]), self._device.kernels)
        except HerdsimError:
            shipped = None
        # A design that runs on a shipped stand-in must not stop running once its C++ is built. IRON designs
        # that overrun often work on the device, where their few buffers have a memory bank each.
        may_overrun = shipped is not None or self._program.iron is not None
        kernel = self._native().bind(call, code, function, may_overrun=may_overrun)
        if (latency := self._device.custom_kernels.get(call.name)) is not None:
            return self._scaled(kernel._replace(cycles=lambda args: math.ceil(latency)), call.name)
        own = self._scaled(self._scheduled(kernel, call, function), call.name)
        if shipped is None or (function.outline and not set_by_user(self._device, shipped.families)):
            return own
        families = dict.fromkeys(shipped.families)

        def cycles(args: Args) -> int:
            try:
                return shipped.cycles(args)
            except HerdsimError:
                families.update(dict.fromkeys(own.families))
                return own.cycles(args)
            finally:
                families.update(dict.fromkeys(shipped.families))

        return own._replace(cycles=cycles, families=families)

    def _scheduled(self, kernel: BoundKernel, call: Call, function: NativeFunction) -> BoundKernel:
        """The kernel's own `cycles` are a count of its accesses, which serves where it cannot be scheduled."""

        def doubt(
            reason: str, hint: str = "give its cycles in the device's [custom_kernels], if you know them"
        ) -> None:
            if call.name not in self.rough:
                self.rough.add(call.name)
                message = f"the cycles of {call} are only a rough count, because {reason}"
                call.warnings.append(Diagnostic("note", "kernel", message, call.location, hint=hint))

        def counted(args: Args) -> int:
            doubt("its code was not scheduled", "pip install 'herdsim[cxx]', and build it again")
            return kernel.cycles(args)

        if not function.outline:
            return kernel._replace(cycles=counted)
        from herdsim.simulator.kernels.cycles.binding import ScheduledCall

        site = ScheduledCall(call, function, self._device, doubt)
        return kernel._replace(
            cycles=lambda args: site.cycles(args) or kernel.cycles(args),
            profile=site.profile,
            size_bytes=lambda: site.size_bytes,
        )

    def _native(self) -> NativeKernels:
        if self._cxx is None:
            from herdsim.simulator.kernels.cxx.native import NativeKernels

            self._cxx = NativeKernels(lambda: self.core, lambda: self.where(), self._show)
        return self._cxx

    def _shipped(self, call: Call) -> BoundKernel:
        from herdsim.simulator.kernels.examples.binding import bind_shipped

        try:
            return bind_shipped(call, self._device.kernels)
        except HerdsimError as problem:
            near = tuple(
                Related(stand_in.location, f"this stand-in is for @{name} in {object_file} only")
                for (name, object_file), stand_in in self._declared.stand_ins.items()
                if name == call.name
            )
            raise exception_for(dataclasses.replace(problem.diagnostic, related=near)) from None

    def _scaled(self, kernel: BoundKernel, name: str) -> BoundKernel:
        """A user's kernel is a cost family of its own, `@name`, whose unit of work is a cycle as it counts them."""
        family, units = f"@{name}", kernel.cycles
        kernel = kernel._replace(families=(family,))
        if (rate := self._device.kernels.get(family)) is None:
            return kernel
        return kernel._replace(
            cycles=lambda args: math.ceil(round(rate.cycles_per_call + rate.cycles_per_unit * units(args), 6))
        )

    def memory(self, size_bytes: int, address: int = 0) -> Array:
        """Zeroed bytes for a buffer in L1, which compiled code works on in place."""
        if not self.native:
            return np.zeros(size_bytes, np.uint8)
        return self._native().worker.memory.allocate(size_bytes, address)

    def watching(self) -> contextlib.AbstractContextManager[Callable[[Array], Touched]]:
        """Inside the block, the function that it yields says what compiled code has done to an array."""
        return self._native().watching()

    def queue(self, calls: Sequence[tuple[Any, Args]]) -> CallQueue:
        """Calls of compiled C++ that share their trips to the worker. Each is a kernel's `site` and its arguments."""
        from herdsim.simulator.kernels.cxx.native import CallQueue

        return CallQueue(self._native().worker, calls)

    def reset(self) -> None:
        """Give every core fresh statics and modes, as loading another configuration does."""
        if self._cxx is not None:
            self._cxx.worker.reset()

    def close(self) -> None:
        """End the worker, if there is one."""
        for core, rest in self._unprinted.items():
            if rest:
                self._show(core, rest)
        self._unprinted.clear()
        if self._cxx is not None:
            self._cxx.close()


def _shown(value: Any) -> str:
    """A scalar or a vector as MLIR prints it."""
    if np.ndim(value):
        return f"( {', '.join(map(_shown, value))} )"
    return str(int(value)) if np.asarray(value).dtype.kind in "biu" else f"{float(value):g}"


def _stored_setting(record: KernelObject, name: str) -> int | str:
    return dict(record.settings).get(name, f"the program does not record {name}, so compile it again")


def _late_setting(object_file: str, location: Location, warnings: list[Diagnostic], name: str) -> int | str:
    """A program of format 1 has no settings, so they can come only from the files as they are today."""
    from herdsim.simulator.kernels.examples.settings import read_setting

    folder = Path(location.file).parent
    value = read_setting(name, object_file, folder, ())
    if isinstance(value, int):
        message = f"the program does not record how {object_file} was built, so that is read from {folder}"
        hint = "compile it again, and its result no longer depends on those files"
        warnings.append(Diagnostic("note", "stand-in", message, location, hint=hint))
    return value


def _latency_only(call: Call, cycles: int) -> BoundKernel:
    def run(args: Args) -> tuple[Any, ...]:
        reason = (
            "the device file gives its latency but not what it computes, which is enough for --timing-only"
        )
        raise unknown_kernel(call, reason)

    return BoundKernel(run, lambda args: cycles, (), call.memrefs)
