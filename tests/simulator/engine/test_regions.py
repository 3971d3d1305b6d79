import random

from herdsim.simulator.engine.regions import Region, RegionIndex
from herdsim.simulator.program import patterns

SHAPES = [((6, 64), (4, 1)), ((3, 128), (9, 1)), ((2, 64), (2, 16), (3, 1)), ((5, 50), (2, 1)), ((7, 1),), ()]


def region(cells, low):
    return Region(cells, low, low + patterns.extent(cells)[1])


def test_the_index_finds_exactly_the_regions_that_share_a_byte():
    rng, index, known = random.Random(0), RegionIndex(), {}
    for _ in range(400):
        new = region(rng.choice(SHAPES), rng.randrange(500))
        cells = set(patterns.addresses(new.cells, new.low).tolist())
        found = list(index.overlapping(new))
        assert sorted(map(id, found)) == sorted(
            id(other) for other, theirs in known.items() if cells & theirs
        )
        index.add(new)
        known[new] = cells


def test_columns_side_by_side_are_not_compared_pair_by_pair(monkeypatch):
    index, cells, compared = RegionIndex(), ((64, 4000), (4, 1)), []
    monkeypatch.setattr(patterns, "overlap", lambda *pair: compared.append(pair))
    for column in range(1000):
        assert not list(index.overlapping(region(cells, 4 * column)))
        index.add(region(cells, 4 * column))
    assert len(compared) < 1000
