"""Goes through one run of core code an instruction at a time, so that each can be looked at."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.compute import flow, memory
from herdsim.simulator.compute.interpreter import Interpreter, Step, to_register
from herdsim.simulator.engine.cores import Work
from herdsim.simulator.engine.memory import Contents
from herdsim.simulator.program.code import Block, CoreInstruction
from herdsim.simulator.program.dtypes import Array

Snapshot = dict[Contents, Array]
"""A copy of each buffer that a run of code takes, from before it ran."""


class Handover(NamedTuple):
    """A loop or a branch gives `targets` the values of `sources`, all at once."""

    targets: Sequence[int]
    sources: Sequence[int]


def snapshot(work: Work) -> Snapshot:
    return {p.contents: p.contents.data.copy() for p in work.places if p.contents.data is not None}


class Stepper:
    """Without a snapshot, only addresses are worked out, and no buffer is read or written. `r` has the registers."""

    def __init__(self, work: Work, before: Snapshot | None) -> None:
        assert work.code is not None
        self.code, self.kernels = work.site.code, work.code.kernels.bind_code(work.site.code)
        self._interpreter = Interpreter(self.code, self.kernels, memory.Caches(), with_data=True)
        self._only = None if before is not None else addressing(self.code.block, self.code.types)
        self._data = {contents: data.copy() for contents, data in (before or {}).items()}
        self._steps: dict[int, Step | None] = {}
        self.r = self._interpreter.registers
        self.names = {register: name for register, name in enumerate(self.code.names) if name}
        operands = zip(work.handles, work.places, strict=False)
        for register, value in zip(self.code.block.args, work.values(), strict=True):
            kind = self.code.types[register]
            if kind.kind != "memref":
                self.r[register] = to_register(kind)(value)
                continue
            handle, place = next(operands)
            self.names[register] = handle.buffer.name
            if before is not None and value.size:
                value = np.ndarray(
                    value.shape, value.dtype, self._data[place.contents], place.address, value.strides
                )
            self.r[register] = memory.ref_of(value, self.code.names[register])

    def start_of(self, contents: Contents) -> int:
        """The address in this process at which the code finds a buffer."""
        data = self._data.get(contents, contents.data)
        assert data is not None
        return int(data.ctypes.data)

    def steps(self, block: Block | None = None) -> Iterator[CoreInstruction | Handover]:
        """Yield each instruction without blocks, and each handover, just before it takes effect."""
        r = self.r
        for step in (block or self.code.block).body:
            if not step.blocks:
                yield step
                self._execute(step)
            elif step.opcode == "for":
                (body,), (lower, upper, stride, *starts) = step.blocks, step.operands
                yield self._hand(body.args[1:], starts)
                for index in range(r[lower], r[upper], r[stride]):
                    r[body.args[0]] = index
                    yield from self.steps(body)
                    if starts:
                        yield self._hand(body.args[1:], body.yields)
                yield self._hand(step.results, body.args[1:])
            elif step.opcode == "while":
                test, body = step.blocks
                yield self._hand(test.args, step.operands)
                yield from self.steps(test)
                while r[test.yields[0]]:
                    yield self._hand(body.args, test.yields[1:])
                    yield from self.steps(body)
                    yield self._hand(test.args, body.yields)
                    yield from self.steps(test)
                yield self._hand(step.results, test.yields[1:])
            else:
                cases = dict(zip(step.attributes, step.blocks[1:], strict=False))
                chosen = cases.get(r[step.operands[0]], step.blocks[0]) if cases else step.blocks[0]
                yield from self.steps(chosen)
                yield self._hand(step.results, chosen.yields)

    def _hand(self, targets: Sequence[int], sources: Sequence[int]) -> Handover:
        for target, value in zip(targets, [self.r[source] for source in sources], strict=True):
            self.r[target] = value
        return Handover(targets, sources)

    def _execute(self, step: CoreInstruction) -> None:
        if id(step) not in self._steps:
            wanted = step.opcode != "print" and (
                self._only is None or not self._only.isdisjoint(step.results)
            )
            self._steps[id(step)] = self._interpreter.block(Block((), (step,), ())) if wanted else None
        if (run := self._steps[id(step)]) is not None:
            run(self.r)


def addressing(block: Block, types: Sequence[Any]) -> set[int]:
    """The registers that decide which elements the code touches: its addresses, and the integers that a kernel gets."""
    passed = [r for step in block.walk() if step.opcode == "call" for r in step.operands]
    decisive = (r for r in passed if types[r].kind == "memref" or types[r].dtype[0] in "iu")
    picks = (step.operands[1] for step in block.walk() if step.opcode == "pick")
    return flow.addressing(block.body) | flow.reachable((*decisive, *picks), flow.sources(block.body))


def op_name(step: CoreInstruction) -> str:
    """What the user wrote, as far as core code still knows it."""
    if step.opcode == "call":
        return f"@{step.attributes[0]}"
    return str(step.attributes[-1]) if step.opcode in ("fill", "copy", "matmul") else step.opcode
