"""Bounds on what the traffic with DRAM costs: strides, shim tasks, first fills and narrow streams.

herdsim cannot restructure a program, so each edit here only takes one cost away. Data may then go astray, and the
edited Program is good for timing alone.
"""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from herdsim.advice.subject import Baseline, is_on_shim
from herdsim.advice.whatif import Kind, Line, WhatIf, is_first_trip, line_of, rewritten
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.layout import configurations
from herdsim.simulator.program.model import (
    FOREVER,
    Alloc,
    Free,
    If,
    Instruction,
    Loop,
    Program,
    Ring,
    Transfer,
    walk,
)
from herdsim.simulator.program.queries import element_count

NO_ALIASING = Kind("no-aliasing", is_bound=True, relieves="dram")
LONGER_RUNS = Kind("longer-runs", is_bound=True, weight=0.75, relieves="dram")
FEWER_TASKS = Kind("fewer-tasks", is_bound=True, weight=0.75, relieves="shims")
NO_PROLOGUE = Kind("no-prologue", is_bound=True, weight=0.5, relieves="waits")
WIDER_STREAM = Kind("wider-stream", is_bound=True, weight=0.5, combine=False, relieves="streams")

_PADDING_BYTES = 64
# Measured designs gain little from closing the gaps between longer runs than this, and the model would promise more.
_LONG_RUN_BYTES = 256
_SATURATED = 0.6


def traffic_bounds(baseline: Baseline) -> Iterator[WhatIf]:
    for find in (_strides, _fewer_tasks, _no_prologue, _wider_stream):
        yield from find(baseline)


def _by_line(baseline: Baseline) -> dict[tuple[Line, int], list[Transfer]]:
    """The shim transfers of each line and tensor, those that move the most first."""
    found: dict[tuple[Line, int], list[Transfer]] = {}
    for transfer in (site.transfer for site in baseline.shim_sites):
        found.setdefault((line_of(transfer.location), transfer.view.buffers[0]), []).append(transfer)
    return dict(sorted(found.items(), key=lambda item: -sum(baseline.moved_bytes[one] for one in item[1])))


def _changed(line: Line, number: int, change: Callable[[Transfer], Transfer], program: Program) -> Program:
    def edit(one: Instruction, _: object) -> Sequence[Instruction]:
        if isinstance(one, Transfer) and line_of(one.location) == line and one.view.buffers[0] == number:
            return [change(one)]
        return [one]

    return rewritten(program, edit)


def _strides(baseline: Baseline) -> Iterator[WhatIf]:
    dram = baseline.program.device.dram
    period = dram.aliasing_stride_bytes
    for (line, number), transfers in _by_line(baseline).items():
        transfer = max(transfers, key=lambda one: (one.gap_bytes > 0, baseline.moved_bytes[one]))
        run_bytes, gap_bytes, name = transfer.run_bytes, transfer.gap_bytes, baseline.name_of(transfer)
        if not gap_bytes:
            continue
        common = functools.partial(
            WhatIf,
            location=transfer.location,
            promise=baseline.slack_cycles,
            names=(name,),
            about=frozenset([("pattern", line, number)]),
        )
        if dram.aliased_share(max(run_bytes, transfer.span_bytes), gap_bytes) < 1:
            yield common(
                kind=NO_ALIASING,
                title="keep the rows of {names} from aliasing in DRAM",
                how=f"Rows of {{names}} start {gap_bytes:,} bytes apart. At a multiple of {period:,} they crowd "
                f"into a part of DRAM. Pad each row by {_PADDING_BYTES} bytes, or move wider tiles.",
                on_program=functools.partial(_changed, line, number, _padded),
            )
        if run_bytes < max(_LONG_RUN_BYTES, dram.full_rate_run_bytes):
            yield common(
                kind=LONGER_RUNS,
                title="move {names} in longer runs",
                how=f"The runs of {{names}} have {run_bytes:,} bytes. Make the tile longer in its last dimension, "
                "or store the tensor tile by tile.",
                on_program=functools.partial(_changed, line, number, _contiguous),
            )


def _padded(transfer: Transfer) -> Transfer:
    return dataclasses.replace(transfer, gap_bytes=transfer.gap_bytes and transfer.gap_bytes + _PADDING_BYTES)


def _contiguous(transfer: Transfer) -> Transfer:
    size_bytes = (element_count(transfer) or 0) * dtypes.itemsize(transfer.view.dtype)
    return dataclasses.replace(
        transfer, run_bytes=max(size_bytes, transfer.run_bytes), gap_bytes=0, span_bytes=0
    )


def _fewer_tasks(baseline: Baseline) -> Iterator[WhatIf]:
    for (line, number), transfers in _by_line(baseline).items():
        tasks = 0.0
        for transfer in transfers:
            size_bytes = (element_count(transfer) or 0) * dtypes.itemsize(transfer.view.dtype)
            trips = baseline.moved_bytes[transfer] / size_bytes if size_bytes else 0
            tasks += trips / transfer.trips_per_task * transfer.task_descriptors
        channels = len({route.port for transfer in transfers for route in transfer.routes})
        if tasks >= 2 * channels:
            name = baseline.name_of(transfers[0])
            yield WhatIf(
                FEWER_TASKS,
                transfers[0].location,
                "move {names} with one task for each shim channel",
                f"The controller programs {tasks:,.0f} descriptors for {name}. Move more with each transfer: write one "
                "strided pattern, or one loop whose addresses are linear, in place of many transfers.",
                baseline.slack_cycles,
                names=(name,),
                on_program=functools.partial(_in_one_task, line, number),
            )


