"""The linalg ops that no indexing maps describe: pack, unpack and softmax."""

import math

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.lowering.core_code.linalg import operands_of
from herdsim.compiler.lowering.core_code.writer import BOOL, CodeWriter, Handler
from herdsim.simulator.program.code import ValueType


def _over(e: CodeWriter, memref: int, dims: list[int] | range) -> list[tuple[int, int, int]]:
    return [(e.constant(0), e.size(memref, dim), e.constant(1)) for dim in dims]


def _tiling(e: CodeWriter, op: Op, packed: int, rank: int) -> tuple[dict[int, int], list[int]]:
    """The tile size of each tiled dimension, and the order of the outer dimensions."""
    tiles = {dim: e.size(packed, rank + i) for i, dim in enumerate(op.attr("inner_dims_pos"))}
    return tiles, list(op.attr("outer_dims_perm") or range(rank))


def _pack(e: CodeWriter, op: Op) -> None:
    source, packed = operands_of(e, op)[:2]
    rank, element = len(e.types[source].shape), ValueType("scalar", e.types[source].dtype)
    tiles, order = _tiling(e, op, packed, rank)

    def point(indices: list[int], _: list[int]) -> list[int]:
        place, inside = [indices[order.index(dim)] for dim in range(rank)], e.constant(1, BOOL)
        for (dim, size), inner in zip(tiles.items(), indices[rank:], strict=True):
            place[dim] = e.compute("addi", e.compute("muli", place[dim], size), inner)
            inside = e.compute("andi", inside, e.compute("cmpi_slt", place[dim], e.size(source, dim)))
        if padding := e.read(op.group("padding")):
            read = e.block((), lambda _: e.emit("load", [source, *place], [element]))
            value = e.emit("switch", [inside], [element], [0], [read, e.block((), lambda _: padding)])
        else:
            value = e.emit("load", [source, *place], [element])
        return e.emit("store", [*value, packed, *indices])

    e.loops(_over(e, packed, range(rank + len(tiles))), [], point)


def _unpack(e: CodeWriter, op: Op) -> None:
    packed, target = operands_of(e, op)[:2]
    rank, element = len(e.types[target].shape), ValueType("scalar", e.types[target].dtype)
    tiles, order = _tiling(e, op, packed, rank)

    def point(indices: list[int], _: list[int]) -> list[int]:
        outer = [e.compute("floordivsi", indices[d], tiles[d]) if d in tiles else indices[d] for d in order]
        inner = [e.compute("modsi", indices[dim], size) for dim, size in tiles.items()]
        return e.emit("store", [e.value("load", [packed, *outer, *inner], element), target, *indices])

    e.loops(_over(e, target, range(rank)), [], point)


def _softmax(e: CodeWriter, op: Op) -> None:
    """As MLIR decomposes it: the maximum, the exponentials and their sum, then the quotients."""
    source, target = operands_of(e, op)
    dim, element = op.attr("dimension"), ValueType("scalar", e.types[source].dtype)

    def row(others: list[int], _: list[int]) -> list[int]:
        def load(memref: int, index: list[int]) -> int:
            return e.value("load", [memref, *others[:dim], *index, *others[dim:]], element)

        def store(value: int, index: list[int]) -> list[int]:
            return e.emit("store", [value, target, *others[:dim], *index, *others[dim:]])

        def add_exponential(index: list[int], total: list[int]) -> list[int]:
            value = e.compute("exp", e.compute("subf", load(source, index), *peak))
            store(value, index)
            return [e.compute("addf", *total, value)]

        along, lowest = _over(e, source, [dim]), e.constant(-math.inf, element)
        peak = e.loops(along, [lowest], lambda i, best: [e.compute("maxnumf", *best, load(source, i))])
        total = e.loops(along, [e.constant(0, element)], add_exponential)
        return e.loops(along, [], lambda i, _: store(e.compute("divf", load(target, i), *total), i))

    e.loops(_over(e, source, [d for d in range(len(e.types[source].shape)) if d != dim]), [], row)


HANDLERS: dict[str, Handler] = {"linalg.pack": _pack, "linalg.unpack": _unpack, "linalg.softmax": _softmax}
