"""Chooses which what-ifs to simulate, alone and together, and ranks what comes of them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from herdsim.advice import buffers, core_code, free_lines, rereads, settings, traffic, waits
from herdsim.advice.subject import Baseline
from herdsim.advice.trials import Trial, Trials
from herdsim.advice.whatif import WhatIf

_FINDERS = (
    settings.recompilations,
    buffers.second_buffers,
    buffers.deeper_fifos,
    waits.later_waits,
    core_code.loop_changes,
    free_lines.line_bounds,
    rereads.read_once,
    traffic.traffic_bounds,
)
# As shares of the cycles, the least gain that is worth a word; and of a gain, how much is as good as all of it.
_NOTICEABLE = 0.01
_NEARLY_ALL = 0.9
_MOST_SINGLES = 6
# Pairs of kinds are tried while nothing alone scores this share of the cycles.
_MODEST = 0.05
_MOST_PAIRS = 6

Group = dict[int, list[WhatIf]]
"""What-ifs of one kind that are tried together, by their step."""


class Findings(NamedTuple):
    """`ranked` has the trials that gain something, the best first. `untried` counts the groups not reached."""

    ranked: list[Trial]
    untried: int


def search(trials: Trials) -> Findings:
    """Each group is first simulated whole. Only one that gains something is taken apart."""
    baseline = trials.baseline
    least = max(1, _NOTICEABLE * baseline.cycles)
    groups: dict[object, Group] = {}
    for whatif in (whatif for find in _FINDERS for whatif in find(baseline)):
        if whatif.promise >= least and not (trials.needs_data and whatif.spoils_data):
            key = whatif.kind if whatif.kind.combine else whatif
            groups.setdefault(key, {}).setdefault(whatif.step, []).append(whatif)
    ordered = sorted(groups.values(), key=lambda group: -_promise(baseline, group[max(group)]))
    # The largest step of each comes first, so that a small budget still reaches every kind.
    wholes = [(trials.of(group[max(group)]), group) for group in ordered]
    hopeful = [
        (whole, group)
        for whole, group in wholes
        if whole and (whole.gain_cycles >= least or not whole.has_run)
    ]
    hopeful.sort(key=lambda pair: -_score(pair[0]))
    found = [trial for _, group in hopeful for trial in _best_of(trials, group, least)]
    if all(trial.is_tie or trial.obstacle or _score(trial) < _MODEST * baseline.cycles for trial in found):
        found += _best_pair(trials, ordered)
    ranked = sorted(
        (trial for trial in found if trial.gain_cycles >= least), key=lambda trial: -_score(trial)
    )
    return Findings(list(_distinct(ranked)), sum(whole is None for whole, _ in wholes))


def _promise(baseline: Baseline, whatifs: Sequence[WhatIf]) -> float:
    """A large design gets few simulations, so those that relieve its critical path come first."""
    kind = whatifs[0].kind
    return kind.weight * min(baseline.cycles_of(kind.relieves), max(whatif.promise for whatif in whatifs))


def _score(trial: Trial) -> float:
    return trial.weight * trial.gain_cycles


def _best_of(trials: Trials, group: Group, least: float) -> list[Trial]:
    """The trials of the smallest step that gains nearly the most, among the steps that can be had."""
    wholes = [whole for step in sorted(group) if (whole := trials.of(group[step]))]
    most = max((whole.gain_cycles for whole in wholes), default=0)
    wholes.sort(key=lambda whole: -min(whole.gain_cycles, _NEARLY_ALL * most))
    blocked: list[Trial] = []
    for whole in wholes:
        if whole.gain_cycles >= least or not whole.has_run:
            parts = _parts_of(trials, whole)
            if any(not part.obstacle and part.gain_cycles >= least for part in parts):
                return [part for part in parts if not part.obstacle]
            blocked = blocked or parts
    return blocked


def _parts_of(trials: Trials, whole: Trial) -> list[Trial]:
    """One what-if that gains nearly what all do, or else as few as it takes. If those cannot be had, each alone too."""
    if len(whole.whatifs) == 1:
        return [whole]
    enough, singles = _NEARLY_ALL * whole.gain_cycles, list[Trial]()
    for whatif in sorted(whole.whatifs, key=lambda whatif: -whatif.promise)[:_MOST_SINGLES]:
        if single := trials.of([whatif]):
            singles.append(single)
            if single.gain_cycles >= enough > 0 and not single.obstacle:
                return [single]
    gains = {single.whatifs[0]: single.gain_cycles for single in singles}
    members = sorted(whole.whatifs, key=lambda whatif: -gains.get(whatif, 0))
    for whatif in members[::-1] if enough > 0 else ():
        # What gains a good part alone is needed among the others too.
        if len(members) > 2 and gains.get(whatif, 0) < whole.gain_cycles - enough:
            rest = [other for other in members if other is not whatif]
            members = rest if (trial := trials.of(rest)) and trial.gain_cycles >= enough else members
    together = trials.of(members) or whole
    return [together, *singles] if together.obstacle else [together]


def _best_pair(trials: Trials, groups: Sequence[Group]) -> list[Trial]:
    """Where the cores and DRAM are about as slow, relieving either gains little, and relieving both gains much."""
    of_cores, of_dram = list[Trial](), list[Trial]()
    sides = {"cores": of_cores, "dram": of_dram, "shims": of_dram}
    for group in groups:
        if (side := sides.get(group[max(group)][0].kind.relieves)) is not None:
            wholes = (trials.of(group[step]) for step in sorted(group, reverse=True))
            side += itertools.islice((whole for whole in wholes if whole and not whole.obstacle), 1)
    pairs = sorted(itertools.product(of_cores, of_dram), key=lambda pair: -pair[0].weight * pair[1].weight)
    better = [
        both
        for one, other in pairs[:_MOST_PAIRS]
        if (both := trials.of([*one.whatifs, *other.whatifs])) and not both.obstacle
        if both.gain_cycles > max(0, one.gain_cycles) + max(0, other.gain_cycles) + both.margin_cycles
    ]
    return sorted(better, key=_score)[-1:]


def _distinct(ranked: Sequence[Trial]) -> Iterator[Trial]:
    """Leave out a trial that is about the same thing as a better one. Those that can be had come first."""
    taken: set[object] = set()
    for trial in sorted(ranked, key=lambda trial: (trial.is_tie, bool(trial.obstacle))):
        about = {topic for whatif in trial.whatifs for topic in whatif.about}
        free = {line for whatif in trial.whatifs for line in whatif.free_lines}
        if len(trial.kinds) > 1 or (not (about and about <= taken) and taken.isdisjoint(free)):
            yield trial
            taken |= about | {line for whatif in trial.whatifs for line in whatif.covers}
