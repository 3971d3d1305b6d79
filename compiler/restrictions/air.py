"""What MLIR-AIR's verifiers, and the passes that aircc runs, reject in the ops of AIR.

The rules are facts of upstream's AIRDialect.cpp, AIRDependency.cpp, AIRToAIEPass.cpp and AIRToAIESchedulingUtils.cpp.
Those that need cores or addresses are in mapping/reach.py and mapping/host_side.py.
"""

import math
from collections.abc import Callable, Iterator

from herdsim.compiler.ir import effects
from herdsim.compiler.ir.dialects.air import Respelt
from herdsim.compiler.ir.ops import Op, Value, constant_of, lookup, trip_count
from herdsim.compiler.ir.types import L1, L2, L3, MemRefType, StridedLayout
from herdsim.compiler.restrictions import broken_rules, reachable
from herdsim.compiler.restrictions.core import check_cores
from herdsim.compiler.restrictions.rule import AIE2, BF16_EMULATION, Rule, Target
from herdsim.compiler.toolchain import REFERENCE
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.program import dtypes

_PUT, _GET = "air.channel.put", "air.channel.get"
_ENDS = f"{_PUT} {_GET}"
_HIERARCHY = ("air.launch", "air.segment", "air.herd")
_LOADS_AND_STORES = (
    "memref.load memref.store affine.load affine.store vector.load vector.store "
    "vector.transfer_read vector.transfer_write"
)
_PACKET_IDS = range(32)


def check_air(module: Op, function: Op, device: Device) -> Iterator[Diagnostic]:
    """Warnings on a function as it is written. The devices of air-runner stand for no chip, and have no rules."""
    if not device.free_placement:
        target, ops = Target(device, BF16_EMULATION in module.attributes), reachable(function)
        yield from broken_rules(AIR_RULES, ops, target)
        yield from check_cores(ops, target)


def _outer(value: Value) -> Value:
    """The value itself, or the operand that a launch, segment or herd has taken it from."""
    while value.op is None and (scope := value.block and value.block.parent) and scope.name in _HIERARCHY:
        given = dict(zip(reversed(scope.body.args), reversed(scope.group("operands")), strict=False))
        if value not in given:
            break
        value = given[value]
    return value


def _origin(memref: Value) -> str:
    """The name of the op that makes the buffer under a memref, or nothing for an argument."""
    while (op := _outer(memref).op) is not None and (source := effects.view_source(op)) is not None:
        memref = source
    return op.name if op else ""


def _memref(op: Op) -> Value:
    return (effects.reads(op) or effects.writes(op))[0]


def _space(value: Value) -> object:
    """The memory space, or None for a tensor."""
    return getattr(value.type, "space", None)


def _channel(op: Op) -> Op:
    declaration = lookup(op, op.attr("chan_name"))
    return declaration or op


def _kind(op: Op) -> str:
    return _channel(op).attr("channel_type", "npu_dma_stream").removeprefix("npu_")


def _is_counter(index: Value) -> bool:
    loop = index.block.parent if index.op is None and index.block else None
    return loop is not None and loop.name == "scf.for" and index is loop.body.args[0]


def _ingredients(*values: Value) -> list[Value]:
    """The values, and all that arithmetic works them out from."""
    found = list(values)
    for value in found:
        if value.op and value.op.dialect in ("arith", "affine"):
            found += [operand for operand in value.op.operands if operand not in found]
    return found


def _is_loaded(value: Value) -> bool:
    """Whether a number is worked out from something in memory."""
    return any(v.op and v.op.name in ("memref.load", "affine.load") for v in _ingredients(value))


def _varies(value: Value, loop: Op) -> bool:
    """Whether a number may change from one trip of a loop to the next."""
    sources = (v for v in _ingredients(value) if not (v.op and v.op.dialect in ("arith", "affine")))
    return any(v.block is loop.body or (v.op and loop in v.op.ancestors()) for v in sources)


def _refills_ahead_of_a_herd(op: Op, _: Target) -> bool:
    """A loop that does nothing else with an L2 buffer brings other data to the same place on each trip."""
    buffer, segment, loop = _outer(op.group("dst")[0]), op.enclosing("air.segment"), op.enclosing("scf.for")
    if not segment or not loop or _space(buffer) != L2 or trip_count(loop) in (0, 1):
        return False
    moves = [any(_varies(v, loop) for v in op.group(f"{side}_offsets")) for side in ("src", "dst")]
    if moves != [True, False]:
        return False
    others = [user for user in segment.walk() if user is not op and buffer in map(_outer, user.operands)]
    return set(loop.walk()).isdisjoint(others) and any(
        user.name == "air.herd" and user not in op.ancestors() for user in others
    )


def _allocates_too_far_out(op: Op, _: Target) -> bool:
    too_far = (L3, L2) if op.enclosing("air.herd") else (L3,) if op.enclosing("air.segment") else ()
    return _space(op.result) in too_far


def _reaches_outer_global(op: Op, _: Target) -> bool:
    """A core's access to any other buffer outside L1 is a `scope` warning already."""
    memref = _memref(op)
    outside = _space(memref) in (L3, L2) and op.enclosing("air.herd") is not None
    return outside and _origin(memref) == "memref.get_global"


def _has_bad_packet_ids(op: Op, _: Target) -> bool:
    ids = op.attr("packet_ids")
    valid = (
        isinstance(ids, tuple | list) and all(id in _PACKET_IDS for id in ids) and len(set(ids)) == len(ids)
    )
    return ids is not None and not (valid and op.attr("channel_type", "").endswith("dma_packet"))


