"""Turns the instructions of one block into the operations that the core's model schedules."""

from __future__ import annotations

import re
from collections.abc import Callable

from herdsim.simulator.kernels.cycles.flow import CASTS, Flow, integer_call, names
from herdsim.simulator.kernels.cycles.llvm import Instruction, Module, Value
from herdsim.simulator.kernels.cycles.outline import Step
from herdsim.simulator.kernels.cycles.stubs import PREFIX

Kind = tuple[str, int]


def _table(**words: str) -> dict[str, str]:
    return {name: op for op, text in words.items() for name in text.split()}


# The operations of the API, by their names in include/herdsim.
_API = _table(
    add="add sub neg saturating_add saturating_sub conj",
    mul="mul negmul abs_square",
    fma="mac msc",
    logic="abs bit_and bit_or bit_xor bit_not eq neq lt le gt ge max min maxdiff select",
    shift="upshift downshift shifted_by_16",
    convert="widen to_vector_sign pack_sign unpack_sign to_float to_fixed expand",
    shuffle="window filter zip_half unzip_half reverse transpose shuffle replicate real imag push",
    broadcast="broadcast splat zeros",
    extract="get",
    insert="set vector",
    cast="extract insert grow join reinterpret unaligned",
    reduce_add="reduce_add",
    reduce_mul="reduce_mul",
    reduce_max="reduce_max reduce_min",
    lookup="fetch compute load_lut_2x_int8 load_lut_2x_int16 load_lut_2x_int32 load_lut_2x_float",
    rsqrt="invsqrt",
    inv="inv",
    sqrt="sqrt",
    tanh="tanh",
    exp2="exp2",
)
_SCALAR = _table(
    add="add sub fadd fsub",
    mul="mul fmul",
    div="udiv sdiv urem srem fdiv frem",
    shift="shl lshr ashr",
    logic="and or xor icmp fcmp select fneg",
    convert="fpext fptrunc fptosi fptoui sitofp uitofp",
    address="getelementptr",
    extract="extractelement",
    insert="insertelement",
)
_FLOATS = {"bfloat": "bf16", "half": "bf16", "float": "f32", "double": "f64", "x86_fp80": "f64"}
_NO_CODE = re.compile(r"llvm\.(lifetime|assume|experimental|dbg|invariant|stack|prefetch)|$")
_ONE_INSTRUCTION = re.compile(r"llvm\.([su](min|max|add|sub)|abs|fabs|copysign|ct[lt]z|fsh|bswap|m..num)")
# The products that one sliding instruction adds up in each lane.
_POINTS = {"i8": 8, "i16": 4}
_MOST_BYTES_IN_LINE = 256
# Memory that is aligned less than this is copied and filled a word at a time, as the library does with any.
_HOST_VECTOR_ALIGNMENT, WORD_BYTES = 16, 4
# Bits are counted by a chain of shifts, masks and adds.
_STEPS_TO_COUNT_BITS = 12
_INDEX = ("i32", 1)


def _parsed(kind: str) -> Kind:
    dtype, _, lanes = kind.partition("x")
    return "bf16" if dtype == "f16" else dtype, int(lanes)


def _signature(step: Instruction) -> tuple[str, list[Kind]]:
    """The name of one of the API's instructions, and the kinds of its result and its operands."""
    name, *kinds, _ = step.detail.removeprefix(PREFIX).split(".")
    return name, list(map(_parsed, kinds))


def _kind_of_type(type: str) -> Kind:
    if vector := re.fullmatch(r"<(\d+) x (\w+)>", type):
        return _FLOATS.get(vector[2]) or f"i{max(int(vector[2][1:]) if vector[2] != 'ptr' else 32, 8)}", int(
            vector[1]
        )
    # Indices and pointers have 64 bits only on the host.
    bits = int(type[1:]) if re.fullmatch(r"i\d+", type) else 32
    return _FLOATS.get(type, "i32"), bits // 32 if bits > 64 else 1


