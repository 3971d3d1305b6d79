"""Encodes one transfer for the tile that does it: at compile time, or at run time if its sizes vary."""

from herdsim.simulator.device.model import Device, TileKind
from herdsim.simulator.diagnostics import error
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.descriptors import Chain, EncodingError, encode
from herdsim.simulator.program.model import Buffer, Transfer
from herdsim.simulator.program.patterns import Dims

_KINDS: dict[str, TileKind] = {"L1": "core", "L2": "memtile", "L3": "shim"}
_UNBOUNDED = dict.fromkeys(("dimensions", "max_wrap", "max_step", "max_length"), 1 << 40)
_NO_DMA = {**_UNBOUNDED, "word_bytes": 1, "alignment_bytes": 1}


def tile_kind(buffer: Buffer) -> TileKind:
    return _KINDS[buffer.level]


def encode_transfer(transfer: Transfer, buffer: Buffer, dims: Dims, device: Device) -> Chain:
    limits = device.limits(tile_kind(buffer))
    if transfer.routes and transfer.routes[0].port.kind != "dma":
        limits = limits.model_copy(update=_NO_DMA)
    try:
        return encode(dims, dtypes.itemsize(transfer.view.dtype), limits, transfer.padding)
    except EncodingError as problem:
        reason, way_out = problem.args
        message = (
            f"no {tile_kind(buffer)} descriptor can {'read' if transfer.put else 'write'} {buffer.name} with sizes "
            f"{[size for size, _ in dims]} and strides {[stride for _, stride in dims]} of {transfer.view.dtype}: "
            f"{reason}"
        )
        raise error("dma-limit", message, transfer.location, hint=way_out) from None
