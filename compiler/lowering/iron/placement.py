"""Gives coordinates to the tiles that a design leaves free, as mlir-aie's sequential placers do.

Cores go first, column by column. Memtiles and shims then go near the cores that they serve, and several logical
ones share a tile while it has channels left. A design that does not fit is placed all the same, so that the
later steps can say what is short.
"""

import statistics
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.lowering.iron.array import reaches, tiles_of
from herdsim.simulator.device.model import Device, Tile, TileKind
from herdsim.simulator.diagnostics import error

Placement = dict[Value, Tile]

_KINDS: dict[str, TileKind] = {"CoreTile": "core", "MemTile": "memtile", "ShimNOCTile": "shim"}
_FORCES_DMA = ("via_DMA", "repeat_count", "consumerElemType", "dimensionsToStream")
_MOST_TRIES = 20_000


class _Path(NamedTuple):
    """A fifo or a flow. It takes a DMA channel at each end, unless it `may_share` and its ends are neighbours."""

    name: str
    source: Value
    targets: tuple[Value, ...]
    may_share: bool


def may_share_memory(fifo: Op, linked: bool) -> bool:
    """Whether nothing but the distance between its ends can make a fifo use DMAs."""
    layouts = any(fifo.attr("dimensionsFromStreamPerConsumer", ()))
    return len(fifo.operands) == 2 and not (linked or layouts or any(map(fifo.attr, _FORCES_DMA)))


def place_tiles(device_op: Op, device: Device, columns: int) -> Placement:
    """The coordinates of the result of each `aie.tile` and `aie.logical_tile`."""
    return _Placer(device_op, device, columns).place()


def _paths(ops: list[Op]) -> list[_Path]:
    links = (op for op in ops if op.name == "aie.objectfifo.link")
    linked = {name for link in links for name in (*link.attr("fifoIns"), *link.attr("fifoOuts"))}
    paths, flows = [], dict[tuple[Value, int], list[Value]]()
    for op in ops:
        if op.name == "aie.objectfifo":
            name, (source, *targets) = op.attr("sym_name"), op.operands
            paths.append(_Path(name, source, tuple(targets), may_share_memory(op, name in linked)))
        elif op.name == "aie.flow":
            flows.setdefault((op.operands[0], op.attr("source_channel")), []).append(op.operands[1])
        elif op.name == "aie.packet_flow":
            targets = [port.operands[0] for port in op.body.ops if port.name == "aie.packet_dest"]
            for port in op.body.ops:
                if port.name == "aie.packet_source":
                    flows.setdefault((port.operands[0], port.attr("channel")), []).extend(targets)
    return paths + [_Path("", source, tuple(targets), False) for (source, _), targets in flows.items()]


