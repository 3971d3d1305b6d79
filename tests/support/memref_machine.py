"""A plain interpreter for programs on memrefs, which checks how they treat their buffers.

    outcome = run(module, "main", array, 3, True)

Arrays are updated in place. A double free, a use after free, a freed argument, an index out of bounds or a
failed `cf.assert` raises `Fault`. Buffers that are neither freed nor returned are in `outcome.leaks`.
New buffers hold garbage, and the members of an address group really share their bytes.
"""

import itertools
import math
import operator
from dataclasses import dataclass, field

import numpy as np

from herdsim.compiler.ir.ops import Op, lookup
from herdsim.compiler.ir.types import DYNAMIC, MemRefType, StridedLayout, VectorType, row_major_strides

GARBAGE = 0x5A


class Fault(AssertionError):
    pass


def dtype_of(type):
    name = {"index": "i64", "i1": "bool"}.get(type.name, type.name)
    return np.dtype({"i": "int", "f": "float"}[name[0]] + name[1:] if name != "bool" else name)


@dataclass(eq=False)
class Storage:
    data: np.ndarray
    op: Op | None = None
    """The op that allocated it, or None if the program may not free it."""
    freed: bool = False


@dataclass(frozen=True)
class View:
    storage: Storage
    offset: int
    shape: tuple
    strides: tuple

    @staticmethod
    def whole(storage, shape):
        return View(storage, 0, tuple(shape), row_major_strides(tuple(shape)))

    @property
    def array(self):
        data = self.storage.data
        if 0 in self.shape:
            return np.empty(self.shape, data.dtype)
        strides = [stride * data.itemsize for stride in self.strides]
        return np.ndarray(self.shape, data.dtype, data, self.offset * data.itemsize, strides)


@dataclass
class Outcome:
    results: list = field(default_factory=list)
    leaks: list = field(default_factory=list)
    """The allocating op of each buffer that was left."""
    allocations: int = 0
    copies: int = 0
    peak_bytes: int = 0


def run(module, entry, *args):
    machine = Machine()
    function = lookup(module, entry)
    values = [View.whole(Storage(a.reshape(-1)), a.shape) if isinstance(a, np.ndarray) else a for a in args]
    results = machine.block(function.body, values, {})
    returned = [result.storage for result in results if isinstance(result, View)]
    if any(storage.freed for storage in returned):
        raise Fault("a freed buffer is returned")
    machine.outcome.results = [r.array.copy() if isinstance(r, View) else r for r in results]
    machine.outcome.leaks = [storage.op for storage in machine.live if storage not in returned]
    return machine.outcome


ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "remu": operator.mod,
    "rems": np.fmod,
    "divu": operator.floordiv,
    "mins": np.minimum,
    "maxs": np.maximum,
    "min": np.minimum,
    "max": np.maximum,
}
PREDICATES = [operator.eq, operator.ne, *[operator.lt, operator.le, operator.gt, operator.ge] * 2]
HANDLERS = {}


def handles(names):
    def register(handler):
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


def typed(value, type):
    if isinstance(type, VectorType):
        return np.broadcast_to(value, type.shape).astype(dtype_of(type.element))
    return np.asarray(value).astype(dtype_of(type)).item()


def check_type(view, type, op):
    """A view must be what its static type says, or a compiler that trusts the type would go wrong."""
    layout = type.layout or StridedLayout(row_major_strides(view.shape))
    claims = [*zip(type.shape, view.shape, strict=True)]
    if isinstance(layout, StridedLayout) and 0 not in view.shape:
        strides = zip(layout.strides, view.strides, view.shape, strict=True)
        claims += [(layout.offset, view.offset), *((claim, real) for claim, real, n in strides if n > 1)]
    if any(claim not in (DYNAMIC, real) for claim, real in claims):
        raise Fault(f"{op}: {type} has offset {view.offset}, shape {view.shape}, strides {view.strides}")


class Machine:
    def __init__(self):
        self.outcome = Outcome()
        self.live = []
        self.groups = {}
        self.globals = {}
        self.points = []

    def block(self, block, args, env):
        """Run a block, and return its terminator's operands."""
        env.update(zip(block.args, args, strict=True))
        for op in block.ops:
            if op.name.endswith(("yield", "return", "terminator", ".condition", "scf.reduce", "in_parallel")):
                return [env[value] for value in op.operands]
            self.step(op, env)
        return []

    def step(self, op, env):
        if op.name not in HANDLERS:
            raise NotImplementedError(f"the memref machine has no {op.name}")
        results = HANDLERS[op.name](self, Frame(op, env))
        results = results if isinstance(results, list) else [results] * len(op.results)
        for value, result in zip(op.results, results, strict=True):
            if isinstance(value.type, MemRefType):
                check_type(result, value.type, op)
            env[value] = result


