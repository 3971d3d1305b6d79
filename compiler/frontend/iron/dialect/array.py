"""The builders of a device, and of what stands on its tiles: cores, buffers, locks and the flows between them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from herdsim.compiler.frontend.builders.attributes import wrap_attribute
from herdsim.compiler.frontend.builders.errors import as_int, is_integer, misuse
from herdsim.compiler.frontend.builders.structure import Operation, OperationBase, as_value
from herdsim.compiler.frontend.builders.types import wrap_type
from herdsim.compiler.frontend.iron.calls import accepts, listed
from herdsim.compiler.frontend.iron.design import DeviceBody, build, enclosing, inside
from herdsim.compiler.frontend.iron.dialect.enums import (
    AIEDevice,
    AIETileType,
    DMAChannelDir,
    LockAction,
    WireBundle,
    name_in,
)
from herdsim.compiler.frontend.iron.functions import call_body
from herdsim.compiler.frontend.iron.types import initial_contents, ir_type, memref_type
from herdsim.compiler.frontend.iron.values import MemRefValue
from herdsim.compiler.frontend.source import assigned_name
from herdsim.compiler.ir import ops as ir
from herdsim.compiler.ir import types
from herdsim.compiler.ir.attributes import Symbol

Decorator = Callable[[Callable[..., Any]], Any]


class Built(OperationBase):
    """An op of these dialects, whose attributes can be read by name."""

    def __getattr__(self, name: str) -> Any:
        attribute = vars(self)["op"].attributes.get(name) if "op" in vars(self) else None
        return super().__getattr__(name) if attribute is None else wrap_attribute(attribute)


def optional_int(given: Any, what: str) -> int | None:
    return None if given is None else as_int(given, what, 0)


def symbol_of(given: Any, what: str) -> Symbol:
    """A reference to a fifo, a buffer or an allocation, from its name or from what its builder gave."""
    if isinstance(given, str):
        return Symbol(given)
    op = given.ir.op if isinstance(given, MemRefValue) else getattr(given, "op", None)
    op = getattr(op, "op", op)
    if not isinstance(op, ir.Op) or "sym_name" not in op.attributes:
        raise misuse(f"{what} must be a name, or something that has one")
    return Symbol(op.attr("sym_name"))


def with_word(given: Any, what: str) -> tuple[list[Any], int | None]:
    """The operands and the attribute for a number that may be known only at run time."""
    return ([], as_int(given, what)) if is_integer(given) else ([as_value(given, what)], None)


@accepts()
def end() -> Any:
    return Operation.of(build("aie.end"))


@accepts()
def device(device: Any, sym_name: str | None = None) -> Decorator:
    """Decorate the function that builds a design."""
    chosen = device.resolve() if hasattr(device, "resolve") else device
    attributes = {"device": name_in(AIEDevice, chosen, "the device"), "sym_name": sym_name}
    op = build("aie.device", attributes=attributes, blocks=1)

    def fill(body: Callable[..., Any]) -> Any:
        with DeviceBody(op), inside(op.body):
            call_body(body, (), "a device", "its function takes no parameters")
        _adopt_plain_sequence(op)
        _drop_placeholder_globals(op)
        return Built.of(op)

    return fill


def _adopt_plain_sequence(device: ir.Op) -> None:
    """Until late 2024 the runtime sequence was an ordinary function, which held the shims' transfers."""
    for op in list(device.body.ops):
        if op.name == "func.func" and any(inner.name.startswith("aiex.") for inner in op.walk()):
            op.body.ops[-1].detach()
            name = {"sym_name": op.attr("sym_name")}
            op.insert_before(ir.Op("aie.runtime_sequence", (), (), name, op.blocks, op.location))
            op.detach()


def _drop_placeholder_globals(device: ir.Op) -> None:
    """Until late 2025 each allocation of a shim needed a global of the same name, which stood for nothing."""
    allocated = {op.attr("sym_name") for op in device.body.ops if op.name == "aie.shim_dma_allocation"}
    for op in list(device.body.ops):
        if op.name == "memref.global" and op.attr("sym_name") in allocated:
            op.detach()


