"""`Runtime`: what the host does in each dispatch, written as a function or inside `with rt.sequence(...)`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from herdsim.compiler.frontend import ambient
from herdsim.compiler.frontend.builders.errors import View, as_list, expect, is_integer, misuse
from herdsim.compiler.frontend.iron.calls import accepts, flattened
from herdsim.compiler.frontend.iron.design import at, at_users_lines, inside
from herdsim.compiler.frontend.iron.dialect.sequence import empty_sequence
from herdsim.compiler.frontend.iron.early_waits import Step, reliance_on_early_waits
from herdsim.compiler.frontend.iron.fifos import ObjectFifoHandle
from herdsim.compiler.frontend.iron.functions import call_body
from herdsim.compiler.frontend.iron.transfers import Group, OpenSequence, RuntimeData
from herdsim.compiler.frontend.iron.types import is_type
from herdsim.compiler.frontend.iron.values import constant, traced
from herdsim.compiler.frontend.iron.workers import Worker, WorkerRuntimeBarrier
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir import ops as ir
from herdsim.simulator.diagnostics import Diagnostic, Location

if TYPE_CHECKING:
    from herdsim.compiler.frontend.iron.program import Program


def note_tracing(*_: object, **__: object) -> None:
    """Stands for every call that sets up the hardware's trace units."""
    message = "the hardware's trace units are not modelled, so a trace holds only the simulated cycles of kernel calls"
    hint = "`--trace FILE` writes the simulated timeline of every core and DMA"
    ambient.record(Diagnostic("note", "hardware-trace", message, user_location(), hint=hint))


def enable_trace(
    owner: Runtime | Program, trace_size: int | None = None, *others: Any, workers: Any = None, **_: object
) -> None:
    """Versions differ in where `workers` stands, and it is the first list in all of them."""
    if trace_size:
        note_tracing()
        owner._traced = list(workers or next((given for given in others if isinstance(given, list)), ()))


