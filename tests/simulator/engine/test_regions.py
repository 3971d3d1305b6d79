import random

import numpy as np
import pytest

import herdsim
from herdsim.simulator.engine import regions
from herdsim.simulator.engine.regions import Region, RegionIndex
from herdsim.simulator.program import patterns
from support.air_text import alloc, dealloc, dma, i32, in_herd, l1, loop
from support.devices import round_device
from support.twins import difference, outcome, random_arguments

SHAPES = [
    ((6, 64), (4, 1)),
    ((3, 128), (9, 1)),
    ((2, 64), (2, 16), (3, 1)),
    ((5, 50), (2, 1)),
    ((7, 1),),
    ((5, 1),),
    ((40, 1),),
    (),
]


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


def changing(trips, cores, read, written, apart):
    """Each core copies within `b`, from its own row, which starts `apart` after the one before."""
    tile, host = l1(trips + 1), i32(cores * (2 * trips + 2))
    ways = {"growing": (0, "%n"), "sliding": ("%i", "%n"), "shrinking": ("%i", "%m")}
    (source, size), target = ways[read], ways[written][0]
    trip = f"%n = arith.addi %i, %c1 : index\n%m = arith.subi %c{trips}, %i : index\n"
    trip += dma(
        f"%p[{target}] [{size}] [1]" if read == "shrinking" else f"%p[0] [{size}] [1]",
        tile,
        f"%b[%x, {source}] [1, {size}] [{apart}, 1]",
        host,
    )
    trip += dma(f"%b[%x, {target}] [1, {size}] [{apart}, 1]", host, f"%p[0] [{size}] [1]", tile)
    return in_herd(alloc("p", tile) + loop("i", trips, trip) + dealloc("p", tile), (cores, 1), b=host)


@pytest.mark.parametrize("read", ["growing", "sliding", "shrinking"])
@pytest.mark.parametrize("written", ["growing", "sliding"])
@pytest.mark.parametrize(("cores", "apart"), [(1, 0), (2, 122), (2, 50)])
def test_unlinking_regions_changes_nothing(monkeypatch, read, written, cores, apart):
    """Rows that are 50 apart meet only in late trips, when the early accesses have been unlinked."""
    program = herdsim.compile(changing(60, cores, read, written, apart), device=round_device())
    outcomes = []
    for crowd in (1, 10**9):
        monkeypatch.setattr(regions, "_CROWD", crowd)
        found = outcome(herdsim.run(program, *random_arguments(program, np.random.default_rng(0))))
        outcomes.append(found)
    assert difference(*outcomes) is None
    assert ("race" in [found.code for found in outcomes[0]["diagnostics"]]) == (apart == 50)


def test_a_size_that_changes_on_each_trip_meets_only_the_latest_others(monkeypatch):
    compared, covers = [], Region.covers
    monkeypatch.setattr(Region, "covers", lambda *pair: compared.append(1) or covers(*pair))
    counts = []
    for trips in (300, 900):
        herdsim.run(changing(trips, 1, "shrinking", "sliding", 0), timing_only=True)
        counts.append(len(compared) - sum(counts))
    assert counts[1] < 4 * counts[0]
