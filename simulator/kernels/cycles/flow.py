"""The loops of a function in LLVM's IR, and what its values and its accesses depend on."""

from __future__ import annotations

import graphlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from herdsim.simulator.kernels.cycles.llvm import Function, Instruction, Module, Value

CASTS = ("sext", "zext", "trunc", "ptrtoint", "ptrtoaddr", "inttoptr", "freeze", "bitcast")
_ARITHMETIC = ("add", "sub", "mul", "shl", "lshr", "ashr", "and", "or", "xor", "udiv", "sdiv", "urem", "srem")
_OTHERS = ("icmp", "select", "phi", "getelementptr", "alloca")
_INTEGER_CALLS = ("smin", "smax", "umin", "umax", "abs", "usub.sat")
_SLOW = ("udiv", "sdiv", "urem", "srem", "fmul", "fdiv", "frem")
# The trips of a loop, and the cycles of a call, where the longer way of a branch is guessed.
_MANY = 64


def integer_call(step: Instruction) -> str:
    name = step.detail.removeprefix("llvm.").rpartition(".")[0]
    return name if step.opcode == "call" and name in _INTEGER_CALLS else ""


def names(values: Iterable[Value]) -> Iterator[str]:
    return (value for value in values if isinstance(value, str))


class Flow:
    """`loops` has the blocks of each loop by its head. `data` are the values that depend on memory or on floats,
    and `hidden` those of them that can never be known without it.
    """

    def __init__(self, function: Function) -> None:
        self.function, self.blocks = function, function.blocks
        self.made = {step.result: step for block in self.blocks.values() for step in block if step.result}
        self.home = {
            step.result: label for label, block in self.blocks.items() for step in block if step.result
        }
        self.users: dict[str, list[Instruction]] = {}
        for step in itertools.chain(*self.blocks.values()):
            for name in names(step.operands):
                self.users.setdefault(name, []).append(step)
        self.successors = {label: block[-1].labels for label, block in self.blocks.items()}
        self.predecessors: dict[str, list[str]] = {label: [] for label in self.blocks}
        for label, successors in self.successors.items():
            for successor in successors:
                self.predecessors[successor].append(label)
        self.back_edges = self._back_edges()
        self.loops: dict[str, list[str]] = {}
        for latch, head in self.back_edges:
            body, waiting = dict.fromkeys(self.loops.get(head, [head])), [latch]
            while waiting:
                if (label := waiting.pop()) not in body:
                    body[label] = None
                    waiting += self.predecessors[label]
            self.loops[head] = list(body)
        self._depths = Counter(label for body in self.loops.values() for label in body)
        sources = [name for name, step in self.made.items() if not _is_index(step)]
        self.data = self.downstream(sources)
        self.hidden = self.downstream(sources, stop=self._is_gate)

    def _is_gate(self, step: Instruction) -> bool:
        """An `&&` or an `||` outside all loops, which one side can settle whatever data says of the other."""
        is_logic = step.type == "i1" and step.opcode in ("and", "or", "select")
        return is_logic and _is_index(step) and not self._depths[self.home[step.result]]

    def _back_edges(self) -> list[tuple[str, str]]:
        entry = next(iter(self.blocks))
        found, seen, path = [], {entry}, {entry: iter(self.successors[entry])}
        while path:
            label = next(reversed(path))
            if (successor := next(path[label], None)) is None:
                del path[label]
            elif successor in path:
                found.append((label, successor))
            elif successor not in seen:
                seen.add(successor)
                path[successor] = iter(self.successors[successor])
        return found

    def downstream(
        self, sources: Iterable[str], stop: Callable[[Instruction], bool] = lambda _: False
    ) -> set[str]:
        found, waiting = set(), list(sources)
        while waiting:
            if (name := waiting.pop()) and name not in found:
                found.add(name)
                waiting += [user.result for user in self.users.get(name, ()) if not stop(user)]
        return found

    def upstream(
        self, values: Iterable[Value], stop: Callable[[Instruction], bool] = lambda _: False
    ) -> set[str]:
        """The whole numbers that these are computed from, without looking behind an instruction that `stop` picks."""
        found, waiting = set(), list(names(values))
        while waiting:
            if (name := waiting.pop()) not in found and name not in self.hidden:
                found.add(name)
                waiting += names(
                    self.made[name].operands if name in self.made and not stop(self.made[name]) else ()
                )
        return found

    def in_order(self, wanted: set[str]) -> list[str]:
        """Each value after those of the others that it is computed from. Phis wait for nothing."""
        needs = {
            name: [] if step.opcode == "phi" else [other for other in names(step.operands) if other in wanted]
            for name, step in self.made.items()
            if name in wanted
        }
        return list(graphlib.TopologicalSorter(needs).static_order())

    def is_inside(self, value: Value, head: str) -> bool:
        return isinstance(value, str) and self.home.get(value) in self.loops[head]

    def linear(self, head: str) -> set[str]:
        """The values of a loop that change by the same amount on every trip."""
        inside = [step for label in self.loops[head] for step in self.blocks[label] if step.result]
        phis = [step for step in self.blocks[head] if step.opcode == "phi"]
        found = {phi.result for phi in phis if self._counts(phi, head)}
        size = -1
        while size < len(found):
            size = len(found)
            for step in inside:
                varying = [value for value in step.operands if self.is_inside(value, head)]
                adds = step.opcode in ("add", "sub", "getelementptr", *CASTS)
                scales = step.opcode in ("mul", "shl") and varying == step.operands[:1]
                if (adds or scales) and _is_index(step) and found.issuperset(varying):
                    found.add(step.result)
        return found

    def _counts(self, phi: Instruction, head: str) -> bool:
        """Whether each trip adds to it something that is known before the loop."""
        later = {v for v, label in zip(phi.operands, phi.labels, strict=True) if label in self.loops[head]}
        value = later.pop()
        while not later and _is_index(phi) and self.is_inside(value, head):
            if value == phi.result:
                return True
            step = self.made[str(value)]
            varying = [operand for operand in step.operands if self.is_inside(operand, head)]
            if step.opcode not in ("add", "sub", "getelementptr") or len(varying) != 1:
                break
            if step.opcode != "add" and varying != step.operands[:1]:
                break
            value = varying[0]
        return False

    def weight_from(self, start: str) -> int:
        """A guess at how much work lies ahead of a block, before any loop around it comes round."""
        seen, waiting = set(), [start]
        while waiting:
            if (label := waiting.pop()) not in seen and self.blocks[label][-1].opcode != "unreachable":
                seen.add(label)
                waiting += [to for to in self.successors[label] if (label, to) not in self.back_edges]
        return sum(sum(map(_weight, self.blocks[label])) * _MANY ** self._depths[label] for label in seen)

    def arrays(self, address: Value) -> frozenset[str]:
        """The parameters, locals and statics that an address may point into, or whatever else it came from."""
        found, seen, waiting = set(), set(), list(names([address]))
        while waiting:
            if (name := waiting.pop()) in seen:
                continue
            seen.add(name)
            step = self.made.get(name)
            if step is None or step.opcode not in ("getelementptr", "phi", "select", *CASTS, "and"):
                found.add(name)
            else:
                chosen = {"phi": step.operands, "select": step.operands[1:]}.get(
                    step.opcode, step.operands[:1]
                )
                waiting += names(chosen)
        return frozenset(found)

    def overlaps(self, module: Module, accesses: list[Instruction], moving: set[str]) -> list[int | None]:
        """A number for each access, equal for those that the compiler must keep in order. None for one that is free.

        Accesses that walk through one `restrict` array, whose addresses are in `moving`, are taken to be told apart.
        """
        places = [
            (
                self.arrays(step.operands[-1]),
                frozenset(module.members(step.attached.get("alias.scope", ""))),
                frozenset(module.members(step.attached.get("noalias", ""))),
                step.operands[-1] in moving or not moving,
            )
            for step in accesses
        ]
        stored = dict.fromkeys(p for p, step in zip(places, accesses, strict=True) if step.opcode == "store")
        groups: dict[object, int] = {}
        for number, (store, other) in enumerate(itertools.product(stored, dict.fromkeys(places))):
            arrays, scopes, others, walks = store
            if (scopes and scopes <= other[2]) or (other[1] and other[1] <= others):
                continue
            is_own = bool(scopes) or arrays <= self.function.restricted
            if arrays == other[0] and is_own and walks and other[3]:
                continue
            if any(self._may_be_one(a, b) for a in arrays for b in other[0]):
                joined = {groups.get(store), groups.get(other)}
                groups |= {place: number for place, group in groups.items() if group in joined}
                groups[store] = groups[other] = number
        # Stores that no load can see need no order among themselves.
        loaded = {groups.get(p) for p, step in zip(places, accesses, strict=True) if step.opcode == "load"}
        return [groups.get(place) if groups.get(place) in loaded else None for place in places]

    def _may_be_one(self, a: str, b: str) -> bool:
        def is_own(name: str) -> bool:
            return name in self.function.restricted or (
                name in self.made and self.made[name].opcode == "alloca"
            )

        # A kernel's statics are mostly tables, which nothing writes.
        return a == b or not (is_own(a) or is_own(b) or "@" in (a[0], b[0]))


def _weight(step: Instruction) -> int:
    is_call = step.opcode == "call" and (not step.detail.startswith("llvm.") or ".mem" in step.detail)
    return _MANY if is_call or step.opcode in _SLOW else 1


def _is_index(step: Instruction) -> bool:
    is_whole = step.type == "ptr" or (step.type[0] == "i" and int(step.type[1:]) <= 64)
    if step.opcode == "bitcast" or None in step.operands[: 2 * (step.opcode != "phi")]:
        return False
    return is_whole and bool(step.opcode in (*_ARITHMETIC, *_OTHERS, *CASTS) or integer_call(step))
