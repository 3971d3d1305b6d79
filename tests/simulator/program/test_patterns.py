import itertools
import random

from herdsim.simulator.program import patterns


def visited(dims):
    indices = itertools.product(*(range(size) for size, _ in dims))
    return [sum(i * stride for i, (_, stride) in zip(index, dims, strict=True)) for index in indices]


def samples(count, seed):
    rng = random.Random(seed)
    strides = [0, 1, 1, 2, 3, 4, 6, 8, 12, 17, 24, 48, -1, -4, -6]
    for _ in range(count):
        yield tuple((rng.randint(1, 4), rng.choice(strides)) for _ in range(rng.randint(0, 4)))


def test_each_form_of_a_pattern_has_its_addresses():
    for dims in samples(500, 1):
        expected = visited(dims)
        assert patterns.addresses(dims, 5).tolist() == [5 + address for address in expected]
        assert patterns.count(dims) == len(expected)
        assert patterns.extent(dims) == (min(expected), max(expected))
        assert visited(patterns.merge(dims)) == expected
        assert set(visited(patterns.as_set(dims))) == {address - min(expected) for address in expected}
        for itemsize in (1, 2):
            in_bytes = patterns.in_bytes(dims, itemsize)
            assert visited(in_bytes) == [itemsize * a + byte for a in expected for byte in range(itemsize)]
            assert in_bytes[-1][1] == 1


def test_a_walk_splits_wherever_its_sizes_divide():
    for dims in map(patterns.merge, samples(200, 2)):
        sizes = [size for size, _ in dims]
        whole = [patterns.count(dims[i + 1 :]) for i in range(len(dims))]
        possible = {1} | {
            w * n for w, size in zip(whole, sizes, strict=True) for n in range(1, 257) if size % n == 0
        }
        for inner in range(1, 20):
            parts = patterns.split_at(dims, inner)
            assert (parts is not None) == (inner in possible)
            if parts:
                assert patterns.count(parts[1]) == inner
                assert visited(parts[0] + parts[1]) == visited(dims)


def test_overlap_agrees_with_brute_force():
    rng, answers = random.Random(3), []
    for a, b in zip(
        map(patterns.as_set, samples(800, 4)), map(patterns.as_set, samples(800, 5)), strict=True
    ):
        first, second = set(visited(a)), visited(b)
        for shift in (0, *(rng.randint(-max(second) - 2, max(first) + 2) for _ in range(5))):
            answers.append(not first.isdisjoint(address + shift for address in second))
            assert patterns.overlap(a, b, shift) == answers[-1], (a, b, shift)
    assert 0.2 < sum(answers) / len(answers) < 0.8


def test_interleaved_tiles_of_a_large_matrix_do_not_overlap():
    tile = ((4096, 8192), (64, 1))
    assert [patterns.overlap(tile, tile, shift) for shift in (63, 64, 8128, 8129)] == [
        True,
        False,
        False,
        True,
    ]
