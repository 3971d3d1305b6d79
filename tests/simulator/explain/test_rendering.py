"""Diagnostics on a terminal and in a pipe."""

import os
import subprocess
import sys

import click
import pytest

from herdsim.cli.console import render
from herdsim.simulator.diagnostics import Diagnostic, Location, Related

ESCAPE = "\x1b["


def rendered(tmp_path, source, column=0, **fields):
    path = tmp_path / "user.py"
    path.write_text(source, encoding="utf-8")
    diagnostic = Diagnostic("error", "race", "headline\ndetail", Location(str(path), 1, column), **fields)
    return click.unstyle(render(diagnostic)).replace(f"{tmp_path}{os.sep}", "").split("\n")


def test_the_source_line_has_a_caret_under_the_op(tmp_path):
    related = (Related(Location(), "from nowhere"),)
    assert rendered(tmp_path, "\t\tx = load(a)\n", 7, hint="mend it", related=related) == [
        "user.py:1: error[race]: headline",
        "      1 | x = load(a)",
        "        |     ^",
        "  detail",
        "  from nowhere",
        "  fix: mend it",
    ]


def test_a_long_line_is_cut_around_the_caret(tmp_path):
    _, source, caret, _ = rendered(tmp_path, "a" * 500 + "X" + "b" * 500, 501)
    assert source[caret.index("^")] == "X" and len(source) < 200
    assert source.startswith("      1 | ...a") and source.endswith("b...")


def test_source_text_cannot_steer_the_terminal(tmp_path):
    assert rendered(tmp_path, f"x = 1 # {ESCAPE}2J\x07")[1].endswith("x = 1 # ?[2J?")


def test_a_file_that_has_gone_is_not_quoted():
    text = click.unstyle(render(Diagnostic("note", "leak", "text", Location("gone.py", 3))))
    assert text == "gone.py:3: note[leak]: text"


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
@pytest.mark.parametrize(
    ("terminal", "variables", "coloured"),
    [(True, {}, True), (True, {"NO_COLOR": "1"}, False), (False, {}, False)],
)
def test_colour_is_for_terminals(tmp_path, terminal, variables, coloured):
    (tmp_path / "bad.mlir").write_text("func.func @main( {")
    reader, writer = os.openpty() if terminal else os.pipe()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    command = [sys.executable, "-m", "herdsim", "opt", str(tmp_path / "bad.mlir")]
    try:
        assert subprocess.run(command, stderr=writer, env=environment, timeout=60).returncode == 2
        text = os.read(reader, 4096).decode()
    finally:
        os.close(reader)
        os.close(writer)
    assert "error[syntax]" in text and "^" in text
    assert (ESCAPE in text) == coloured