class _Placer:
    def __init__(self, device_op: Op, device: Device, columns: int) -> None:
        self.device, self.columns = device, columns
        ops = device_op.body.ops
        self.by_name = device_op.attr("placer") == "sequential"
        self.cores_per_column = device_op.attr("cores_per_col") or device.core_rows
        self.tiles = [op for op in ops if op.name in ("aie.tile", "aie.logical_tile")]
        self.paths = _paths(ops)
        self.borrowed = {
            (core.operands[0], value.op.operands[0])
            for core in ops
            if core.name == "aie.core"
            for op in core.body.walk()
            for value in op.operands
            if value.op is not None and value.op.name in ("aie.buffer", "aie.lock")
        }
        self.placed: Placement = {}
        self.tries = 0

    def place(self) -> Placement:
        free: dict[TileKind, list[Op]] = {"core": [], "memtile": [], "shim": []}
        for op in self.tiles:
            kind = self._kind(op)
            if op.attr("col") is None or op.attr("row") is None:
                assert kind is not None
                free[kind].append(op)
            else:
                self.placed[op.result] = self._fixed(op, kind)
        chosen = [op.result for op in free["core"]]
        self._place_cores(free["core"])
        edge = [op for op in self.tiles if op.result not in self.placed]
        if self.by_name:
            paths = sorted(self.paths, key=lambda path: path.name)
            order = [end for path in paths for end in (path.source, *path.targets)]
            edge.sort(key=lambda op: order.index(op.result) if op.result in order else len(order))
        else:
            edge.sort(key=lambda op: -self._channels(op.result).total())
        for op in edge:
            self._place_edge_tile(op, chosen)
        return self.placed

    def _kind(self, op: Op) -> TileKind | None:
        wanted = op.attr("tile_type")
        if wanted is not None and wanted not in _KINDS:
            raise error("unsupported", f"a tile of type {wanted} is not modelled", op.location)
        return _KINDS.get(wanted)

    def _fixed(self, op: Op, kind: TileKind | None) -> Tile:
        device, tile = self.device, (op.attr("col"), op.attr("row"))
        rows = 1 + device.memtile_rows + device.core_rows
        if not (0 <= tile[0] < self.columns and 0 <= tile[1] < rows):
            message = (
                f"there is no tile {tile}: {device.name} has {self.columns} column(s) of {rows} rows here"
            )
            hint = "name a wider device, or leave the tile for the placer"
            raise error("does-not-fit", message, op.location, hint=hint)
        if kind not in (None, device.kind_of(tile)):
            raise error("invalid", f"tile {tile} is a {device.kind_of(tile)}, not a {kind}", op.location)
        return tile

    def _candidates(self, op: Op) -> list[Tile]:
        kind = _KINDS[op.attr("tile_type")]
        tiles = tiles_of(self.device, self.columns, kind)
        if kind == "core":
            highest, taken = self.device.memtile_rows + self.cores_per_column, set(self.placed.values())
            tiles = [tile for tile in tiles if tile[1] <= highest and tile not in taken]
            tiles = [tile for tile in tiles if op.attr("col") in (None, tile[0])]
        return [tile for tile in tiles if op.attr("row") in (None, tile[1])]

    def _place_cores(self, free: list[Op]) -> None:
        """Each takes the first free core that keeps it in reach of the tiles that it has to be beside."""
        limit = self.device.core_tile.channels
        tight = {op.result for op in free if max(self._channels(op.result).values(), default=0) > limit}
        beside = {end for path in self.paths if path.may_share for end in _ends(path) if tight & _ends(path)}
        free.sort(key=lambda op: op.attr("col") is None and op.attr("row") is None)
        searched = sorted(
            free,
            key=lambda op: (
                op.attr("col") is None and op.attr("row") is None,
                op.result not in tight,
                op.result not in beside,
            ),
        )
        if not self.by_name and self._search(searched):
            return
        for op in free:
            candidates = self._candidates(op)
            if not candidates:
                cores = len(tiles_of(self.device, self.columns, "core"))
                wanted = len(free) + sum(self._is_fixed_core(other) for other in self.tiles)
                message = f"no core is left for this worker: the design has {wanted} and {cores} cores to put them on"
                hint = "name a device with more columns, or use fewer workers"
                raise error("does-not-fit", message, op.location, hint=hint)
            self.placed[op.result] = candidates[0]

    def _is_fixed_core(self, op: Op) -> bool:
        return op.attr("col") is not None and op.attr("row", 0) > self.device.memtile_rows

    def _search(self, free: list[Op]) -> bool:
        """Depth first, with one iterator of candidates for each core that has been reached."""
        pending: list[Iterator[Tile]] = []
        while len(pending) < len(free):
            pending.append(iter(self._candidates(free[len(pending)])))
            while pending and not self._advance(free[len(pending) - 1].result, pending[-1]):
                pending.pop()
            if not pending:
                return False
        return True

    def _advance(self, core: Value, candidates: Iterator[Tile]) -> bool:
        for self.placed[core] in candidates:
            if self._suits(core):
                return True
            self.tries += 1
            if self.tries > _MOST_TRIES:
                break
        self.placed.pop(core, None)
        self.tries += 1
        return False

    def _suits(self, core: Value) -> bool:
        placed = self.placed
        if self.tries > _MOST_TRIES:
            return False
        for user, owner in self.borrowed:
            decided = core in (user, owner) and {user, owner} <= placed.keys()
            if decided and not reaches(self.device, placed[user], placed[owner]):
                return False
        peers = {end for path in self.paths if path.may_share and core in _ends(path) for end in _ends(path)}
        return all(
            max(self._channels(peer, hopeful=True).values(), default=0) <= self.device.core_tile.channels
            for peer in peers
            if peer in placed and self._is_core(peer)
        )

    def _is_core(self, tile: Value) -> bool:
        assert tile.op is not None
        placed = self.placed.get(tile)
        return self.device.kind_of(placed) == "core" if placed else tile.op.attr("tile_type") == "CoreTile"

    def _channels(self, tile: Value, *, hopeful: bool = False) -> Counter[str]:
        """The DMA channels that a tile needs each way. If `hopeful`, cores not yet placed may become neighbours."""
        needed = Counter[str]()
        for path in self.paths:
            if tile not in _ends(path):
                continue
            if hopeful and path.may_share and all(map(self._is_core, _ends(path))):
                a, b = self.placed.get(path.source), self.placed.get(path.targets[0])
                if a is None or b is None or reaches(self.device, a, b) or reaches(self.device, b, a):
                    continue
            needed.update(out=int(path.source is tile), into=path.targets.count(tile))
        return needed

    def _place_edge_tile(self, op: Op, chosen: list[Value]) -> None:
        """The nearest tile that has the channels, and of two as near, the one with fewer in use."""
        candidates = self._candidates(op)
        if not candidates:
            kind = _KINDS[op.attr("tile_type")]
            raise error("does-not-fit", f"{self.device.name} has no {kind} for this tile", op.location)
        column = op.attr("col")
        if column is None:
            column = self._mean_column(op.result, chosen) if self.by_name else self._central_column(op.result)
        used = {tile: Counter[str]() for tile in candidates}
        for other, tile in self.placed.items():
            if tile in used:
                used[tile] += self._channels(other)
        needed, limit = (
            self._channels(op.result),
            self.device.limits(self.device.kind_of(candidates[0])).channels,
        )

        def rank(tile: Tile) -> tuple[object, ...]:
            short = max((used[tile] + needed).values(), default=0) > limit
            # The placer in Python looks only eastwards.
            return short, self.by_name and tile[0] < column, abs(tile[0] - column), used[tile].total(), tile

        self.placed[op.result] = min(candidates, key=rank)

    def _peers(self, tile: Value) -> list[tuple[Value, ...]]:
        """For each path at a tile, what is at its other end."""
        sent = [path.targets for path in self.paths if path.source is tile]
        return sent + [(path.source,) for path in self.paths if tile in path.targets]

    def _core_columns(self, tiles: tuple[Value, ...]) -> list[int]:
        return [self.placed[tile][0] for tile in tiles if self._is_core(tile)]

    def _mean_column(self, tile: Value, chosen: list[Value]) -> int:
        """The placer in Python goes by the tile's first fifo, and counts only the workers that it placed itself."""
        first = min((path for path in self.paths if tile in _ends(path)), key=lambda p: p.name, default=None)
        columns = [self.placed[end][0] for end in _ends(first) if end in chosen] if first else []
        return round(statistics.mean(columns or [0]))

    def _central_column(self, tile: Value) -> int:
        """The column with the shortest ways to the cores that a tile serves, directly or through one memtile."""
        spans = []
        for peers in self._peers(tile):
            relays = [peer for peer in peers if not self._is_core(peer) and peer is not tile]
            beyond = tuple(end for relay in relays for ends in self._peers(relay) for end in ends)
            if columns := self._core_columns(peers + beyond):
                spans.append(columns)
        mean = statistics.mean([column for span in spans for column in span] or [0])

        def cost(column: int) -> tuple[int, float]:
            return sum(max(min(span) - column, column - max(span), 0) for span in spans), abs(column - mean)

        return min(range(self.columns), key=cost)


def _ends(path: _Path) -> set[Value]:
    return {path.source, *path.targets}
