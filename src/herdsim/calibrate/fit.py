"""Fits parameters by Gauss-Newton steps, with slopes that come from simulating each program again."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from herdsim.calibrate import regression
from herdsim.calibrate.bench import Bench, Trial
from herdsim.calibrate.parameters import Parameter, with_values
from herdsim.calibrate.regression import Floats, Prior
from herdsim.calibrate.runs import Run
from herdsim.simulator.device.model import Device

FEWEST_RUNS = 3

_PROBE = 0.1
_LONGEST_STEP = 1.0
_MOST_STEPS = 6
_SMALL_GAIN = 0.02
_FLAT = 0.003
_SKETCH_TOLERANCE = 0.03


class Fit(NamedTuple):
    """Errors are predicted over measured latency, less 1, with an entry for each run.

    `unseen_errors` are those of fits without the run, and `unseen_kernel_errors` of fits without its kernel.
    """

    runs: Sequence[Run]
    costs: Sequence[frozenset[str]]
    fitted: dict[Parameter, float]
    undetermined: list[Parameter]
    device: Device
    errors: Floats
    unseen_errors: Floats
    unseen_kernel_errors: Floats


def fit(
    bench: Bench, runs: Sequence[Run], base: Device, candidates: list[Parameter], say: Callable[[str], None]
) -> Fit:
    """Move every parameter, see which of them the runs determine there, and then fit only those."""
    search = _Search(bench, runs, base, candidates, say)
    search.descend()
    slopes, moves = search.slopes.copy(), search.moves.copy()
    chosen = regression.determined(slopes, search.noise)
    search.restrict(chosen)
    search.descend()
    while missing := regression.demanded(slopes, chosen, search.residuals(search.moves)):
        column, change = missing
        chosen.append(column)
        # The slope was taken at the first fit's value, and the parameter has since gone back to its base.
        search.add(candidates[column], math.log1p(max(change * math.exp(moves[column]), -0.9)))
        search.descend()
        slopes[:, chosen] = search.slopes
    say("simulating every run in full")
    residuals = search.residuals(search.moves, exact=True)
    search.correction = residuals - search.residuals(search.moves)
    if np.abs(search.correction).max() > _SKETCH_TOLERANCE:
        search.descend()
        say("simulating every run in full")
        residuals = search.residuals(search.moves, exact=True)
    linear = search.slopes, residuals, search.moves, search.prior
    return Fit(
        runs,
        bench.costs,
        {entry: entry.value(move) for entry, move in zip(search.parameters, search.moves, strict=True)},
        [entry for entry in candidates if entry not in search.parameters],
        search.device(search.moves),
        np.expm1(residuals),
        np.expm1(regression.left_out(*linear, [(run.script, run.flags) for run in runs])),
        np.expm1(regression.left_out(*linear, [run.kernel for run in runs])),
    )


class _Search:
    def __init__(
        self,
        bench: Bench,
        runs: Sequence[Run],
        base: Device,
        parameters: list[Parameter],
        say: Callable[[str], None],
    ) -> None:
        self.bench, self.base, self.parameters, self.say = bench, base, parameters, say
        self.measured = np.array([run.latency_us for run in runs])
        self.moves = np.zeros(len(parameters))
        self.slopes = np.zeros((len(runs), len(parameters)))
        self.correction = np.zeros(len(runs))
        self.noise = regression.NOISE

    @property
    def prior(self) -> Prior:
        spreads, lowest = [p.spread for p in self.parameters], [p.lowest for p in self.parameters]
        return Prior(np.array(spreads, float), np.array(lowest, float), self.noise)

    def device(self, moves: Floats) -> Device:
        return with_values(
            self.base, {p.keys: p.value(m) for p, m in zip(self.parameters, moves, strict=True)}
        )

    def residuals(self, moves: Floats, *, exact: bool = False) -> Floats:
        device = self.device(moves)
        predicted = self.bench.latencies_us([Trial(row, device, exact) for row in range(len(self.measured))])
        return np.log(np.maximum(predicted, 1e-9) / self.measured) + (0 if exact else self.correction)

    def restrict(self, columns: list[int]) -> None:
        self.parameters = [self.parameters[column] for column in columns]
        self.moves, self.slopes = self.moves[columns], self.slopes[:, columns]

    def add(self, parameter: Parameter, move: float) -> None:
        self.parameters = [*self.parameters, parameter]
        self.moves = np.append(self.moves, max(move, parameter.lowest))
        self.slopes = np.zeros((len(self.measured), len(self.parameters)))

    def descend(self) -> None:
        residuals = self.residuals(self.moves)
        for step in range(_MOST_STEPS):
            self.say(
                f"fitting {len(self.parameters)} parameters: median error {np.median(np.abs(residuals)):.1%}"
            )
            # Far from the fit another bottleneck may hide a parameter, so flat slopes are measured twice.
            self._measure_slopes(residuals, every=(step < 2 and not self.slopes.any()) or step == 1)
            prior = self.prior
            before = regression.loss(residuals, self.moves, prior)
            stride = regression.solve(self.slopes, residuals, self.moves, prior) - self.moves
            stride /= max(1, np.abs(stride).max(initial=0) / _LONGEST_STEP)
            for share in (1, 0.5, 0.2):
                trial = self.residuals(self.moves + share * stride)
                if (after := regression.loss(trial, self.moves + share * stride, prior)) < before:
                    self.moves, residuals = self.moves + share * stride, trial
                    break
            rank = len(regression.determined(self.slopes, self.noise))
            self.noise = regression.scatter(residuals, rank)
            if after > before * (1 - _SMALL_GAIN) and self.noise > 0.8 * prior.noise:
                return

    def _measure_slopes(self, residuals: Floats, *, every: bool) -> None:
        cells, trials = [], []
        for column, parameter in enumerate(self.parameters):
            device = self.device(self.moves + _PROBE * (np.arange(len(self.moves)) == column))
            for row, costs in enumerate(self.bench.costs):
                if (not parameter.cost or parameter.cost in costs) and (
                    every or abs(self.slopes[row, column]) > _FLAT
                ):
                    cells.append((row, column))
                    trials.append(Trial(row, device))
        for (row, column), latency_us in zip(cells, self.bench.latencies_us(trials), strict=True):
            probed = np.log(max(latency_us, 1e-9) / self.measured[row]) + self.correction[row]
            self.slopes[row, column] = (probed - residuals[row]) / _PROBE