def _in_one_task(line: Line, number: int, program: Program) -> Program:
    """Transfers that are written out one by one each still start a task, so here starting one is free."""
    counts: Counter[object] = Counter()

    def change(transfer: Transfer) -> Transfer:
        ports = tuple(route.port for route in transfer.routes)
        counts[ports] += 1
        return dataclasses.replace(transfer, trips_per_task=FOREVER, task_descriptors=int(counts[ports] == 1))

    edited, device = _changed(line, number, change, program), program.device
    if max(counts.values(), default=0) > 1:
        control = device.control.model_copy(update={"read_start_cycles": 0, "write_start_cycles": 0})
        edited.device = device.model_copy(update={"control": control})
    return edited


def _first_fills(program: Program) -> dict[Instruction, Transfer]:
    """Each get into L2 that the controller issues, with the put from L3 that feeds it."""
    fills: dict[Instruction, Transfer] = {}
    for configuration in configurations(program):
        transfers = [entry for entry in walk(configuration.body) if isinstance(entry, Transfer)]
        rings = [entry for entry in walk(configuration.body) if isinstance(entry, Ring)]
        from_dram = {
            r.stream: one for one in transfers if one.put and is_on_shim(program, one) for r in one.routes
        }
        for get in set(transfers).difference(walk(rings)):
            into_l2 = not get.put and program.buffers[get.view.buffers[0]].level == "L2"
            if into_l2 and get.routes and get.routes[0].core is None and get.routes[0].stream in from_dram:
                fills[get] = from_dram[get.routes[0].stream]
    return fills


def _no_prologue(baseline: Baseline) -> Iterator[WhatIf]:
    fills = _first_fills(baseline.program)
    lines: dict[Line, list[Transfer]] = {}
    for site in baseline.sites:
        if site.instruction in fills and baseline.moved_bytes.get(site.instruction):
            lines.setdefault(line_of(site.transfer.location), []).append(site.transfer)
    for line, gets in lines.items():
        yield WhatIf(
            NO_PROLOGUE,
            gets[0].location,
            "start the cores before the first load of {names} has ended",
            "Nothing leaves an L2 buffer until its whole load has arrived. Load it in smaller pieces, in a loop, so "
            "that the cores work on one while the next arrives. The first piece still takes its time, and smaller "
            "pieces may have shorter runs, so expect less than the bound.",
            baseline.slack_cycles,
            names=tuple(baseline.name_of(fills[get]) for get in gets),
            about=frozenset(["prologue"]),
            on_program=functools.partial(_unawaited, line),
            spoils_data=True,
        )


def _unawaited(line: Line, program: Program) -> Program:
    """The first trip's load still takes its time, but goes to a buffer of no size that nobody waits for."""
    fills, buffers = _first_fills(program), list(program.buffers)

    def edit(get: Instruction, parents: tuple[Instruction, ...]) -> Sequence[Instruction]:
        if not (isinstance(get, Transfer) and get in fills and line_of(get.location) == line):
            return [get]
        real, number = buffers[get.view.buffers[0]], len(buffers)
        homes = tuple(home._replace(size_bytes=0) for home in real.homes)
        ghost = dataclasses.replace(real, homes=homes, copies=1, address_group=None, register=f"b{number}")
        buffers.append(ghost)
        astray = dataclasses.replace(get, view=get.view._replace(register=ghost.register, buffers=(number,)))
        first: list[Instruction] = [Alloc(ghost.register, number), astray, Free(ghost.register, get.location)]
        loops = {parent.variable for parent in parents if isinstance(parent, Loop)}
        return [If(is_first_trip(parents, loops), first, [get], get.location)] if loops else first

    return dataclasses.replace(rewritten(program, edit), buffers=buffers)


def _wider_stream(baseline: Baseline) -> Iterator[WhatIf]:
    """The channel that moves the most, if its stream's width keeps it busy. A shim's counts before others like it."""
    timeline, width = baseline.result._timeline, baseline.program.device.streams.bytes_per_cycle
    loads = {
        track: timeline.bytes_by_site(track)
        for track in timeline.tracks
        if track.port and track.port.kind == "dma"
    }
    if not loads:
        return
    track = max(loads, key=lambda one: (sum(loads[one].values()), one.port and one.port.tile[1] == 0))
    share = sum(loads[track].values()) / width / baseline.cycles
    transfer = max(loads[track], key=loads[track].__getitem__, default=None)
    if share >= _SATURATED and isinstance(transfer, Transfer):
        way_out = (
            "split the data over two channels, send a narrower type, or do more with each byte that arrives"
        )
        if is_on_shim(baseline.program, transfer):
            way_out = "split the data in two, each half with its own shim channel and its own cores"
        yield WhatIf(
            WIDER_STREAM,
            transfer.location,
            "carry {names} on two streams",
            f"A stream moves {width:g} bytes a cycle, and this one does so in {share:.0%} of the cycles: {way_out}. "
            "The bound is for all streams at twice their width.",
            baseline.slack_cycles,
            names=(baseline.name_of(transfer),),
            about=frozenset(["streams"]),
            on_program=_with_wider_streams,
        )


def _with_wider_streams(program: Program) -> Program:
    streams = program.device.streams
    wider = streams.model_copy(update={"bytes_per_cycle": 2 * streams.bytes_per_cycle})
    return dataclasses.replace(program, device=program.device.model_copy(update={"streams": wider}))
