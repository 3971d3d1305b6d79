"""What `fill` and `drain` do while a runtime sequence is built: start a task now, and end it with its group."""

from __future__ import annotations

import math
from typing import Any

from herdsim.compiler.frontend.builders.context import Scope
from herdsim.compiler.frontend.builders.errors import View, expect, misuse
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.control import Carried
from herdsim.compiler.frontend.iron.design import at
from herdsim.compiler.frontend.iron.dialect import sequence
from herdsim.compiler.frontend.iron.taps import TensorAccessPattern
from herdsim.compiler.frontend.iron.types import dtype_of, is_array_type, shape_of
from herdsim.compiler.frontend.source import user_location
from herdsim.simulator.diagnostics import Location, Related, error


class RuntimeData(View):
    """One of the host's buffers, as the runtime sequence sees it."""

    def __init__(self, arr_type: Any) -> None:
        self.arr_type = arr_type
        self.op: Any = None

    shape = property(lambda self: shape_of(self.arr_type))
    dtype = property(lambda self: dtype_of(self.arr_type))
    is_scalar = property(lambda self: not is_array_type(self.arr_type))

    def default_tap(self) -> TensorAccessPattern:
        """All of the buffer, in order."""
        *outer, width = self.shape or (1,)
        rows = math.prod(outer)
        return TensorAccessPattern((rows, width), 0, [1, 1, rows, width], [0, 0, width, 1])

    def _describe(self) -> str:
        return "a buffer of the runtime sequence"


class Task(Carried):
    """A transfer that has been started."""

    def await_(self) -> None:
        sequence.dma_await_task(self.handle)

    def free(self) -> None:
        sequence.dma_free_task(self.handle)


class Group(View):
    """Transfers that end together: first those with `wait=True` are waited for, and then the rest are freed."""

    def __init__(self) -> None:
        self.location = user_location()
        self.members: list[tuple[Task, bool, Location]] = []

    def end(self) -> None:
        for task, _, place in (member for member in self.members if member[1]):
            with at(place):
                task.await_()
        for task, _, place in (member for member in self.members if not member[1]):
            with at(place):
                task.free()
        self.members = []

    def _describe(self) -> str:
        return "a task group"


class TaskGroup(Group):
    def __init__(self, id: int | None = None) -> None:
        super().__init__()
        OpenSequence.around("TaskGroup()").groups.append(self)

    def finish(self) -> None:
        OpenSequence.around("finish").finish(self)


class OpenSequence(Scope):
    """Open while the body of a Runtime is built."""

    def __init__(self, buffers: list[RuntimeData], is_strict: bool) -> None:
        self.handles: list[Any] = []
        self.groups: list[Group] = []
        self.waits_at_once = False
        self._buffers, self._is_strict = buffers, is_strict
        self._ungrouped = Group()
        self._first_grouped: Location | None = None

    @classmethod
    def around(cls, what: str) -> OpenSequence:
        found = cls.innermost()
        if found is None:
            raise misuse(
                f"`{what}` belongs in the runtime sequence", "call it in the function that Runtime is given"
            )
        return found

    @accepts(task_group="group")
    def transfer(
        self,
        handle: Any,
        data: Any,
        tap: Any = None,
        wait: bool = False,
        *,
        group: Group | None = None,
        managed: bool = True,
        offset: Any = None,
        sizes: Any = None,
        strides: Any = None,
        transfer_len: Any = None,
        packet: Any = None,
        offset_parameter: Any = None,
    ) -> Task:
        if (
            expect(data, RuntimeData, "what is filled from or drained to", "an argument of the sequence")
            not in self._buffers
        ):
            raise misuse("this buffer is an argument of another runtime sequence")
        if group is not None and not managed:
            raise misuse("a transfer with managed=False is ended by hand, so it belongs to no group")
        handle.attach_to_shim()
        self.handles.append(handle)
        parts = {"offset": offset, "sizes": sizes, "strides": strides, "transfer_len": transfer_len}
        if tap is None and all(part is None for part in parts.values()):
            tap = data.default_tap()
        extras = {"issue_token": wait, "packet": packet, "offset_parameter": offset_parameter}
        made = sequence.shim_dma_single_bd_task(handle._object_fifo.symbol, data.op, tap, **parts, **extras)
        sequence.dma_start_task(made)
        task, place = Task(made.result), made.op.location
        if group is not None:
            self._first_grouped = self._first_grouped or place
            expect(group, Group, "the group of a transfer", "a task group").members.append(
                (task, wait, place)
            )
            if group not in self.groups:
                self.groups.append(group)
        elif managed:
            self._ungrouped.members.append((task, wait, place))
            if wait and self.waits_at_once:
                self._ungrouped.end()
        return task

    def finish(self, group: Group) -> None:
        group.end()
        self.groups = [other for other in self.groups if other is not group]

    def close(self) -> None:
        """End the transfers that are in no group."""
        if self.groups:
            hint = "call finish() on it, or rt.finish_task_group"
            raise error("invalid", "this task group is never finished", self.groups[0].location, hint=hint)
        if self._is_strict and self._first_grouped and self._ungrouped.members:
            raise error(
                "invalid",
                "this transfer is in no task group, though others are",
                self._ungrouped.members[0][2],
                related=[Related(self._first_grouped, "this one is in a group")],
                hint="give it a group, or make the Runtime with strict_task_groups=False",
            )
        self._ungrouped.end()
