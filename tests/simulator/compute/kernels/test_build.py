import numpy as np
import pytest

from herdsim.simulator.diagnostics import UnsupportedError
from support.stand_ins import beside, bound, call, normal, zeros

MAKEFILE = """\
ROWS ?= 4
COLUMNS := 6  # fixed
kernel:
\tcc -DDIM_M=$(ROWS) -DDIM_N=${COLUMNS} \\
\t\t-c transpose.cc -o $(BUILD)/transpose.o
\tcc -DDIM_M=99 -c other.cc -o other_transpose.o
"""
RUN_RULE = "run:\n\tpython design.py --row-count $(ROWS)\n"
SCRIPT = """
import argparse
def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--row-count", type=int, default=2)
    options = parser.parse_args(words)
    check()
main()
"""


def assert_transposes(rows, at):
    source, target = normal(rows, 6), zeros(rows * 6)
    call("transpose.o", "transpose_bf16", source.ravel(), target, at=at)
    assert np.array_equal(target.reshape(6, rows), source.T)


@pytest.mark.parametrize("text", [MAKEFILE, "\ufeff" + MAKEFILE.replace("\n", "\r\n")])
def test_macros_come_from_the_rule_that_builds_the_object(tmp_path, text):
    assert_transposes(4, beside(tmp_path, {"Makefile": text}))


@pytest.mark.parametrize(("words", "rows"), [([], 2), (["--row=8"], 8)])
def test_a_variable_that_is_passed_to_the_script_follows_its_option(tmp_path, words, rows):
    at = beside(tmp_path, {"Makefile": MAKEFILE + RUN_RULE})
    exec(compile(SCRIPT, at.file, "exec"), {"words": words, "check": lambda: assert_transposes(rows, at)})


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({}, "no Makefile"),
        ({"Makefile": MAKEFILE + RUN_RULE}, "value in this run is not known"),
        ({"Makefile": MAKEFILE.replace("?= 4", "?= $(shell echo 4)")}, "not known"),
        ({"Makefile": MAKEFILE + "ROWS = 8\n"}, "not known"),
        ({"Makefile": MAKEFILE.replace("other_", "")}, "with one -DDIM_M"),
        ({"Makefile": MAKEFILE.replace("?= 4", "?= 8")}, "built for 8 x 6"),
    ],
)
def test_a_macro_is_never_guessed(tmp_path, files, reason):
    with pytest.raises(UnsupportedError, match=reason):
        assert_transposes(4, beside(tmp_path, files))


def test_timing_needs_neither_macros_nor_sources():
    rows = [zeros(64)] * 3
    assert bound("transpose.o", "transpose_bf16", *rows[:2]).cycles(rows[:2]) == 670
    assert bound("rope.o", "rope", *rows, 64).cycles([*rows, 64]) == 114
