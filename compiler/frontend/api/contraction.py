"""`ops.dot`, as one linalg op."""

from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.dtypes import DType, conversion, require_signless
from herdsim.compiler.frontend.api.errors import NotOffered, WrongType, WrongValue, kind_of
from herdsim.compiler.frontend.api.memory import Buffer
from herdsim.compiler.frontend.api.transfers import Token, check_tokens
from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.attributes import Enum
from herdsim.compiler.ir.ops import Block, Op, Value

_BY_RANKS = {(1, 1): "linalg.dot", (1, 2): "linalg.vecmat", (2, 1): "linalg.matvec", (2, 2): "linalg.matmul"}


def _maps(loops: str, *operands: str) -> tuple[AffineMap, ...]:
    """Indexing maps, from subscripts in the style of `einsum`."""
    return tuple(AffineMap(len(loops), 0, tuple(f"d{loops.index(x)}" for x in axes)) for axes in operands)


# A micro-tiled product has three levels of m, n and k: leading (pqr), blocks (MNK) and elements (mnk).
_BLOCK_LOOPS = "pqrMNKmnk"
_BLOCK_OPERANDS = ("prKMmk", "qrNKkn", "qpNMmn")


def dot(
    a: Buffer,
    b: Buffer,
    acc: Buffer | None = None,
    alpha: float = 1.0,
    transpose_b: bool = False,
    dependency: Any = None,
    *,
    kernel: str | None = None,
) -> Token:
    """`acc += a @ b` on L1 buffers: vectors, matrices, or three operands of rank 6, laid out in blocks.

    Products are formed in the element type of `acc`. With `transpose_b`, the matrix `b` is held as [n, k].
    `kernel` is the function to call in its place when linalg ops are lowered to an object file.
    """
    check_tokens(dependency)
    a, b, acc = (_operand(name, buffer) for name, buffer in (("a", a), ("b", b), ("acc", acc)))
    if alpha != 1.0:
        raise NotOffered.here(f"ops.dot cannot scale by alpha={alpha}", "scale an operand or the result")
    if kernel is not None and not (isinstance(kernel, str) and kernel):
        raise WrongType.here(f"kernel= takes the name of a function, not {kernel!r}")
    for source in (a, b):
        _cast_name(source.dtype, acc.dtype)
    emit = _micro_tiled if len(a.shape) == len(b.shape) == 6 else _plain
    op = emit(trace.active("ops.dot"), a, b, acc, transpose_b)
    if kernel:
        op.attributes["library_call"] = kernel
    return Token(op)


def _operand(name: str, buffer: Any) -> Buffer:
    if not isinstance(buffer, Buffer):
        found = "is missing" if buffer is None else f"is {kind_of(buffer)}"
        raise WrongType.here(f"`{name}` of ops.dot {found}", "pass a whole L1 buffer, with no subscript")
    buffer.require_core("compute on")
    require_signless(buffer.dtype, f"`{buffer.name}`, an operand of ops.dot,")
    return buffer


def _cast_name(source: DType, result: DType) -> str | None:
    name = conversion(source, result)
    if name is None and source is not result:
        raise WrongValue.here(
            f"ops.dot cannot accumulate {source.name} in {result.name}", "use a wider accumulator"
        )
    return name


def _check_product(a: tuple[int, ...], b: tuple[int, ...], acc: tuple[int, ...], note: str = "") -> None:
    product = f"ops.dot multiplies {list(a)} by {list(b)}{note}"
    if a[-1] != b[0]:
        raise WrongValue.here(f"{product}, but {a[-1]} is not {b[0]}", "make the contracted extents equal")
    if acc != (expected := a[:-1] + b[1:]):
        raise WrongValue.here(f"{product} into {list(acc)}", f"make the accumulator {list(expected)}")


