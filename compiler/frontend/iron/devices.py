"""The devices that a design is written for, their tiles, and the placers that a script may ask for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from herdsim.compiler.frontend.builders.errors import View, as_int, expect, misuse, unsupported, wrong
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.design import DeviceBody, Part
from herdsim.compiler.frontend.iron.dialect import array
from herdsim.compiler.frontend.iron.dialect.enums import AIEArch, AIEDevice, AIETileType
from herdsim.simulator.device import model
from herdsim.simulator.device.load import PRESETS, load_device

_KINDS = {"core": AIETileType.CoreTile, "memtile": AIETileType.MemTile, "shim": AIETileType.ShimNOCTile}
_ARCHITECTURES = {"aie1": AIEArch.AIE1, "aie2": AIEArch.AIE2, "aie2p": AIEArch.AIE2p}


class Tile(Part):
    """A place on the array. Whatever it leaves open, the compiler chooses."""

    @accepts(ignored="allocation_scheme")
    def __init__(self, col: int | None = None, row: int | None = None, *, tile_type: Any = None) -> None:
        super().__init__()
        self.col = array.optional_int(col, "a tile's column")
        self.row = array.optional_int(row, "a tile's row")
        self.tile_type = tile_type

    @property
    def is_fixed(self) -> bool:
        return self.col is not None and self.row is not None

    def copy(self) -> Tile:
        return Tile(self.col, self.row, tile_type=self.tile_type)

    def with_type(self, tile_type: Any, **_: object) -> Tile:
        """Another tile of this kind. If they are not fixed, the two may be placed apart."""
        if self.tile_type not in (None, tile_type):
            raise misuse(f"a {tile_type} is needed here, and this is a {self.tile_type}")
        return Tile(self.col, self.row, tile_type=tile_type)

    def _build(self) -> Any:
        if self.col is None or self.row is None:
            if self.tile_type is None:
                raise misuse(f"{self} needs both a column and a row, or else a `tile_type`")
            return array.logical_tile(self.tile_type, col=self.col, row=self.row)
        built, key = DeviceBody.around("a tile").built, ("tile", self.col, self.row)
        if key not in built:
            built[key] = array.tile(self.col, self.row)
        return built[key]

    def __eq__(self, other: object) -> bool:
        same_place = isinstance(other, Tile) and (self.col, self.row) == (other.col, other.row)
        return same_place and (self.is_fixed or self.tile_type == getattr(other, "tile_type", None))

    def __hash__(self) -> int:
        return hash((self.col, self.row))

    def __repr__(self) -> str:
        return f"Tile({', '.join('?' if part is None else str(part) for part in (self.col, self.row))})"


AnyComputeTile = Tile(tile_type=AIETileType.CoreTile)
AnyMemTile = Tile(tile_type=AIETileType.MemTile)
AnyShimTile = Tile(tile_type=AIETileType.ShimNOCTile)


def as_tile(given: Any, otherwise: Tile) -> Tile:
    return otherwise if given is None else expect(given, Tile, "a tile", "a Tile, as in `Tile(0, 2)`")


class Endpoint(View):
    """Whatever stands on a tile at one end of a fifo: a worker, a link or the runtime sequence."""

    def __init__(self, tile: Tile) -> None:
        self.tile = tile

    _tile = property(lambda self: self.tile)

    def place(self, tile: Tile) -> None:
        """Fix the tile, for a placer of the user's own."""
        if self.tile.is_fixed:
            raise misuse(f"this is already placed on {self.tile}")
        self.tile.col, self.tile.row = tile.col, tile.row


