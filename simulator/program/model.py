"""The Program: buffers with addresses, locks, routes on DMA channels, and instructions with their loops rolled.

Instructions name registers by string. A register holds an integer, a buffer, a token, or a result of core code.
The compiler builds these objects and fills them in pass by pass; nothing changes them afterwards.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from herdsim.simulator.device.model import Device, Tile
from herdsim.simulator.diagnostics import Diagnostic, Location
from herdsim.simulator.program.code import Code
from herdsim.simulator.program.descriptors import Chain, Padding
from herdsim.simulator.program.expr import Expr, variables
from herdsim.simulator.program.fifos import IronDesign
from herdsim.simulator.program.kernels import KernelObject

Level = Literal["L1", "L2", "L3"]
ChannelKind = Literal["stream", "packet", "cascade", "mmio"]

FOREVER = 2**63 - 1
"""The upper bound of a loop that does not end."""


class Home(NamedTuple):
    """Where a buffer, or one part of it, lives. Further copies follow the first."""

    tile: Tile
    address: int
    size_bytes: int


@dataclass(slots=True, eq=False, repr=False)
class Buffer:
    """An argument, a global or an allocation. An L1 buffer exists once for each core, unless it is `shared`.

    Accesses wait for earlier ones to the same elements. Between the cores that share a `locked` buffer, locks
    decide the order instead. Buffers of one `address_group` share their storage. `register` holds the
    buffer, unless a loop or a branch hands it on in another.
    """

    name: str
    level: Level
    dtype: str
    shape: tuple[int, ...]
    size_bytes: int
    location: Location
    homes: tuple[Home, ...] = ()
    copies: int = 1
    shared: bool = False
    locked: bool = False
    address_group: int | None = None
    initial: tuple[int | float, ...] = ()
    register: str = ""


class CountingLock(NamedTuple):
    """A counter that guards `buffers`. It counts those that are free to write if `counts_room`, or else the full."""

    name: str
    tile: Tile
    initial: int
    location: Location
    counts_room: bool = False
    buffers: tuple[int, ...] = ()


class LockUse(NamedTuple):
    """The lock, by its number in the Program, that `core` works. None stands for whoever runs the instruction."""

    core: Tile | None
    lock: int


class View(NamedTuple):
    """Elements of the buffer in `register`, which is one of `buffers`: at (offset + i) x stride after `start_bytes`."""

    register: str
    buffers: tuple[int, ...]
    dtype: str
    start_bytes: Expr
    offsets: tuple[Expr, ...]
    sizes: tuple[Expr, ...]
    strides: tuple[Expr, ...]


class Port(NamedTuple):
    """One DMA channel of a tile. A cascade or mmio end has no DMA channel, and is named by its kind."""

    tile: Tile
    direction: Literal["MM2S", "S2MM"]
    number: int
    kind: Literal["dma", "cascade", "mmio"] = "dma"

    def __str__(self) -> str:
        return (
            f"{self.direction} {self.number}"
            if self.kind == "dma"
            else f"{self.kind} {'out' if self.direction == 'MM2S' else 'in'}"
        )


class Stream(NamedTuple):
    """One index of a channel, or one core's instance of a DMA: a FIFO from its senders to every receiver."""

    name: str
    kind: ChannelKind
    receivers: tuple[str, ...]
    hops: int
    room_bytes: int
    is_addressed: bool = False
    """Whether it carries packets that have a destination."""
    destinations: tuple[int, ...] = ()
    """The destination that each receiver is, if a packet goes only to its own."""


class Route(NamedTuple):
    """How a transfer goes when `core` (or the controller, None) executes it with the channel index `index`."""

    core: Tile | None
    indices: tuple[int, ...]
    stream: int
    receiver: int
    port: Port


@dataclass(slots=True, eq=False, repr=False)
class Assign:
    registers: tuple[str, ...]
    values: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Await:
    """Wait for a result of core code, because an address or a branch depends on it."""

    register: str
    source: str
    location: Location


@dataclass(slots=True, eq=False, repr=False)
class Loop:
    """`repeats` is read from older saved programs, and not used: the engine proves for itself which trips are alike."""

    variable: str
    lower: Expr
    upper: Expr
    step: Expr
    body: list[Instruction]
    location: Location
    repeats: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Ring(Loop):
    """Descriptors that a tile's DMA goes round by itself, from when the controller first gets here.

    The body holds transfers, and the locks around them. A transfer that is not `ahead` ends before the ring goes on.
    A ring that still waits when the run ends is normal.
    """

    name: str = ""


@dataclass(slots=True, eq=False, repr=False)
class Break:
    pass


@dataclass(slots=True, eq=False, repr=False)
class If:
    condition: Expr
    body: list[Instruction]
    otherwise: list[Instruction]
    location: Location


