"""The marks of written bytes, as a skip compares them."""

import errno
import mmap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import herdsim
from herdsim.simulator.dispatch import LoadedDesign
from herdsim.simulator.engine.layout import Layout
from herdsim.simulator.engine.memory import Contents
from support.air_text import alloc, dma, function, herd, i32, l1, launch, segment

PAGES = Path("/proc/self/statm")
WALKS = st.lists(st.tuples(st.integers(0, 4), st.integers(-8, 8)), min_size=1, max_size=3)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(WALKS, st.integers(100, 300)), max_size=4))
def test_every_mark_that_is_set_is_counted(writes):
    contents = Contents(400, None, np.zeros(400, np.bool_))
    contents.marks(Layout(((0, 1),)), -32)
    for dims, address in writes:
        contents.marks(Layout(tuple(dims)), address)[...] = True
        assert contents.marks_state() == contents.written.sum()


def copy_through_a_buffer_of_the_herds_shape():
    """Whole, the 32 instances and their marks would take 64 MiB. The design is returned to keep them alive."""
    host, tiles = i32(8, 4, 8192), l1(8, 4, 8192)
    own = "[%x, %y, 0] [1, 1, 8192] [32768, 8192, 1]"
    body = dma(f"%p{own}", tiles, f"%a{own}", host) + dma(f"%b{own}", host, f"%p{own}", tiles)
    inside = alloc("p", tiles) + herd(body, (8, 4), a=host, b=host, p=tiles)
    text = function(launch(segment(inside, a=host, b=host), a=host, b=host), a=host, b=host)
    design, data = LoadedDesign(herdsim.compile(text, device="npu2")), np.arange(1 << 18, dtype=np.int32)
    result = design.dispatch([data])
    assert np.array_equal(result.arguments[1].ravel(), data)
    assert "uninitialized-read" not in {found.code for found in result.diagnostics}
    return design


@pytest.mark.skipif(not PAGES.exists(), reason="needs Linux's count of resident pages")
def test_a_core_pays_only_for_its_slice_of_a_buffer_that_has_the_shape_of_the_herd():
    def resident_bytes():
        return int(PAGES.read_text().split()[1]) * mmap.PAGESIZE

    designs = [copy_through_a_buffer_of_the_herds_shape()]
    before = resident_bytes()
    designs += [copy_through_a_buffer_of_the_herds_shape() for _ in range(2)]
    assert resident_bytes() - before < 32 << 20


def test_numpy_gives_the_memory_that_cannot_be_mapped(monkeypatch):
    refused = []

    def no_room(*arguments, **_):
        refused.append(arguments)
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    monkeypatch.setattr(mmap, "mmap", no_room)
    copy_through_a_buffer_of_the_herds_shape()
    assert refused
