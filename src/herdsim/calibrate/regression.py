"""The arithmetic of a fit, on a model that is linear in the moves of its parameters.

Residuals are logarithms of predicted over measured latency. `slopes` has a row for each run and a column for
each parameter.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from herdsim.simulator.report.evidence import LEAST_RUNS, NOISE

Floats = NDArray[np.float64]

_LEAST_NOISE = 0.002
_WIDEST_DOUBT = 0.5
_REWEIGHTINGS = 30
_BLAMINGS = 100
_P90_OF_SIGMA = 1.645
_ROUGHNESS = 0.05
_CONVINCING_F_RATIO = 10


class Prior(NamedTuple):
    """Residuals beyond `noise` count in proportion, not squared."""

    spreads: Floats
    lowest: Floats
    noise: float = NOISE


def scatter(residuals: Floats, parameters: int) -> float:
    """The noise of these runs. A fit with few runs to spare says little about it, so then the usual is assumed."""
    spare = len(residuals) - parameters
    if spare < 3:
        return NOISE
    return float(np.clip(np.sqrt(residuals @ residuals / spare), _LEAST_NOISE, NOISE))


def loss(residuals: Floats, moves: Floats, prior: Prior) -> float:
    misfit = 2 * (np.sqrt(1 + (residuals / prior.noise) ** 2) - 1)
    return float(misfit.sum() + ((moves / prior.spreads) ** 2).sum())


def solve(slopes: Floats, residuals: Floats, moves: Floats, prior: Prior) -> Floats:
    """The moves of least loss, given the residuals at `moves`."""
    best, free = moves.copy(), np.ones(len(moves), bool)
    at_zero = residuals - slopes @ moves
    for _ in range(_REWEIGHTINGS):
        weights = 1 / np.sqrt(1 + ((at_zero + slopes @ best) / prior.noise) ** 2) / prior.noise**2
        own, rest = slopes[:, free], at_zero + slopes[:, ~free] @ best[~free]
        normal = own.T @ (own * weights[:, None]) + np.diag(prior.spreads[free] ** -2.0)
        best[free] = np.linalg.solve(normal, -own.T @ (weights * rest))
        free &= best >= prior.lowest
        best = np.maximum(best, prior.lowest)
    return best


def determined(slopes: Floats, noise: float) -> list[int]:
    """The columns, in order, whose effect stands out of the noise after that of the earlier ones is taken off."""
    chosen: list[int] = []
    for column in range(slopes.shape[1]):
        own = slopes[:, column]
        rest = _without(own, slopes[:, chosen])
        # The slopes are themselves rough, which would make a parameter seem to differ from its twin.
        least = max(noise / _WIDEST_DOUBT, _ROUGHNESS * float(np.linalg.norm(own)))
        if np.linalg.norm(rest) > least and len(chosen) < len(slopes) - 1:
            chosen.append(column)
    return chosen


def demanded(slopes: Floats, chosen: list[int], residuals: Floats) -> tuple[int, float] | None:
    """The other column that explains most of what the chosen ones leave, if one does, and its relative change.

    A cost that starts far too low has a faint slope, and shows only in the residuals.
    """
    left, spare = _without(residuals, slopes[:, chosen]), len(residuals) - len(chosen) - 1
    unexplained, found = float(left @ left), None
    if spare < 2 or unexplained < len(left) * _LEAST_NOISE**2:
        return None
    to_beat = unexplained * max(0.5, _CONVINCING_F_RATIO / (_CONVINCING_F_RATIO + spare))
    for column, own in enumerate(slopes.T):
        rest = _without(own, slopes[:, chosen])
        if np.linalg.norm(rest) > max(_LEAST_NOISE, _ROUGHNESS * float(np.linalg.norm(own))):
            change = -float(rest @ left / (rest @ rest))
            if change > -1 and (explained := change**2 * float(rest @ rest)) > to_beat:
                found, to_beat = (column, change), explained
    return found


def _without(values: Floats, columns: Floats) -> Floats:
    """What is left of the values after the best combination of the columns."""
    return values - columns @ np.linalg.lstsq(columns, values, rcond=None)[0] if columns.size else values


def left_out(
    slopes: Floats, residuals: Floats, moves: Floats, prior: Prior, folds: Sequence[Hashable]
) -> Floats:
    """Each run's residual under a fit that has seen no run of its fold."""
    everything = solve(slopes, residuals, moves, prior)
    unseen = residuals.copy()
    for fold in dict.fromkeys(folds):
        out = np.array([own == fold for own in folds])
        unseen[out] += slopes[out] @ (solve(slopes[~out], residuals[~out], moves, prior) - everything)
    return unseen


def part_errors(shares: Floats, residuals: Floats, assumed: Floats) -> Floats:
    """The error at the 90th percentile of each column of `shares`, which are the runs' fractions of time on a part.

    A residual is taken as the sum of each share times an independent normal error. Each part's variance is the mean
    of what the runs blame on it, with its `assumed` error counted as one more run. A part that takes too little
    time to count as measured keeps that error, or it would take the blame for its neighbours.
    """
    variances = start = (assumed / _P90_OF_SIGMA) ** 2
    for _ in range(_BLAMINGS):
        weighted = shares**2 * variances
        whole = weighted.sum(1, keepdims=True)
        blamed = variances * weighted * (residuals[:, None] / whole) ** 2
        variances = np.sqrt(variances * (start + blamed.sum(0)) / (1 + (weighted / whole).sum(0)))
        variances = np.where(shares.sum(0) >= LEAST_RUNS, variances, start)
    return _P90_OF_SIGMA * np.sqrt(variances)


def rank_correlation(first: Floats, second: Floats) -> float | None:
    """Spearman's, with ties sharing a rank. None if there are too few values, or if they do not vary."""
    ranks = [(v[:, None] > v).sum(1) + (v[:, None] == v).sum(1) / 2 for v in (first, second)]
    if len(first) < 3 or not all(np.ptp(rank) for rank in ranks):
        return None
    return float(np.corrcoef(*ranks)[0, 1])