def _is_outside(number: object, count: int) -> bool:
    return isinstance(number, int) and not 0 <= number < count


def _is_strided_cascade(op: Op, target: Target) -> bool:
    """A transfer of more than one cascade word is cut up as if its memref were row-major."""
    type = _memref(op).type
    if (
        _kind(op) != "cascade"
        or not isinstance(type, MemRefType)
        or not isinstance(type.layout, StridedLayout)
    ):
        return False
    size_bytes = math.prod(type.shape) * dtypes.itemsize(str(type.element))
    is_identity = (type.layout.strides, type.layout.offset) == ((1,), 0)
    return not is_identity and size_bytes > target.device.streams.cascade_bytes_per_cycle


def _rejects(ops: str, is_broken: Callable[[Op, Target], object], what: str, hint: str) -> Rule:
    return Rule(ops, is_broken, f"{REFERENCE} rejects {what}", hint)


AIR_RULES = (
    _rejects(
        _ENDS,
        lambda op, _: any(map(_is_counter, op.group("indices"))),
        "the variable of an scf.for as the index of a channel",
        "use scf.forall or scf.parallel, or unroll the loop: each index is a stream of its own",
    ),
    Rule(
        _ENDS,
        lambda op, _: op.enclosing("air.herd") and any(map(_is_loaded, op.group("indices"))),
        f"{REFERENCE} drops an {{op}} whose channel index depends on data, because routes are fixed",
        "branch on the data, and give each arm a constant index",
    ),
    _rejects(
        "memref.alloc",
        _allocates_too_far_out,
        "an allocation in L3 inside a segment, or outside L1 inside a herd",
        "allocate it further out and pass it in, or give it a nearer memory space",
    ),
    _rejects(
        _LOADS_AND_STORES,
        _reaches_outer_global,
        "{op} in a herd on a global that is not in L1",
        "give the global the memory space 2",
    ),
    _rejects(
        "air.channel",
        lambda op, _: isinstance(op.attributes.get("channel_type"), Respelt),
        "a channel_type without its prefix npu_, which is how older versions spell it",
        'write "npu_dma_stream", "npu_dma_packet", "npu_cascade" or "npu_mmio"',
    ),
    _rejects(
        "air.channel",
        _has_bad_packet_ids,
        "these packet_ids",
        'give distinct ids from 0 to 31, on a channel of the type "npu_dma_packet"',
    ),
    _rejects(
        "air.channel",
        lambda op, target: _is_outside(op.attr("air.shim_col"), target.device.columns),
        "an air.shim_col that the device does not have",
        "count columns from 0",
    ),
    _rejects(
        "air.channel",
        lambda op, target: _is_outside(op.attr("air.tile_dma_channel"), target.device.core_tile.channels),
        "an air.tile_dma_channel that a core does not have",
        "count channels from 0",
    ),
    _rejects(
        _ENDS,
        lambda op, target: _is_outside(
            op.attr("air.memtile_dma_channel_min"), target.device.memtile.channels
        ),
        "an air.memtile_dma_channel_min that a memtile does not have",
        "count channels from 0",
    ),
    _rejects(
        _PUT,
        lambda op, _: (
            _kind(op) == "mmio" and (_space(_memref(op)) != L3 or _origin(_memref(op)) != "memref.get_global")
        ),
        "an mmio put of anything but a global in L3",
        "the data becomes the first contents of the core's buffer, so put a memref.get_global, or use a DMA channel",
    ),
    _rejects(
        _GET,
        lambda op, _: _kind(op) == "mmio" and _space(_memref(op)) != L1,
        "an mmio get into a buffer that is not in L1",
        "use a DMA channel",
    ),
    _rejects(
        _ENDS,
        lambda op, _: _kind(op) == "cascade" and _space(_memref(op)) != L1,
        "a cascade from or to a buffer that is not in L1",
        "a cascade joins two cores; use a DMA channel",
    ),
    _rejects(
        _ENDS,
        _is_strided_cascade,
        "a cascade of a memref that has a strided layout",
        "send a whole buffer, and not a subview",
    ),
    _rejects(
        _GET,
        lambda op, _: (
            _space(_memref(op)) == L3
            and math.prod(_channel(op).attr("broadcast_shape") or ())
            > math.prod(_channel(op).attr("size", ()))
        ),
        "a broadcast into L3",
        "give each copy a channel of its own",
    ),
    _rejects(
        "air.segment",
        lambda op, _: any(constant_of(_outer(size)) not in (None, 1) for size in op.group("sizes")[1:2]),
        "a segment that is unrolled in its second dimension",
        "copies of a segment stand side by side, so unroll only the first dimension",
    ),
    _rejects(
        "affine.for",
        lambda op, _: any(inner.dialect == "air" for inner in op.body.ops),
        "an affine.for around AIR's ops: its dependency pass knows only scf's loops",
        "use scf.for",
    )._replace(architectures=AIE2),
    Rule(
        "air.dma_memcpy_nd",
        _refills_ahead_of_a_herd,
        f"{REFERENCE} may hand each trip's data to the herd, by its locks. herdsim does not model that: "
        "it keeps program order, in which each trip overwrites the last before the herd reads it",
        "put the herd inside the loop, or hand the data over by a channel",
    ),
)
