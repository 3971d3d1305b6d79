"""The charges for the parts of a piece of core code: its blocks, its calls and its ops on whole buffers."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from herdsim.simulator.compute.bill import Charge, Item
from herdsim.simulator.compute.graphs import Shape, Translation, count_macs, plain, varying_part
from herdsim.simulator.device.core import AIR_RUNNER_OPS_PER_CYCLE, CoreCosts
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.kernels.call import Args, BoundKernel
from herdsim.simulator.program.code import Block, Code, Contraction, CoreInstruction
from herdsim.simulator.program.dtypes import bits, is_float
from herdsim.simulator.schedule import CALL_BYTES, Graph, loop, straight

WHOLE_BUFFER = frozenset({"fill", "copy", "matmul"})


class BlockCost(NamedTuple):
    """`each` is for every pass through a block. The last trip of a loop needs `drain_cycles` more."""

    each: Charge
    drain_cycles: float
    size_bytes: float


def _bytes(dtype: str, shape: Shape) -> float:
    return math.prod(shape) * bits(dtype) / 8


def _stands_apart(instruction: CoreInstruction) -> bool:
    return bool(instruction.blocks) or instruction.opcode == "call" or instruction.opcode in WHOLE_BUFFER


def flat(cycles: float, location: Location, kind: str = "control", operations: float = 0) -> Charge:
    return Charge(cycles, {Item(location, kind): 1}, operations, cycles if operations else 0)


class Prices:
    """The charges of one piece of code. Each block is scheduled once."""

    def __init__(self, code: Code, core: CoreCosts) -> None:
        self.core, self._code = core, code
        self.constants = {i.results[0]: i.attributes[0] for i in code.block.walk() if i.opcode == "const"}
        self._blocks: dict[int, BlockCost] = {}

    def block(self, block: Block, owner: CoreInstruction | None) -> BlockCost:
        """Without its loops, branches, calls and whole-buffer instructions."""
        if id(block) not in self._blocks:
            self._blocks[id(block)] = self._block(block, owner)
        return self._blocks[id(block)]

    def _block(self, block: Block, owner: CoreInstruction | None) -> BlockCost:
        in_loop = owner is not None and owner.opcode in ("for", "while")
        body = varying_part(block) if in_loop else block.body
        is_inner = owner is not None and owner.opcode == "for" and not any(map(_stands_apart, body))
        runs = [list(run) for apart, run in groupby(body, _stands_apart) if not apart]
        parts = [
            Translation(self._code, self.core, self.constants, run, block if is_inner else None)
            for run in runs
        ]
        if owner is not None and is_inner:
            schedules = [loop(part.graph, least_trips=self._overlapping_trips(owner)) for part in parts]
        else:
            schedules = [straight(part.graph) for part in parts]
            schedules = [schedule._replace(interval=schedule.length) for schedule in schedules]
        weights = defaultdict[Item, float](float)
        for schedule in schedules:
            for (location, kind), share in schedule.shares.items():
                weights[Item(location, kind)] += share * schedule.interval
        cycles = sum(schedule.interval for schedule in schedules)
        if owner is not None and in_loop:
            # The jump of an outer loop needs work to fill its delay slots.
            cycles = max(cycles, self.core.branch_cycles * (not is_inner)) + self.core.trip_cycles
            weights[Item(owner.location, "control")] += cycles - sum(weights.values())
        each = Charge(cycles, weights, sum(p.operations for p in parts), sum(one.least for one in schedules))
        drain = sum(schedule.length - schedule.interval for schedule in schedules)
        # The compiler writes out a loop of one trip.
        jumps = sum(_stands_apart(one) and self._trips(one) != 1 for one in body)
        return BlockCost(each, drain, sum(one.size_bytes for one in schedules) + CALL_BYTES * jumps)

    def _overlapping_trips(self, owner: CoreInstruction) -> int:
        """Measured loops that the compiler generated take their whole length for each trip. Those around the matrix
        unit are taken to be pipelined, as in C++, if their count is known.
        """
        return self._trips(owner) if any(one.opcode == "contract" for one in owner.blocks[0].body) else 0

    def _trips(self, step: CoreInstruction) -> int:
        """Of a loop with constant bounds. It is 0 for anything else."""
        bounds: list[Any] = [self.constants.get(register) for register in step.operands[:3]]
        if step.opcode != "for" or None in bounds or bounds[2] <= 0:
            return 0
        return int(-((bounds[0] - bounds[1]) // bounds[2]))

    def entry(self, owner: CoreInstruction) -> Charge:
        """Of a loop or a branch."""
        cycles = {"switch": self.core.branch_cycles, "structured": 0}.get(owner.opcode, self.core.loop_cycles)
        return flat(cycles + self.block(owner.blocks[0], owner).drain_cycles, owner.location)

    def call(self, step: CoreInstruction, kernel: BoundKernel, args: Args) -> Charge:
        cycles, family = kernel.cycles(args), next(iter(kernel.families), "")
        profile = kernel.profile(args) if kernel.profile else None
        lines = profile.lines if profile and profile.lines else {(step.location, "control"): 1}
        weights = {
            Item(location, kind, family, step.location): weight for (location, kind), weight in lines.items()
        }
        return Charge(cycles, weights, *(profile[1:] if profile else ()))

    def by_rate(self, step: CoreInstruction, name: str, dtype: str, ops: int) -> Charge:
        """A linalg op on a device that only says how many operations it does in a cycle."""
        rate = (self.core.ops_per_cycle or {}).get(name, {}).get(dtype, AIR_RUNNER_OPS_PER_CYCLE)
        return flat(math.ceil(ops / rate), step.location, "vector", ops)

    def whole_buffer(self, step: CoreInstruction, shapes: Sequence[Shape]) -> Charge:
        """A fill, a copy or a packed product goes as in a library: at the rate of the ports or the matrix unit."""
        core, types = self.core, [self._code.types[operand] for operand in step.operands]
        spec = Contraction(*step.attributes[:-1]) if step.opcode == "matmul" else None
        macs = count_macs(spec, shapes) if spec else 0
        if core.ops_per_cycle is not None:
            return self.by_rate(
                step, step.attributes[-1], types[0].dtype, 2 * macs if spec else math.prod(shapes[-1])
            )
        stores = _bytes(types[-1].dtype, shapes[-1]) / core.port_bytes / core.store_ports
        operands = zip(types, shapes, strict=True) if spec else [(types[0], shapes[0])]
        loads = sum(_bytes(t.dtype, shape) for t, shape in operands) / core.port_bytes / core.load_ports
        if spec is None:
            return flat(core.loop_cycles + max(loads, stores), step.location, "vector")
        slow = core.scalar["f32_multiply" if is_float(spec.dtype) else "integer_multiply"]
        least = macs / core.macs.get(plain(spec.dtype), 1 / max(slow, 1))
        # A packed tile is a matrix of small matrices, so that two of its loops are summed over.
        if len({*spec.a} - {*spec.c}) > 1:
            cycles, kind = core.call_cycles + max(loads, least / core.matrix_efficiency) + stores, "matrix"
        else:
            cycles = self._scalar_product(
                plain(spec.dtype), plain(types[-1].dtype), math.prod(shapes[-1]), macs
            )
            kind = "scalar product"
        return Charge(cycles, {Item(step.location, kind): 1}, 2 * macs, least)

    def _scalar_product(self, narrow: str, wide: str, outputs: int, macs: int) -> float:
        """A loop for each output, which loads it, adds the products one by one, and stores it."""
        core, graph = self.core, Graph(self.core)
        total, factors = graph.carried(wide, 1), [graph.load(narrow, 1) for _ in range(2)]
        if is_float(wide) and narrow != wide:
            factors = [graph.apply("convert", wide, 1, factor) for factor in factors]
        graph.carry(total, graph.apply("add", wide, 1, graph.apply("mul", wide, 1, *factors), total))
        around = core.loop_cycles + core.load_cycles + core.store_cycles
        return macs * (loop(graph).interval + core.trip_cycles) + outputs * around
