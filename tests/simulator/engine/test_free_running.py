import numpy as np
import pytest

import herdsim
from support.air_text import add, alloc, function, get, herd, i32, l1, launch, put, segment

SIZE = 1024
FLAT, TILE = i32(SIZE), l1(SIZE)
CHANNELS = "air.channel @in [1]\nair.channel @out [1]"
DOUBLE = alloc("p", TILE) + get("in", "%p", TILE) + add("p", "p", "p", TILE) + put("out", "%p", TILE)


def after(token, waits, op):
    """The op, made async."""
    name, rest = op.split(" ", 1)
    symbol, rest = rest.split(" ", 1) if name in ("air.herd", "air.segment") else ("", rest)
    return f"%{token} = {name} {symbol} async [{waits}] {rest}"


def run(body):
    data = np.arange(SIZE, dtype=np.int32)
    text = function(launch(body, a=FLAT, b=FLAT), CHANNELS, a=FLAT, b=FLAT)
    return herdsim.run(herdsim.compile(text, device="npu1"), data, 0 * data)


@pytest.mark.parametrize("worker", [herd(DOUBLE), segment(herd(DOUBLE))], ids=["herd", "segment"])
def test_a_chain_of_tokens_through_a_worker_is_no_hang(worker):
    result = run(
        after("sent", "", put("in", "%a", FLAT))
        + after("done", "%sent", worker)
        + after("taken", "%done", get("out", "%b", FLAT))
    )
    assert result.arguments[1].tolist() == list(range(0, 2 * SIZE, 2))
    assert [found.code for found in result.diagnostics if found.code != "leak"] == ["free-running"] * 2


def test_a_put_that_waits_for_the_herd_that_it_feeds_still_hangs():
    with pytest.raises(herdsim.HerdsimError) as caught:
        run(
            after("done", "", herd(DOUBLE))
            + after("sent", "%done", put("in", "%a", FLAT))
            + get("out", "%b", FLAT)
        )
    assert caught.value.diagnostic.code == "deadlock"
