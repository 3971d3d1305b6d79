"""Holds values, views and syntax to those of MLIR 22. `MLIR_SEEDS=50` makes a longer search."""

import os

import pytest

from support.mlir_text import SAMPLES, reprint
from support.random_values import FAMILIES, body_of
from support.real_mlir import OPT, needs_mlir, our_values, real_values, tool

pytestmark = needs_mlir

_READ = [OPT, "--allow-unregistered-dialect"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MLIR_SEEDS", "1"))))
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_values_are_those_of_the_real_compiler(family, seed):
    body = body_of(family, seed)
    text, count = body.text(), len(body.labels)
    expected = real_values(text, count)
    for on_core in (False, True):
        rows = zip(body.labels, our_values(text, count, on_core=on_core), expected, strict=True)
        assert [(on_core, *row) for row in rows if row[1] != row[2]][:3] == []


@pytest.mark.parametrize(
    "dialect", [name for name in SAMPLES if name not in ("air", "aie", "func", "iree_gpu")]
)
def test_the_real_parser_reads_what_we_print_and_we_read_its_answer(dialect):
    theirs = tool(_READ, SAMPLES[dialect])
    assert tool(_READ, reprint(theirs)) == theirs
    assert tool(_READ, reprint(tool([*_READ, "--mlir-print-op-generic"], theirs))) == theirs
