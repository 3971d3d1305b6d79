import numpy as np
import pytest

import herdsim
from herdsim import launcher
from herdsim.session import Session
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
import herdsim

ROWS, COLUMNS = 2, 6
parser = argparse.ArgumentParser()
parser.add_argument("--row-count", type=int, default=ROWS)
parser.add_argument("--verbose", action="store_true")
size = parser.parse_args().row_count * COLUMNS
with open("design.mlir", "w") as file:
    file.write(f'''
func.func private @transpose_bf16(memref<{size}xbf16>, memref<{size}xbf16>) attributes {{link_with = "transpose.o"}}
func.func @main(%a: memref<{size}xbf16>, %b: memref<{size}xbf16>) {{
  func.call @transpose_bf16(%a, %b) : (memref<{size}xbf16>, memref<{size}xbf16>) -> ()
  return
}}''')
herdsim.compile("design.mlir").save("saved.json")
"""


def assert_transposes(rows, at):
    source, target = normal(rows, 6), zeros(rows * 6)
    call("transpose.o", "transpose_bf16", source.ravel(), target, at=at)
    assert np.array_equal(target.reshape(6, rows), source.T)


@pytest.mark.parametrize("text", [MAKEFILE, "\ufeff" + MAKEFILE.replace("\n", "\r\n")])
def test_macros_come_from_the_rule_that_builds_the_object(tmp_path, text):
    assert_transposes(4, beside(tmp_path, {"Makefile": text}))


@pytest.mark.parametrize(("words", "rows"), [([], 2), (["--verbose", "--row=8"], 8)])
def test_a_saved_program_keeps_the_macros_of_its_scripts_options(tmp_path, monkeypatch, words, rows):
    beside(tmp_path, {"Makefile": MAKEFILE + RUN_RULE, "design.py": SCRIPT})
    monkeypatch.chdir(tmp_path)
    launcher.execute(session := Session(), "design.py", words)
    assert not session.diagnostics
    (tmp_path / "Makefile").write_text(MAKEFILE.replace("?= 4", "?= 3"))
    source = normal(rows, 6)
    result = herdsim.run(herdsim.load_program("saved.json"), source.ravel())
    assert np.array_equal(result.arguments[1].reshape(6, rows), source.T)
    assert ["did not run" in note.message for note in result.diagnostics] == [True]


def test_a_program_without_the_record_says_which_files_it_reads(tmp_path):
    at = beside(tmp_path, {"Makefile": MAKEFILE})
    (note,) = call("transpose.o", "transpose_bf16", normal(24), zeros(24), at=at).warnings[:1]
    assert note.severity == "note" and str(tmp_path) in note.message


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
    assert bound("rope.o", "rope", *rows, 64).cycles([*rows, 64]) == 80