@dataclass(slots=True, eq=False, repr=False)
class Alloc:
    """Begin a lifetime, in the buffer's next copy."""

    register: str
    buffer: int


@dataclass(slots=True, eq=False, repr=False)
class Free:
    register: str
    location: Location


@dataclass(slots=True, eq=False, repr=False)
class Transfer:
    """One end of a DMA or of a channel. The two ends of a DMA stand together, the put first.

    `ahead` lets it start as soon as its dependences allow, before its issuer gets there. A shim does
    `trips_per_task` executions with one task of `task_descriptors` descriptors, whose DRAM accesses are runs of
    `run_bytes` that start `gap_bytes` apart, and with those of the channels beside it cover `span_bytes` of each
    gap. `descriptors` is None when sizes are known only at run time. Each word of padding is `pad_word`.
    A put with a `destination` starts a packet. A get that `keeps_header` leaves that with its buffer, to be sent on.
    """

    put: bool
    channel: str
    is_dma: bool
    indices: tuple[Expr, ...]
    view: View
    location: Location
    padding: Padding = ()
    after: tuple[str, ...] = ()
    token: str = ""
    is_async: bool = False
    ahead: bool = False
    descriptors: Chain | None = None
    routes: tuple[Route, ...] = ()
    trips_per_task: int = 1
    task_descriptors: int = 1
    run_bytes: int = 0
    gap_bytes: int = 0
    span_bytes: int = 0
    pad_word: int = 0
    destination: Expr | None = None
    keeps_header: bool = False


class Operand(NamedTuple):
    """A buffer that core code takes. `exact` means that it is known to touch every element of the view."""

    view: View
    reads: bool
    writes: bool
    exact: bool


@dataclass(slots=True, eq=False, repr=False)
class Compute:
    """A run of core or host code. An input is an Operand, or an expression or a register for a scalar."""

    name: str
    code: Code
    inputs: tuple[Operand | Expr, ...]
    results: tuple[str, ...]
    location: Location
    after: tuple[str, ...] = ()
    token: str = ""
    is_async: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Join:
    """Make one token of several. If `blocking`, whatever follows waits for it."""

    token: str
    after: tuple[str, ...]
    blocking: bool


@dataclass(slots=True, eq=False, repr=False)
class Wait:
    """The controller stops until the transfers of these tokens have ended, and only then programs another shim."""

    after: tuple[str, ...]
    location: Location


@dataclass(slots=True, eq=False, repr=False)
class Acquire:
    """Wait until a lock holds at least `count`, and take that off. If `exact`, wait for just `count`, and leave it.

    A core that `locks` does not name passes by.
    """

    locks: tuple[LockUse, ...]
    count: Expr
    location: Location
    exact: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Release:
    """Add `count` to each lock, or if `exact`, set it to that.

    With a `register`, the issuer goes on at once, and the locks change when its transfers of that buffer have ended.
    """

    locks: tuple[LockUse, ...]
    count: Expr
    location: Location
    exact: bool = False
    register: str = ""


@dataclass(slots=True, eq=False, repr=False)
class Barrier:
    location: Location


@dataclass(slots=True, eq=False, repr=False)
class Herd:
    """Run `body` on `cores`, which are in row-major order of their ids.

    Cores normally unroll their own code a little ahead of time. If they share a buffer with others, so that
    dependences have to be found in program order, `in_order` is set.
    """

    name: str
    ids: tuple[str, ...]
    shape: tuple[int, ...]
    body: list[Instruction]
    location: Location
    after: tuple[str, ...] = ()
    token: str = ""
    is_async: bool = False
    cores: tuple[Tile, ...] = ()
    in_order: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Segment:
    """One copy of a segment. An `air.execute` that holds transfers is one too, without a name."""

    name: str
    body: list[Instruction]
    location: Location
    after: tuple[str, ...] = ()
    token: str = ""
    is_async: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Launch:
    """Run `body` for each point of a grid. `repeats` says that no timing or check depends on the point.

    The controller waits for the L3 transfers after each point, or after as many points as a `tile` holds.
    """

    name: str
    ids: tuple[str, ...]
    shape: tuple[Expr, ...]
    body: list[Instruction]
    location: Location
    after: tuple[str, ...] = ()
    token: str = ""
    repeats: bool = False
    tile: tuple[int, ...] = ()


@dataclass(slots=True, eq=False, repr=False)
class Load:
    """The allocations, herds and rings that begin when a design is loaded, and outlive each dispatch.

    It stands first in its configuration, and the rest of that is the host's sequence, which ends the dispatch
    whatever is still under way. Such a design states all its order, with locks and waits. None is inferred.
    """

    body: list[Instruction]
    location: Location


