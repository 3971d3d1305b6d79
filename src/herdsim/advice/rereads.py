"""The bound on what it costs to read a tensor from DRAM more than once. The edit is good for timing alone."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

from herdsim.advice.subject import Baseline, is_on_shim
from herdsim.advice.whatif import Kind, WhatIf, is_first_trip, rewritten
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program import patterns
from herdsim.simulator.program.encoding import encode_transfer
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import (
    FOREVER,
    Herd,
    If,
    Instruction,
    Launch,
    Loop,
    Program,
    Transfer,
    walk,
)
from herdsim.simulator.program.patterns import Dims
from herdsim.simulator.program.queries import address, static_dims, static_trips, view_registers

READ_ONCE = Kind("read-once", is_bound=True, weight=0.75, relieves="dram")

_LEAST_REREAD = 1.25


def read_once(baseline: Baseline) -> Iterator[WhatIf]:
    program = baseline.program
    written = {site.transfer.view.buffers[0] for site in baseline.shim_sites if not site.transfer.put}
    reads: dict[int, list[Transfer]] = {}
    for site in sorted(baseline.shim_sites, key=lambda site: -baseline.moved_bytes[site.transfer]):
        if site.transfer.put:
            reads.setdefault(site.transfer.view.buffers[0], []).append(site.transfer)
    total_bytes = sum(baseline.moved_bytes[put] for puts in reads.values() for put in puts)
    for number, transfers in reads.items():
        buffer = program.buffers[number]
        read_bytes = sum(baseline.moved_bytes[transfer] for transfer in transfers)
        times = read_bytes / (buffer.size_bytes or FOREVER)
        if number not in written and times >= _LEAST_REREAD:
            repeated_share = read_bytes * (1 - 1 / times) / total_bytes
            yield WhatIf(
                READ_ONCE,
                transfers[0].location,
                "read {names} from DRAM once",
                f"{buffer.name} has {buffer.size_bytes:,} bytes, and is read {round(times, 1):,g} times. "
                "Keep it in L2 or L1 between its uses, broadcast it to the cores that share it, or do more with each "
                "part that is loaded.",
                baseline.slack_cycles,
                names=(buffer.name,),
                about=frozenset([("reads", number)]),
                on_program=functools.partial(_without_rereads, number, repeated_share),
                spoils_data=True,
            )


def _without_rereads(number: int, repeated_share: float, program: Program) -> Program:
    """A DMA that repeats an earlier one is left out. A put that does still feeds its stream, but not from DRAM.

    If the addresses show no plain repeat, as with tiles that overlap, DRAM gets as much faster as it has more to read.
    """
    seen: set[object] = set()
    gets = _gets_of_dmas(program)
    skipped: dict[Instruction, Expr] = {}
    found: list[Transfer] = []

    def edit(put: Instruction, parents: tuple[Instruction, ...]) -> Sequence[Instruction]:
        if put in skipped:
            assert isinstance(put, Transfer)
            return [If(skipped[put], [put], [], put.location)]
        if not (isinstance(put, Transfer) and put.view.buffers == (number,) and is_on_shim(program, put)):
            return [put]
        if (dims := static_dims(put.view)) is None:
            return [put]
        distinct = tuple(dim for dim in dims if dim[1])
        key = parents, address(put.view), distinct
        is_first = 0 if key in seen else is_first_trip(parents, _unused_by(put, parents))
        seen.add(key)
        if is_first == 1 and distinct == dims:
            return [put]
        found.append(put)
        get = gets.get(put)
        if get and distinct == dims and not (put.token or get.token):
            skipped[get] = is_first
            return [If(is_first, [put], [], put.location)]
        first: list[Instruction] = [put]
        if (repeats := patterns.count(dims) // max(1, patterns.count(distinct))) > 1:
            rest = _off_dram(_reshaped(program, put, ((repeats - 1, 0), *distinct)))
            first = [dataclasses.replace(_reshaped(program, put, distinct), token=""), rest]
        return first if is_first == 1 else [If(is_first, first, [_off_dram(put)], put.location)]

    edited = rewritten(program, edit)
    return edited if found else _with_faster_reads(1 / (1 - repeated_share), program)


def _gets_of_dmas(program: Program) -> dict[Transfer, Transfer]:
    """By their puts. A DMA that was split has the puts of all its parts first."""
    puts, gets = dict[str, Transfer](), {}
    for one in walk(program.body):
        if isinstance(one, Transfer) and one.is_dma:
            if one.put:
                puts[one.channel] = one
            elif one.channel in puts:
                gets[puts.pop(one.channel)] = one
    return gets


def _with_faster_reads(factor: float, program: Program) -> Program:
    dram = program.device.dram
    more = (factor - 1) * dram.read_bytes_per_cycle
    rates = {name: getattr(dram, name) + more for name in ("read_bytes_per_cycle", "total_bytes_per_cycle")}
    device = program.device.model_copy(update={"dram": dram.model_copy(update=rates)})
    return dataclasses.replace(program, device=device)


def _unused_by(transfer: Transfer, parents: Sequence[Instruction]) -> set[str]:
    """The loop variables and ids around a transfer that have no say in what it moves, or whether it does."""
    around, single = set[str](), set[str]()
    used = set(view_registers(transfer.view))
    for parent in parents:
        if isinstance(parent, Loop):
            around.add(parent.variable)
            single |= {parent.variable} if static_trips(parent) == 1 else set()
            used |= ex.variables(parent.lower, parent.upper, parent.step)
        elif isinstance(parent, Launch | Herd):
            around.update(parent.ids)
            single |= {name for name, size in zip(parent.ids, parent.shape, strict=True) if size == 1}
        elif isinstance(parent, If):
            used |= ex.variables(parent.condition)
    # Any other register may have been worked out from them.
    return around - used - single if set(view_registers(transfer.view)) <= around else set()


def _reshaped(program: Program, transfer: Transfer, dims: Dims) -> Transfer:
    sizes, strides = zip(*dims or ((1, 1),), strict=True)
    view = transfer.view._replace(
        start_bytes=address(transfer.view), offsets=(), sizes=sizes, strides=strides
    )
    chain = encode_transfer(transfer, program.buffers[view.buffers[0]], dims, program.device)
    return dataclasses.replace(transfer, view=view, descriptors=chain, is_dma=False)


def _off_dram(transfer: Transfer) -> Transfer:
    """The same bytes on the same stream, from a port that is no DMA of a shim and so has no task and no DRAM."""
    routes = tuple(route._replace(port=route.port._replace(kind="mmio")) for route in transfer.routes)
    return dataclasses.replace(transfer, routes=routes)
