"""What-ifs on the waits in the host's sequence of a resident design."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterator, Sequence

from herdsim.advice.subject import Baseline
from herdsim.advice.whatif import Kind, Line, WhatIf, line_of
from herdsim.simulator.program import dtypes, patterns
from herdsim.simulator.program.layout import configurations
from herdsim.simulator.program.model import Instruction, Program, Transfer, Wait
from herdsim.simulator.program.queries import address, static_dims

LATER_WAIT = Kind("later-wait", relieves="waits")
NO_WAIT = Kind("no-wait", is_bound=True, weight=0.75, relieves="waits")


def later_waits(baseline: Baseline) -> Iterator[WhatIf]:
    """Waits that hold back a further round of transfers, which does not read what they wait for."""
    program = baseline.program
    for configuration in (one for one in configurations(program) if one.is_resident):
        sequence = configuration.body[1:]
        transfers = [at for at, entry in enumerate(sequence) if isinstance(entry, Transfer)]
        early = [entry for entry in sequence[: max(transfers, default=0)] if isinstance(entry, Wait)]
        if not early or _reads_own_output(sequence):
            continue
        for line, wait in {line_of(wait.location): wait for wait in early}.items():
            later = _postponed(line, sequence)
            obstacle = _obstacle(program, later[sequence.index(early[0]) :], later)
            yield WhatIf(
                NO_WAIT if obstacle else LATER_WAIT,
                wait.location,
                "queue the next round of transfers before waiting for this one",
                obstacle
                or "Give each round a task group of its own, start the next group, and only then finish this one.",
                baseline.slack_cycles,
                on_program=functools.partial(_with_later_waits, line),
                spoils_data=bool(obstacle),
            )


def _postponed(line: Line, sequence: Sequence[Instruction]) -> list[Instruction]:
    """Each wait of one line stands after the round that followed it. A round is what stands between two waits."""
    edited: list[Instruction] = []
    held: list[Instruction] = []
    is_due = False
    for entry in sequence:
        if isinstance(entry, Wait) and is_due:
            edited, held = edited + held, []
        is_due = isinstance(entry, Transfer) or (is_due and not isinstance(entry, Wait))
        (held if isinstance(entry, Wait) and line_of(entry.location) == line else edited).append(entry)
    return edited + held


def _with_later_waits(line: Line, program: Program) -> Program:
    (configuration,) = configurations(program)
    load, *sequence = configuration.body
    body = [load, *_postponed(line, sequence)]
    return dataclasses.replace(program, body=[dataclasses.replace(configuration, body=body)])


def _reads_own_output(sequence: Sequence[Instruction]) -> bool:
    """Whether a transfer may read bytes that an earlier one wrote."""
    written: dict[int, set[tuple[int, patterns.Dims]]] = {}
    transfers = [entry for entry in sequence if isinstance(entry, Transfer)]
    both = {one.view.buffers[0] for one in transfers if one.put} & {
        one.view.buffers[0] for one in transfers if not one.put
    }
    for transfer in (one for one in transfers if one.view.buffers[0] in both):
        start, dims = address(transfer.view), static_dims(transfer.view)
        if dims is None or not isinstance(start, int):
            return True
        walk = patterns.in_bytes(dims, dtypes.itemsize(transfer.view.dtype))
        start, region = start + patterns.extent(walk)[0], patterns.as_set(walk)
        earlier = written.setdefault(transfer.view.buffers[0], set())
        if not transfer.put:
            earlier.add((start, region))
        elif any(patterns.overlap(other, region, start - at) for at, other in earlier):
            return True
    return False


def _obstacle(program: Program, rounds: Sequence[Instruction], sequence: Sequence[Instruction]) -> str:
    """Why the waits cannot simply be moved, or an empty string."""
    if not all(isinstance(entry, Transfer | Wait) for entry in rounds):
        return "The host writes to the cores between rounds. Send those values through a fifo instead."
    # A wait shows that the round which it names has ended, and with it those before.
    live: list[Transfer] = []
    most = program.device.shim.descriptors
    for entry in sequence:
        if isinstance(entry, Wait):
            ended = [at for at, transfer in enumerate(live) if transfer.token in entry.after]
            del live[: max(ended, default=-1) + 1]
        elif isinstance(entry, Transfer):
            live.append(entry)
            shims = Counter(route.port.tile for transfer in live for route in transfer.routes[:1])
            if max(shims.values(), default=0) > most:
                return f"Two rounds need more than the {most} tasks that a shim holds, so first move more with each."
    return ""