class Device(View):
    """An array, or its first few columns. It answers as IRON's devices and their target models do."""

    def __init__(self, device: Any) -> None:
        self._member = AIEDevice(device)
        self.preset, _, width = self._member.name.partition("_")
        if self.preset not in PRESETS:
            raise unsupported(
                f"the device {self.preset} is not modelled", f"choose one of {', '.join(PRESETS)}"
            )
        self._model: model.Device = load_device(self.preset)
        self.cols = int(width.removesuffix("col") or self._model.columns)
        self.rows = 1 + self._model.memtile_rows + self._model.core_rows
        self.arch = _ARCHITECTURES[self._model.architecture]

    def resolve(self, loc: object = None, ip: object = None) -> Any:
        return self._member

    def get_tile_type(self, col: int, row: int) -> Any:
        if not (0 <= col < self.cols and 0 <= row < self.rows):
            raise misuse(
                f"{self._member} has {self.cols} columns and {self.rows} rows, so no tile ({col}, {row})"
            )
        return _KINDS[self._model.kind_of((col, row))]

    def tile_iterator(self) -> Iterator[Tile]:
        return (Tile(col, row) for col in range(self.cols) for row in range(self.rows))

    def _tiles(self, kind: str) -> list[Tile]:
        return [tile for tile in self.tile_iterator() if self._model.kind_of((0, tile.row or 0)) == kind]

    def get_shim_tiles(self) -> list[Tile]:
        return self._tiles("shim")

    def get_mem_tiles(self) -> list[Tile]:
        return self._tiles("memtile")

    def get_compute_tiles(self) -> list[Tile]:
        return self._tiles("core")

    def get_num_connections(self, tile: Tile, output: bool) -> int:
        return self._model.limits(self._model.kind_of((0, tile.row or 0))).channels

    def _describe(self) -> str:
        return f"the device {self._member}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class TargetModel(View):
    """The figures of a device, as `get_target_model` gives them."""

    def __init__(self, device: Any) -> None:
        self._device = Device(device)
        self._model = self._device._model

    def columns(self) -> int:
        return self._device.cols

    def rows(self) -> int:
        return self._device.rows

    def get_target_arch(self) -> Any:
        return self._device.arch

    def get_local_memory_size(self) -> int:
        return self._model.core_tile.memory_bytes

    def get_mem_tile_size(self) -> int:
        return self._model.memtile.memory_bytes

    def get_num_mem_tile_rows(self) -> int:
        return self._model.memtile_rows

    def get_num_bds(self, col: int, row: int) -> int:
        return self._model.limits(self._model.kind_of((col, row))).descriptors

    def get_num_locks(self, col: int, row: int) -> int:
        return self._model.limits(self._model.kind_of((col, row))).locks

    def is_core_tile(self, col: int, row: int) -> bool:
        return self._model.kind_of((col, row)) == "core"

    def is_mem_tile(self, col: int, row: int) -> bool:
        return self._model.kind_of((col, row)) == "memtile"


def _device_class(member: Any) -> type[Device]:
    family, _, width = member.name.upper().partition("_")
    name = f"{family}Col{width.removesuffix('COL')}" if width else family
    return type(name, (Device,), {"__init__": lambda self: Device.__init__(self, member)})


DEVICES: dict[str, Any] = {kind.__name__: kind for kind in map(_device_class, AIEDevice)}


def from_name(name: str, *, n_cols: int | None = 1) -> Device:
    """The first `n_cols` columns of a device, or all of them for None."""
    family = "NPU1" if name == "npu" else str(name).upper()
    if family not in DEVICES:
        raise wrong("the name of a device", f"one of npu, {', '.join(PRESETS)}", name)
    whole = DEVICES[family]()
    if n_cols in (None, whole.cols) or not family.startswith("NPU"):
        return whole
    if not 1 <= as_int(n_cols, "`n_cols`") < whole.cols:
        raise wrong("`n_cols`", f"from 1 to {whole.cols}, or None", n_cols)
    return DEVICES[f"{family}Col{n_cols}"]()


class Placer:
    """The base of a placer. `make_placement` calls `place` on the workers and on the other ends of the fifos."""

    def make_placement(self, device: Device, rt: Any, workers: list[Any], object_fifos: list[Any]) -> None:
        pass


class SequentialPlacer(Placer):
    """Asks the compiler to fill the columns in order, with at most `cores_per_col` workers in each."""

    def __init__(self, cores_per_col: int | None = None) -> None:
        self.cores_per_col = array.optional_int(cores_per_col, "`cores_per_col`")
