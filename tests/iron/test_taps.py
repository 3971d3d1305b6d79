"""Access patterns and tilers, against NumPy's own slicing."""

import itertools

import numpy as np
import pytest

import herdsim
from herdsim.compiler.frontend.iron.taps import TensorAccessPattern, TensorAccessSequence, TensorTiler2D

MATRIX = np.arange(12 * 8).reshape(12, 8)


def by_slicing(tile, repeats, steps, tile_col_major, group_col_major, iter_col_major):
    """For each group, the elements in their order."""
    tiles = MATRIX.reshape(12 // tile[0], tile[0], 8 // tile[1], tile[1]).transpose(0, 2, 1, 3)
    picks = [
        [
            slice(block + phase, block + repeats[axis] * steps[axis], steps[axis])
            for block in range(0, tiles.shape[axis], repeats[axis] * steps[axis])
            for phase in range(min(steps[axis], tiles.shape[axis] - block))
        ]
        for axis in (0, 1)
    ]
    pairs = (
        [pair[::-1] for pair in itertools.product(*picks[::-1])]
        if iter_col_major
        else itertools.product(*picks)
    )
    order = (*((1, 0) if group_col_major else (0, 1)), *((3, 2) if tile_col_major else (2, 3)))
    return [tiles[pair].transpose(order).reshape(-1).tolist() for pair in pairs]


@pytest.mark.parametrize("orders", list(itertools.product((False, True), repeat=3)))
def test_each_group_visits_its_tiles_in_the_stated_order(orders):
    shapes = itertools.product([(2, 2), (3, 4)], [(1, 1), (2, 1), (1, 2), (4, 3)], [(1, 1), (2, 1), (3, 2)])
    for (tile, repeats, steps), prunes in itertools.product(shapes, (False, True)):
        taps = TensorTiler2D.step_tiler((12, 8), tile, repeats, steps, *orders, True, prune_step=prunes)
        assert [list(tap.access_generator()) for tap in taps] == by_slicing(tile, repeats, steps, *orders)
        assert (taps.access_count() == 1).all()


@pytest.mark.parametrize(
    ("options", "sizes", "strides"),
    [
        ({}, [1, 2, 3, 4], [0, 24, 8, 1]),
        ({"pattern_repeat": 5}, [5, 2, 3, 4], [0, 24, 8, 1]),
        ({"tile_group_col_major": True}, [1, 1, 6, 4], [0, 0, 8, 1]),
        ({"tile_group_col_major": True, "prune_step": False}, [1, 2, 3, 4], [0, 24, 8, 1]),
    ],
)
def test_a_pattern_has_four_dimensions_with_its_repeats_outermost(options, sizes, strides):
    tap = TensorTiler2D.group_tiler((12, 8), (3, 4), (2, 1), **options)[3]
    assert (tap.offset, tap.sizes, tap.strides) == (52, sizes, strides)


def test_a_sequence_counts_its_accesses_on_from_pattern_to_pattern(tmp_path):
    taps = TensorAccessSequence((6,), 2, 0, [2], [1], offset_fn=lambda step, _: 3 - 2 * step)
    assert taps.access_order().tolist() == [[-1, 2, 3, 0, 1, -1]]
    assert taps[0] == TensorAccessPattern((1, 6), 3, (2,), (1,))
    assert taps[0].compare_access_orders(TensorAccessPattern((6,), 3, [2, 1], [1, 5]))
    taps.visualize(file_path=tmp_path / "taps.svg", title="$two")
    assert "$two" in (tmp_path / "taps.svg").read_text()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: TensorAccessPattern((4,), 4, [1], [1]), "outside a tensor of 4"),
        (lambda: TensorAccessPattern((4,), 0, [1, 1], [1]), "2 sizes and 1 strides"),
        (lambda: TensorAccessPattern((4,), 0, [0], [1]), "sizes start at 1"),
        (lambda: TensorTiler2D.simple_tiler((12, 8), (5, 4)), "12 rows do not divide"),
        (lambda: TensorTiler2D.group_tiler((12, 8), (3, 4), (2, 2), pattern_repeat=2), "leaves none"),
    ],
)
def test_a_pattern_that_cannot_be_is_a_value_error(make, words):
    with pytest.raises(ValueError, match=words) as caught:
        make()
    assert isinstance(caught.value, herdsim.ProgramError)