class Frame:
    """One op, with the values of its operands."""

    def __init__(self, op, env):
        self.op, self.env = op, env
        self.args = [env[value] for value in op.operands]

    def group(self, name):
        return [self.env[value] for value in self.op.group(name)]

    def mixed(self, name):
        return [entry if isinstance(entry, int) else self.env[entry] for entry in self.op.mixed(name)]

    def data(self, value):
        if not isinstance(value, View):
            return value
        if value.storage.freed:
            raise Fault(f"use after free: {self.op} uses the buffer of {value.storage.op}")
        return value.array

    def index(self, view, indices):
        if not all(0 <= i < n for i, n in zip(indices, view.shape, strict=True)):
            raise Fault(f"out of bounds: {self.op} reaches {indices} in {view.shape}")
        return tuple(indices)


@handles("arith.constant")
def _(machine, f):
    value, type = f.op.attr("value"), f.op.result.type
    if isinstance(value, tuple) and len(value) > 1:
        value = np.reshape(value, type.shape)
    return typed(value, type)


@handles(" ".join(f"arith.{name}{kind}" for name in ARITHMETIC for kind in "if"))
def _(machine, f):
    type = f.op.result.type
    dtype = dtype_of(getattr(type, "element", type))
    with np.errstate(over="ignore"):
        return typed(ARITHMETIC[f.op.name[6:-1]](*(np.asarray(a, dtype) for a in f.args)), type)


@handles("arith.index_cast arith.extsi arith.trunci arith.sitofp vector.broadcast")
def _(machine, f):
    return typed(f.args[0], f.op.result.type)


@handles("arith.cmpi")
def _(machine, f):
    return bool(PREDICATES[f.op.attr("predicate")](*f.args))


@handles("arith.select")
def _(machine, f):
    return f.args[1] if f.args[0] else f.args[2]


@handles("affine.apply affine.min")
def _(machine, f):
    return min(f.op.attributes["map"].apply(f.args))


@handles("cf.assert")
def _(machine, f):
    if not f.args[0]:
        raise Fault(f.op.attr("msg"))


@handles("gpu.barrier air.wait_all")
def _(machine, f):
    return None


@handles("ub.poison")
def _(machine, f):
    return typed(GARBAGE, f.op.result.type)


@handles("func.call")
def _(machine, f):
    return machine.block(lookup(f.op, f.op.attr("callee")).body, f.args, {})


@handles("scf.if")
def _(machine, f):
    return machine.block(f.op.blocks[0 if f.args[0] else 1], [], f.env)


@handles("affine.if")
def _(machine, f):
    return machine.block(f.op.blocks[0 if f.op.attributes["condition"].condition(f.args) else 1], [], f.env)


@handles("scf.index_switch")
def _(machine, f):
    cases = list(f.op.attr("cases"))
    return machine.block(f.op.blocks[cases.index(f.args[0]) + 1 if f.args[0] in cases else 0], [], f.env)


@handles("scf.execute_region")
def _(machine, f):
    return machine.block(f.op.body, [], f.env)


@handles("air.execute")
def _(machine, f):
    return [None, *machine.block(f.op.body, [], f.env)]


@handles("scf.for affine.for")
def _(machine, f):
    if f.op.name == "scf.for":
        trips, carried = range(*f.args[:3]), f.args[3:]
    else:
        lower, upper = (f.op.attributes[f"{end}BoundMap"].apply(f.group(end)) for end in ("lower", "upper"))
        trips, carried = range(max(lower), min(upper), f.op.attr("step")), f.group("inits")
    for i in trips:
        carried = machine.block(f.op.body, [i, *carried], f.env)
    return carried


@handles("scf.while")
def _(machine, f):
    carried = f.args
    while True:
        again, *carried = machine.block(f.op.blocks[0], carried, f.env)
        if not again:
            return carried
        carried = machine.block(f.op.blocks[1], carried, f.env)


@handles("scf.parallel scf.forall")
def _(machine, f):
    if f.op.name == "scf.parallel":
        bounds = map(f.group, ("lower", "upper", "steps"))
    else:
        bounds = map(f.mixed, ("lowerBound", "upperBound", "step"))
    for point in itertools.product(*map(range, *bounds)):
        machine.block(f.op.body, point, f.env)


