import contextlib
import runpy
import sys

import pytest

import herdsim.programs
from herdsim.compiler.frontend import source
from herdsim.compiler.frontend.source import assigned_name, is_own_file, user_location


def names_in(tmp_path, text):
    seen = []

    # Compiled under one of herdsim's file names, so that it stands for a builder.
    scope = {"seen": seen, "assigned_name": assigned_name}
    exec(compile("def make(*_, **__): seen.append(assigned_name())", source.__file__, "exec"), scope)
    script = tmp_path / "script.py"
    script.write_text(text, encoding="utf-8")
    runpy.run_path(str(script), {"make": scope["make"]})
    return seen


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a = make()", ["a"]),
        ("a: int = make()", ["a"]),
        ("a = make(\n    1,\n    x=2,\n)", ["a"]),
        ("a = (\n    make()\n)", ["a"]),
        ("a = \\\n    make()", ["a"]),
        ("a = [make() for _ in range(2)]", ["a", "a"]),
        ("a = [\n    # each (\n    make()\n    for _ in range(1)\n]", ["a"]),
        ("a = [\n    make(),\n    make(),\n]", ["a", "a"]),
        ("a = dict(\n    b=make(),\n)", ["a"]),
        ("a, b = make(), make()", ["a", "b"]),
        ("a = make(); b = make()", ["a", "b"]),
        ("xs = []\nfor _ in range(1):\n\txs.append(\n\t\tmake()\n\t)", ["xs"]),
        ("xs = {}\nxs[0] = make()", ["xs"]),
        ("class C: pass\nC.tile = make()", ["tile"]),
        ("def f():\n    return make()\ntile = f()", ["tile"]),
        ("é = 'é'; b = make()", ["b"]),
        ("a = 1\nmake()", [""]),
        ("_ = make()", [""]),
    ],
)
def test_assigned_name(tmp_path, text, names):
    assert names_in(tmp_path, text) == names


def test_code_without_a_file_has_no_names():
    scope = {"assigned_name": assigned_name}
    exec("a = assigned_name()", scope)
    assert scope["a"] == ""


def test_location_has_file_line_and_column():
    location = user_location()
    assert location == (__file__, sys._getframe().f_lineno - 1, 16)


def test_own_files():
    assert is_own_file(source.__file__)
    assert is_own_file(herdsim.__file__)
    assert not is_own_file(herdsim.programs.__file__)
    assert not is_own_file(__file__)
    assert not is_own_file(contextlib.__file__)
