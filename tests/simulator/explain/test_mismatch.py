"""What `run_test` says about wrong numbers."""

import numpy as np
import pytest

from herdsim.air.backend.xrt_runner import XRTRunner
from herdsim.session import Session
from support.faults import changed, herd, in_segment, line_of

L3, L1 = "memref<64xi32>", "memref<16xi32, 2>"
COPY = in_segment(
    herd(
        f"""%row = memref.alloc() : {L1}
        air.dma_memcpy_nd (%row[] [] [], %a[%x, 0] [1, 16] [16, 1]) : ({L1}, {L3})
        air.dma_memcpy_nd (%b[%x, 0] [1, 16] [16, 1], %row[] [] []) : ({L3}, {L1}) // store""",
        (4, 1),
        a=L3,
        b=L3,
    )
)
DATA = np.arange(1, 65, dtype=np.int32).reshape(4, 16)


def mismatch(text, expected, **settings):
    with Session(**settings).opened() as session:
        assert XRTRunner().run_test(text, inputs=[DATA], expected_outputs=[expected]) == -1
    (found,) = (diagnostic for diagnostic in session.diagnostics if diagnostic.severity == "error")
    assert (found.code, session.exit_status) == ("mismatch", 1)
    return found


@pytest.mark.parametrize(
    ("wrong", "where"),
    [
        (np.s_[2, 4:8], "exactly [2, 4:8]"),
        (np.s_[2:, 1::2], "exactly [2:4, 1:16:2]"),
        (([2, 3], [0, 9]), "spread within [2:4, 0 and 9]"),
        (np.s_[2, [1, 3, 4, 7, 9, 12]], "spread within [2, 1:13]"),
    ],
)
def test_it_says_where_they_cluster_and_who_wrote_the_first(wrong, where):
    expected = DATA.copy()
    expected[wrong] = 0
    found = mismatch(COPY, expected)
    assert f"they are {where}\n" in found.message
    assert "the DMA wrote it last, from row on tile (2, 2), at core (2, 2)" in found.message.split("\n")
    assert found.line == line_of(COPY, "// store")


def test_the_last_of_two_writers_is_named():
    again = f"air.dma_memcpy_nd (%b[8] [4] [1], %a[0] [4] [1]) : ({L3}, {L3}) // again"
    text = changed(COPY, "\n  }\n  return", f"\n{again}\n}} return")
    found = mismatch(text, DATA)
    assert "exactly [0, 8:12]" in found.message and found.line == line_of(text, "// again")


def test_the_put_is_found_among_several_that_feed_one_get():
    puts = "".join(f"air.channel.put @c[] (%a[{at}] [32] [1]) : ({L3}) // from {at}\n" for at in (0, 30))
    text = in_segment(f"{puts}air.channel.get @c[] (%b[] [] []) : ({L3})", "air.channel @c [1]")
    assert f"(sent at line {line_of(text, '// from 30')})" in mismatch(text, DATA).message


def test_elements_that_nothing_wrote():
    found = mismatch(changed(COPY, "%nx=%c4", "%nx=%c3"), DATA)
    assert "exactly [3, 0:16]" in found.message and found.message.endswith("no transfer wrote it")


def test_without_checks_the_writer_is_not_guessed():
    assert mismatch(COPY, DATA + 1, checks=False).message.endswith("its writer is not known")


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_an_expected_output_of_another_type_is_pointed_out(dtype):
    found = mismatch(COPY, DATA.astype(dtype))
    assert f"out is 64xi32, and was read as {dtype.__name__}" in found.message
    assert found.hint.startswith("check the type")
    assert "was read as" not in mismatch(COPY, DATA.astype(np.uint32) + 1).message