@handles("air.launch air.segment air.herd")
def _(machine, f):
    sizes = f.group("sizes")
    for point in np.ndindex(*sizes):
        machine.block(f.op.body, [*point, *sizes, *f.group("operands")], {})


@handles("air.dma_memcpy_nd")
def _(machine, f):
    def addresses(side):
        (view,), sizes, strides = f.group(side), f.mixed(f"{side}_sizes"), f.mixed(f"{side}_strides")
        f.data(view)
        if not sizes:
            return view.array
        offsets = reversed(f.mixed(f"{side}_offsets"))
        offset = view.offset + sum(map(operator.mul, offsets, reversed(strides)))
        return View(view.storage, offset, tuple(sizes), tuple(strides)).array

    target = addresses("dst")
    target[...] = addresses("src").reshape(target.shape)


@handles("memref.alloc memref.alloca gpu.alloc")
def _(machine, f):
    type, sizes = f.op.result.type, iter(f.args)
    shape = [next(sizes) if size == DYNAMIC else size for size in type.shape]
    dtype = dtype_of(type.element)
    size_bytes = math.prod(shape) * dtype.itemsize
    group = f.op.attr("herdsim.address_group")
    if group is None:
        raw = np.empty(size_bytes, np.uint8)
    else:
        raw = machine.groups.setdefault(group, np.empty(1 << 16, np.uint8))[:size_bytes]
        if any(storage.op.attr("herdsim.address_group") == group for storage in machine.live):
            raise Fault(f"{f.op} takes an address that is in use")
    raw[...] = GARBAGE
    storage = Storage(raw.view(dtype))
    if f.op.name != "memref.alloca":
        storage.op = f.op
        machine.live.append(storage)
        machine.outcome.allocations += 1
        live_bytes = sum(other.data.nbytes for other in machine.live)
        machine.outcome.peak_bytes = max(machine.outcome.peak_bytes, live_bytes)
    return View.whole(storage, shape)


@handles("memref.dealloc gpu.dealloc")
def _(machine, f):
    view = f.args[0]
    storage = view.storage
    if storage.op is None:
        raise Fault(f"{f.op} frees a buffer that the program did not allocate")
    if storage.freed:
        raise Fault(f"double free: {f.op} frees the buffer of {storage.op}")
    if storage.op.name.split(".")[0] != f.op.name.split(".")[0]:
        raise Fault(f"{f.op} is the wrong way to free the buffer of {storage.op}")
    if view.shape and (view.offset or math.prod(view.shape) != storage.data.size):
        raise Fault(f"{f.op} frees part of a buffer")
    storage.freed = True
    machine.live.remove(storage)


@handles("memref.get_global")
def _(machine, f):
    name, type = f.op.attr("name"), f.op.result.type
    values = lookup(f.op, name).attr("initial_value")
    data = np.resize(values if isinstance(values, tuple) else 0, type.size).astype(dtype_of(type.element))
    data.flags.writeable = "constant" not in lookup(f.op, name).attributes
    return View.whole(machine.globals.setdefault(name, Storage(data)), type.shape)


@handles("memref.load")
def _(machine, f):
    return f.data(f.args[0])[f.index(f.args[0], f.args[1:])].item()


@handles("memref.store")
def _(machine, f):
    f.data(f.args[1])[f.index(f.args[1], f.args[2:])] = f.args[0]


@handles("memref.copy linalg.copy")
def _(machine, f):
    source, target = map(f.data, f.args)
    if source.shape != target.shape:
        raise Fault(f"{f.op} copies {source.shape} to {target.shape}")
    machine.outcome.copies += 1
    # Element by element, so that a copy between overlapping views goes as wrong as it would on a core.
    for point in np.ndindex(source.shape):
        target[point] = source[point]


@handles("memref.dim")
def _(machine, f):
    return f.args[0].shape[f.args[1]]


@handles("memref.cast memref.memory_space_cast")
def _(machine, f):
    return f.args[0]


@handles("memref.extract_strided_metadata")
def _(machine, f):
    view = f.args[0]
    return [View(view.storage, 0, (), ()), view.offset, *view.shape, *view.strides]


@handles("memref.reinterpret_cast")
def _(machine, f):
    return View(f.args[0].storage, *f.mixed("offsets"), tuple(f.mixed("sizes")), tuple(f.mixed("strides")))


