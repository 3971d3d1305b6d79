"""The whole-loop evaluator: a loop nest as a few NumPy operations, with the reference evaluator behind it.

A plan is made once for the geometry of a nest's memrefs and the integers that go into its addresses, and
serves every core. It computes everything before it stores anything. So if it meets a fault, the reference
evaluator can run the same trips and say exactly where.
"""

from __future__ import annotations

from typing import Any

from herdsim.simulator.compute import flow, memory
from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.compute.interpreter import Interpreter, Loop, Registers, getter, is_int
from herdsim.simulator.compute.loops.cells import Refused
from herdsim.simulator.compute.loops.planner import PLANNABLE, NestPlan, Planner, TooLarge
from herdsim.simulator.program.code import CoreInstruction

# Making a plan costs about as much as interpreting this many instructions.
_PLAN_COST = 150
_TRIAL_PLANS = 32
_TRIAL_REFUSALS = 4


class WholeLoopInterpreter(Interpreter):
    def loop(self, instruction: CoreInstruction) -> Loop:
        reference = super().loop(instruction)
        if any(inner.opcode not in PLANNABLE for inner in instruction.walk()):
            return reference
        nest = _Nest(self, instruction, reference).run
        if self._with_data and any(inner.opcode == "contract" for inner in instruction.walk()):
            from herdsim.simulator.compute.loops.products import ProductNest, is_candidate

            return ProductNest(self, instruction, nest).run if is_candidate(instruction, self.types) else nest
        return nest


class _Nest:
    def __init__(self, interpreter: Interpreter, loop: CoreInstruction, reference: Loop) -> None:
        self._loop = loop
        self._types = types = interpreter.types
        self._reference = reference
        self._constants: dict[int, Any] = {}
        self._fixed: list[int] = []
        self._varying: list[int] = []
        addressing = flow.addressing([loop])
        for register in (*flow.free_registers(loop._replace(operands=())), *loop.blocks[0].args[1:]):
            if types[register].kind == "memref" or (register in addressing and is_int(types[register])):
                role = self._fixed
            else:
                role = self._varying
            if types[register].kind != "memref" and interpreter.registers[register] is not None:
                self._constants[register] = interpreter.registers[register]
            else:
                role.append(register)
        self._key = getter(self._fixed)
        self._bound = interpreter.caches.new()
        self._plans = memory.Cache()
        self._weight = sum(_PLAN_COST if inner.blocks else 1 for inner in loop.blocks[0].walk())
        self._made = self._refused = self._runs = 0

    def run(self, r: Registers, trips: range) -> None:
        self._runs += 1
        key = self._key(r), trips
        (self._bound.get(key) or self._bound.keep(key, self._bind(*key)))(r, trips)

    def _bind(self, values: tuple[Any, ...], trips: range) -> Loop:
        key = memory.geometry(values), trips
        plan = self._plans[key] if key in self._plans else self._plans.keep(key, self._plan(values, trips))
        if plan is None:
            return self._reference
        if isinstance(plan, int):
            return lambda r, trips: self._in_pieces(r, trips, plan)
        execute = plan.bind(values)

        def run(r: Registers, trips: range) -> None:
            try:
                return execute(r)
            except Fault:
                pass
            self._reference(r, trips)

        return run

    def _plan(self, values: tuple[Any, ...], trips: range) -> NestPlan | int | None:
        """A plan, the number of trips to take at a time, or None to leave it to the reference."""
        hopeless = self._refused >= _TRIAL_REFUSALS * (self._made + 1)
        never_reused = self._made >= max(_TRIAL_PLANS, self._runs // 2)
        if not trips or hopeless or (never_reused and len(trips) * self._weight < _PLAN_COST):
            return None
        try:
            planner = Planner(self._loop, self._types, self._constants, self._varying)
            plan = planner.plan(dict(zip(self._fixed, values, strict=True)), trips)
        except TooLarge as large:
            return len(trips) // large.factor or None
        except (Refused, Fault):
            self._refused += 1
            return None
        self._made += 1
        return plan

    def _in_pieces(self, r: Registers, trips: range, size: int) -> None:
        for start in range(0, len(trips), size):
            self.run(r, trips[start : start + size])
