"""Hands out the descriptors of each shim to the host's tasks, and notes where one is written while it may be in use."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.lowering.iron.fabric import Step
from herdsim.simulator.device.model import Device, Tile
from herdsim.simulator.diagnostics import UNKNOWN, Location, Related, error
from herdsim.simulator.program.fifos import Reuse
from herdsim.simulator.program.model import Port


@dataclass(slots=True, eq=False)
class HostTask:
    """A fill or a drain. `last` is the token of the latest of its transfers, once it has been started."""

    port: Port
    steps: list[Step]
    issues_token: bool
    location: Location
    replaces: dict["HostTask", int] = field(default_factory=dict)
    freed_at: Location | None = None
    last: str = ""


class Descriptors:
    """`reuses` are the places that only a run can clear."""

    def __init__(self, device: Device) -> None:
        self.count = device.shim.descriptors
        self.reuses: list[Reuse] = []
        self._holders: dict[Tile, dict[int, HostTask]] = {}
        # The tokens of each channel's transfers that the host does not know to have ended, in their order.
        self._running: dict[Port, list[str]] = {}

    def take(self, task: HostTask, wishes: Sequence[int | None]) -> None:
        """Give a task the descriptors that it names, and the lowest free one for each None."""
        holders = self._holders.setdefault(task.port.tile, {})
        for wish in sorted(wishes, key=lambda wish: wish is None):
            live = {number: holder for number, holder in holders.items() if holder.freed_at is None}
            number = wish if wish is not None else next((n for n in range(self.count) if n not in live), None)
            if number is None:
                oldest = Related(next(iter(live.values())).location, "one of them is taken here")
                message = (
                    f"shim {task.port.tile} has {self.count} descriptors, and all are held by earlier tasks"
                )
                hint = "finish a task group first, or move more with each task, by a pattern that repeats"
                raise error("channel-limit", message, task.location, related=[oldest], hint=hint)
            if number in live:
                message = (
                    f"descriptor {number} of shim {task.port.tile} is held by a task that has not been freed"
                )
                related = [Related(live[number].location, "that task is configured here")]
                raise error(
                    "invalid", message, task.location, related=related, hint="await it or free it first"
                )
            self._write(task, number)

    def overwrite(self, task: HostTask, number: int) -> None:
        """`npu.dma_memcpy_nd` names its descriptor, and nothing keeps count for it."""
        self._write(task, number)
        task.freed_at = UNKNOWN

    def _write(self, task: HostTask, number: int) -> None:
        if number >= self.count:
            message = f"there is no descriptor {number}: shim {task.port.tile} has {self.count}"
            raise error("channel-limit", message, task.location)
        holders = self._holders.setdefault(task.port.tile, {})
        earlier, holders[number] = holders.get(number), task
        if earlier is not None and earlier.last in self._running.get(earlier.port, ()):
            task.replaces.setdefault(earlier, number)

    def free(self, task: HostTask, op: Op) -> None:
        task.freed_at = task.freed_at or op.location

    def started(self, task: HostTask, first: str, last: str) -> None:
        for earlier, number in task.replaces.items():
            self.reuses.append(Reuse(first, earlier.last, number, earlier.freed_at or UNKNOWN))
        task.replaces, task.last = {}, last
        self._running.setdefault(task.port, []).append(last)

    def ended(self, port: Port, token: str) -> None:
        """A channel works in order, so a token speaks for the tasks before it too."""
        running = self._running[port]
        del running[: running.index(token) + 1]
