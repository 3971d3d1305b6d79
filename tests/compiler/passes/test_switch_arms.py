import numpy as np
import pytest

import herdsim
from support.air_text import alloc, dealloc, get, herd, i32, in_segment, l1, loop, put

SIZE = 10_000  # One such buffer fits in L1, and two do not.


def passing(name, source="in", size=SIZE, *, frees=True):
    tile = l1(size)
    moves = get(source, f"%{name}", tile) + put("out", f"%{name}", tile)
    return alloc(name, tile) + moves + dealloc(name, tile) * frees


def switching(first, second):
    switch = f"scf.index_switch %i\ncase 0 {{\n{first}scf.yield\n}}\ndefault {{\n{second}scf.yield\n}}\n"
    body = put("in", "%a", i32(3, SIZE)) + get("out", "%b", i32(3, SIZE)) + herd(loop("i", 2, switch))
    channels = "air.channel @in []\nair.channel @out []"
    return in_segment(body, channels, a=i32(3, SIZE), b=i32(3, SIZE))


def test_the_arms_buffers_for_one_channel_take_the_room_of_one():
    data = np.arange(3 * SIZE, dtype=np.int32).reshape(3, SIZE)
    result = herdsim.run(switching(passing("p"), passing("q") + passing("r")), data)
    assert np.array_equal(result.arguments[1], data)
    assert [entry.code for entry in result.diagnostics if entry.code in ("race", "uninitialized-read")] == []


@pytest.mark.parametrize(
    "second", [passing("q", size=SIZE - 8), passing("q", frees=False) + passing("r")], ids=["unlike", "live"]
)
def test_others_keep_their_own(second):
    with pytest.raises(herdsim.FitError):
        herdsim.compile(switching(passing("p"), second))