def vector_kinds(flow: Flow) -> dict[str, Kind]:
    """What each vector holds. The IR has only its bits, so this comes from the operations that make it and use it."""
    found: dict[str, Kind] = {}
    calls = [step for step in flow.made.values() if step.detail.startswith(PREFIX)]
    found |= {step.result: _signature(step)[1][0] for step in calls}
    for step in calls:
        for value, kind in zip(step.operands, _signature(step)[1][1:], strict=True):
            if isinstance(value, str) and kind[1] > 1:
                found.setdefault(value, kind)
    joins = [step for step in flow.made.values() if step.opcode in ("phi", "select") and step.type[0] == "<"]
    for step in (*joins, *reversed(joins)):
        joined = [step.result, *names(step.operands[step.opcode == "select" :])]
        if shared := next((found[name] for name in joined if name in found), None):
            found |= {name: shared for name in joined if name not in found}
    return found


def copied_bytes(step: Instruction) -> Value:
    """The length of a copy or a fill that calls the library, and 0 for any other instruction."""
    if not re.match(r"(llvm\.)?mem(cpy|move|set)\b", step.detail):
        return 0
    return 0 if isinstance(size := step.operands[2], int) and size <= _MOST_BYTES_IN_LINE else size


class BlockSteps:
    """`free` are values that cost nothing: the counters of a hardware loop, and addresses that step by themselves.

    `is_outlined` says whether a call is of a function that has its own blocks.
    """

    def __init__(
        self,
        module: Module,
        flow: Flow,
        kinds: dict[str, Kind],
        label: str,
        free: set[str],
        line_of: Callable[[Instruction], int],
        is_outlined: Callable[[Instruction], bool],
    ) -> None:
        self._module, self._flow, self._kinds, self._is_outlined = module, flow, kinds, is_outlined
        self.steps: list[Step] = []
        self._values: dict[Value, int] = {}
        self._shared: dict[object, int] = {}
        self._line = 0
        block = flow.blocks[label]
        self._free = free
        # The optimiser turns a pointer that is compared with its end into an offset, which it names so.
        phis = (step for step in block if step.opcode == "phi")
        self._counters = {phi.result for phi in phis if phi.type != "ptr" and ".idx" not in phi.result}
        accesses = [step for step in block if step.opcode in ("load", "store")]
        self._groups = dict(zip(map(id, accesses), flow.overlaps(module, accesses, free), strict=True))
        carried = [s for s in block if s.opcode == "phi" and label in s.labels and s.result not in free]
        for phi in carried:
            self._values[phi.result] = self._add("carried", self._kind(phi.result, phi.type), [])
        for step in block[:-1]:
            if step.opcode not in ("phi", "alloca") and step.result not in free:
                self._line = line_of(step)
                if (index := self._lower(step)) is not None:
                    self._values[step.result] = index
        for phi in carried:
            index, following = self._values[phi.result], phi.operands[phi.labels.index(label)]
            self.steps[index] = self.steps[index]._replace(detail=self._value(following, phi.type))

    def _add(self, op: str, kind: Kind, inputs: list[int], detail: object = None) -> int:
        self.steps.append(Step(op, *kind, inputs, self._line, detail))
        return len(self.steps) - 1

    def _once(self, op: str, kind: Kind, source: int) -> int:
        """A step that its users share. One of a value from outside the block is made there."""
        if (op, kind, source) not in self._shared:
            is_outside = self.steps[source].op == "input"
            self._shared[op, kind, source] = (
                self._add("input", kind, []) if is_outside else self._add(op, kind, [source])
            )
        return self._shared[op, kind, source]

    def _kind(self, value: Value, type: str) -> Kind:
        return self._kinds.get(str(value)) or _kind_of_type(type)

    def _value(self, value: Value, type: str) -> int:
        key = value if isinstance(value, str) else f"{type} {value}"
        if key not in self._values:
            self._values[key] = self._add("input", self._kind(value, type), [])
        return self._values[key]

    def _inputs(self, step: Instruction) -> list[int]:
        pairs = zip(step.operands, step.types, strict=True)
        return [self._value(value, type) for value, type in pairs if isinstance(value, str)]

    def _address(self, address: Value) -> list[int]:
        """The step that an access waits for. A pointer that walks steps by itself, but an index needs a register."""
        if address not in self._free:
            return [self._values[address]] if address in self._values else []
        counters = sorted(
            self._flow.upstream([address], stop=lambda step: step.result not in self._free) & self._counters
        )
        if counters and (key := tuple(counters)) not in self._shared:
            counter = self._add("carried", _INDEX, [])
            self.steps[counter] = self.steps[counter]._replace(
                detail=self._add("address", _INDEX, [self._add("address", _INDEX, [counter])])
            )
            self._shared[key] = counter
        return [self._shared[tuple(counters)]] if counters else []

    def _lower(self, step: Instruction) -> int | None:
        opcode, kind = step.opcode, self._kind(step.result, step.type)
        if opcode == "load":
            is_aligned = not any(map(_is_unaligned, self._flow.users.get(step.result, ())))
            return self._add(
                "load", kind, self._address(step.operands[0]), [self._groups[id(step)], is_aligned]
            )
        if opcode == "store":
            value, source = (
                self._value(step.operands[0], step.type),
                self._flow.made.get(str(step.operands[0])),
            )
            is_aligned = source is None or not _is_unaligned(source)
            inputs = [value, *self._address(step.operands[1])]
            return self._add("store", self.steps[value][1:3], inputs, [self._groups[id(step)], is_aligned])
        if step.detail.startswith(PREFIX):
            return self._api(step)
        if opcode == "call" and not integer_call(step):
            return self._call(step, kind)
        inputs = self._inputs(step)
        op = "logic" if opcode == "call" else _SCALAR.get(opcode, "cast")
        if opcode in CASTS or (op == "address" and not any(names(step.operands[1:]))):
            return (
                inputs[0]
                if inputs and self.steps[inputs[0]][1:3] == kind
                else self._add("cast", kind, inputs)
            )
        is_part = (op in ("extract", "insert") and re.search("i64|double|x float", step.types[0])) and kind[
            1
        ] < 16
        if is_part and self._module.size(step.types[0]) <= 16:
            return self._add("cast", kind, inputs)
        if op == "extract":
            return self._add(op, _kind_of_type(step.type.split()[-1].rstrip(">")), inputs[:1])
        if opcode == "select" and kind[1] > 1:
            # An instruction can be told to take its accumulator as zero.
            return self._add("cast" if None in step.operands else "logic", kind, inputs[1:])
        if opcode in ("sdiv", "srem") and isinstance(by := step.operands[1], int) and by & (by - 1) == 0:
            op, inputs = "shift", [self._add("address", kind, [self._add("shift", kind, inputs)])]
        if op != "div" and step.result not in self._flow.data:
            op = "address"
        return self._add(op, kind, inputs)

    def _call(self, step: Instruction, kind: Kind) -> int | None:
        if _NO_CODE.match(step.detail) or copied_bytes(step) != 0 or self._is_outlined(step):
            return None
        if step.detail.startswith("llvm.mem"):
            size = int(step.operands[2] or 0)
            is_vector = int(step.attached["align"]) >= _HOST_VECTOR_ALIGNMENT
            for piece in [("i8", max(size, 1))] if is_vector else [_INDEX] * -(-size // WORD_BYTES):
                value = self._add("input" if "set" in step.detail else "load", piece, [], [None, True])
                self._add("store", piece, [value], [None, True])
            return None
        inputs = self._inputs(step)
        if step.detail.startswith(("llvm.fmuladd", "llvm.fma.")):
            return self._add("add", kind, [self._add("mul", kind, inputs[:2]), *inputs[2:]])
        if step.detail.startswith("llvm.ctpop"):
            for _ in range(_STEPS_TO_COUNT_BITS):
                inputs = [self._add("logic", kind, inputs)]
            return inputs[0]
        return self._add("logic" if _ONE_INSTRUCTION.match(step.detail) else "library", kind, inputs)

    def _api(self, step: Instruction) -> int:
        name, (result, *kinds) = _signature(step)
        given = list(zip(step.operands, step.types, kinds, strict=True))
        vectors = [self._value(v, type) for v, type, kind in given if kind[1] > 1 and isinstance(v, str)]
        op = _API.get(name, "cast")
        if name.startswith("multiply_matrices"):
            return self._product(
                name, result, kinds, [self._value(v, type) for v, type, _ in given[:2]], given[2][0], step
            )
        if name.startswith("slide"):
            points = -(
                -int(name.split("_")[2]) // min(_POINTS.get(kinds[1][0], 1), _POINTS.get(kinds[3][0], 1))
            )
            total, weights, samples = (self._value(v, type) for v, type, kind in given if kind[1] > 1)
            for _ in range(points):
                total = self._add(
                    "fma", result, [weights, self._add("shuffle", (kinds[3][0], result[1]), [samples]), total]
                )
            return total
        if op in ("add", "mul", "fma", "logic") and (lanes := max(kind[1] for kind in kinds)) > 1:
            element = next(kind[0] for kind in reversed(kinds) if kind[1] > 1)
            operands = [
                self._value(value, type)
                if kind[1] > 1
                else self._spread(value, type, (element if op != "fma" else kind[0], lanes))
                for value, type, kind in given[: 2 if op == "logic" else 3]
            ]
            if op == "add" and kinds[-1][0] != result[0] and kinds[-1][1] > 1:
                operands[-1] = self._once("convert", result, operands[-1])
            masks = [self._value(value, type) for value, type, _ in given[2:] if op == "logic"]
            operands = [*operands[1:], operands[0]] if op == "fma" else operands + masks
            return self._add(op, result if result[1] > 1 else (element, lanes), operands)
        if op == "convert" and kinds[0] == result:
            op = "cast"
        if op == "broadcast" and given:
            return self._spread(*given[0][:2], result, is_shared=False)
        if name == "vector":
            total = self._add("input", result, [])
            for value, type, _ in given:
                total = self._add("insert", result, [total, self._value(value, type)])
            return total
        if name == "compute":
            return self._add(
                "fma",
                result,
                [self._add("lookup", kinds[-1], vectors), *vectors, self._add("input", result, [])],
            )
        uses_scalars = op in ("insert", "inv", "rsqrt", "sqrt") or not vectors
        return self._add(op, result, self._inputs(step) if uses_scalars else vectors)

    def _spread(self, value: Value, type: str, kind: Kind, *, is_shared: bool = True) -> int:
        """A scalar in every lane. One instruction takes it straight from a lane of another vector."""
        source = self._value(value, type)
        if self.steps[source].op == "extract" and len(self._flow.users.get(str(value), ())) == 1:
            self.steps[source] = self.steps[source]._replace(op="cast")
            return self._add("shuffle", kind, self.steps[source].inputs)
        return self._once("broadcast", kind, source) if is_shared else self._add("broadcast", kind, [source])

    def _product(
        self, name: str, result: Kind, kinds: list[Kind], factors: list[int], total: Value, step: Instruction
    ) -> int:
        m, k, n, in_blocks, *_ = name.split("_")[2:]
        # The wider factor sets the rate.
        dtype = max(kinds[0][0], kinds[1][0], key=lambda dtype: int(re.sub(r"\D", "", dtype)))
        if in_blocks == "true" or kinds[1][0] == "bfp16":
            dtype = "bfp16"
        totals = [self._value(total, step.type)] if isinstance(total, str) else []
        return self._add("matmul", result, factors + totals, [dtype, int(m), int(k), int(n)])


def _is_unaligned(step: Instruction) -> bool:
    return step.detail.startswith(f"{PREFIX}unaligned.")
