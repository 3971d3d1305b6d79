"""Runs a pipeline of passes, or a transform script, on a module in place."""

from __future__ import annotations

import dataclasses
import re
import sys
from collections.abc import Callable, Mapping, Sequence

from herdsim.compiler.frontend.outside.exchange import export, origin_in, read_back, without_marks
from herdsim.compiler.frontend.outside.messages import Source, failure, read_messages
from herdsim.compiler.frontend.outside.tool import INPUT, SCRATCH, Tool, find_tool
from herdsim.compiler.frontend.outside.verbatim import ATTRIBUTE, Verbatim, verbatim_of
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.ops import Block, Op
from herdsim.compiler.ir.printer import print_op
from herdsim.simulator.diagnostics import HerdsimError, Related

listeners: list[Callable[[Op, str | Op], None]] = []
"""Each is told of a module, and of the pipeline or the transform script that is about to change it."""

_SCRIPT = "transform.mlir"
_AIR_PASS = re.compile(r"(?<![\w./=-])(?:air|airrt|aie)-[\w-]+")
_AIR_TRANSFORM = re.compile(r"(?m)^[^/\n]*?\b(transform\.air\.\w+)")


def run_pipeline(module: Op, pipeline: str, flags: Sequence[str] = ()) -> None:
    """`pipeline` is in MLIR's syntax, as in `builtin.module(canonicalize,cse)`."""
    for listener in listeners:
        listener(module, pipeline)
    air_pass = _AIR_PASS.search(re.sub(r"\{[^}]*\}", "", pipeline))
    _apply(find_tool(air_pass[0] if air_pass else ""), module, [f"--pass-pipeline={pipeline}", *flags], {})


def run_transform(script: Op, module: Op) -> None:
    for listener in listeners:
        listener(module, script)
    kept = verbatim_of(script)
    source = Source(
        kept.text if kept else print_op(script), "the transform script", kept.file if kept else ""
    )
    air_op = _AIR_TRANSFORM.search(source.text)
    tool, path = find_tool(air_op[1] if air_op else ""), f"{SCRATCH}/{_SCRIPT}"
    if tool.knows_air:
        passes = f"air-transform{{filename={path}}}"
    else:
        passes = f"transform-preload-library{{transform-library-paths={path}}},transform-interpreter"
    _apply(tool, module, [f"--pass-pipeline=builtin.module({passes})"], {_SCRIPT: source})


def _apply(tool: Tool, module: Op, arguments: list[str], others: Mapping[str, Source]) -> None:
    kept = verbatim_of(module)
    text, origins = (kept.text, kept.origins) if kept else export(module, knows_air=tool.knows_air)
    sources = {INPUT: Source(text, "the module", kept.file if kept else ""), **others}
    flags = ["--mlir-print-debuginfo", "--mlir-print-local-scope", "--allow-unregistered-dialect"]
    answer = tool.run([*arguments, *flags], {name: source.text for name, source in sources.items()})
    messages = read_messages(answer.stderr, sources, origins)
    if answer.status:
        raise failure(tool, answer, messages)
    # Passes print reports and warnings, which a script's user would see.
    sys.stdout.write(without_marks(answer.stdout))
    said = "".join(f"{m.location or user_location()}: {m.severity}: {m.text}\n" for m in messages)
    sys.stderr.write(said or without_marks(answer.stderr))
    result = _module_in(answer.module, tool, origins, module)
    module.attributes, module.body.ops = result.attributes, []
    module.body.insert(0, *result.body.ops)


def _module_in(text: str, tool: Tool, origins: Sequence[Op], given: Op) -> Op:
    """What herdsim cannot read stays text, since later passes may turn it into something that it can."""
    try:
        return read_back(text, f"<the output of {tool.name}>", origins, given.location)
    except HerdsimError as problem:
        found, here = problem.diagnostic, user_location()
    line = "".join(text.split("\n")[found.line - 1 : found.line])
    origin = origin_in(line, origins)
    refusal = dataclasses.replace(
        found,
        code="unsupported",
        message=f"{found.message}\n{tool.name} made: {without_marks(line).strip()[:400]}",
        location=origin.location if origin else here,
        related=(Related(here, f"{tool.name} is run from here"),) if origin else (),
    )
    return Op("builtin.module", (), (), {ATTRIBUTE: Verbatim(text, "", refusal, origins)}, [Block()])
