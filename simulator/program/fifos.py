"""What an IRON design calls its locks, streams and transfers, so that a run can be explained in those words.

Nothing here changes what a run does.
"""

from typing import NamedTuple

from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import UNKNOWN, Location


class FifoEnd(NamedTuple):
    """A fifo's producer, or one of its consumers. It is a `worker`'s, or else a link's or a shim's.

    It goes round `buffers` objects, whose number is set by the depth of the fifo `owner`. For each, it takes
    `units` from each of the locks `takes`, and hands as many to each of `gives`.
    """

    tile: Tile
    object_bytes: int
    buffers: int = 0
    owner: str = ""
    takes: tuple[int, ...] = ()
    gives: tuple[int, ...] = ()
    units: int = 1
    worker: str = ""
    acquired_at: Location = UNKNOWN
    releases: bool = True


class Fifo(NamedTuple):
    """An object fifo. Its transfers name `channel`, which is empty if its two ends share their buffers."""

    name: str
    location: Location
    dtype: str
    producer: FifoEnd
    consumers: tuple[FifoEnd, ...]
    channel: str

    @property
    def ends(self) -> tuple[FifoEnd, ...]:
        return self.producer, *self.consumers


class Reuse(NamedTuple):
    """The host's transfer `token` is written over the descriptor of `earlier`, which it has not waited for."""

    token: str
    earlier: str
    descriptor: int
    freed_at: Location


class ParameterRead(NamedTuple):
    """The code that sets the register `result` reads the bytes from `start` to `stop` of a parameter buffer."""

    result: str
    buffer: int
    start: int
    stop: int


class IronDesign(NamedTuple):
    """A core that only polls waits on a lock of `idle`."""

    fifos: tuple[Fifo, ...] = ()
    reuses: tuple[Reuse, ...] = ()
    parameters: tuple[ParameterRead, ...] = ()
    idle: tuple[int, ...] = ()
