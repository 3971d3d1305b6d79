"""The part of the array that an `aie.device` names, and which tile reaches whose memory."""

import re

from herdsim.compiler.ir.ops import Op
from herdsim.simulator.device.model import Device, Tile, TileKind
from herdsim.simulator.diagnostics import Related, error

_NAME = re.compile(r"(.+?)(?:_(\d+)col)?")


def devices_in(module: Op) -> list[Op]:
    """The `aie.device` ops of a module, and of the modules in it."""
    found = [op for op in module.body.ops if op.name == "aie.device"]
    return found + [op for inner in module.body.ops if inner.name == module.name for op in devices_in(inner)]


def chosen_device(module: Op, name: str | None) -> Op:
    """The only `aie.device`, or the one that is called `name` or has a runtime sequence of that name."""
    devices = devices_in(module)
    named = [op for op in devices if name in (inner.attr("sym_name") for inner in (op, *op.body.ops))]
    first, *others = (named if name else []) or devices
    if others:
        related = [Related(op.location, "this is another") for op in others]
        hint = "choose one with --function: " + ", ".join(op.attr("sym_name", "main") for op in devices)
        raise error("input", "the module has several devices", first.location, related=related, hint=hint)
    return first


def family_and_columns(device_op: Op) -> tuple[str, int | None]:
    """`npu2_4col` is four columns of an npu2. Without a count, the design may use all the columns."""
    match = _NAME.fullmatch(device_op.attr("device"))
    assert match is not None
    return match[1], int(match[2]) if match[2] else None


def tiles_of(device: Device, columns: int, kind: TileKind) -> list[Tile]:
    """The tiles of one kind in the first `columns` columns, column by column and from the bottom up."""
    first = 1 + device.memtile_rows
    cores = [(column, first + row) for column in range(device.columns) for row in range(device.core_rows)]
    every = {"shim": device.shims(), "memtile": device.memtiles(), "core": cores}[kind]
    return [tile for tile in every if tile[0] < columns]


def reaches(device: Device, user: Tile, owner: Tile) -> bool:
    """Whether a core, or a memtile's DMA, can address the memory and the locks of `owner`."""
    kind = device.kind_of(user)
    if kind != device.kind_of(owner) or kind == "shim":
        return user == owner
    step = owner[0] - user[0], owner[1] - user[1]
    if kind == "memtile":
        return step in ((0, 0), (-1, 0), (1, 0))
    # On the first AI Engine, memory lies east of a core in the even rows and west of it in the odd ones.
    sideways = 1 if device.architecture == "aie1" and user[1] % 2 == 0 else -1
    return step in ((0, 0), (0, 1), (0, -1), (sideways, 0))


def title(device: Device, tile: Tile) -> str:
    return f"{device.kind_of(tile)} {tile}"
