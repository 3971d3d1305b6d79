"""Buffers, views, and scalar loads and stores."""

from collections.abc import Iterable, Sequence
from functools import reduce

from herdsim.compiler.ir.ops import Op, Value, lookup, users
from herdsim.compiler.ir.types import DYNAMIC, StridedLayout
from herdsim.compiler.lowering.core_code.writer import INDEX, CodeWriter, Handler, literal
from herdsim.simulator.program.code import DYNAMIC_SIZE, ValueType


def address(e: CodeWriter, op: Op, operands: Sequence[Value]) -> list[int]:
    """A memref and its indices, which for an affine op go through its map."""
    memref, *indices = e.read(operands)
    return [memref, *(e.apply(op.attributes["map"], indices) if op.name.startswith("affine.") else indices)]


def _sizes(e: CodeWriter, type: ValueType, dynamic: Iterable[Value]) -> list[int]:
    values = list(dynamic)
    return e.read([values.pop(0) if size == DYNAMIC_SIZE else size for size in type.shape])


def _alloc(e: CodeWriter, op: Op) -> int:
    type = e.type_of(op.result)
    return e.value("alloc", _sizes(e, type, op.operands), type)


def _only_reads(op: Op, value: Value) -> bool:
    if op.name.startswith("linalg."):
        return value not in op.group("outputs")
    if op.name in ("memref.copy", "air.dma_memcpy_nd"):
        return value not in (op.operands[1:] if op.name == "memref.copy" else op.group("dst"))
    return op.name.endswith(("load", "transfer_read", ".gather", ".put", ".dim"))


def _may_change(module: Op, gets: list[Op]) -> bool:
    uses, views = users(module), [get.result for get in gets]
    for view in views:
        for user in uses.get(view, ()):
            if user.name.startswith("memref.") and user.name.endswith(
                ("view", "cast", "_shape", "transpose")
            ):
                views.append(user.result)
            elif not _only_reads(user, view):
                return True
    return False


def _get_global(e: CodeWriter, op: Op) -> int:
    name, type = op.attr("name"), e.type_of(op.result)
    if name in e.globals:
        return e.globals[name]
    declaration = lookup(op, name)
    if declaration is None or declaration.parent_op is None:
        raise e.invalid(f"the module has no memref.global called @{name}")
    if not declaration.attr("constant"):
        # The array belongs to this piece of code, so a write would not be seen by any other piece.
        module = declaration.parent_op
        gets = [get for get in module.walk() if get.name == op.name and get.attr("name") == name]
        here = {inner for outer in (*e.ops, *e.calls) for inner in outer.walk()}
        if (op.enclosing("air.herd") or not here.issuperset(gets)) and _may_change(module, gets):
            hint = "allocate the buffer once and pass it to the code that uses it"
            raise e.unsupported(
                f"writing to the global @{name} from cores, or on both sides of a transfer", hint
            )
    values = declaration.attr("initial_value")
    e.globals[name] = e.value("global", (), type, literal(values if isinstance(values, tuple) else 0, type))
    return e.globals[name]


def _slice(e: CodeWriter, op: Op) -> list[int]:
    return e.read([*op.group("source"), *op.mixed("offsets"), *op.mixed("sizes"), *op.mixed("strides")])


def _subview(e: CodeWriter, op: Op) -> int:
    """A result of lower rank has dropped dimensions of size 1. Which ones makes no odds to any element."""
    sizes = [size if isinstance(size, int) else DYNAMIC_SIZE for size in op.mixed("sizes")]
    type = e.type_of(op.result)
    kept: list[int] = []
    for dim, size in enumerate(sizes):
        wanted = type.shape[len(kept) :]
        if size != 1 or len(wanted) == len(sizes) - dim or wanted[:1] == (1,):
            kept.append(dim)
    return e.value("subview", _slice(e, op), type, kept)


def _reinterpret(e: CodeWriter, op: Op) -> int:
    """The op's offset counts from the start of the allocation, and the instruction's from the source's."""
    source, offset, *rest = _slice(e, op)
    layout = op.operands[0].type.layout
    start = layout.offset if isinstance(layout, StridedLayout) else 0
    if start:
        known = e.value("offset", [source], INDEX) if start == DYNAMIC else e.constant(start)
        offset = e.compute("subi", offset, known)
    return e.value("reinterpret", [source, offset, *rest], e.type_of(op.result))


