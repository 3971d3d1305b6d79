"""Loops, branches, calls and index arithmetic: the scf, affine, func and cf dialects."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice

from herdsim.compiler.ir import ops as ir
from herdsim.compiler.ir.ops import Op, Value, lookup
from herdsim.compiler.ir.types import DYNAMIC, TOKEN
from herdsim.compiler.lowering.core_code.writer import CodeWriter, Handler
from herdsim.simulator.program.code import Block
from herdsim.simulator.program.opcodes import neutral


def _region(e: CodeWriter, block: ir.Block) -> Block:
    return e.block(map(e.type_of, block.args), lambda args: e.inline(block, args))


def _with_regions(
    e: CodeWriter, op: Op, opcode: str, operands: list[int], cases: Sequence[int] = ()
) -> list[int]:
    blocks = [_region(e, block) for block in op.blocks]
    if opcode == "switch" and len(blocks) == len(cases):
        blocks.append(Block((), (), ()))
    return e.emit(opcode, operands, map(e.type_of, op.results), cases, blocks)


def _extreme(e: CodeWriter, opcode: str, op: Op, map_name: str, operands: Sequence[Value]) -> int:
    return reduce(lambda a, b: e.compute(opcode, a, b), e.apply(op.attributes[map_name], e.read(operands)))


def _affine_for(e: CodeWriter, op: Op) -> list[int]:
    lower = _extreme(e, "maxsi", op, "lowerBoundMap", op.group("lower"))
    upper = _extreme(e, "minsi", op, "upperBoundMap", op.group("upper"))
    return _with_regions(e, op, "for", [lower, upper, *e.read([op.attr("step"), *op.group("inits")])])


def _affine_parallel(e: CodeWriter, op: Op) -> list[int]:
    from herdsim.compiler.ir.dialects.affine import ATOMIC_KINDS

    operands = iter(e.read(op.operands))

    def bounds(side: str, opcode: str) -> list[int]:
        map = op.attributes[f"{side}BoundsMap"]
        results = iter(e.apply(map, list(islice(operands, map.dims + map.symbols))))
        sizes = op.attr(f"{side}BoundsGroups")
        groups = [islice(results, sizes[i % len(sizes)]) for i in range(len(op.body.args))]
        return [reduce(lambda a, b: e.compute(opcode, a, b), group) for group in groups]

    def body(indices: list[int], carried: list[int]) -> list[int]:
        parts = zip(opcodes, carried, e.inline(op.body, indices), strict=True)
        return [
            part if opcode == "assign" else e.compute(opcode, total, part) for opcode, total, part in parts
        ]

    kinds = [ATOMIC_KINDS[kind] for kind in op.attr("reductions")]
    opcodes = [f"{kind}i" if kind in ("maxs", "maxu", "mins", "minu") else kind for kind in kinds]
    types = map(e.type_of, op.results)
    # As in MLIR, a sum starts from +0.
    starts = [e.constant(neutral(opcode, t.dtype) or 0, t) for opcode, t in zip(opcodes, types, strict=True)]
    ranges = zip(bounds("lower", "maxsi"), bounds("upper", "minsi"), e.read(op.attr("steps")), strict=True)
    return e.loops(list(ranges), starts, body)


def _affine_if(e: CodeWriter, op: Op) -> list[int]:
    condition = op.attributes["condition"].condition([e.symbol(r) for r in e.read(op.operands)])
    return _with_regions(e, op, "switch", [e.expression(condition)], [0])


def _basis(e: CodeWriter, op: Op, dynamic: Sequence[Value], count: int) -> list[int]:
    """The sizes of all dimensions but the outermost, which bounds nothing."""
    values = iter(dynamic)
    sizes = e.read(next(values) if size == DYNAMIC else size for size in op.attr("static_basis"))
    return sizes[len(sizes) - count + 1 :]


def _delinearize(e: CodeWriter, op: Op) -> list[int]:
    rest, digits = e.register(op.operands[0]), []
    for size in reversed(_basis(e, op, op.operands[1:], len(op.results))):
        digits.append(e.compute("modsi", rest, size))
        rest = e.compute("floordivsi", rest, size)
    return [rest, *reversed(digits)]


def _linearize(e: CodeWriter, op: Op) -> int:
    count = len(op.operands) - op.attr("static_basis").count(DYNAMIC)
    total, *digits = e.read(op.operands[:count])
    for digit, size in zip(digits, _basis(e, op, op.operands[count:], count), strict=True):
        total = e.compute("addi", e.compute("muli", total, size), digit)
    return total


def _parallel(e: CodeWriter, op: Op) -> list[int]:
    def body(indices: list[int], carried: list[int]) -> list[int]:
        parts = zip(op.body.ops[-1].blocks, carried, e.inline(op.body, indices), strict=True)
        return [e.inline(combine, [total, part])[0] for combine, total, part in parts]

    ranges = zip(*(e.read(op.group(name)) for name in ("lower", "upper", "steps")), strict=True)
    return e.loops(list(ranges), e.read(op.group("inits")), body)


def _forall(e: CodeWriter, op: Op) -> list[int]:
    if op.results:
        raise e.unsupported("scf.forall on tensors", "bufferize the program first")
    ranges = zip(*(e.read(op.mixed(name)) for name in ("lowerBound", "upperBound", "step")), strict=True)
    return e.loops(list(ranges), [], lambda indices, _: e.inline(op.body, indices))


def _kernel(e: CodeWriter, op: Op, name: str, declaration: Op) -> None:
    operands, results = ([v for v in values if v.type != TOKEN] for values in (op.operands, op.results))
    attributes = name, declaration.attr("link_with") or e.link_with
    e.bind(results, e.emit("call", e.read(operands), map(e.type_of, results), attributes))


def _call(e: CodeWriter, op: Op) -> list[int] | None:
    name = op.attr("callee")
    callee = lookup(op, name)
    if callee is None or callee.name != "func.func":
        raise e.invalid(f"@{name} is called, but the module has no such function")
    if not callee.blocks or not callee.body.ops:
        _kernel(e, op, name, callee)
        return None
    if callee in e.calls:
        raise e.unsupported(f"the recursive call to @{name}", "write it as a loop")
    e.calls.append(callee)
    results = e.inline(callee.body, e.read(op.operands))
    e.calls.pop()
    return results


def _barrier(e: CodeWriter, op: Op) -> None:
    if any(place.enclosing("air.herd") for place in (op, *e.ops[:1])):
        raise e.unsupported(
            "gpu.barrier inside a core's function or linalg op", "move it into the herd's body"
        )


HANDLERS: dict[str, Handler] = {
    "scf.for": lambda e, op: _with_regions(e, op, "for", e.read(op.operands)),
    "scf.while": lambda e, op: _with_regions(e, op, "while", e.read(op.operands)),
    "scf.if": lambda e, op: _with_regions(e, op, "switch", e.read(op.operands), [0]),
    "scf.index_switch": lambda e, op: _with_regions(e, op, "switch", e.read(op.operands), op.attr("cases")),
    "scf.parallel": _parallel,
    "scf.forall": _forall,
    "scf.execute_region": lambda e, op: e.inline(op.body, []),
    "memref.alloca_scope": lambda e, op: e.inline(op.body, []),
    "affine.for": _affine_for,
    "affine.parallel": _affine_parallel,
    "affine.if": _affine_if,
    "affine.apply": lambda e, op: e.apply(op.attributes["map"], e.read(op.operands)),
    "affine.min": lambda e, op: _extreme(e, "minsi", op, "map", op.operands),
    "affine.max": lambda e, op: _extreme(e, "maxsi", op, "map", op.operands),
    "affine.delinearize_index": _delinearize,
    "affine.linearize_index": _linearize,
    "func.call": _call,
    "air.custom": lambda e, op: _kernel(e, op, op.attr("sym_name") or op.attr("symbol", ""), op),
    "cf.assert": lambda e, op: e.emit("assert", e.read(op.operands), (), [op.attr("msg", "")]),
    "gpu.barrier": _barrier,
}
