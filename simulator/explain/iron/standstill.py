"""A loaded design in which nothing moves: what each core and ring waits for, who holds what, and who could help."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from herdsim.simulator.engine.locks import Acquiring
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.sequencer import Sequencer
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.explain.waits import WaitGraph, full_receivers
from herdsim.simulator.program.fifos import Fifo, FifoEnd, IronDesign
from herdsim.simulator.program.model import Herd, Instruction, Load, Release, Ring, Transfer, walk

Party = Acquiring | Move


class Cause(NamedTuple):
    """Parties that each wait for the next, beginning at the host, and why the last gets nothing.

    - `cycle`: it waits for `parties[start]`.
    - `later`: the host would serve it with `culprit`, but only after the wait that it is in.
    - `host`: the host has served it all that it will.
    - `ended`: the core or ring `culprit` would serve it, and has come to its end.
    - `nobody`: nothing in the design would.
    """

    parties: list[Party]
    kind: Literal["cycle", "later", "host", "ended", "nobody"]
    culprit: Instruction | None = None
    start: int = 0


class Standstill:
    def __init__(self, machine: Machine) -> None:
        controller = machine.controller
        load, *sequence = controller.fabric.configuration.body
        assert isinstance(load, Load)
        self.machine, self.design = machine, machine.program.iron or IronDesign()
        self.locks, self.sequence = controller.fabric.locks, list(walk(sequence))
        self.issuers: dict[Herd | Ring, Sequencer] = {
            scope: controller.array.rings[scope]
            if isinstance(scope, Ring)
            else controller.array.cores[scope.cores[0]]
            for scope in load.body
            if isinstance(scope, Herd | Ring)
        }
        self.stuck: list[Party] = [
            task for task in machine.scheduler.open if isinstance(task, Acquiring | Move) and not task.waiting
        ]
        self.waiting = {task.issuer: task for task in self.stuck if task.issuer is not controller}
        self._fifos = {fifo.channel: fifo for fifo in self.design.fifos}

    def is_host(self, party: Party) -> bool:
        return party.issuer is self.machine.controller

    def is_idle(self, party: Party) -> bool:
        return isinstance(party, Acquiring) and party.counter.number in self.design.idle

    def fifo_of(self, move: Move) -> Fifo | None:
        return self._fifos.get(move.site.channel)

    def ends(self) -> Iterator[tuple[Fifo, FifoEnd]]:
        return ((fifo, end) for fifo in self.design.fifos for end in fifo.ends)

    def taker(self, lock: int) -> tuple[Fifo, FifoEnd] | None:
        """The worker's end of a fifo that takes its objects from a lock."""
        return next(((fifo, end) for fifo, end in self.ends() if end.worker and lock in end.takes), None)

    def name_of(self, party: Party) -> str:
        """The fifo, or else the stream or the lock, that a party waits on."""
        if isinstance(party, Move):
            return str(party.site.channel)
        lock = party.counter
        owners = (end.owner for _, end in self.ends() if lock.number in (*end.takes, *end.gives))
        return next(owners, lock.lock.name)

    def acquired(self, end: FifoEnd) -> int:
        """How many objects a worker has acquired since the design was loaded."""
        return self.locks[end.takes[0]].taken // end.units if end.takes else 0

    def held(self, end: FifoEnd) -> int:
        if not end.gives:
            return 0
        given = self.locks[end.gives[0]]
        return self.acquired(end) - (given.value + given.taken - given.lock.initial) // end.units

    def herd_of(self, party: Party) -> Herd | None:
        scopes = (scope for scope, issuer in self.issuers.items() if issuer is party.issuer)
        return next((scope for scope in scopes if isinstance(scope, Herd)), None)

    def _serves(self, party: Party, entry: Instruction) -> bool:
        """Whether an instruction is of the kind that would let a party go on."""
        if isinstance(party, Acquiring):
            return isinstance(entry, Release) and any(use.lock == party.counter.number for use in entry.locks)
        if not isinstance(entry, Transfer) or (entry.channel, entry.put) != (
            party.site.channel,
            not party.site.put,
        ):
            return False
        stream = party.endpoint.stream
        return entry.put or stream.receivers[entry.routes[0].receiver] in full_receivers(stream)

    def host_sites(self, party: Party) -> list[Instruction]:
        return [entry for entry in self.sequence if self._serves(party, entry)]

    def cause(self) -> Cause:
        """Follow the waits from the host."""
        blocked = self.machine.controller.blocked_on
        roots = WaitGraph(self.machine).roots(blocked) if blocked else []
        party = next((task for task in [*roots, *self.stuck] if isinstance(task, Acquiring | Move)), None)
        parties: list[Party] = []
        while party is not None and party not in parties:
            parties.append(party)
            scopes = [s for s in self.issuers if any(self._serves(party, entry) for entry in walk(s.body))]
            if self._needs_a_setting(party, scopes):
                return self._dead_end(parties, [])
            helpers = [
                self.waiting[self.issuers[scope]] for scope in scopes if self.issuers[scope] in self.waiting
            ]
            helpers += [task for task in self.stuck if self.is_host(task) and self._serves(party, task.site)]
            if not helpers:
                return self._dead_end(parties, scopes)
            party = helpers[0]
        return Cause(parties, "cycle", start=parties.index(party)) if party else Cause([], "nobody")

    def _needs_a_setting(self, party: Party, scopes: list[Herd | Ring]) -> bool:
        """Whether a worker waits at a barrier, which only it and the host change."""
        is_barrier = isinstance(party, Acquiring) and party.site.exact
        return is_barrier and all(self.issuers[scope] is party.issuer for scope in scopes)

    def _dead_end(self, parties: list[Party], scopes: list[Herd | Ring]) -> Cause:
        if scopes:
            return Cause(parties, "ended", scopes[0])
        sites, wait = self.host_sites(parties[-1]), getattr(self.machine.controller.blocked_on, "site", None)
        ahead = set(self.sequence[self.sequence.index(wait) :]) if wait in self.sequence else set()
        later = next((site for site in sites if site in ahead), None)
        if later is not None and not self.is_idle(parties[-1]):
            return Cause(parties, "later", later)
        return Cause(parties, "host", sites[-1]) if sites else Cause(parties, "nobody")
