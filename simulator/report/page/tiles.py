"""The tile array, the tables of each tile, and the traffic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from herdsim.simulator.device.model import Tile
from herdsim.simulator.engine.trace import Track
from herdsim.simulator.program.layout import TileProgram, configurations, tiles_of
from herdsim.simulator.program.listing import buffer_notes, descriptors_text, stream_name
from herdsim.simulator.program.model import Configuration, Route, Transfer
from herdsim.simulator.program.queries import type_of
from herdsim.simulator.report.launches import launch_names
from herdsim.simulator.report.names import family, moved_buffer, short_place
from herdsim.simulator.report.page.markup import Content, bar, section, table, tag
from herdsim.simulator.report.result import Result
from herdsim.simulator.report.summary import format_bytes
from herdsim.simulator.report.timeline import Activity

_STATES = ("busy", "input", "room", "barrier")
# The tables of a program with very many tiles and configurations would outgrow the page.
_MOST_TABLE_ROWS = 8000
_MOST_CHAIN_LENGTH = 600
_MOST_GETS = 24
_DESCRIPTOR_KEY = {
    "+16 length 512": "starts 16 words in, and moves 512",
    "<32, 64>": "a dimension: 32 steps, 64 words apart, the outermost first",
    "iterate <2, 16>": "twice, each time 16 words further on",
    "repeat 3": "all of that three times",
    "pad 1+2": "steps of padding before and after a dimension",
    "8 trips a task": "the shim is programmed once for 8 trips",
}


def tile_key(tile: Tile) -> str:
    return f"{tile[0]},{tile[1]}"


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


class Tiles:
    def __init__(self, result: Result) -> None:
        self.result, self.program, self.device = result, result.program, result.program.device
        self.configurations = configurations(self.program)
        self.memory = {use.tile: use for use in result.memory}
        self.held: dict[Tile, list[tuple[Configuration, TileProgram]]] = {}
        for configuration in self.configurations:
            for tile, held in tiles_of(self.program, configuration).items():
                self.held.setdefault(tile, []).append((configuration, held))
        self.tracks: dict[Tile | None, list[Activity]] = {}
        for track in result.activity:
            self.tracks.setdefault(track.tile, []).append(track)
        self.carried = result._timeline.carried()
        self.used = sorted(self.held)
        self.launches = launch_names(self.program)

    def name(self, tile: Tile) -> str:
        return f"{self.device.kind_of(tile)} {tile}"

    def _share(self, cycles: int) -> float:
        return cycles / max(1, self.result.cycles)

    def _states(self, track: Activity) -> Element:
        shares = [(state, self._share(getattr(track, f"{state}_cycles"))) for state in _STATES]
        return bar(
            (state if state != "busy" or track.kind == "core" else "dma", share) for state, share in shares
        )

    def array(self) -> Element:
        """Shims are at the bottom, as in the hardware's own pictures. A large array is cut to the part in use."""
        device = self.device
        columns, rows = range(device.columns), range(1 + device.memtile_rows + device.core_rows)
        is_cut = len(columns) > 8 or len(rows) > 6
        if is_cut:
            columns, rows = (range(min(axis), max(axis) + 1) for axis in zip(*self.used, strict=True))
        cells = (self._cell((column, row)) for row in reversed(rows) for column in columns)
        grid = tag(
            "div.array", cells, style=f"grid-template-columns:repeat({len(columns)},minmax(7.5rem,11rem))"
        )
        remark = (
            "The upper bar is the time of the core, or of the busiest DMA channel. The lower is the memory: its peak, "
            "then what is reserved. Pick a tile to see more."
        )
        cut = f" This is the part of the {device.columns} columns that is in use." * is_cut
        return section("Tiles", tag("p.faint", remark + cut), tag("div.scroll", grid))

    def _cell(self, tile: Tile) -> Element:
        if tile not in self.held:
            absent = tile[1] == 0 and tile not in self.device.shims()
            return tag("div") if absent else tag("div.tile.unused", self.name(tile))
        parts: list[Content] = [tag("b", self.name(tile))]
        if herds := dict.fromkeys(herd.name for _, held in self.held[tile] for herd in held.herds):
            parts.append(tag("span.herd", ", ".join(herds), title=", ".join(herds)))
        if tracks := self.tracks.get(tile):
            track = max(tracks, key=lambda track: (track.kind == "core", track.busy_cycles))
            parts.append(tag("span.meter", self._states(track), _percent(self._share(track.busy_cycles))))
        if use := self.memory.get(tile):
            peak, reserved = (
                size / max(1, use.capacity_bytes) for size in (use.peak_bytes, use.reserved_bytes)
            )
            title = f"peak {format_bytes(use.peak_bytes)}, reserved {format_bytes(use.reserved_bytes)}"
            parts.append(
                tag(
                    "span.meter",
                    bar([("peak", peak), ("reserved", reserved - peak)], title),
                    _percent(reserved),
                )
            )
        return tag("button.tile", parts, type="button", data_tile=tile_key(tile))

    def details(self) -> Iterator[Element]:
        """The page shows those of one tile at a time."""
        most = max(4, _MOST_TABLE_ROWS // max(1, 2 * len(self.used)))
        times = ("Track", "Carries", "", ">Busy", ">No input", ">No room", ">Barrier", ">Idle", ">Moved")
        tables = (
            ("Address map", (">Address", ">Bytes", "Buffer", "Type", "Source"), self._addresses),
            ("Time", times, self._times),
            (
                "Descriptors",
                ("Channel", "Stream", "Buffer", "Descriptors", ">Trips", "Source"),
                self._descriptors,
            ),
        )
        for tile in self.used:
            parts = [
                tag(
                    "div",
                    tag("h3", title),
                    table(headings, rows, most, "herdsim compile --unfold lists them all"),
                )
                for title, headings, rows_of in tables
                if (rows := list(rows_of(tile)))
            ]
            yield tag("div.tables", parts, data_tile=tile_key(tile), hidden="")

    def key(self) -> Element:
        """How to read the table of descriptors."""
        words = {self.device.limits(self.device.kind_of(tile)).word_bytes for tile in self.used}
        unit = f"words of {' or '.join(map(str, sorted(words)))} bytes"
        terms = (tag("li", tag("code", term), f" {meaning}") for term, meaning in _DESCRIPTOR_KEY.items())
        return tag(
            "div.faint.terms",
            tag("p", f"Descriptors count in {unit}. A trip is one pass over them."),
            tag("ul", terms),
        )

    def _source(self, configuration: Configuration, place: str) -> str:
        several = len(self.configurations) > 1
        return f"{place}, in {self.launches[configuration]}" if several else place

    def _addresses(self, tile: Tile) -> Iterator[Sequence[Content]]:
        if self.program.stack_bytes and any(held.herds for _, held in self.held[tile]):
            yield "0x00000", f"{self.program.stack_bytes:,}", tag("span.faint", "stack"), "", ""
        for configuration, held in self.held[tile]:
            for buffer, home in held.buffers:
                for copy in range(buffer.copies):
                    yield (
                        f"0x{home.address + copy * home.size_bytes:05x}",
                        f"{home.size_bytes:,}",
                        [buffer.name, " ", tag("span.faint", ", ".join(buffer_notes(buffer, home, copy)))],
                        type_of(buffer),
                        self._source(configuration, short_place(buffer.location)),
                    )
        if use := self.memory.get(tile):
            free = f"{use.capacity_bytes - use.reserved_bytes:,}"
            yield f"0x{use.reserved_bytes:05x}", free, tag("span.faint", "free"), "", ""

    def _times(self, tile: Tile) -> Iterator[Sequence[Content]]:
        for track in self.tracks.get(tile, ()):
            shares = (f"{self._share(getattr(track, f'{state}_cycles')):.1%}" for state in (*_STATES, "idle"))
            moved = format_bytes(track.bytes_moved) if track.bytes_moved else ""
            yield (
                track.name.removeprefix(f"{tile} "),
                self.carried.get(track.name),
                self._states(track),
                *shares,
                moved,
            )

    def _descriptors(self, tile: Tile) -> Iterator[Sequence[Content]]:
        for configuration, held in self.held[tile]:
            for port, users in sorted(held.channels.items()):
                moved = self.result._timeline.bytes_by_site(Track(tile, port))
                routes: dict[Transfer, list[Route]] = {}
                for transfer, route in users:
                    routes.setdefault(transfer, []).append(route)
                for transfer, ways in routes.items():
                    chain, size = (
                        descriptors_text(transfer, ways[0]),
                        transfer.descriptors and transfer.descriptors.size_bytes,
                    )
                    chain = chain[:_MOST_CHAIN_LENGTH] + "…" * (len(chain) > _MOST_CHAIN_LENGTH)
                    yield (
                        str(port),
                        "; ".join(
                            dict.fromkeys(stream_name(configuration, transfer, route) for route in ways)
                        ),
                        moved_buffer(self.program, transfer),
                        tag("code", chain.replace("; ", ";\n")),
                        f"{moved.get(transfer, 0) // size:,}" if size else "",
                        self._source(configuration, short_place(transfer.location)),
                    )


def traffic(result: Result) -> Element:
    program, most = result.program, max(1, *result.bytes_moved.values())
    seconds = max(1, result.cycles) / program.device.clock_hz
    routes = (
        (
            route.replace("->", " → "),
            bar([("dma", size / most)]),
            format_bytes(size),
            f"{size / seconds / 1e9:,.2f} GB/s",
        )
        for route, size in result.bytes_moved.items()
    )
    received: dict[tuple[str, ...], int] = {}
    for site, size in result._timeline.bytes_by_site().items():
        if isinstance(site, Transfer) and not site.put:
            level = program.buffers[site.view.buffers[0]].level
            way = "a DMA" if site.is_dma else f"channel {site.channel}"
            key = (family(moved_buffer(program, site)), level, way, short_place(site.location))
            received[key] = received.get(key, 0) + size
    gets = ((*key, format_bytes(size)) for key, size in sorted(received.items(), key=lambda entry: -entry[1]))
    return section(
        "Traffic",
        tag("p.faint", "Bytes count where they arrive, so a broadcast counts once for each receiver."),
        tag(
            "div.pair",
            table(("Route", "", ">Bytes", ">Mean rate"), routes),
            table(("Into", "Level", "By", "Source", ">Bytes"), gets, _MOST_GETS),
        ),
    )
