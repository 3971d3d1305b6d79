"""Makes the outline of a kernel from its optimised IR."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from herdsim.simulator.kernels.cxx.objects import plain_name
from herdsim.simulator.kernels.cxx.paths import is_own_header
from herdsim.simulator.kernels.cycles.counting import trips_of
from herdsim.simulator.kernels.cycles.flow import CASTS, Flow, integer_call, names
from herdsim.simulator.kernels.cycles.llvm import Instruction, Module, Value
from herdsim.simulator.kernels.cycles.outline import Block, Function, Loop, Operand, Outline
from herdsim.simulator.kernels.cycles.steps import BlockSteps, copied_bytes, vector_kinds
from herdsim.simulator.kernels.cycles.stubs import LEAST_TRIPS

# Functions of the C library whose cost is that of the model's call of a library.
_LIBRARY = re.compile(
    r"llvm\.|mem(cpy|move|set)$|$|"
    r"(a?(sin|cos|tan)h?|atan2|exp(2|m1)?|log(2|10|1p)?|pow|sqrt|cbrt|hypot|erfc?|l?r(int|ound)|fmod|ldexp)f?$"
)
# Values for whatever a loop's bounds are computed from. A count that they all give is taken to be constant.
_SEEDS = (1 << 12, 3 << 14, 5 << 17)


def outline_of(modules: Sequence[Module], symbol: str) -> Outline:
    """`modules` are all the sources of an object file, since one may call another."""
    outliner = _Outliner(modules)
    outliner.number(modules[0], symbol)
    return [outliner.functions[number] for number in range(len(outliner.functions))]


class _Outliner:
    def __init__(self, modules: Sequence[Module]) -> None:
        self._modules = modules
        self._numbers: dict[tuple[Module, str], int] = {}
        self.functions: dict[int, Function] = {}
        self.is_api = functools.cache(is_own_header)

    def number(self, caller: Module, symbol: str) -> int | None:
        """Of a function, which is outlined on first use. None if no source has it."""
        module = next((module for module in (caller, *self._modules) if module.defines(symbol)), None)
        if module is None:
            return None
        if (module, symbol) not in self._numbers:
            number = self._numbers[module, symbol] = len(self._numbers)
            self.functions[number] = _FunctionOutliner(self, module, symbol).function()
        return self._numbers[module, symbol]


class _FunctionOutliner:
    def __init__(self, owner: _Outliner, module: Module, symbol: str) -> None:
        self._owner, self._module = owner, module
        self._flow = flow = Flow(module.function(symbol))
        self._kinds = vector_kinds(flow)
        self._index = {label: number for number, label in enumerate(flow.blocks)}
        self._lines: dict[tuple[str, int], int] = {}
        self._line = 0
        self._unknown: dict[str, None] = {}
        self._steers = {label: list(self._steering(block)) for label, block in flow.blocks.items()}
        self._needed = flow.upstream(value for values in self._steers.values() for value in values)

    def function(self) -> Function:
        parameters = self._flow.function.parameters
        blocks = [self._block(label) for label in self._flow.blocks]
        loops = [self._loop(head) for head in self._flow.loops]
        steering = [number for number, name in enumerate(parameters) if name in self._needed]
        function = Function(
            parameters, steering, blocks, loops, list(self._lines) or [("", 0)], list(self._unknown)
        )
        for number, loop in enumerate(loops):
            if len(loop.blocks) == 1 and loop.compared:
                loops[number] = loop._replace(
                    known_trips=self._known_trips(list(self._flow.loops)[number], loop, blocks)
                )
        return function

    def _known_trips(self, head: str, loop: Loop, blocks: list[Block]) -> int:
        """The count of a loop of one block, if it is the same whatever comes from outside the loop's own bounds."""
        flow, block = self._flow, blocks[loop.blocks[0]]
        bounds = flow.upstream(
            loop.compared or (), stop=lambda step: step.opcode == "phi" and flow.home[step.result] != head
        )
        leaves = sorted(
            name
            for name in bounds
            if name not in flow.made or (flow.made[name].opcode == "phi" and flow.home[name] != head)
        )
        before = [
            entry
            for name in flow.in_order(bounds - {*leaves})
            if flow.home[name] != head
            for entry in self._control(flow.made[name])
        ]
        entry = (
            next(values for source, values in block.arrivals.items() if source != str(loop.blocks[0]))
            if block.arrivals
            else {}
        )
        counts = {
            trips_of(block, loop, entry, before, {name: seed * (i + 1) for i, name in enumerate(leaves)})
            for seed in _SEEDS
        }
        return (counts.pop() or 0) if len(counts) == 1 else 0

    def _callee(self, step: Instruction) -> int | None:
        return self._owner.number(self._module, step.detail) if step.opcode == "call" else None

    def _is_outlined(self, step: Instruction) -> bool:
        return self._callee(step) is not None

    def _steering(self, block: list[Instruction]) -> Iterator[Value]:
        """The values that decide how much a block does, and where it leads."""
        for step in block:
            if (number := self._callee(step)) is not None:
                # A function that calls itself has no outline yet.
                callee = self._owner.functions.get(number)
                yield from (v for i, v in enumerate(step.operands) if callee is None or i in callee.steering)
            elif step.opcode == "call":
                yield copied_bytes(step)
                if not _LIBRARY.match(step.detail) and block[-1].opcode != "unreachable":
                    is_named = not step.detail.startswith("%")
                    self._unknown[plain_name(step.detail) if is_named else "a call through a pointer"] = None
        if block[-1].labels:
            yield from block[-1].operands[:1]

    def _line_of(self, step: Instruction) -> int:
        return self._line_at(step.attached.get("dbg", ""))

    def _line_at(self, location: str) -> int:
        """The innermost line of the user's. Code that has none takes that of the code before."""
        places = (
            place for place in self._module.places(location) if place[1] and not self._owner.is_api(place[0])
        )
        if place := next(places, None):
            self._line = self._lines.setdefault(place, len(self._lines))
        return self._line

    def _operand(self, value: Value) -> Operand:
        return None if value in self._flow.hidden else value

    def _block(self, label: str) -> Block:
        flow, block = self._flow, self._flow.blocks[label]
        last, free = block[-1], set[str]()
        if flow.loops.get(label) == [label]:
            free = flow.linear(label) | ({*names(last.operands)} - flow.data)
        steps = BlockSteps(
            self._module, flow, self._kinds, label, free, self._line_of, self._is_outlined
        ).steps
        arrivals: dict[str, dict[str, Operand]] = {}
        for phi in (step for step in block if step.opcode == "phi" and step.result in self._needed):
            for value, source in zip(phi.operands, phi.labels, strict=True):
                arrivals.setdefault(str(self._index[source]), {})[phi.result] = value
        control = [entry for step in block[:-1] if step.opcode != "phi" for entry in self._control(step)]
        labels, cases = last.labels, [case for case in last.operands[1:] if isinstance(case, int)]
        if last.opcode == "br" and len(labels) == 2:
            cases = [0]
        moved = Counter[object]()
        for step in block:
            if step.opcode in ("load", "store"):
                moved[flow.arrays(step.operands[-1]), step.opcode] += self._module.size(step.type)
        return Block(
            steps,
            arrivals,
            control,
            self._operand(last.operands[0]) if cases else 0,
            cases,
            [self._index[successor] for successor in labels],
            self._index[self._likely(label)] if labels else 0,
            self._line_of(last),
            max(moved.values(), default=0),
        )

    def _test(self, head: str) -> str:
        """The block that ends a loop: its latch if that can, and best one where no data decides."""
        flow, body = self._flow, self._flow.loops[head]
        exits = [
            label
            for label in body
            if any(to not in body and flow.weight_from(to) for to in flow.successors[label])
        ]
        return min(
            exits or [head],
            key=lambda label: (
                bool({*flow.blocks[label][-1].operands[:1]} & flow.data),
                head not in flow.successors[label],
            ),
        )

    def _likely(self, label: str) -> str:
        """Where data decides, a loop ends only at its test, and any other branch goes the longer way."""
        flow, successors = self._flow, self._flow.successors[label]
        if len(successors) == 1:
            return successors[0]
        around = [head for head, body in flow.loops.items() if label in body]
        if head := min(around, key=lambda head: len(flow.loops[head]), default=None):
            leaves = label == self._test(head)
            successors = [to for to in successors if (to not in flow.loops[head]) == leaves] or successors
        return max(successors, key=flow.weight_from)

    def _control(self, step: Instruction) -> Iterator[list[Any]]:
        operands = list(map(self._operand, step.operands))
        if (callee := self._callee(step)) is not None:
            yield ["", "call", callee, *operands]
        elif step.opcode == "call" and copied_bytes(step) != 0:
            yield ["", "copy", 0, operands[2]]
        elif step.result not in self._needed:
            return
        elif step.opcode == "getelementptr":
            yield [step.result, "same", 64, operands[0]]
            kind = f"[0 x {step.detail}]"
            for index in operands[1:]:
                if row := re.fullmatch(r"[\[<]\d+ x (.*)[\]>]", kind):
                    kind = row[1]
                    yield [step.result, "step", 64, step.result, index, self._module.size(kind)]
                else:
                    yield [step.result, "add", 64, step.result, self._module.offsets(kind)[int(index or 0)]]
                    kind = self._module.fields(kind)[int(index or 0)]
        elif step.opcode == "alloca":
            yield [step.result, "same", 64, 1 << 48]
        elif step.opcode == "zext":
            yield [step.result, "and", _bits(step.type), operands[0], (1 << _bits(step.types[0])) - 1]
        else:
            op = step.detail if step.opcode == "icmp" else integer_call(step) or step.opcode
            yield [step.result, "same" if op in CASTS else op, _bits(step.type), *operands]

    def _loop(self, head: str) -> Loop:
        flow, body, test = self._flow, self._flow.loops[head], self._test(head)
        conditions = flow.blocks[test][-1].operands[:1]
        comparison = flow.made.get(str(conditions[0])) if conditions else None
        counters = {step.result for step in flow.blocks[head] if step.opcode == "phi"} & self._needed
        others = [value for label in body for value in self._steers[label][: -1 if label == test else None]]
        linear, compared = flow.linear(head), None
        if (
            comparison is not None
            and comparison.opcode == "icmp"
            and comparison.result not in flow.data
            and all(value in linear or not flow.is_inside(value, head) for value in comparison.operands)
            and counters <= linear
            and not counters & flow.upstream(others)
        ):
            compared = comparison.operands
        latches = (flow.blocks[latch][-1].attached for latch, to in flow.back_edges if to == head)
        nodes = [node for attached in latches for node in self._module.members(attached.get("llvm.loop", ""))]
        hints = " ".join(map(self._module.node, nodes))
        # flags.py adds one, since the hint that carries the count cannot be 0.
        least = re.search(rf'{LEAST_TRIPS}", i32 (\d+)', hints)
        start = next((node for node in nodes if "DILocation" in self._module.node(node)), "")
        return Loop(
            [self._index[label] for label in body],
            self._index[test],
            compared,
            0,
            int(least[1]) - 1 if least else 0,
            "llvm.loop.unroll.disable" not in hints,
            self._line_at(start) if start else self._line_of(flow.blocks[test][-1]),
        )


def _bits(type: str) -> int:
    return int(type[1:]) if type[0] == "i" else 64