class TileOp(Built):
    """A tile. Its kind is that of an NPU's row, or else the one that a logical tile states."""

    def _kind(self) -> str:
        by_row = {0: "ShimNOCTile", 1: "MemTile"}
        return self.op.attr("tile_type") or by_row.get(self.op.attr("row"), "CoreTile")

    def is_core_tile(self) -> bool:
        return self._kind() == "CoreTile"

    def is_mem_tile(self) -> bool:
        return self._kind() == "MemTile"

    def is_shim_tile(self) -> bool:
        return self._kind().startswith("Shim")


@accepts(ignored="allocation_scheme")
def tile(col: int, row: int) -> TileOp:
    place = {"col": as_int(col, "a tile's column", 0), "row": as_int(row, "a tile's row", 0)}
    return TileOp.of(build("aie.tile", (), [types.INDEX], place))


@accepts(ignored="allocation_scheme")
def logical_tile(tile_type: Any, *, col: int | None = None, row: int | None = None) -> TileOp:
    attributes = {
        "tile_type": name_in(AIETileType, tile_type, "`tile_type`"),
        "col": optional_int(col, "a tile's column"),
        "row": optional_int(row, "a tile's row"),
    }
    return TileOp.of(build("aie.logical_tile", (), [types.INDEX], attributes))


@accepts(ignored="dynamic_objfifo_lowering data_size")
def core(tile: Any, link_with: Any = None, stack_size: int | None = None) -> Decorator:
    """Decorate the function that a core runs, once."""
    attributes = {
        "link_with": None if link_with is None else str(link_with),
        "stack_size": optional_int(stack_size, "`stack_size`"),
    }
    op = build("aie.core", [as_value(tile, "the tile of a core")], [types.INDEX], attributes, blocks=1)

    def fill(body: Callable[..., Any]) -> Any:
        op.result.name = getattr(body, "__name__", "")
        with inside(op.body):
            call_body(body, (), "a core", "its function takes no parameters")
            if not (op.body.ops and op.body.ops[-1].name == "aie.end"):
                end()
        return Built.of(op)

    return fill


class buffer(MemRefValue):
    """A buffer in the memory of a tile. With `use_write_rtp`, the runtime sequence may assign to its elements."""

    @accepts()
    def __init__(
        self,
        tile: Any,
        datatype: Any,
        name: str | None = None,
        address: int | None = None,
        initial_value: Any = None,
        use_write_rtp: bool = False,
        mem_bank: int | None = None,
    ) -> None:
        held = memref_type(datatype, "the type of a buffer")
        if name is None and use_write_rtp:
            name = DeviceBody.around("a buffer").claim(assigned_name() or "parameters", None)
        attributes = {
            "sym_name": name,
            "address": optional_int(address, "`address`"),
            "mem_bank": optional_int(mem_bank, "`mem_bank`"),
            "initial_value": None if initial_value is None else initial_contents(initial_value, held),
        }
        super().__init__(
            build("aie.buffer", [as_value(tile, "the tile of a buffer")], [held], attributes).result
        )
        self.ir.name = name or assigned_name()
        self.use_write_rtp = use_write_rtp

    def get_name(self, *_: object, **__: object) -> str:
        return self.ir.name

    def __setitem__(self, given: Any, source: Any) -> None:
        if enclosing("aie.runtime_sequence") is None:
            super().__setitem__(given, source)
        elif self.use_write_rtp:
            npu_rtp_write(self, given, source)
        else:
            hint = "make the buffer with use_write_rtp=True"
            raise misuse(
                f"the runtime sequence assigns to `{self.ir.name}`, which only cores can reach", hint
            )


@accepts()
def shaped_buffer(
    tile: Any, shape: Any, datatype: Any, name: str | None = None, initial_value: Any = None
) -> buffer:
    """`Buffer`, as the dialect spelled it in 2024."""
    held = types.MemRefType(tuple(shape), ir_type(datatype, "the element type of a buffer"))
    return buffer(tile, wrap_type(held), name, initial_value=initial_value)


@accepts()
def npu_rtp_write(buffer: Any, index: int, value: Any) -> None:
    operands, word = with_word(value, "a run-time parameter")
    position = as_int(index, "the index of a run-time parameter", 0)
    attributes = {"buffer": symbol_of(buffer, "`buffer`"), "index": position, "value": word}
    build("aiex.npu.rtp_write", operands, (), attributes)


