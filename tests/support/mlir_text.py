"""Samples of every dialect, and seeded damage to them."""

import re
from pathlib import Path

import pytest

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.ir.printer import print_op
from herdsim.compiler.ir.verifier import verify
from herdsim.simulator.diagnostics import HerdsimError

SAMPLES = {
    path.stem: path.read_text()
    for path in sorted(Path(__file__).parents[1].glob("compiler/ir/dialects/*.mlir"))
}

_PIECE = re.compile(r"[%@#!^]?[A-Za-z_][\w.]*(?<!x)|%\d+|\d+|\s+|.")
_STRAYS = [
    *'()[]{}<>,:="%@#!^-*?\\\n\0é',
    "0",
    "-1",
    "9" * 30,
    "0x",
    "1.5",
    "->",
    "loc(",
    "//",
    "f32",
    "index",
]


def checked(text, file="test.mlir"):
    module = parse(text, file)
    verify(module)
    return module


def reprint(text):
    return print_op(checked(text))


def refusal(text):
    """The diagnostic that parsing and verifying the text ends in."""
    with pytest.raises(HerdsimError) as caught:
        checked(text)
    return caught.value.diagnostic


def first(module, name):
    return next(op for op in module.walk() if op.name == name)


def functions(text):
    """Each top-level op of a sample, as a text of its own."""
    return re.split(r"(?m)^(?=func\.func @(?!main))", text)


def mutate(text, random):
    """Change a piece or two. Most changes put like for like, so that the text gets as far as the verifier."""
    pieces = _PIECE.findall(text)
    solid = [i for i, piece in enumerate(pieces) if not piece.isspace()]
    for _ in range(random.choice((1, 1, 1, 2))):
        at, choice = random.choice(solid), random.random()
        if choice < 0.6:
            old = random.choice([pieces[i] for i in solid if pieces[i][-1:].isalnum()])
            like = [p for p in pieces if p and _kind(p) == _kind(old)]
            new = random.choice(like)
            places = [i for i in solid if pieces[i] == old]
            for i in places if choice < 0.15 else [random.choice(places)]:
                pieces[i] = new
        elif choice < 0.8:
            count = random.choice((1, 1, 2, 3, 4, 8))
            pieces[at : at + count] = [""] * len(pieces[at : at + count])
        elif choice < 0.9:
            pieces[at] += "".join(pieces[at + 1 : at + random.randint(2, 5)]) + pieces[at]
        else:
            pieces[at] = random.choice(_STRAYS)
    return "".join(pieces)


def _kind(piece):
    return "0" if piece.isdigit() else "." if "." in piece else "a" if piece[0].isalpha() else piece[0]
