"""Buffers, views, and scalar loads and stores."""

from collections.abc import Sequence

from herdsim.compiler.ir.effects import is_pure, reads, view_source, writes
from herdsim.compiler.ir.ops import Op, Value, lookup, users
from herdsim.compiler.ir.types import DYNAMIC, StridedLayout
from herdsim.compiler.lowering.core_code.writer import INDEX, CodeWriter, Handler, literal
from herdsim.compiler.lowering.views import CASTS, VIEW_STEPS, Source, sizes_of, static_offset, static_strides
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.code import DYNAMIC_SIZE, ValueType
from herdsim.simulator.program.expr import Expr


def address(e: CodeWriter, op: Op, operands: Sequence[Value]) -> list[int]:
    """A memref and its indices, which for an affine op go through its map."""
    memref, *indices = e.read(operands)
    return [memref, *(e.apply(op.attributes["map"], indices) if op.dialect == "affine" else indices)]


def _alloc(e: CodeWriter, op: Op) -> int:
    type, layout, sizes = e.type_of(op.result), op.result.type.layout, sizes_of(op, op.operands, e.register)
    if not isinstance(layout, StridedLayout):
        return e.value("alloc", sizes, type)
    symbols = op.group("symbols")
    offset, *strides = e.read(symbols.pop(0) if n == DYNAMIC else n for n in (layout.offset, *layout.strides))
    reaches = [ex.mul(ex.sub(e.symbol(n), 1), e.symbol(step)) for n, step in zip(sizes, strides, strict=True)]
    count = ex.apply("max", 0, ex.add(e.symbol(offset), *reaches, 1))
    flat = e.value("alloc", [e.expression(count)], type._replace(shape=(DYNAMIC_SIZE,)))
    return e.value("reinterpret", [flat, offset, *sizes, *strides], type)


def _may_change(module: Op, gets: list[Op]) -> bool:
    uses, views = users(module), [get.result for get in gets]
    for view in views:
        for user in uses.get(view, ()):
            if view_source(user) is view:
                views += user.results[:1]
            elif view in writes(user) or not (view in reads(user) or is_pure(user)):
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


def _offset(e: CodeWriter, memref: Value) -> int:
    stated = static_offset(memref)
    return e.value("offset", e.read([memref]), INDEX) if stated is None else e.constant(stated)


def _view(e: CodeWriter, op: Op) -> int:
    def element(memref: Value, index: int) -> Expr:
        return e.symbol(
            e.value("load", e.read([memref, index]), ValueType("scalar", e.type_of(memref).dtype))
        )

    source, type = e.register(op.operands[0]), e.type_of(op.result)
    asked = Source(
        lambda value: value if isinstance(value, int) else e.symbol(e.register(value)),
        lambda dim: e.symbol(e.size(source, dim)),
        lambda: e.symbol(_offset(e, op.operands[0])),
        element,
    )
    opcode, numbers, attributes = VIEW_STEPS[op.name](op, asked)
    return e.value(opcode, [source, *map(e.expression, numbers)], type, attributes)


def _cast(e: CodeWriter, op: Op) -> int | None:
    if not op.results:  # In older files, `memref.assume_alignment` has none.
        return None
    source, type = e.register(op.operands[0]), e.type_of(op.result)
    return source if not type.is_static else e.value("permute", [source], type, range(len(type.shape)))


def _dim(e: CodeWriter, op: Op) -> int:
    memref, dim = e.read(op.operands)
    known = e.constant_in(dim)
    return e.size(memref, known) if known is not None else e.value("size", [memref, dim], INDEX)


def _metadata(e: CodeWriter, op: Op) -> list[int]:
    source = e.register(op.operands[0])
    dims = range(len(e.types[source].shape))
    offset = _offset(e, op.operands[0])
    back = e.compute("subi", e.constant(0), offset)
    base = e.value("reinterpret", [source, back], e.type_of(op.results[0]))
    strides = [
        e.value("stride", [source, e.constant(dim)], INDEX) if stated is None else e.constant(stated)
        for dim, stated in enumerate(static_strides(op.operands[0]))
    ]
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
    **dict.fromkeys(VIEW_STEPS, _view),
    **dict.fromkeys(CASTS, _cast),
    "memref.dim": _dim,
    "memref.rank": lambda e, op: e.constant(len(e.type_of(op.operands[0]).shape)),
    "memref.extract_strided_metadata": _metadata,
}
