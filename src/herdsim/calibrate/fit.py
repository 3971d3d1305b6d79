"""Fits parameters on a surrogate of the simulator, and simulates again only where the surrogate turns out wrong.

While its bottleneck stays the same, a run's latency is linear in each cost and in the inverse of each rate.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from herdsim.calibrate import regression
from herdsim.calibrate.bench import Bench, Trial
from herdsim.calibrate.parameters import Parameter, with_values
from herdsim.calibrate.regression import Floats, Prior
from herdsim.calibrate.runs import Run
from herdsim.simulator.device.model import Device
from herdsim.simulator.report.accuracy import Basis
from herdsim.simulator.report.evidence import NOISE

FEWEST_RUNS = 3

_PROBE = 0.1
_LONGEST_STEP = 1.0
_MOST_STEPS = 6
_SURROGATE_STEPS = 8
_SMALL_GAIN = 0.02
_SKETCH_TOLERANCE = 0.03
_SURROGATE_TOLERANCE = 0.5
"""As a fraction of the noise."""


class Fit(NamedTuple):
    """Errors are predicted over measured latency, less 1, with an entry for each run.

    `unseen_errors` are those of fits without the run, and `unseen_kernel_errors` of fits without its kernel.
    """

    runs: Sequence[Run]
    bases: Sequence[Basis]
    fitted: dict[Parameter, float]
    undetermined: list[Parameter]
    device: Device
    errors: Floats
    unseen_errors: Floats
    unseen_kernel_errors: Floats


def fit(
    bench: Bench,
    runs: Sequence[Run],
    base: Device,
    candidates: list[Parameter],
    say: Callable[[str], None],
    guess: Mapping[str, float] | None = None,
) -> Fit:
    """Move every parameter, see which of them the runs determine there, and then fit only those.

    `guess` has values to search from, by name, such as an earlier fit's. The pull is still towards `base`.
    """
    moves = np.array([one.move_to((guess or {}).get(one.name, one.start)) for one in candidates], float)
    search = _Search(bench, runs, base, candidates, say, moves)
    search.descend()
    # Gradients from far away are too rough to tell a parameter from its twin.
    if np.abs(search.moves - moves).max(initial=0) > _LONGEST_STEP:
        search.stale = search.every
        search.measure_gradients()
    first, slopes = search.moves, search.slopes(search.moves)
    search.free = regression.determined(slopes, search.noise)
    search.descend()
    while missing := regression.demanded(slopes, search.free, search.residuals(search.moves)):
        column, change = missing
        # The slope was taken at the first fit's value, and the parameter has since gone back to its base.
        search.release(column, math.log1p(max(change * math.exp(first[column]), -0.9)))
        search.descend()
    bases, drift = search.correct()
    if drift > _SKETCH_TOLERANCE and search.descend():
        bases, _ = search.correct()
    moves, free, residuals = search.moves, search.free, search.residuals(search.moves)
    linear = search.slopes(moves)[:, free], residuals, moves[free], search.prior
    return Fit(
        runs,
        bases,
        {candidates[column]: candidates[column].value(moves[column]) for column in free},
        [entry for column, entry in enumerate(candidates) if column not in free],
        search.device(moves),
        np.expm1(residuals),
        np.expm1(regression.left_out(*linear, [(run.script, run.flags) for run in runs])),
        np.expm1(search.left_out(np.array([run.kernel for run in runs]))),
    )


class _Search:
    """`latencies_us` are those at `moves`, and `gradients` their change with the exponential of each move.

    Only the columns in `free` may move from 0. `stale` marks the runs whose gradients have to be measured, and
    `scales` turns the latency of a run's sketch into that of its whole program.
    """

    def __init__(
        self,
        bench: Bench,
        runs: Sequence[Run],
        base: Device,
        parameters: list[Parameter],
        say: Callable[[str], None],
        moves: Floats,
    ) -> None:
        self.bench, self.base, self.parameters, self.say = bench, base, parameters, say
        self.measured = np.array([run.latency_us for run in runs])
        self.every = np.ones(len(runs), bool)
        self.free = list(range(len(parameters)))
        self.moves = moves
        self.gradients = np.zeros((len(runs), len(parameters)))
        self.stale, self.scales = self.every, np.ones(len(runs))
        self.noise = NOISE
        self.latencies_us = self._simulate(self.moves, self.every)

    @property
    def prior(self) -> Prior:
        free = [self.parameters[column] for column in self.free]
        return Prior(
            np.array([p.spread for p in free], float), np.array([p.lowest for p in free], float), self.noise
        )

    def device(self, moves: Floats) -> Device:
        pairs = zip(self.parameters, moves, strict=True)
        return with_values(
            self.base, {parameter.keys: parameter.value(move) for parameter, move in pairs if move}
        )

    def residuals(self, moves: Floats) -> Floats:
        """By the surrogate, which is exact at the present moves."""
        return np.log(self._predict(moves) / self.measured)

    def slopes(self, moves: Floats) -> Floats:
        return self.gradients * np.exp(moves) / self._predict(moves)[:, None]

    def descend(self) -> bool:
        """Whether it moved."""
        start = self.moves
        for _ in range(_MOST_STEPS):
            residuals = self.residuals(self.moves)
            self.say(f"fitting {len(self.free)} parameters: median error {np.median(np.abs(residuals)):.1%}")
            self.measure_gradients()
            target, before = self._best(self.every), self._loss(residuals, self.moves)
            must_move = bool(np.delete(self.moves, self.free).any())
            gain = before - self._loss(self.residuals(target), target)
            # A loss of 1 is a standard error, which matters however many runs there are.
            if must_move or gain > min(1, before * _SMALL_GAIN):
                has_moved = self._step(target, np.inf if must_move else before)
            else:
                has_moved = False
            rank = len(regression.determined(self.slopes(self.moves)[:, self.free], self.noise))
            noise, self.noise = self.noise, regression.scatter(self.residuals(self.moves), rank)
            if not has_moved and self.noise > 0.8 * noise:
                break
        return self.moves is not start

    def release(self, column: int, move: float) -> None:
        """Free a parameter, at a move so far from its base that small steps against the pull would not get there."""
        self.free.append(column)
        self.moves = self.moves.copy()
        self.moves[column] = max(move, self.parameters[column].lowest)
        self.latencies_us, self.stale = self._simulate(self.moves, self.every), self.every

    def correct(self) -> tuple[list[Basis], float]:
        """Simulate the whole programs. Also gives how far the worst sketch was off."""
        self.say("simulating every run in full")
        bases = self.bench.bases(self.device(self.moves))
        exact_us = np.array([basis.cycles for basis in bases]) / self.base.clock_hz * 1e6
        ratios = exact_us / self.latencies_us
        self.scales, self.latencies_us = self.scales * ratios, exact_us
        return bases, float(np.abs(np.log(ratios)).max())

    def left_out(self, kernels: NDArray[np.str_]) -> Floats:
        """Each run's residual under a fit without its kernel. That may be far from this fit, so it is simulated."""
        self.say("leaving each kernel out")
        unseen = np.zeros(len(kernels))
        for kernel in dict.fromkeys(kernels):
            out = kernels == kernel
            unseen[out] = np.log(self._simulate(self._best(~out), out) / self.measured[out])
        return unseen

    def _step(self, target: Floats, to_beat: float) -> bool:
        for share in (1, 0.5, 0.2):
            moves = self.moves + share * (target - self.moves)
            latencies_us = self._simulate(moves, self.every)
            if self._loss(np.log(latencies_us / self.measured), moves) < to_beat:
                missed = np.abs(np.log(latencies_us / self._predict(moves)))
                self.stale = missed > _SURROGATE_TOLERANCE * self.noise
                self.moves, self.latencies_us = moves, latencies_us
                return True
        return False

    def _best(self, rows: NDArray[np.bool_]) -> Floats:
        """The moves that fit these runs best on the surrogate."""
        moves, free = np.zeros(len(self.moves)), self.free
        moves[free] = self.moves[free]
        for _ in range(_SURROGATE_STEPS):
            slopes, residuals = self.slopes(moves)[rows][:, free], self.residuals(moves)[rows]
            stride = regression.solve(slopes, residuals, moves[free], self.prior) - moves[free]
            moves[free] += stride / max(1, np.abs(stride).max(initial=0) / _LONGEST_STEP)
        return moves

    def _loss(self, residuals: Floats, moves: Floats) -> float:
        return regression.loss(residuals, moves[self.free], self.prior)

    def _predict(self, moves: Floats) -> Floats:
        change_us = self.gradients @ (np.exp(moves) - np.exp(self.moves))
        return np.maximum(self.latencies_us + change_us, self.latencies_us / 100)

    def _simulate(self, moves: Floats, rows: NDArray[np.bool_]) -> Floats:
        device = self.device(moves)
        sketched_us = self.bench.latencies_us([Trial(int(row), device) for row in np.flatnonzero(rows)])
        return np.maximum(sketched_us, 1e-9) * self.scales[rows]

    def measure_gradients(self) -> None:
        for column in self.free:
            part = self.parameters[column].part
            rows = self.stale & [any(name.startswith(part) for name in own) for own in self.bench.parts]
            if rows.any():
                probed_us = self._simulate(self.moves + _PROBE * (np.arange(len(self.moves)) == column), rows)
                step = np.exp(self.moves[column]) * np.expm1(_PROBE)
                self.gradients[rows, column] = (probed_us - self.latencies_us[rows]) / step
        self.stale = ~self.every
