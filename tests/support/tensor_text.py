"""Short ways to write the input and the output of bufferization."""

import re

from support.pass_text import assert_adds, transformed

PASS = "one-shot-bufferize"
WRITABLE = "{bufferization.writable = true}"


def spelled(text):
    """`t4` is `tensor<4xi32>`, `m2x?` is `memref<2x?xi32>`, and `m4@2` is `memref<4xi32, 2>`."""

    def type(match):
        kind, shape, space = match.groups()
        return f"{'tensor' if kind == 't' else 'memref'}<{shape}xi32{f', {space}' if space else ''}>"

    return re.sub(r"(?<![\w%@])([tm])((?:[\d?]+x)*[\d?]+)(?:@(\d))?", type, text)


def check(marked, options=""):
    """Lines with `-` become the lines with `+`. Returns the line of each copy that is noted."""
    notes = assert_adds(spelled(marked), f"{PASS}{{{options}}}")
    assert {(note.severity, note.code) for note in notes} <= {("note", "copy")}
    return [note.line for note in notes]


def bufferized(text, options=""):
    return transformed(spelled(text), f"{PASS}{{{options}}}")


def in_herd(body, before="", operand=("%a", "m8"), after="", cores=2):
    """A function that runs `body` on a herd, which sees the segment's `operand` as `%h`."""
    return f"""func.func @main(%arg: m8) {{
      air.segment args(%a=%arg) : m8 {{
        %n = arith.constant {cores} : index
        {before}
        air.herd tile (%x, %y) in (%nx=%n, %ny=%n) args(%h={operand[0]}) : {operand[1]} {{
          {body}
        }}
        {after}
      }}
      return
    }}"""