@handles("memref.subview")
def _(machine, f):
    view, offsets, sizes, steps = f.args[0], *map(f.mixed, ("offsets", "sizes", "strides"))
    if 0 not in sizes:
        f.index(view, offsets)
        f.index(view, [o + (n - 1) * step for o, n, step in zip(offsets, sizes, steps, strict=True)])
    offset = view.offset + sum(map(operator.mul, offsets, view.strides))
    dims = list(zip(f.op.attr("static_sizes"), sizes, map(operator.mul, steps, view.strides), strict=True))
    kept = []
    for size in f.op.result.type.shape:
        while dims[0][0] == 1 != size:
            dims.pop(0)
        kept.append(dims.pop(0))
    return View(view.storage, offset, tuple(d[1] for d in kept), tuple(d[2] for d in kept))


@handles("memref.collapse_shape memref.expand_shape")
def _(machine, f):
    view = f.args[0]
    if f.op.name == "memref.collapse_shape":
        shape = [math.prod(view.shape[i] for i in dims) for dims in f.op.attr("reassociation")]
    else:
        sizes = iter(f.args[1:])
        shape = [next(sizes) if size == DYNAMIC else size for size in f.op.result.type.shape]
    array = view.array.reshape(shape)
    if array.size and not np.shares_memory(array, view.storage.data):
        raise Fault(f"{f.op} reshapes a view that is not contiguous")
    return View(view.storage, view.offset, tuple(shape), tuple(s // array.itemsize for s in array.strides))


@handles("linalg.fill")
def _(machine, f):
    f.data(f.args[1])[...] = f.args[0]


@handles("linalg.add linalg.sub linalg.mul linalg.min linalg.max linalg.map")
def _(machine, f):
    *inputs, output = map(f.data, f.args)
    for point in np.ndindex(output.shape):
        elements = [array[point] for array in inputs]
        if f.op.blocks:
            elements = [element.item() for element in (*elements, output[point])]
            (output[point],) = machine.block(f.op.body, elements[: len(f.op.body.args)], f.env)
        else:
            with np.errstate(over="ignore"):
                output[point] = ARITHMETIC[f.op.name[7:]](*elements)


@handles("linalg.matmul")
def _(machine, f):
    left, right, output = map(f.data, f.args)
    with np.errstate(over="ignore"):
        for i, j, k in np.ndindex(*output.shape, len(right)):
            output[i, j] += left[i, k] * right[k, j]


@handles("linalg.transpose")
def _(machine, f):
    source, target = map(f.data, f.args)
    for point in np.ndindex(target.shape):
        target[point] = source.transpose(f.op.attr("permutation"))[point]


@handles("linalg.generic")
def _(machine, f):
    operands = [np.asarray(f.data(arg)) for arg in f.args]
    maps = f.op.attributes["indexing_maps"]
    extents = {
        e: n for m, a in zip(maps, operands, strict=True) for e, n in zip(m.results, a.shape, strict=True)
    }
    for point in np.ndindex(*(extents[f"d{i}"] for i in range(maps[0].dims))):
        places = [(array, m.apply(point)) for array, m in zip(operands, maps, strict=True)]
        machine.points.append(point)
        yielded = machine.block(f.op.body, [array[at].item() for array, at in places], f.env)
        machine.points.pop()
        for (array, at), value in zip(places[-len(yielded) :], yielded, strict=True):
            array[at] = value


@handles("linalg.index")
def _(machine, f):
    return machine.points[-1][f.op.attr("dim")]


def lanes(f, shape):
    """Each lane of a vector transfer that is in bounds and not masked, with its place in the buffer."""
    (view,), mask = f.group("base"), f.group("mask")
    for lane in np.ndindex(shape):
        place = f.group("indices")
        for result, step in zip(f.op.attributes["permutation_map"].results, lane, strict=True):
            if isinstance(result, str):
                place[int(result[1:])] += step
        if all(map(operator.lt, place, view.shape)) and (not mask or mask[0][lane]):
            yield lane, f.index(view, place)


@handles("vector.transfer_read")
def _(machine, f):
    array, vector = f.data(f.args[0]), typed(*f.group("padding"), f.op.result.type)
    for lane, place in lanes(f, vector.shape):
        vector[lane] = array[place]
    return vector


@handles("vector.transfer_write")
def _(machine, f):
    vector, array = f.args[0], f.data(f.args[1])
    for lane, place in lanes(f, vector.shape):
        array[place] = vector[lane]