def _collapse(e: CodeWriter, op: Op) -> int:
    source, type = e.register(op.operands[0]), e.type_of(op.result)
    sizes = [
        reduce(lambda a, b: e.compute("muli", a, b), (e.size(source, dim) for dim in group))
        if size == DYNAMIC_SIZE
        else e.constant(size)
        for size, group in zip(type.shape, op.attr("reassociation"), strict=True)
    ]
    return e.value("regroup", [source, *sizes], type)


def _with_sizes(opcode: str, leading: int) -> Handler:
    def lower(e: CodeWriter, op: Op) -> int:
        type = e.type_of(op.result)
        return e.value(opcode, e.read(op.operands[:leading]) + _sizes(e, type, op.operands[leading:]), type)

    return lower


def _reshape(e: CodeWriter, op: Op) -> int:
    (source, shape), type = e.read(op.operands), e.type_of(op.result)
    element = ValueType("scalar", e.types[shape].dtype)
    sizes = [
        e.value("load", [shape, e.constant(dim)], element) if size == DYNAMIC_SIZE else e.constant(size)
        for dim, size in enumerate(type.shape)
    ]
    return e.value("regroup", [source, *sizes], type)


def _transpose(e: CodeWriter, op: Op) -> int:
    dims = [int(result[1:]) for result in op.attributes["permutation"].results]
    return e.value("permute", e.read(op.operands), e.type_of(op.result), dims)


def _cast(e: CodeWriter, op: Op) -> int:
    source, type = e.register(op.operands[0]), e.type_of(op.result)
    return source if not type.is_static else e.value("permute", [source], type, range(len(type.shape)))


def _dim(e: CodeWriter, op: Op) -> int:
    memref, dim = e.read(op.operands)
    known = e.constant_in(dim)
    return e.size(memref, known) if known is not None else e.value("size", [memref, dim], INDEX)


def _metadata(e: CodeWriter, op: Op) -> list[int]:
    source = e.register(op.operands[0])
    dims = range(len(e.types[source].shape))
    offset = e.value("offset", [source], INDEX)
    back = e.compute("subi", e.constant(0), offset)
    base = e.value("reinterpret", [source, back], e.type_of(op.results[0]))
    strides = [e.value("stride", [source, e.constant(dim)], INDEX) for dim in dims]
    return [base, offset, *(e.size(source, dim) for dim in dims), *strides]


def _load(e: CodeWriter, op: Op) -> int:
    return e.value("load", address(e, op, op.operands), e.type_of(op.result))


def _store(e: CodeWriter, op: Op) -> list[int]:
    return e.emit("store", [e.register(op.operands[0]), *address(e, op, op.operands[1:])])


HANDLERS: dict[str, Handler] = {
    "memref.alloc": _alloc,
    "memref.alloca": _alloc,
    "memref.dealloc": lambda e, op: None,
    "memref.global": lambda e, op: None,
    "memref.prefetch": lambda e, op: None,
    "memref.get_global": _get_global,
    "memref.load": _load,
    "affine.load": _load,
    "memref.store": _store,
    "affine.store": _store,
    "memref.copy": lambda e, op: e.emit("copy", e.read(op.operands), (), [op.name]),
    "memref.subview": _subview,
    "memref.reinterpret_cast": _reinterpret,
    "memref.collapse_shape": _collapse,
    "memref.expand_shape": _with_sizes("regroup", 1),
    "memref.view": _with_sizes("view", 2),
    "memref.reshape": _reshape,
    "memref.transpose": _transpose,
    "memref.cast": _cast,
    "memref.memory_space_cast": _cast,
    "memref.assume_alignment": lambda e, op: e.read(op.operands[: len(op.results)]),
    "memref.dim": _dim,
    "memref.rank": lambda e, op: e.constant(len(e.type_of(op.operands[0]).shape)),
    "memref.extract_strided_metadata": _metadata,
}