class Runtime(View):
    """`Runtime(function, arguments)` calls the function to build the sequence.

    Among the arguments a type declares one of the host's buffers, an integer becomes a constant, and anything else
    is passed on. `Runtime()` records the calls that are made on it, and builds those.
    """

    @accepts()
    def __init__(
        self, seq_fn: Any = None, inputs: Any = None, fn_args: Any = None, *, strict_task_groups: bool = True
    ) -> None:
        if isinstance(seq_fn, bool):  # The only parameter of the recording form.
            seq_fn, strict_task_groups = None, seq_fn
        self.location = user_location()
        self.workers: list[Worker] = []
        self.parts: list[Any] = []
        self._traced: list[Worker] = []
        self._function, self._is_strict = seq_fn, strict_task_groups
        self._recorded: list[tuple[Location, Callable[[OpenSequence], object]]] = []
        self._steps: list[Step] = []
        self._has_groups = False
        given = [
            *as_list(inputs or (), "a Runtime's arguments"),
            *as_list(fn_args or (), "a Runtime's arguments"),
        ]
        self._arguments = [RuntimeData(entry) if is_type(entry) else entry for entry in given]
        self.fifos = [entry for entry in flattened(given) if isinstance(entry, ObjectFifoHandle)]
        for handle in self.fifos:
            if handle.endpoint is None:
                handle.attach_to_shim()

    enable_trace = enable_trace

    def add_flow(self, part: Any) -> None:
        """Make a flow, a lock or a tile's DMA program part of the design."""
        self.parts.append(part)

    add_lock = add_tile_dma = add_flow

    @contextmanager
    def sequence(self, *input_types: Any) -> Iterator[Any]:
        """Declare the host's buffers. The calls inside the block are what a dispatch does."""
        self.location = user_location()
        self._arguments = [RuntimeData(given) for given in input_types]
        yield self._arguments[0] if len(input_types) == 1 else tuple(self._arguments)

    def _record(self, step: Callable[[OpenSequence], object]) -> None:
        if self._function is not None:
            hint = (
                "call fill, drain or set on the handles and barriers themselves, and give Program the workers"
            )
            raise misuse("this Runtime was given a function, so it records no calls", hint)
        self._recorded.append((user_location(), step))

    def start(self, *workers: Worker) -> None:
        """Make workers part of the design. They start when it is loaded, wherever this call stands."""
        self.workers += [expect(worker, Worker, "what is started") for worker in workers]

    def _transfer(
        self, handle: Any, is_fill: bool, data: Any, tap: Any, wait: bool, tile: Any, **options: Any
    ) -> None:
        verb = "fill" if is_fill else "drain"
        expect(handle, ObjectFifoHandle, f"the fifo of a {verb}", "its prod() or cons()")._require(
            is_fill, verb
        )
        handle.attach_to_shim(tile)
        self.fifos.append(handle)
        self._steps.append(Step(verb, handle._object_fifo, user_location(), wait, data, tap))
        self._record(lambda sequence: sequence.transfer(handle, data, tap, wait, **options))

    @accepts(placement="tile")
    def fill(
        self,
        in_fifo: Any,
        source: Any,
        tap: Any = None,
        task_group: Any = None,
        wait: bool = False,
        tile: Any = None,
        **options: Any,
    ) -> None:
        self._transfer(in_fifo, True, source, tap, wait, tile, group=task_group, **options)

    @accepts(placement="tile")
    def drain(
        self,
        out_fifo: Any,
        dest: Any,
        tap: Any = None,
        task_group: Any = None,
        wait: bool = False,
        tile: Any = None,
        **options: Any,
    ) -> None:
        self._transfer(out_fifo, False, dest, tap, wait, tile, group=task_group, **options)

    def task_group(self) -> Group:
        group, self._has_groups = Group(), True
        self._record(lambda sequence: sequence.groups.append(group))
        return group

    def finish_task_group(self, task_group: Group) -> None:
        group = expect(task_group, Group, "what is finished", "a task group")
        self._record(lambda sequence: sequence.finish(group))

    def set_barrier(self, barrier: WorkerRuntimeBarrier, value: int) -> None:
        expect(barrier, WorkerRuntimeBarrier, "the barrier")
        self._steps.append(Step("set", barrier, user_location()))
        self._record(lambda _: barrier.set(value))

    def inline_ops(self, inline_func: Callable[..., Any], inline_args: Any) -> None:
        """Have a function build ops at this point of the sequence."""
        hint = "give it one parameter for each entry of the list"
        self._record(lambda _: call_body(inline_func, list(inline_args), "inline_ops", hint))

    def _waits_at_once(self) -> bool:
        """`strict_task_groups` came with the later waits, so a script that turns it off was written for those."""
        warning = reliance_on_early_waits(self._steps) if self._is_strict and not self._has_groups else None
        if warning is not None:
            ambient.record(warning)
        return warning is not None

    def build(self) -> tuple[ir.Op, list[ObjectFifoHandle]]:
        """The op of the sequence, and the handles that it fills or drains."""
        buffers = [entry for entry in self._arguments if isinstance(entry, RuntimeData)]
        with at(self.location):
            op = empty_sequence([buffer.arr_type for buffer in buffers], "sequence")
        for buffer, argument in zip(buffers, op.body.args, strict=True):
            buffer.op = traced(argument)
        with inside(op.body), OpenSequence(buffers, self._is_strict) as sequence, at_users_lines():
            sequence.waits_at_once = self._waits_at_once()
            if self._function is not None:
                hint = "give it one parameter for each entry of the Runtime's list"
                call_body(self._function, [_passed(entry) for entry in self._arguments], "the Runtime", hint)
            for place, step in self._recorded:
                with at(place):
                    step(sequence)
            sequence.close()
        return op, [*self.fifos, *sequence.handles]

    def _describe(self) -> str:
        return "a Runtime"


def _passed(argument: Any) -> Any:
    if isinstance(argument, RuntimeData):
        return argument.op if argument.is_scalar else argument
    return constant(int(argument)) if is_integer(argument) and not isinstance(argument, bool) else argument
