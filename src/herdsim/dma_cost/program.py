"""Writes the AIR program for a request: a channel for each transfer, and a buffer for each of its ends."""

from herdsim.dma_cost.request import SIDES, Request
from herdsim.simulator.device.model import Device
from herdsim.simulator.program import dtypes

_SPACES = {"L3": "", "L2": ", 1", "L1": ", 2"}
# A multiple of each preset's stream width, so that cutting a transfer here adds no cycle.
_GRAIN_BYTES = 64


def _piece(request: Request, level: str, device: Device) -> int:
    """The elements in the contiguous end's buffer. On the chip, a long stream goes through it piece by piece."""
    if level == "L3":
        return request.elements
    limits = device.core_tile if level == "L1" else device.memtile
    room = min(limits.memory_bytes // (2 if level == "L1" else 32), limits.max_length * limits.word_bytes)
    room = max(_GRAIN_BYTES, room - room % _GRAIN_BYTES)
    return min(request.elements, room // dtypes.itemsize(request.dtype))


def _end(request: Request, device: Device, side: str, name: str, channel: str) -> tuple[str, list[str]]:
    """The type of one end's buffer, and the ops that send or receive it."""
    level = request.level(side)
    op = f"air.channel.{'put' if side == 'source' else 'get'} {channel}"
    if side == request.side:
        memref = f"memref<{request.memref}{_SPACES[level]}>"
        pattern = f"{list(request.offsets)} {list(request.sizes)} {list(request.strides)}"
        before, after = (", ".join(map(str, pad)) for pad in (request.pad_before, request.pad_after))
        padding = f"{{pad_before = array<i32: {before}>, pad_after = array<i32: {after}>}}"
        padded = any(request.pad_before + request.pad_after)
        return memref, [f"{op} ({name}{pattern}) {padding if padded else ''} : ({memref})"]
    piece = _piece(request, level, device)
    memref = f"memref<{piece}x{request.dtype}{_SPACES[level]}>"
    trips, rest = divmod(request.elements, piece)
    ops = [f"{op} ({name}[] [] []) : ({memref})"]
    if trips > 1:
        ops = [f"affine.for {name}_trip = 0 to {trips} {{", *ops, "}"]
    return memref, ops + [f"{op} ({name}[0] [{rest}] [1]) : ({memref})"] * bool(rest)


def write_program(request: Request, device: Device) -> str:
    declarations, arguments, body = [], {}, []
    for number in range(request.channels):
        wide = f" {{broadcast_shape = [{request.broadcast}]}}" * (request.broadcast > 1)
        declarations.append(f"air.channel @stream{number} [1]{wide}")
        for side, index in [(SIDES[0], 0), *((SIDES[1], i) for i in range(request.broadcast))]:
            serial = number if side == "source" else number * request.broadcast + index
            name, level = f"%{side}{serial or ''}", request.level(side)
            memref, ops = _end(
                request, device, side, name + "_" * (level == "L3"), f"@stream{number}[{name}_index]"
            )
            ops.insert(0, f"{name}_index = arith.constant {index} : index")
            if level == "L3":
                arguments[name] = memref
            else:
                ops.insert(0, f"{name} = memref.alloc() : {memref}")
            if level == "L1":
                ops = [f"air.herd @{name[1:]} tile (%x, %y) in (%columns=%one, %rows=%one) {{", *ops, "}"]
            body += ops

    def passing(inner: str, outer: str) -> str:
        pairs = ", ".join(f"{name}{inner}={name}{outer}" for name in arguments)
        return f"args({pairs}) : {', '.join(arguments.values())}" if arguments else ""

    return "\n".join(
        [
            *declarations,
            f"func.func @dma({', '.join(f'{name}: {memref}' for name, memref in arguments.items())}) {{",
            f"air.launch () in () {passing('_launch', '')} {{",
            f"air.segment @segment {passing('_', '_launch')} {{",
            "%one = arith.constant 1 : index",
            *body,
            "}\n}\nreturn\n}\n",
        ]
    )
