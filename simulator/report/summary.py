"""The summary of a run for a terminal. It fits one screen, however many tiles there are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from herdsim.simulator.report.account.facts import chief_facts
from herdsim.simulator.report.names import printable
from herdsim.simulator.report.total import Entry, Total, longest

if TYPE_CHECKING:
    from herdsim.simulator.report.result import Result

_MOST_LAUNCHES = 10
MOST_DESIGNS = 8
_NAME_LENGTH = 28


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}" + ("es" if thing.endswith("ch") else "s") * (number != 1)


def format_bytes(size: float) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= scale:
            return f"{size / scale:.4g} {unit}"
    return f"{size:.0f} B"


def summarise(result: Result) -> str:
    device = result.program.device
    device_us = result.latency_us - result.dispatch_us
    lines = [
        f"{result.program.name} on {device.name}: {result.cycles:,} cycles, {device_us:,.2f} us at "
        f"{device.clock_hz / 1e9:g} GHz" + " (timing only)" * result.timing_only,
        f"  latency  {result.latency_us:,.1f} us, with {result.dispatch_us:,.0f} us of host dispatch",
        f"  error    {result.expected_error}",
    ]
    if result.bytes_moved:
        lines.append(
            "  traffic  " + ", ".join(f"{route} {format_bytes(n)}" for route, n in result.bytes_moved.items())
        )
    lines += [*_memory(result), *_cores(result), f"  {result.bottleneck}"]
    if not result._stalled:
        lines += [f"  {fact}" for fact in chief_facts(result._account.entry, result.cycles)]
    if len(result._launches) > 1 and not result._stalled:
        launches = [launch.to_json() for launch in result._launches]
        lines += [f"  {len(launches)} launches:", *_launches(launches, _MOST_LAUNCHES, 1)]
    return "\n".join(lines)


def total_headline(total: Total) -> str:
    dispatches, designs = counted(total["dispatches"], "dispatch"), counted(len(total["designs"]), "design")
    return f"{total['latency_us']:,.1f} us in {dispatches} of {designs}"


def total_overheads(total: Total) -> str:
    changes = f" and {total['design_changes_us']:,.0f} us for {counted(total['design_changes'], 'change')} of design"
    return f"with {total['dispatch_us']:,.0f} us of host dispatch" + changes * bool(total["design_changes"])


def summarise_total(total: Total) -> str:
    """The whole script. The designs and the launches that take longest get a line each."""
    designs = longest(total["designs"], "latency_us", MOST_DESIGNS)
    lines = [f"total: {total_headline(total)}, {total_overheads(total)}"]
    lines.append(f"  error    {total['expected_error']['text']}")
    every = [launch for design in designs if len(design["launches"]) > 1 for launch in design["launches"]]
    shown = longest(every, "cycles", _MOST_LAUNCHES)
    for design in designs:
        launches, count = design["launches"], design["dispatches"]
        share = design["latency_us"] / (total["latency_us"] or 1)
        lines.append(
            f"  {printable(design['name'], _NAME_LENGTH)}: {design['latency_us']:,.1f} us ({share:.0%}), "
            f"{counted(count, 'dispatch')}" + f" of {design['latency_us'] / count:,.1f} us" * (count > 1)
        )
        most = sum(launch is other for launch in launches for other in shown)
        lines += _launches(launches, max(most, 1), count)
    if rest := len(total["designs"]) - len(designs):
        lines.append(f"  and {counted(rest, 'shorter design')}; --json has them all")
    return "\n".join(lines)


def _launches(launches: Sequence[Entry], most: int, dispatches: int) -> Iterator[str]:
    """Each line has the cycles of a launch in one dispatch."""
    shown = longest(launches, "cycles", most)
    names = [printable(launch["name"], _NAME_LENGTH) for launch in shown]
    cycles = [f"{round(launch['cycles'] / dispatches):,}" for launch in shown]
    for launch, name, figure in zip(shown, names, cycles, strict=True):
        columns = name.ljust(max(map(len, names))), figure.rjust(max(map(len, cycles)))
        yield f"    {columns[0]}  {columns[1]} cycles  {launch['bottleneck']}"
    if rest := len(launches) - len(shown):
        yield f"    and {counted(rest, 'shorter launch')}"


def _memory(result: Result) -> Iterator[str]:
    for level in ("L2", "L1"):
        uses = [use for use in result.memory if use.level == level]
        if uses:
            fullest = max(uses, key=lambda use: (use.reserved_bytes, use.peak_bytes))
            yield (
                f"  {level}       peak {format_bytes(fullest.peak_bytes)}, "
                f"reserved {format_bytes(fullest.reserved_bytes)} "
                f"of {format_bytes(fullest.capacity_bytes)} ({fullest.reserved_bytes / fullest.capacity_bytes:.1%}) "
                f"on tile {fullest.tile}" + f", the fullest of {len(uses)}" * (len(uses) > 1)
            )


def _cores(result: Result) -> Iterator[str]:
    cores = [track for track in result.activity if track.kind == "core"]
    if cores and result.cycles:
        names = {
            "busy": "busy",
            "input": "waiting for input",
            "room": "waiting for room",
            "barrier": "at barriers",
            "idle": "idle",
        }
        totals = {
            words: sum(getattr(core, f"{state}_cycles") for core in cores) for state, words in names.items()
        }
        shares = (
            f"{total / len(cores) / result.cycles:.0%} {words}" for words, total in totals.items() if total
        )
        yield f"  {f'{len(cores)} cores' if len(cores) > 1 else '1 core':<9}{', '.join(shares)}"