@dataclass(slots=True, eq=False, repr=False)
class Configuration:
    """Code that is placed and allocated together, and runs to its end before anything later starts.

    `written` lists the buffers that it writes, less those whose writes cannot conflict. The others need no ordering.
    """

    body: list[Instruction]
    location: Location
    streams: tuple[Stream, ...] = ()
    written: tuple[int, ...] = ()

    @property
    def is_resident(self) -> bool:
        """Whether it stays on the device, running, from one dispatch to the next."""
        return any(isinstance(entry, Load) for entry in self.body[:1])


Scope = Loop | Herd | Segment | Launch | Load | Configuration
Synchronisation = Join | Wait | Acquire | Release | Barrier
Instruction = Assign | Await | Break | If | Alloc | Free | Transfer | Compute | Synchronisation | Scope


class Parameter(NamedTuple):
    """An argument: a scalar, or a buffer. Each -1 in the buffer's shape has a register in `sizes`."""

    register: str
    dtype: str
    buffer: int | None = None
    sizes: tuple[str, ...] = ()


@dataclass(slots=True, eq=False, repr=False)
class Program:
    """A compiled function, for one device. `herdsim.compile` makes it, and `herdsim.run` runs it."""

    name: str
    device: Device
    arguments: tuple[Parameter, ...]
    results: tuple[tuple[str, Operand | Expr], ...]
    buffers: list[Buffer]
    body: list[Instruction]
    location: Location
    stack_bytes: int = 0
    passes: tuple[str, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    locks: list[CountingLock] = field(default_factory=list)
    iron: IronDesign | None = None
    kernels: tuple[KernelObject, ...] = ()
    reloads: bool = False
    """Whether each dispatch configures the array afresh, so that nothing on the chip outlives one."""

    def __str__(self) -> str:
        from herdsim.simulator.program.listing import format_program

        return format_program(self)

    def save(self, path: Any) -> None:
        """Write the program as JSON, for `herdsim run` or `herdsim.load_program`."""
        from herdsim.simulator.program.storage import save_program

        save_program(self, path)


def bodies(instruction: Instruction) -> tuple[list[Instruction], ...]:
    if isinstance(instruction, If):
        return instruction.body, instruction.otherwise
    return (instruction.body,) if isinstance(instruction, Scope) else ()


def walk(body: Iterable[Instruction]) -> Iterator[Instruction]:
    """Every instruction, parents first."""
    for instruction in body:
        yield instruction
        for inner in bodies(instruction):
            yield from walk(inner)


def operands(instruction: Instruction) -> list[Operand]:
    """The buffers that one instruction reads or writes."""
    if isinstance(instruction, Transfer):
        return [Operand(instruction.view, instruction.put, not instruction.put, True)]
    if isinstance(instruction, Compute):
        return [entry for entry in instruction.inputs if isinstance(entry, Operand)]
    return []


def written_buffers(body: Iterable[Instruction]) -> set[int]:
    """The numbers of those that some instruction may write."""
    written = (operand for entry in walk(body) for operand in operands(entry) if operand.writes)
    return {number for operand in written for number in operand.view.buffers}


def expressions(instruction: Instruction) -> list[Expr]:
    """What one instruction evaluates, the registers of its buffers and tokens included."""
    found: list[Expr] = list(getattr(instruction, "after", ()))
    for view, *_ in operands(instruction):
        found += [view.register, view.start_bytes, *view.offsets, *view.sizes, *view.strides]
    match instruction:
        case Assign():
            found += instruction.values
        case Await():
            found.append(instruction.source)
        case Loop():
            found += [instruction.lower, instruction.upper, instruction.step]
        case If():
            found.append(instruction.condition)
        case Free():
            found.append(instruction.register)
        case Acquire():
            found.append(instruction.count)
        case Release():
            found += [instruction.count, instruction.register or 0]
        case Transfer():
            found += [*instruction.indices, instruction.destination or 0]
        case Compute():
            found += [entry for entry in instruction.inputs if not isinstance(entry, Operand)]
        case Launch():
            found += instruction.shape
    return found


def definitions(instruction: Instruction) -> tuple[str, ...]:
    """The registers that one instruction sets."""
    token = (instruction.token,) if getattr(instruction, "token", "") else ()  # type: ignore[union-attr]
    match instruction:
        case Assign():
            return instruction.registers
        case Await() | Alloc():
            return (instruction.register,)
        case Loop():
            return (instruction.variable,)
        case Compute():
            return instruction.results + token
        case Herd() | Launch():
            return instruction.ids + token
    return token


def captured(scope: Herd | Ring) -> list[str]:
    """The registers that a herd or a ring takes from the controller."""
    inside = list(walk(scope.body if isinstance(scope, Herd) else [scope]))
    used = variables(*(expr for instruction in inside for expr in expressions(instruction)))
    return sorted(used.difference(definitions(scope), *map(definitions, inside)))
