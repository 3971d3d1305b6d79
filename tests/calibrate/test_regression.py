import numpy as np
import pytest

from herdsim.calibrate import regression


def prior(count, lowest=-9.0):
    return regression.Prior(np.full(count, 100.0), np.full(count, lowest))


def test_one_wild_run_hardly_moves_the_fit():
    residuals = np.array([0.2] * 9 + [3.0])
    assert regression.solve(np.ones((10, 1)), residuals, np.zeros(1), prior(1)) == pytest.approx(
        [-0.2], abs=0.01
    )


def test_a_parameter_stops_at_its_bound_and_the_other_takes_over():
    slopes = np.array([[1.0, 1], [0, 1], [1, 1], [0, 1]])
    bounded = regression.Prior(np.full(2, 100.0), np.array([-0.01, -9]))
    moves = regression.solve(slopes, np.array([0.03, 0, 0.03, 0]), np.zeros(2), bounded)
    assert moves == pytest.approx([-0.01, -0.01], abs=1e-4)


def test_a_twin_and_a_faint_parameter_are_not_determined():
    size = np.linspace(0, 1, 8)
    slopes = np.column_stack([np.ones(8), size, 2 * size, 0.01 * size**2])
    assert regression.determined(slopes, regression.NOISE) == [0, 1]


def test_a_run_that_alone_decides_a_parameter_shows_its_whole_error_when_left_out():
    slopes = np.array([[1.0, 0], [1, 0], [1, 0], [0, 1]])
    unseen = regression.left_out(slopes, np.zeros(4), np.array([0.1, 0.3]), prior(2), range(4))
    assert unseen == pytest.approx([0, 0, 0, -0.3], abs=1e-4)


def test_the_error_of_each_part_is_recovered_from_runs_that_mix_them():
    random = np.random.default_rng(0)
    shares, true = random.dirichlet([0.3, 0.3], 2000), np.array([0.05, 0.4])
    residuals = (shares * random.normal(0, true / 1.645, shares.shape)).sum(1)
    unused = np.column_stack([shares, np.zeros(len(shares))])
    assert regression.part_errors(unused, residuals, np.full(3, 0.2)) == pytest.approx([*true, 0.2], rel=0.1)


def test_a_sliver_of_a_run_does_not_take_the_blame_for_it():
    shares = np.array([[1.0, 0]] * 20 + [[0.95, 0.05]] * 3)
    main, sliver = regression.part_errors(shares, np.array([0.02] * 20 + [0.3] * 3), np.array([0.3, 0.6]))
    assert main > 0.15 and sliver == pytest.approx(0.6)


def test_rank_correlation():
    rank, rising = regression.rank_correlation, np.array([1.0, 2, 3, 4])
    assert rank(rising, rising**3) == pytest.approx(1)
    assert rank(rising, np.array([1.0, 3, 2, 4])) == pytest.approx(0.8)
    assert rank(rising, np.array([1.0, 2, 2, 4])) == pytest.approx(0.9**0.5)
    assert rank(rising, np.ones(4)) is None


def test_a_faint_parameter_is_demanded_only_if_it_explains_the_residuals():
    size = np.linspace(0, 1, 8)
    slopes = np.column_stack([np.ones(8), 0.01 * size])
    assert regression.demanded(slopes, [0], -0.2 * size) == (1, pytest.approx(20))
    assert regression.demanded(slopes, [0], 0.05 * (-1.0) ** np.arange(8)) is None


@pytest.mark.parametrize("seed", range(20))
def test_the_fit_and_the_ranks_are_scipy_s(seed):
    """SciPy is larger than the rest of an install, so calibrating does without it and is held to it here."""
    optimize, stats = pytest.importorskip("scipy.optimize"), pytest.importorskip("scipy.stats")
    random = np.random.default_rng(seed)
    slopes, residuals = random.random((12, 4)), random.normal(0.1, 0.1, 12)
    bounded = regression.Prior(np.full(4, 0.5), np.full(4, -0.05))

    def loss(moves):
        return regression.loss(residuals + slopes @ moves, moves, bounded)

    best = optimize.minimize(loss, np.zeros(4), bounds=[(low, None) for low in bounded.lowest])
    assert loss(regression.solve(slopes, residuals, np.zeros(4), bounded)) == pytest.approx(
        best.fun, rel=1e-4
    )
    tied = slopes.round(1).T[:2]
    assert regression.rank_correlation(*tied) == pytest.approx(stats.spearmanr(*tied).statistic)
