"""Modules that herdsim keeps as text, because they hold ops that only the real compiler knows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from herdsim.compiler.ir.ops import Block, Op
from herdsim.simulator.diagnostics import Diagnostic, Location, exception_for

ATTRIBUTE = "herdsim.verbatim"
_TRANSFORM_OP = re.compile(r'(?m)^[^/\n]*(?<![\w.%@#!])"?transform\.[a-z]')


class Verbatim(NamedTuple):
    """`file` has the text at these very line numbers, or is empty. `origins` is as in `exchange.py`.

    `refusal` is what to say if the module's ops are asked for.
    """

    text: str
    file: str
    refusal: Diagnostic
    origins: Sequence[Op] = ()


def has_transform_ops(text: str) -> bool:
    return bool(_TRANSFORM_OP.search(text))


def transform_script(text: str, file: str, location: Location) -> Op:
    message = "this module holds ops of the transform dialect, which only the real compiler can apply"
    hint = "pass it to run_transform, with the module that it transforms"
    kept = Verbatim(text, file, Diagnostic("error", "unsupported", message, location, hint=hint))
    return Op("builtin.module", (), (), {ATTRIBUTE: kept}, [Block()], location)


def verbatim_of(module: Op) -> Verbatim | None:
    return module.attributes.get(ATTRIBUTE)


def require_ops(module: Op) -> Op:
    """The module, unless it is only text."""
    if kept := verbatim_of(module):
        raise exception_for(kept.refusal)
    return module
