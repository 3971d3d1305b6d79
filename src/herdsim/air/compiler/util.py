"""Helpers around MLIR-AIR's own passes. Scripts may import its cost model and runner too, but using one is refused."""

from collections.abc import Callable
from typing import Any

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.air import run_transform
from herdsim.compiler.frontend.builders.errors import unsupported


def _refusing(name: str) -> Callable[..., Any]:
    def refuse(*_: object, **__: object) -> Any:
        hint = (
            "print the module to a file, and give that to `herdsim run`, whose `--device` reads an arch.json"
        )
        raise unsupported(f"herdsim has no `air.compiler.util.{name}`", hint)

    return refuse


__getattr__ = publish(
    globals(),
    {name: _refusing(name) for name in ("CostModel", "Runner")},
    {
        "run_transform": run_transform,
        "LINALG_TENSOR_TO_MEMREF_PIPELINE": "builtin.module(one-shot-bufferize{copy-before-write "
        "bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map},cse)",
    },
)
