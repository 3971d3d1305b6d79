"""MLIR's pass manager. The passes themselves run in the real compiler's `air-opt`, or in `mlir-opt`."""

from __future__ import annotations

import re
from typing import Any

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.context import InContext, builder
from herdsim.compiler.frontend.builders.errors import expect, misuse
from herdsim.compiler.frontend.builders.module import module_op
from herdsim.compiler.frontend.lacking import public


class PassManager(InContext):
    """A pipeline of passes, for a whole module."""

    @builder
    def __init__(self, anchor_op: str = "any") -> None:
        self._anchor = expect(anchor_op, str, "`anchor_op`")
        self._passes: list[str] = []
        self._flags: dict[str, bool] = {}

    @staticmethod
    @builder
    def parse(pipeline: str) -> PassManager:
        """From MLIR's syntax, as in `builtin.module(canonicalize,cse)`. The names are checked when it runs."""
        whole = re.fullmatch(r"\s*([\w.]+)\s*\((.*)\)\s*", expect(pipeline, str, "a pipeline"), re.DOTALL)
        if whole is None:
            raise misuse(f"the pipeline {pipeline!r} names no op to run on", "wrap it in builtin.module(...)")
        manager = PassManager(whole[1])
        manager.add(whole[2])
        return manager

    @public
    def add(self, pipeline: str) -> None:
        if expect(pipeline, str, "a pipeline").strip():
            self._passes.append(pipeline.strip())

    @public
    def enable_verifier(self, enable: bool) -> None:
        self._flags["--verify-each"] = enable

    @public
    def enable_ir_printing(
        self,
        print_before_all: bool = False,
        print_after_all: bool = True,
        print_module_scope: bool = False,
        print_after_change: bool = False,
        print_after_failure: bool = False,
    ) -> None:
        self._flags |= {
            "--mlir-print-ir-before-all": print_before_all,
            "--mlir-print-ir-after-all": print_after_all,
            "--mlir-print-ir-module-scope": print_module_scope,
            "--mlir-disable-threading": print_module_scope,
            "--mlir-print-ir-after-change": print_after_change,
            "--mlir-print-ir-after-failure": print_after_failure,
        }

    @public
    def run(self, operation: Any) -> None:
        """Replace the module's contents with what the passes make of them."""
        from herdsim.compiler.frontend.outside.passes import run_pipeline

        module = module_op(operation, "what a PassManager runs on")
        pipeline = f"builtin.module({','.join(self._passes)})" if self._anchor == "any" else str(self)
        run_pipeline(
            module, pipeline, [f"{flag}={str(bool(on)).lower()}" for flag, on in self._flags.items()]
        )

    def __str__(self) -> str:
        return f"{self._anchor}({','.join(self._passes)})"


__getattr__ = publish(globals(), {"PassManager": PassManager})
