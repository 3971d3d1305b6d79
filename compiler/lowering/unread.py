"""Refuses an op with an attribute that lowering has not read, since it might change what the op does.

Nothing has to be registered: while a function is lowered, each op's attributes note which of them are looked at. One
that is left has to be `harmless` in the op's record, or of a kind that is listed here, or a label: a name that means
nothing to the real compiler either.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from herdsim.compiler.ir.attributes import Symbol, Unit
from herdsim.compiler.ir.ops import Block, Op, lookup
from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, not_modelled

_HARMLESS_KINDS = {
    "promises and hints to LLVM, which a right program's values do not depend on": """
        alignment nontemporal fastmath overflowFlags isExact nonNeg no_inline loop_annotation""",
    "names, and how a symbol is linked": """
        sym_name sym_visibility arg_attrs res_attrs link_with link_with_mode stack_size""",
    "what MLIR-AIR's passes note for one another": """
        id affine_map affine_opt_label async_back async_front broadcast broadcastDims broadcast_pattern
        broadcast_set consumer dummyLaunch hoist hoist_alloc isolated memory_tag metadata metadataArray partition_key
        partitioning ping_pong producer resource_type segment_name segment_unroll_x segment_unroll_y size_x size_y
        split split_dim split_dim_offset split_dim_size split_dim_stride_factor unroll unrolled unrolled_iteration
        air.launch_end air.segment_end air.shrinkage air.symmetric air.launch_wave air.multi_iter_launch
        air.num_launch_iters air.needs_lock_reset air.coalesced_shim_feed""",
    "wishes about placement and scheduling, which the mapping follows only where it has that choice": """
        x_loc y_loc x_size y_size air.memtile_col air.no_split air.disable_ping_pong air.shim_col
        air.shim_dma_tile_sizes air.dedicated_dma_channel air.tile_dma_channel air.memtile_dma_channel_min
        air.no_chain_lock air.shared_resident_ring air.preserve_shim_dma_order air.runtime_hoist air.append_barrier
        air.await_appends""",
}
_HARMLESS = frozenset(name for names in _HARMLESS_KINDS.values() for name in names.split())
# An attribute with any other prefix is for a tool that is not on the way to the device.
_IRON_DIALECTS = ("aie", "aiex")
_DEVICE_DIALECTS = ("air", *_IRON_DIALECTS)
# What MLIR-AIR's passes take from any op, though no op defines it, and which changes the data that moves.
_MOVES_DATA = frozenset({"air.refeed_count", "air.src_writes_pkt_header", "air.actual_sizes"})


class _Watched(dict[str, Any]):
    """An op's attributes. `unread` has the names of those that nothing has asked for."""

    def __init__(self, attributes: dict[str, Any], unread: set[str]) -> None:
        super().__init__(attributes)
        self.unread = unread

    def __getitem__(self, name: str) -> Any:
        self.unread.discard(name)
        return super().__getitem__(name)

    def __contains__(self, name: Any) -> bool:
        self.unread.discard(name)
        return super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        return super().get(name, default)


def _matters(op: Op, name: str) -> bool:
    prefix, dot, _ = name.partition(".")
    return (
        name not in _HARMLESS and name not in op.record.harmless and (not dot or prefix in _DEVICE_DIALECTS)
    )


def _is_label(op: Op, name: str) -> bool:
    """Whether the real compiler would ignore it too, as it does what a transform script matches on.

    The records have all that MLIR and MLIR-AIR define. They may lack some of mlir-aie's, so on its ops a label is only
    a bare name with no value or a string.
    """
    if name in op.record.defined or name in _MOVES_DATA:
        return False
    is_plain = "." not in name and isinstance(op.attributes[name], Unit | str)
    return is_plain or op.dialect not in _IRON_DIALECTS


def _refusal(op: Op, name: str) -> HerdsimError:
    may_be_own = "." not in name and name not in op.record.defined
    hint = f"if it is only a note of your own, give it a prefix, as in my.{name}" if may_be_own else ""
    return not_modelled(f"{op.name} with the attribute {name}", op.location, hint)


def never_runs(block: Block) -> None:
    """Excuse the ops of a block that lowering leaves out."""
    for op in block.walk():
        if isinstance(op.attributes, _Watched):
            op.attributes.unread.clear()


@contextmanager
def attributes_kept(module: Op, ops: Iterable[Op]) -> Iterator[None]:
    """Around passes: an attribute that an op's record does not know may not vanish with the op."""
    strange = [
        (op, name)
        for op in ops
        for name in op.attributes
        if name not in op.record.defined and _matters(op, name) and not _is_label(op, name)
    ]
    yield
    left = {(op.location, name) for op in module.walk() for name in op.attributes} if strange else set()
    for op, name in strange:
        if (op.location, name) not in left:
            raise _refusal(op, name)


@contextmanager
def attributes_read(ops: Sequence[Op], notes: list[Diagnostic]) -> Iterator[None]:
    """Around the lowering of `ops`, and of the channels, globals and declarations that they name."""
    named = {value.name: op for op in ops for value in op.attributes.values() if isinstance(value, Symbol)}
    symbols = dict.fromkeys(lookup(user, name) for name, user in named.items())
    watched = []
    for op in dict.fromkeys((*ops, *filter(None, symbols))):
        if unread := {name for name in op.attributes if _matters(op, name)}:
            op.attributes = _Watched(op.attributes, unread)
            watched.append((op, unread, len(unread)))
    yield
    labels: dict[str, Op] = {}
    for op, unread, count in watched:
        is_unused = op in symbols and len(unread) == count  # Only code that never runs may have named it.
        for name in sorted(unread - op.record.defined if is_unused else unread):
            if not _is_label(op, name):
                raise _refusal(op, name)
            labels.setdefault(name, op)
    if labels:
        message = f"these attributes are taken as labels, which change nothing: {', '.join(labels)}"
        notes.append(Diagnostic("note", "label", message, next(iter(labels.values())).location))
