"""The critical path, summed by cause and line. Its parts add up to the cycles of the run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from herdsim.simulator.diagnostics import Location
from herdsim.simulator.engine.trace import ROW_FIELDS, Trace
from herdsim.simulator.program.model import Compute, Configuration, Instruction, Transfer
from herdsim.simulator.report.account.chain import chain_of
from herdsim.simulator.report.account.lines import CodeProfiles, cycles_by_line
from herdsim.simulator.report.account.rounds import rounds_of
from herdsim.simulator.report.names import site_location
from herdsim.simulator.report.timeline import Timeline, sums_by

COMPUTE, LOCKS, STREAM, LATENCY, START, PROGRAMMING, WAIT, STRIDED = _CAUSES = (
    "compute",
    "locks",
    "stream",
    "stream latency",
    "shim start",
    "shim programming",
    "host wait",
    "strided read",
)
COUNTS = "cycles", "steps", "prologue_cycles", "epilogue_cycles"
_COLUMNS = [ROW_FIELDS.index(name) for name in ("track", "site", "start", "end", "bytes", "tag", "detail")]


class Part(NamedTuple):
    """The cycles of `steps` steps of the path that have one cause, at one line of one launch.

    The `site` of a move is its end in L3 if it has one, and otherwise its put. That of a host wait is what the host
    had waited for. `prologue_cycles` and `epilogue_cycles` are among the `cycles`.
    """

    cause: str
    cycles: int
    site: Instruction | None
    location: Location
    what: str
    launch: Configuration
    steps: int
    prologue_cycles: int = 0
    epilogue_cycles: int = 0


class Path(NamedTuple):
    """`rounds` counts its prologues."""

    parts: tuple[Part, ...]
    rounds: int


def _link_cause(name: str | None) -> str:
    return f"dram {name}" if name else "shared channel"


def _is_strided_read(timeline: Timeline, site: Instruction) -> bool:
    """Each run of such a read costs its stream time, which soon dwarfs the latency."""
    is_read = (
        isinstance(site, Transfer) and site.put and bool(site.gap_bytes) and timeline.names.is_on_host(site)
    )
    return is_read and timeline.program.device.control.read_run_cycles > 0


def critical_path(timeline: Timeline, trace: Trace, profiles: CodeProfiles) -> Path:
    chain = chain_of(trace)
    if not len(chain.row):
        return Path((), 0)
    has_row, causes = chain.row >= 0, [*_CAUSES, *map(_link_cause, trace.links)]
    steps = np.zeros((len(chain.row), len(_COLUMNS)), np.int64)
    steps[has_row] = timeline.rows[chain.row[has_row]][:, _COLUMNS]
    track, site, start, end, size, tag, detail = steps.T
    tracks, length = list(trace.tracks), end - start
    on_core = np.array([one.tile is not None and one.port is None for one in tracks])[track] & has_row
    on_channel = np.array([one.port is not None for one in tracks])[track] & has_row
    moves = on_channel & (tag > 0)
    other = np.full(len(site), -1)
    other[has_row] = timeline.partners[chain.row[has_row]]
    site = np.where(has_row, site, -1)
    is_compute = np.array([*(isinstance(one, Compute) for one in timeline.sites), False])
    is_code = on_core & is_compute[site]

    # A step has a main part, and a lesser one that its core spends on locks or its stream on starting.
    flowing = np.minimum(length, np.ceil(size / timeline.widths[track]).astype(np.int64))
    main = np.select([is_code, moves & (detail == 0)], [np.maximum(length - detail, 0), flowing], length)
    kinds = is_code, on_core, moves & (detail == 0), moves, on_channel
    numbers = [causes.index(name) for name in (COMPUTE, LOCKS, STREAM, LATENCY, START, PROGRAMMING, WAIT)]
    cause = np.select(kinds, [*numbers[:3], len(_CAUSES) + detail, numbers[4]], numbers[5])
    is_strided = np.array([*(_is_strided_read(timeline, one) for one in timeline.sites), False])
    lesser = np.select(
        [on_core, is_strided[site] | is_strided[other]], [numbers[1], causes.index(STRIDED)], numbers[3]
    )

    rounds = rounds_of(timeline, chain, length, is_code)
    index = {launch: number for number, launch in enumerate(timeline.launches)}
    launch = np.array([index[one] for one in trace.configurations])[chain.turn]
    zeros, early, late = (
        np.zeros_like(site),
        np.minimum(rounds.prologue, length - main),
        np.minimum(rounds.epilogue, main),
    )
    pieces = (
        (cause, main * is_code, main, rounds.prologue - early, late),
        (lesser, zeros, length - main, early, rounds.epilogue - late),
        (zeros + numbers[6], zeros, chain.gap, zeros, zeros),
    )
    parts: dict[object, Part] = {}
    for kind, code_cycles, *figures in pieces:
        kept = figures[0] > 0
        keys, times = [key[kept] for key in (launch, site, other, kind, code_cycles)], chain.times[kept]
        for key, (count, cycles, *ends) in sums_by(keys, times, *(one[kept] * times for one in figures)):
            place = _place(timeline, timeline.launches[key[0]], key[1], key[2])
            for part in _by_line(Part(causes[key[3]], cycles, *place, count, *ends), key[4], profiles):
                old = parts.get(name := (part.cause, *part[2:6]))
                sums = {field: getattr(old, field) + getattr(part, field) for field in COUNTS} if old else {}
                parts[name] = part._replace(**sums)
    ordered = sorted(parts.values(), key=lambda part: (-part.cycles, part.cause, part.location, part.what))
    return Path(tuple(ordered), rounds.number)


def _place(
    timeline: Timeline, launch: Configuration, own: int, partner: int
) -> tuple[Instruction | None, Location, str, Configuration]:
    if own < 0:
        return None, launch.location, "", launch
    site, names = timeline.sites[own], timeline.names
    what = names.of_site(site)
    if isinstance(site, Transfer):
        ends = [site, timeline.sites[partner]] if partner >= 0 else [site]
        ends = ends if site.put else ends[::-1]
        what = " to ".join(dict.fromkeys(map(names.of_site, ends)))
        site = next(filter(names.is_on_host, ends), ends[0])
    return site, site_location(site), what, launch


def _by_line(part: Part, cycles_each: int, profiles: CodeProfiles) -> Iterator[Part]:
    if part.cause != COMPUTE:
        yield part
        return
    assert isinstance(part.site, Compute)
    for line in cycles_by_line(part.site, cycles_each, part.steps, profiles):
        yield part._replace(cycles=line.cycles, location=line.location, what=line.what)
