"""MLIR's pass manager. Scripts may import it, but herdsim has none of the passes that it would run."""

from typing import Any

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.errors import View, unsupported


def _refuse(*_: object, **__: object) -> Any:
    raise unsupported(
        "PassManager runs MLIR-AIR's own passes, which herdsim does not have",
        "run the passes with air-opt, and give herdsim the .mlir file that it prints",
    )


class PassManager(View):
    __init__ = _refuse
    parse = staticmethod(_refuse)


__getattr__ = publish(globals(), {"PassManager": PassManager})
