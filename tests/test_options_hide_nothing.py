"""No option hides a finding, unless the finding needs what the option takes away.

Each seeded program is a small pipeline on two cores, with one planted fault or none.
`OPTION_SEEDS=20` makes a longer search.
"""

import os
import random

import numpy as np
import pytest

import herdsim
from herdsim.compiler.pipeline import SCHEDULING_PASSES
from herdsim.simulator.diagnostics import HerdsimError
from support.air_text import add, alloc, dealloc, dma, get, i32, in_herd, l1, loop, put

# Each option, with the findings that it cannot give.
NEED_DATA = {"uninitialized-read", "unwritten-output"}
OPTIONS = [
    ({"timing_only": True}, NEED_DATA),
    ({"checks": False}, NEED_DATA | {"race"}),
    ({"reuse_buffers": True}, set()),
    ({"reuse_buffers": True, "timing_only": True}, NEED_DATA),
    ({"without": SCHEDULING_PASSES}, set()),
]
FAULTS = {
    "none": None,
    "long loop": "out-of-bounds",
    "very long loop": "out-of-bounds",
    "last core": "out-of-bounds",
    "last round": "out-of-bounds",
    "triangle": "out-of-bounds",
    "wide vector": "out-of-bounds",
    "far subview": "out-of-bounds",
    "long transfer": "out-of-bounds",
    "divisor": "division-by-zero",
    "assertion": "assertion",
    "short copy": "size-mismatch",
    "unzeroed sum": "uninitialized-read",
    "unread input": "uninitialized-read",
    "lone get": "deadlock",
    "lone put": "stranded-data",
    "same output": "race",
}


def design(fault, seed):
    """The faultless form has guards, masks and bounds that come as close to each fault as they can."""
    generator = random.Random(f"{fault} {seed}")
    size, rounds = generator.choice([8, 16, 32]), generator.randint(2, 5)
    row, whole, part = l1(size), i32(2, rounds, size), "memref<?xi32, strided<[1], offset: ?>, 2>"

    def one_if(name):
        return int(fault == name)

    def square(index):
        name = f"%s{generator.getrandbits(32)}"
        return f"""{name} = memref.load %in[{index}] : {row}
            {name}s = arith.muli {name}, {name} : i32
            memref.store {name}s, %squares[{index}] : {row}\n"""

    def place(buffer, core, shift):
        return f"%{buffer}[{core}, %round, {shift}] [1, 1, {size}] [{rounds * size}, {size}, 1]"

    stages = [
        loop("i", size + one_if("long loop") + 10**7 * one_if("very long loop"), square("%i")),
        f"%own = arith.addi %x, %c{size - 2 + one_if('last core')} : index\n" + square("%own"),
        f"%late = arith.addi %round, %c{size - rounds + one_if('last round')} : index\n" + square("%late"),
        loop("i", size + 1 + one_if("triangle"), f"scf.for %j = %c0 to %i step %c1 {{ {square('%j')} }}\n"),
        loop(
            "i",
            size + 3,
            f"%inside = arith.cmpi slt, %i, %c{size} : index\nscf.if %inside {{ {square('%i')} }}\n",
        ),
        f"%lanes = vector.load %in[%c{size - 4 + one_if('wide vector')}] : {row}, vector<4xi32>\n",
        f"""%pad = arith.constant 0 : i32
        %padded = vector.transfer_read %in[%c{size - 1}], %pad : {row}, vector<4xi32>\n""",
        loop(
            "i",
            size // 4,
            f"""%at = affine.apply affine_map<(i) -> (4 * i + {one_if("far subview")})>(%i)
            %from = memref.subview %in[%at] [%c4] [1] : {row} to {part}
            %to = memref.subview %squares[%i] [%c{4 - one_if("short copy")}] [1] : {row} to {part}
            memref.copy %from, %to : {part} to {part}\n""",
        ),
        loop(
            "i",
            size + one_if("divisor"),
            f"%left = arith.subi %c{size}, %i : index\n%share = arith.divui %c1, %left : index\n"
            + square("%share"),
        ),
        f"""%holds = arith.cmpi slt, %x, %c{2 - one_if("assertion")} : index
        cf.assert %holds, "the first core only"\n""",
    ]
    generator.shuffle(stages)
    body = "".join(alloc(name, row) for name in ("in", "squares", "sum"))
    body += dma("%in", row, place("a", "%x", one_if("long transfer")), whole) * (fault != "unread input")
    body += f"linalg.mul ins(%in, %in : {row}, {row}) outs(%squares : {row})\n" + "".join(stages)
    body += f"%zero = arith.constant 0 : i32\nlinalg.fill ins(%zero : i32) outs(%sum : {row})\n" * (
        fault != "unzeroed sum"
    )
    body += add("sum", "sum", "squares", row)
    body += dma(place("b", 0 if fault == "same output" else "%x", 0), whole, "%sum", row)
    body += "".join(dealloc(name, row) for name in ("in", "squares", "sum"))
    work, body = loop("round", rounds, body), alloc("note", row)
    body += f"%five = arith.constant 5 : i32\nlinalg.fill ins(%five : i32) outs(%note : {row})\n"
    body += put("link[%x]", "%note", row) * (fault != "lone get") + get("link[%x]", "%note", row) * (
        fault != "lone put"
    )
    text = in_herd(body + work, (2, 1), "air.channel @link [2]", a=whole, b=whole)
    return text, np.arange(2 * rounds * size, dtype=np.int32).reshape(2, rounds, size)


def findings(text, argument, *, timing_only=False, checks=True, **compiling):
    try:
        program = herdsim.compile(text, **compiling)
        found = herdsim.run(program, argument, timing_only=timing_only, checks=checks).diagnostics
    except HerdsimError as problem:
        found = problem.diagnostics
    return {(entry.code, entry.line) for entry in found if entry.severity != "note"}


@pytest.mark.parametrize("seed", range(int(os.environ.get("OPTION_SEEDS", "1"))))
@pytest.mark.parametrize("fault", FAULTS)
def test_every_option_finds_what_a_plain_run_does(fault, seed):
    text, argument = design(fault, seed)
    plain = findings(text, argument)
    assert FAULTS[fault] in {code for code, _ in plain} if FAULTS[fault] else not plain
    for options, hidden in OPTIONS:
        assert findings(text, argument, **options) == {entry for entry in plain if entry[0] not in hidden}, (
            options
        )


def test_a_timing_only_run_words_a_fault_as_a_full_run_does():
    text, _ = design("triangle", 0)
    messages = []
    for timing_only in (False, True):
        with pytest.raises(HerdsimError) as caught:
            herdsim.run(text, timing_only=timing_only)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