@accepts(ignored="annot", lockID="lock_id")
def lock(tile: Any, lock_id: int | None = None, init: int | None = None, sym_name: Any = None) -> Built:
    attributes = {
        "lockID": optional_int(lock_id, "`lock_id`"),
        "init": optional_int(init, "`init`"),
        "sym_name": sym_name or None,
    }
    op = build("aie.lock", [as_value(tile, "the tile of a lock")], [types.INDEX], attributes)
    op.result.name = sym_name or assigned_name()
    return Built.of(op)


@accepts()
def use_lock(lock: Any, action: Any, value: Any = None, *, acq_en: bool | None = None) -> None:
    if acq_en is False:  # A descriptor that is told not to acquire only has to name a lock.
        return
    operands, word = with_word(1 if value is None else value, "the value of a lock")
    attributes = {"action": name_in(LockAction, action, "`action`"), "value": word}
    build("aie.use_lock", [as_value(lock, "the lock"), *operands], (), attributes)


def _port(prefix: str, bundle: Any, channel: Any) -> dict[str, Any]:
    return {
        f"{prefix}bundle": name_in(WireBundle, WireBundle.DMA if bundle is None else bundle, "a port"),
        f"{prefix}channel": as_int(channel or 0, "a channel", 0),
    }


@accepts()
def flow(
    source: Any,
    source_bundle: Any = None,
    source_channel: int | None = None,
    dest: Any = None,
    dest_bundle: Any = None,
    dest_channel: int | None = None,
) -> Built:
    tiles = [as_value(source, "the source of a flow"), as_value(dest, "the destination of a flow")]
    ports = _port("source_", source_bundle, source_channel) | _port("dest_", dest_bundle, dest_channel)
    return Built.of(build("aie.flow", tiles, (), ports))


@accepts(dests="dest")
def packetflow(
    pkt_id: int,
    source: Any,
    source_port: Any,
    source_channel: int,
    dest: Any,
    dest_port: Any = None,
    dest_channel: int | None = None,
    keep_pkt_header: bool | None = None,
) -> Built:
    """`dest` is one tile, or else dictionaries with the keys `dest`, `port` and `channel`."""
    if isinstance(dest, dict | list):
        receivers = listed(dest)
        keep_pkt_header = keep_pkt_header or dest_port  # This spelling has it in the sixth place.
    else:
        receivers = [{"dest": dest, "port": dest_port, "channel": dest_channel}]
    attributes = {"ID": as_int(pkt_id, "`pkt_id`", 0), "keep_pkt_header": bool(keep_pkt_header) or None}
    op = build("aie.packet_flow", attributes=attributes, blocks=1)
    with inside(op.body):
        build("aie.packet_source", [as_value(source, "`source`")], (), _port("", source_port, source_channel))
        for one in receivers:
            build(
                "aie.packet_dest",
                [as_value(one["dest"], "`dest`")],
                (),
                _port("", one["port"], one["channel"]),
            )
        end()
    return Built.of(op)


@accepts()
def cascade_flow(source_tile: Any, dest_tile: Any) -> Built:
    tiles = [as_value(source_tile, "`source_tile`"), as_value(dest_tile, "`dest_tile`")]
    return Built.of(build("aie.cascade_flow", tiles))


@accepts(ignored="plio")
def shim_dma_allocation(sym_name: Any, *place: Any) -> Built:
    """Names a shim's channel: `(name, tile, direction, channel)`, or `(name, direction, channel, column)`."""
    if len(place) != 3:
        raise misuse("shim_dma_allocation takes a name, a tile, a direction and a channel")
    shim, direction, channel = (tile(place[2], 0), *place[:2]) if is_integer(place[0]) else place
    name = symbol_of(sym_name, "the name of an allocation").name
    attributes = {
        "sym_name": name,
        "channel_dir": name_in(DMAChannelDir, direction, "the direction"),
        "channel_index": as_int(channel, "the channel", 0),
    }
    return Built.of(build("aie.shim_dma_allocation", [as_value(shim, "the tile")], (), attributes))


@accepts()
def event(val: int) -> None:
    build("aie.event", attributes={"val": as_int(val, "an event", 0)})
