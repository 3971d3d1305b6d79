"""Small programs with a fault, and what herdsim says about them."""

import herdsim
from support.devices import round_device

DEVICE = round_device()


def in_segment(body, channels="", size=64):
    """A function of `%a` and `%b`, whose segment sees them under the same names, with some constants."""
    vector = f"memref<{size}xi32>"
    return f"""{channels}
func.func @main(%in: {vector}, %out: {vector}) {{
  air.segment @seg args(%a=%in, %b=%out) : {vector}, {vector} {{
    {CONSTANTS}
    {body}
  }}
  return
}}"""


CONSTANTS = " ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 8))


def herd(body, shape=(1, 1), name="herd", prefix="", waits="", **operands):
    """A herd with the ids `%x` and `%y`. An operand `s=type` passes the segment's `%s` in as `%s`."""
    passed = f"args({', '.join(f'%{n}=%{n}' for n in operands)}) : {', '.join(operands.values())}"
    grid = f"tile (%x, %y) in (%nx=%c{shape[0]}, %ny=%c{shape[1]})"
    return f"""{prefix} air.herd @{name} {waits} {grid} {passed * bool(operands)} {{
      {CONSTANTS} %zero = arith.constant 0 : i32
      {body}
    }}"""


def findings(text, *arguments, device=DEVICE, checks=True, timing_only=False, notes=False, **options):
    """Every error and warning of a run, whether it ends or not."""
    try:
        program = herdsim.compile(text, device=device, **options)
        found = herdsim.run(program, *arguments, checks=checks, timing_only=timing_only).diagnostics
    except herdsim.HerdsimError as problem:
        found = problem.diagnostics
    return [diagnostic for diagnostic in found if notes or diagnostic.severity != "note"]


def only(code, text, *arguments, **options):
    """The one error or warning of a run, which has to have this code."""
    found = findings(text, *arguments, **options)
    assert [diagnostic.code for diagnostic in found] == [code], "\n".join(map(str, found))
    return found[0]


def line_of(text, words):
    (line,) = (number for number, line in enumerate(text.split("\n"), 1) if words in line)
    return line


def changed(text, old, new):
    assert old in text
    return text.replace(old, new)