def _plain(tracing: trace.Trace, a: Buffer, b: Buffer, acc: Buffer, transpose_b: bool) -> Op:
    name = _BY_RANKS.get((len(a.shape), len(b.shape)))
    if name is None:
        raise NotOffered.here(
            f"ops.dot takes vectors and matrices, not {list(a.shape)} and {list(b.shape)}",
            "go over a batch with the herd's grid, or with air.sequential",
        )
    attributes = {}
    if not transpose_b:
        _check_product(a.shape, b.shape, acc.shape)
    elif name == "linalg.matmul":
        _check_product(a.shape, b.shape[::-1], acc.shape, f" (`{b.name}` transposed)")
        attributes["indexing_maps"] = _maps("mnk", "mk", "nk", "mn")
    else:
        raise WrongValue.here(f"transpose_b needs two matrices, not {list(a.shape)} and {list(b.shape)}")
    return tracing.emit(name, {"inputs": [a.memref(), b.memref()], "outputs": acc.memref()}, None, attributes)


def _check_blocks(a: Buffer, b: Buffer, acc: Buffer) -> None:
    """A plain shape of rank 6 ends in column blocks, row blocks, and the rows and columns of one block."""
    trace.note_newer()
    _check_product(a.shape[-2:], b.shape[-2:], acc.shape[-2:], " in each block")
    if len(acc.shape) != 6:
        raise WrongValue.here(f"`{acc.name}` is {list(acc.shape)}, but the operands of ops.dot are of rank 6")
    left, right, result = (buffer.shape[3:1:-1] for buffer in (a, b, acc))
    _check_product(left, right, result, " blocks")


def _check_packing(a: Buffer, b: Buffer, acc: Buffer) -> None:
    packs = []
    for buffer, role in zip((a, b, acc), "ABC", strict=True):
        hint = f"allocate it with the micro-tile's .{role.lower()}(...)"
        if buffer.pack is None:
            raise WrongType.here(f"`{buffer.name}` is not micro-tiled, but the product is of rank 6", hint)
        if buffer.pack.role != role:
            raise WrongValue.here(
                f"`{buffer.name}` is packed as {buffer.pack.role}, but used as {role}", hint
            )
        packs.append(buffer.pack)
    if len({pack.micro for pack in packs}) > 1:
        raise WrongValue.here(
            f"the operands of ops.dot are packed for {', '.join(repr(pack.micro) for pack in packs)}",
            "take all three shapes from one air.micro_tile",
        )
    left, right, result = packs
    _check_product(left.logical, right.logical, result.logical)
    if left.lead != right.lead or left.lead[0] != 1 or len(result.lead) != 2:
        raise WrongValue.here(
            f"ops.dot cannot combine operands whose lead= are {left.lead}, {right.lead} and {result.lead}",
            "leave lead=(1, 1) for A and B, and give C two leading dimensions",
        )


def _micro_tiled(tracing: trace.Trace, a: Buffer, b: Buffer, acc: Buffer, transpose_b: bool) -> Op:
    if transpose_b:
        raise NotOffered.here("transpose_b does not apply to micro-tiled operands", "pack B transposed")
    (_check_packing if a.pack or b.pack or acc.pack else _check_blocks)(a, b, acc)
    kinds = ("parallel" if loop in _BLOCK_OPERANDS[-1] else "reduction" for loop in _BLOCK_LOOPS)
    attributes = {
        "indexing_maps": _maps(_BLOCK_LOOPS, *_BLOCK_OPERANDS),
        "iterator_types": tuple(Enum("linalg.iterator_type", kind) for kind in kinds),
    }
    body = Block(buffer.dtype.element for buffer in (a, b, acc))
    operands = {"inputs": [a.memref(), b.memref()], "outputs": [acc.slab()]}
    op = tracing.emit("linalg.generic", operands, None, attributes, blocks=[body])

    def append(name: str, *operands: Value) -> Value:
        return body.append(Op(name, operands, [acc.dtype.element], location=op.location)).result

    def converted(element: Value, dtype: DType) -> Value:
        cast = _cast_name(dtype, acc.dtype)
        return append(cast, element) if cast else element

    left, right, total = body.args
    suffix = "f" if acc.dtype.is_float else "i"
    product = append(f"arith.mul{suffix}", converted(left, a.dtype), converted(right, b.dtype))
    body.append(Op("linalg.yield", [append(f"arith.add{suffix}", total, product)], location=op.location))
    return op
