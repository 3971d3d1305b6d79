"""The arith and math dialects."""

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.lowering.core_code.writer import CodeWriter, Handler
from herdsim.simulator.program.code import ValueType
from herdsim.simulator.program.dtypes import bits
from herdsim.simulator.program.opcodes import (
    ELEMENTWISE,
    FLOAT_PREDICATES,
    INTEGER_PREDICATES,
    ROUNDING_MODES,
)


def _direct(e: CodeWriter, op: Op) -> int:
    return e.value(op.mnemonic, e.read(op.operands), e.type_of(op.result))


def _constant(e: CodeWriter, op: Op) -> int:
    return e.constant(op.attr("value"), e.type_of(op.result))


def _compare(e: CodeWriter, op: Op) -> int:
    predicates = INTEGER_PREDICATES if op.name == "arith.cmpi" else FLOAT_PREDICATES
    return e.compute(f"{op.mnemonic}_{predicates[op.attr('predicate')]}", *e.read(op.operands))


def _select(e: CodeWriter, op: Op) -> int | list[int]:
    condition, chosen, other = e.read(op.operands)
    type = e.type_of(op.result)
    if type.kind == "memref":
        blocks = e.block((), lambda _: [chosen]), e.block((), lambda _: [other])
        return e.emit("switch", [condition], [type], [0], blocks)
    if type.kind == "vector":
        condition = e.broadcast(condition, type.shape)
    return e.compute("select", condition, chosen, other)


def _index_cast(e: CodeWriter, op: Op) -> int:
    return e.convert(
        e.register(op.operands[0]), e.type_of(op.result).dtype, unsigned=op.name == "arith.index_castui"
    )


def _with_bound(e: CodeWriter, register: int) -> tuple[str, int, int] | None:
    """The opcode, the value and the constant of a `minsi` or `maxsi` against a constant."""
    definition = e.definitions.get(register)
    if definition is not None and definition.opcode in ("minsi", "maxsi"):
        for value, bound in (definition.operands, definition.operands[::-1]):
            if e.constant_in(bound) is not None:
                return definition.opcode, value, bound
    return None


def _shift_round_saturate(e: CodeWriter, register: int, result: ValueType) -> int | None:
    """The AIE compiler fuses `shrsi`, a clamp and `trunci` into one instruction, which rounds half up."""
    outer = _with_bound(e, register)
    inner = outer and _with_bound(e, outer[1])
    if not outer or not inner or outer[0] == inner[0]:
        return None
    shift = e.definitions.get(inner[1])
    low, high = (inner[2], outer[2]) if inner[0] == "maxsi" else (outer[2], inner[2])
    # The instruction saturates to the range of a signed or an unsigned type, and to no other.
    widths = range(1, bits(result.dtype) + 1)
    ranges = [limits for n in widths for limits in ((-(1 << n - 1), (1 << n - 1) - 1), (0, (1 << n) - 1))]
    if shift is None or shift.opcode != "shrsi" or (e.constant_in(low), e.constant_in(high)) not in ranges:
        return None
    return e.value("srs", [*shift.operands, low, high], result)


def _truncate(e: CodeWriter, op: Op) -> int:
    fused = _shift_round_saturate(e, e.register(op.operands[0]), e.type_of(op.result))
    return _direct(e, op) if fused is None else fused


def _round(e: CodeWriter, op: Op) -> int:
    mode = op.attr("roundingmode", 0)
    return e.value(
        f"truncf_{ROUNDING_MODES[mode]}" if mode else "truncf", e.read(op.operands), e.type_of(op.result)
    )


def _multiply_extended(e: CodeWriter, op: Op) -> list[int]:
    high = "mulhsi" if op.name == "arith.mulsi_extended" else "mulhui"
    return [e.compute(opcode, *e.read(op.operands)) for opcode in ("muli", high)]


def _add_extended(e: CodeWriter, op: Op) -> list[int]:
    a, b = e.read(op.operands)
    total = e.compute("addi", a, b)
    return [total, e.compute("cmpi_ult", total, a)]


def _integer_power(e: CodeWriter, op: Op) -> int:
    base, power = e.read(op.operands)
    exact = e.compute("powf", e.convert(base, "f64"), e.convert(power, "f64"))
    return e.convert(exact, e.types[base].dtype)


def _clamp(e: CodeWriter, op: Op) -> int:
    value, low, high = e.read(op.operands)
    return e.compute("maximumf", e.compute("minimumf", value, high), low)


HANDLERS: dict[str, Handler] = {
    **{f"{dialect}.{name}": _direct for name in ELEMENTWISE for dialect in ("arith", "math")},
    "arith.constant": _constant,
    "index.constant": _constant,
    "ub.poison": lambda e, op: e.constant(0, e.type_of(op.result)),
    "arith.maxf": lambda e, op: e.compute("maximumf", *e.read(op.operands)),
    "arith.minf": lambda e, op: e.compute("minimumf", *e.read(op.operands)),
    "arith.cmpi": _compare,
    "arith.cmpf": _compare,
    "arith.select": _select,
    "arith.index_cast": _index_cast,
    "arith.index_castui": _index_cast,
    "arith.trunci": _truncate,
    "arith.truncf": _round,
    "arith.mulsi_extended": _multiply_extended,
    "arith.mului_extended": _multiply_extended,
    "arith.addui_extended": _add_extended,
    "math.fpowi": _integer_power,
    "math.clampf": _clamp,
    "math.sincos": lambda e, op: [e.compute(opcode, *e.read(op.operands)) for opcode in ("sin", "cos")],
}
