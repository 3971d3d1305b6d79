"""The report as one HTML file. Python writes its text and tables, and its script draws the charts."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from string import Template
from xml.etree.ElementTree import Element

from herdsim.simulator.files import StrPath, write_text
from herdsim.simulator.report.formats import suffix_of
from herdsim.simulator.report.page import breakdown, verdict
from herdsim.simulator.report.page.data import chart_data
from herdsim.simulator.report.page.markup import section, tag, to_html
from herdsim.simulator.report.page.script import Script
from herdsim.simulator.report.page.tiles import Tiles, tile_key, traffic
from herdsim.simulator.report.result import Result
from herdsim.simulator.report.verdicts import Verdict

__all__ = ["Script", "framed_page", "write_page"]

_FILE_DATA_BYTES = 6_000_000
_NOTEBOOK_DATA_BYTES = 500_000
_KEY = {
    "busy": "core busy",
    "dma": "DMA busy",
    "input": "waiting for input",
    "room": "waiting for room",
    "barrier": "waiting at a barrier",
    "idle": "idle",
}


def write_page(path: StrPath, result: Result | None, found: Verdict, script: Script) -> None:
    """`result` is None if nothing ran, and the page then goes by the script's name."""
    suffix_of("report", path)
    write_text(path, _render(result, found, script, _FILE_DATA_BYTES))


def framed_page(result: Result) -> str:
    """The page for a notebook, in a frame that keeps its style and script to itself."""
    page = _render(result, Verdict(result.diagnostics), Script(), _NOTEBOOK_DATA_BYTES)
    style = "width:100%;height:44rem;border:1px solid #8884;resize:vertical"
    return to_html(tag("iframe", srcdoc=page, sandbox="allow-scripts", title=repr(result), style=style))


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _render(result: Result | None, found: Verdict, script: Script, most_bytes: int) -> str:
    name = f"{result.program.name} on {result.program.device.name}" if result else script.name
    findings = verdict.list_of_diagnostics("Diagnostics", [("", one) for one in found.own], "diagnostics")
    is_urgent = any(diagnostic.severity != "note" for diagnostic in found.own)
    parts = [verdict.heading(name, result, found, script), *[findings] * is_urgent]
    if result is not None and not result._stalled:
        figures = verdict.figures(result)
        parts.append(section("Time and memory", figures) if is_urgent else tag("div", figures))
    parts += breakdown.sections(result, script.total if result else None)
    if result is not None and result.cycles:
        parts.append(breakdown.account(result))
    data = None
    if result is not None and (tiles := Tiles(result)).used:
        data = chart_data(result, most_bytes)
        parts += [tiles.array(), *_charts(result, tiles, data["cycles"])]
        parts += [traffic(result)] if result.bytes_moved else []
    parts += [findings] * (not is_urgent)
    parts += verdict.rest_of_script(found, script)
    page = Template(_asset("page.html")).substitute(
        title=to_html(tag("title", f"{name}: herdsim report")),
        style=_asset("page.css"),
        body=to_html(tag("main", parts)),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=_asset("charts.js") + _asset("page.js"),
    )
    # A file name that is not valid Unicode arrives with lone surrogates.
    return page.encode(errors="replace").decode()


def _charts(result: Result, tiles: Tiles, until: int) -> Iterator[Element]:
    remarks = [
        f"This is the run up to cycle {result.cycles:,}, from which nothing can advance."
    ] * result._stalled
    remarks += [f"Only the first {until:,} of {result.cycles:,} cycles are drawn."] * (until < result.cycles)
    scopes = {"overview": "Cores and shims", "all": "Every core and channel"}
    yield section(
        "Timeline",
        (tag("p.notice", remark) for remark in remarks),
        _controls(_menu("scope", "Tracks", scopes)),
        tag("div.chart", id="timeline"),
        tag("p.key", (tag("span", tag(f"i.{style}"), words) for style, words in _KEY.items())),
        tag(
            "p.key.faint",
            "Where steps are too many to tell apart, the height of a colour is its share of the time.",
        ),
    )
    fullest = max(result.memory, key=lambda use: (use.level == "L1", use.reserved_bytes), default=None)
    menu = _menu("tile", "Tile", {tile_key(tile): tiles.name(tile) for tile in tiles.used})
    menu[tiles.used.index(fullest.tile) if fullest else 0].set("selected", "")
    yield section(
        "One tile",
        _controls(menu),
        tag("div.chart", id="occupancy"),
        tiles.details(),
        tiles.key(),
        id="one-tile",
    )


def _menu(key: str, label: str, options: dict[str, str]) -> Element:
    return tag(
        "select",
        (tag("option", text, value=value) for value, text in options.items()),
        id=key,
        aria_label=label,
    )


def _controls(menu: Element) -> Element:
    actions = {"in": "Zoom in", "out": "Zoom out", "all": "Whole run"}
    buttons = (tag("button", text, type="button", data_zoom=action) for action, text in actions.items())
    advice = tag("span.faint", "Drag to zoom, Shift-drag to pan; or Ctrl-wheel, or the keys W A S D.")
    return tag("div.controls", menu, buttons, tag("output.range"), advice)
