"""Finds the workers that go on with a run-time parameter that they read before the host wrote it."""

import dataclasses
from collections.abc import Iterator

from herdsim.simulator.diagnostics import Diagnostic, Related
from herdsim.simulator.engine.cores import Work
from herdsim.simulator.engine.facts import Race
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import (
    Acquire,
    Compute,
    Herd,
    Instruction,
    Program,
    Transfer,
    Wait,
    definitions,
    expressions,
    operands,
    walk,
)


def _herds(program: Program) -> Iterator[Herd]:
    return (entry for entry in walk(program.body) if isinstance(entry, Herd))


def _number(write: Access) -> int:
    return operands(write.site)[0].view.buffers[0]


def stale_after(program: Program, write: Access) -> Iterator[Diagnostic]:
    """The host has just changed a word. A worker is stale if its next code uses an earlier read of that word."""
    if program.iron is None or not isinstance(write, Work) or _data_is_under_way(program, write.site):
        return
    at, reads = write.places[0].address, program.iron.parameters
    results = {
        read.result for read in reads if read.buffer == _number(write) and read.start <= at < read.stop
    }
    for herd in _herds(program):
        for read in walk(herd.body):
            if isinstance(read, Compute) and not results.isdisjoint(read.results):
                users = _dependants(herd, read)
                ahead = (task for task in write.issuer.scheduler.open if isinstance(task, Access))
                sites = (task.site for task in ahead if task.issuer.tile == herd.cores[0])
                if next((site for site in sites if site is read or site in users), read) is not read:
                    yield _stale(program, herd, read, write)


def reworded(program: Program, race: Race, plain: Diagnostic) -> Diagnostic | None:
    """What to say of a race. Between the host's write and a worker's read, it is a stale parameter."""
    write, read = sorted((race.earlier.task, race.later.task), key=lambda task: task.issuer.tile is not None)
    if not (isinstance(write, Work) and write.issuer.tile is None and isinstance(read, Work)):
        hint = (
            "hold the object from an acquire to a release while it is used, or guard the buffer with a lock"
        )
        return dataclasses.replace(plain, hint=hint)
    herd = next(herd for herd in _herds(program) if herd.cores == (read.issuer.tile,))
    idle = program.iron.idle if program.iron else ()
    # A worker that polls reads the word again and again on purpose.
    polls = any(isinstance(entry, Acquire) and entry.locks[0].lock in idle for entry in walk(herd.body))
    return None if polls else _stale(program, herd, read.site, write)


def _data_is_under_way(program: Program, write: Instruction) -> bool:
    """Whether the host has sent data since it last waited. The old value may be meant for that."""
    sent = False
    for entry in walk(program.body[0].body[1:]):  # type: ignore[union-attr]
        if entry is write:
            break
        sent = not isinstance(entry, Wait) and (sent or (isinstance(entry, Transfer) and entry.put))
    return sent


def _dependants(herd: Herd, read: Compute) -> set[Instruction]:
    """The instructions that take a result of `read`, or that run as often as one says."""
    registers, found = set(read.results), set[Instruction]()
    for entry in walk(herd.body):
        if not registers.isdisjoint(ex.variables(*expressions(entry))):
            found.update(walk([entry]))
            registers.update(definitions(entry))
    return found


def _stale(program: Program, herd: Herd, read: Compute, write: Work) -> Diagnostic:
    name = program.buffers[_number(write)].name
    message = (
        f"{herd.name} reads {name} without waiting for the host to write it, and so goes on with a stale value\n"
        "a core runs from when the design is loaded, and goes straight on into its next pass"
    )
    related = [Related(write.site.location, "the host writes it here")]
    barrier = next((entry for entry in walk(herd.body) if isinstance(entry, Acquire) and entry.exact), None)
    hint = "wait on a WorkerRuntimeBarrier before the read, or read after the first acquire of an input"
    if barrier is not None:
        related.append(
            Related(barrier.location, "this wait passes at once while the barrier keeps its value")
        )
        hint = "call barrier.release_with_value(1) after the read, and set the barrier after the writes"
    return Diagnostic("warning", "race", message, read.location, tuple(related), hint)
