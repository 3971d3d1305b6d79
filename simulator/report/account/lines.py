"""The cycles of the cores by line of source, over all the cores."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from herdsim.simulator.compute.bill import Bills, CodeProfile
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.program.code import PURE, Code
from herdsim.simulator.program.model import Compute

CodeProfiles = Mapping[Compute, Bills]
"""What a run of code is made of, for each number of cycles that one took."""

_MOST_OPS = 3
_WORDS = {"for": "loop", "while": "loop", "switch": "branch"}
_SHAPING = frozenset({"const", "broadcast", "reshape", "repack", "pick"})


class Line(NamedTuple):
    """`what` names the line's ops, and `note` says why they cost so much. `sites` are the code that has it."""

    location: Location
    cycles: int
    what: str
    note: str
    sites: tuple[Compute, ...]


def profile_of(site: Compute, cycles: int, profiles: CodeProfiles) -> CodeProfile | None:
    """Host code has none."""
    return profiles[site].profile(cycles) if site in profiles else None


@functools.lru_cache(maxsize=256)
def _ops_by_line(site: Compute) -> dict[Location, str]:
    """Calls and arithmetic on data, or on a line without any, what else there is."""
    code: Code = site.code
    ranked: dict[Location, dict[str, int]] = {}
    for one in code.block.walk():
        opcode, name = one.opcode, _WORDS.get(one.opcode, one.opcode)
        is_index = any(code.types[result].dtype == "index" for result in one.results)
        if opcode in ("call", "structured", "fill", "copy", "matmul"):
            rank, name = 0, str(one.attributes[-1 if opcode == "matmul" else 0])
        elif opcode in _SHAPING or (is_index and not one.blocks):
            rank = 3
        else:
            rank = 1 if opcode in PURE else 2
        ops = ranked.setdefault(one.location._replace(column=0), {})
        ops[name] = min(rank, ops.get(name, rank))
    found = {}
    for location, ops in ranked.items():
        names = [name for name, rank in ops.items() if rank == min(ops.values())]
        found[location] = ", ".join(names[:_MOST_OPS]) + ", ..." * (len(names) > _MOST_OPS)
    return found


@functools.lru_cache(maxsize=256)
def _only_call(site: Compute) -> str:
    """A line of C++ has no ops of ours, and may lie in a header, so it goes by the function that the core calls."""
    names = {str(one.attributes[0]) for one in site.code.block.walk() if one.opcode == "call"}
    return f"in {names.pop()}" if len(names) == 1 else ""


def cycles_by_line(site: Compute, cycles: int, times: int, profiles: CodeProfiles) -> Iterator[Line]:
    """Divide `times` runs of `cycles` each among their lines, in whole cycles that add up."""
    profile = profile_of(site, cycles, profiles)
    weights: dict[Location, float] = {}
    notes: dict[Location, str] = {}
    by_line, reasons = (profile.by_line, profile.notes) if profile else ({}, {})
    for location, weight in by_line.items():
        line = (location if location.file else site.location)._replace(column=0)
        weights[line] = weights.get(line, 0) + weight
        notes[line] = notes.get(line) or reasons.get(location, "")
    if not math.fsum(weights.values()):
        weights = {site.location._replace(column=0): 1}
    reached = list(itertools.accumulate(weights.values()))
    edges = [0, *(round(cycles * times * (part / reached[-1])) for part in reached[:-1]), cycles * times]
    for line, (low, high) in zip(weights, itertools.pairwise(edges), strict=True):
        if high > low:
            yield Line(
                line,
                high - low,
                _ops_by_line(site).get(line) or _only_call(site),
                notes.get(line, ""),
                (site,),
            )


def profile_by_line(runs: Iterable[tuple[Compute, int, int]], profiles: CodeProfiles) -> tuple[Line, ...]:
    """The longest first. Each of `runs` is some code, its cycles, and how often it took them."""
    lines: dict[Location, Line] = {}
    for site, cycles, times in runs:
        for line in cycles_by_line(site, cycles, times, profiles):
            old = lines.get(line.location, line._replace(cycles=0))
            sites = old.sites if site in old.sites else (*old.sites, site)
            lines[line.location] = old._replace(cycles=old.cycles + line.cycles, sites=sites)
    return tuple(sorted(lines.values(), key=lambda line: (-line.cycles, line.location)))
