"""What a core cannot compute, and what the core compiler cannot lower.

The rules for Peano, the core compiler, are the failures that MLIR-AIR's authors measured and noted in their
examples and in air.api's types. They are not all that Peano rejects.
"""

from collections.abc import Callable, Iterable, Iterator

from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import VectorType
from herdsim.compiler.restrictions import broken_rules, reachable
from herdsim.compiler.restrictions.rule import AIE2, Rule, Target
from herdsim.compiler.toolchain import REFERENCE
from herdsim.simulator.diagnostics import Diagnostic

_ONLY_MOVES = frozenset(
    "arith.constant arith.select arith.bitcast linalg.yield linalg.generic linalg.map linalg.reduce "  # noqa: SIM905
    "linalg.broadcast linalg.transpose linalg.pack linalg.unpack".split()
)
_CONVERT_IF_NEEDED = ("linalg.fill", "linalg.copy")
_VECTOR_ARITHMETIC = ("fma", "contract", "reduction", "multi_reduction", "outerproduct")


def check_cores(ops: Iterable[Op], target: Target) -> Iterator[Diagnostic]:
    """Warnings on the code of the herds and cores among some ops."""
    in_cores = [inner for op in ops if op.name in ("air.herd", "aie.core") for inner in reachable(op)]
    return broken_rules(CORE_RULES, in_cores, target)


def _element(value: Value) -> str:
    return str(getattr(value.type, "element", value.type))


def _computes_on_f16(op: Op, _: Target) -> bool:
    computes = op.dialect in ("arith", "math", "linalg") or (
        op.dialect == "vector" and op.mnemonic in _VECTOR_ARITHMETIC
    )
    if not computes or op.name in _ONLY_MOVES:
        return False
    elements = set(map(_element, (*op.operands, *op.results)))
    is_folded = op.dialect == "arith" and all(map(_is_constant, op.operands))
    return "f16" in elements and not is_folded and (op.name not in _CONVERT_IF_NEEDED or len(elements) > 1)


def _source(value: Value) -> str:
    """The name of the op that makes a value, whatever broadcasts and reshapes it on the way."""
    while value.op is not None and value.op.name in ("vector.broadcast", "vector.splat", "vector.shape_cast"):
        value = value.op.operands[0]
    return value.op.name if value.op else ""


def _is_constant(value: Value) -> bool:
    return _source(value) == "arith.constant"


def _is_vector(op: Op, element: str, lanes: int | None = None) -> bool:
    type = op.result.type
    has_lanes = isinstance(type, VectorType) and (lanes is None or type.shape == (lanes,))
    return has_lanes and _element(op.result) == element


def _is_scalar(op: Op, element: str) -> bool:
    """In the body of a linalg op it does not count, because that may yet be vectorised or become a kernel."""
    return str(op.result.type) == element and not any(parent.dialect == "linalg" for parent in op.ancestors())


def _is_real_f32(op: Op, target: Target, lanes: int | None = None) -> bool:
    return _is_vector(op, "f32", lanes) and not target.bf16_emulation


def _adds_f32_product(op: Op, target: Target) -> bool:
    """A product of widened bf16 is the multiplier's own kind, and is lowered."""
    products = (value.op for value in op.operands if value.op and value.op.name == "arith.mulf")
    wide = any("arith.extf" not in map(_source, product.operands) for product in products)
    return wide and _is_real_f32(op, target)


def _peano(
    ops: str,
    is_broken: Callable[[Op, Target], object],
    what: str,
    hint: str,
    architectures: tuple[str, ...] = AIE2,
) -> Rule:
    return Rule(
        ops,
        is_broken,
        f"Peano, as {REFERENCE} uses it, cannot lower {{op}} {what}",
        hint,
        architectures,
    )


_SCALAR_LOOP = "compute in bf16, or in a scalar loop"

CORE_RULES = (
    Rule(
        "",
        _computes_on_f16,
        "{op} computes on f16, which a core cannot do: it compiles, and the core takes the bits for bf16",
        "use bf16 or f32; f16 may be moved and copied",
        code="hardware",
    ),
    _peano("arith.divf", lambda op, _: _is_vector(op, "bf16"), "on vectors of bf16", "divide in f32"),
    _peano(
        "arith.divsi",
        lambda op, _: _is_vector(op, "i32") and not _is_constant(op.operands[1]),
        "on vectors of i32",
        "divide in a scalar loop",
    ),
    _peano("arith.maximumf arith.maxnumf arith.minimumf", _is_real_f32, "on vectors of f32", _SCALAR_LOOP),
    _peano(
        "vector.fma", lambda op, target: _is_real_f32(op, target, 32), "on 32 lanes of f32", "use 16 lanes"
    ),
    _peano("arith.addf", _adds_f32_product, "of an arith.mulf on vectors of f32", _SCALAR_LOOP),
    _peano("arith.addf", lambda op, target: _is_real_f32(op, target, 8), "on 8 lanes of f32", "use 16 lanes"),
    _peano(
        "arith.addi", lambda op, _: _is_vector(op, "i32", 8), "on 8 lanes of i32", "use 16 lanes", ("aie2",)
    ),
    _peano(
        "arith.xori",
        lambda op, _: _is_vector(op, "i32"),
        "on vectors of i32 for AIE2",
        "use a scalar loop",
        ("aie2",),
    ),
    _peano(
        "math.tanh",
        lambda op, _: _is_vector(op, "f32") or _is_scalar(op, "f32") or _is_scalar(op, "bf16"),
        "on f32 or on a scalar",
        "take it of a bf16 vector, on npu2",
    ),
    _peano("math.tanh", lambda op, _: _is_vector(op, "bf16"), "for AIE2", "call a C++ kernel", ("aie2",)),
    _peano("math.rsqrt", lambda op, _: _is_scalar(op, "bf16"), "on a bf16 scalar", "widen it to f32 first"),
    _peano(
        "math.rsqrt",
        lambda op, _: _is_scalar(op, "f32"),
        "on a scalar for AIE2",
        "take it of a bf16 vector",
        ("aie2",),
    ),
)
