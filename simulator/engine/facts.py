"""What the engine finds wrong as it runs, as plain records. `simulator.explain` puts them into words."""

from collections.abc import Callable
from typing import Any, NamedTuple

from herdsim.simulator.diagnostics import Location
from herdsim.simulator.engine.memory import Handle, Place
from herdsim.simulator.engine.regions import Region
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer, Compute, Herd, Launch, Segment, Transfer, View

Origin = tuple[Buffer, Location | None]
"""The buffer in which some bytes were never written, and the line that first moved them out of it."""


class Party(NamedTuple):
    """One access to a buffer. Unless it is `exact`, it touches only some elements of its region."""

    task: Access
    region: Region
    writes: bool
    exact: bool
    handle: Handle


class Race(NamedTuple):
    """Two accesses to overlapping regions, as they were issued. It is reported once nothing is found to order them."""

    earlier: Party
    later: Party

    @property
    def key(self) -> object:
        return self.earlier.task.site, self.later.task.site, self.later.handle.buffer

    @property
    def conflicts(self) -> bool:
        """Whether the two certainly share an element of one lifetime, given that their regions overlap."""
        a, b = self
        return a.handle is b.handle and (
            (a.exact and (b.exact or a.region.covers(b.region))) or (b.exact and b.region.covers(a.region))
        )


class UnwrittenUse(NamedTuple):
    """Code computes on the elements `missing` of an operand, which nothing has written."""

    work: Access
    place: Place
    buffer: Buffer
    missing: Array
    footprint: Any
    origin: Origin


class UnwrittenOutput(NamedTuple):
    """A get brings bytes to L3 of which only those marked `defined` were ever written."""

    put: Access
    get: Access
    place: Place
    buffer: Buffer
    defined: Array
    origin: Origin


class UseAfterFree(NamedTuple):
    site: Transfer | Compute
    handle: Handle


class TokenPassed(NamedTuple):
    """`later` runs alongside `earlier`, although it names its token."""

    later: Herd | Segment | Launch | Transfer
    earlier: Herd | Segment | Launch | Transfer


class UnawaitedOutput(NamedTuple):
    """The host's sequence ended before this get to L3 did."""

    get: Access


class ParameterChanged(NamedTuple):
    """The host has given a word on the array a new value. That is wrong only if a core goes on with the old one."""

    write: Access


Finding = (
    Race | UnwrittenUse | UnwrittenOutput | UseAfterFree | TokenPassed | UnawaitedOutput | ParameterChanged
)
Report = Callable[[Finding], None]


class BadAddress(NamedTuple):
    """A view leaves its buffer. `values` are those of `queries.view_registers(view)`."""

    site: Transfer | Compute
    view: View
    buffer: Buffer
    size_bytes: int
    values: tuple[int, ...]


class BadIndex(NamedTuple):
    transfer: Transfer
    indices: tuple[int, ...]


class SizesDiffer(NamedTuple):
    put: Transfer
    sent_bytes: int
    get: Transfer
    taken_bytes: int


class Halt(Exception):
    """Ends the run. Its arguments are one of the three records above, and then the core and the trip."""
