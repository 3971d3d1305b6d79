"""What each op asks of its own operands, results, attributes and blocks.

Each module here has a table `RULES` from an op's name to its Rule, and is loaded when one of its dialects is
first met. An op with no rule passes: whichever stage has to run it will refuse it.
"""

import functools
import importlib

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.rules.base import Malformed, Rule

_MODULES = {
    **dict.fromkeys(("arith", "math", "ub"), "arith"),
    **dict.fromkeys(("builtin", "func", "scf", "cf", "affine"), "control"),
    **dict.fromkeys(("memref", "ml_program"), "memref"),
    **dict.fromkeys(("tensor", "bufferization", "gpu", "iree_gpu"), "tensor"),
    **{dialect: dialect for dialect in ("air", "linalg", "vector")},
}


@functools.lru_cache(maxsize=1024)
def rule_of(name: str) -> Rule | None:
    module = _MODULES.get(name.partition(".")[0])
    return importlib.import_module(f"{__name__}.{module}").RULES.get(name) if module else None


def check_op(op: Op) -> None:
    """Raise Malformed if the op breaks its rule."""
    rule = rule_of(op.name)
    if rule is not None:
        rule.check(op)


def is_well_formed(op: Op) -> bool:
    try:
        check_op(op)
    except Malformed:
        return False
    return True
