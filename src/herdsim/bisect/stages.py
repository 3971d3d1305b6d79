"""The stages of a program on its way through the compiler: from a pipeline, from a script, or from dumps of IR."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from herdsim import launcher
from herdsim.compiler.frontend.outside import passes
from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.frontend.source import on_behalf_of, user_location
from herdsim.compiler.ir.ops import Op
from herdsim.session import Session
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import HerdsimError, Location, error, exception_for
from herdsim.simulator.files import read_text
from herdsim.simulator.program.model import Program
from herdsim.sources import module_of

_DUMP_HEADER = re.compile(r"(?m)^// -+// IR Dump ((?:After|Before) .*?) //-+ //$")


class Step(NamedTuple):
    """A pass or a transform. Errors that name no op are shown at `place`."""

    name: str
    apply: Callable[[Op], None]
    place: Location


class Stage(NamedTuple):
    """A module, or why there is none. It `is_untried` if there is no tool that could make it."""

    name: str
    module: Op | None
    problem: HerdsimError | None = None
    is_untried: bool = False


def _split(text: str) -> Iterator[str]:
    """The entries of a list, whose own commas are those outside all brackets."""
    depth = start = 0
    for at, letter in enumerate(f"{text},"):
        depth += (letter in "({[") - (letter in ")}]")
        if letter == "," and not depth:
            yield from filter(None, [text[start:at].strip()])
            start = at + 1
    if depth:
        raise error("input", f"the brackets of the pipeline {text!r} do not match")


def single_passes(pipeline: str) -> Iterator[str]:
    """Each pass by itself, inside the ops that it is nested in: `f(a,b)` gives `f(a)` and `f(b)`."""
    for entry in _split(pipeline):
        if nested := re.fullmatch(r"([\w.]+)\s*\((.*)\)", entry, re.DOTALL):
            yield from (f"{nested[1]}({inner})" for inner in single_passes(nested[2]))
        else:
            yield entry


def pipeline_steps(pipeline: str, place: Location) -> list[Step]:
    """The `builtin.module(...)` around a pipeline may be left out."""
    names = [re.sub(r"(?s)^builtin\.module\((.*)\)$", r"\1", each) for each in single_passes(pipeline)]
    return [
        Step(name, partial(passes.run_pipeline, pipeline=f"builtin.module({name})"), place) for name in names
    ]


def after_each(module: Op, steps: Sequence[Step]) -> Iterator[Stage]:
    """After a step that fails, the others have nothing to work on."""
    for done, (name, apply, place) in enumerate(steps, 1):
        module = module.clone()
        try:
            with on_behalf_of(place):
                apply(module)
        except HerdsimError as problem:
            yield Stage(name, None, problem, is_untried=problem.diagnostic.code != "toolchain")
            for later in steps[done:]:
                yield Stage(later.name, None, error("unsupported", f"it comes after {name}", later.place))
            return
        yield Stage(name, module)


def _parsed(name: str, text: Callable[[], str], path: Path) -> Stage:
    try:
        return Stage(name, parse(text(), str(path)))
    except HerdsimError as problem:
        return Stage(name, None, problem)


def from_folder(folder: Path) -> Iterator[Stage]:
    """The .mlir files in and under a folder, in the order of their names. Numbers in names count by value."""

    def order(path: Path) -> list[Any]:
        parts = re.split(r"(\d+)", f"{path.name}/{path}")
        return [int(part) if at % 2 else part for at, part in enumerate(parts)]

    paths = sorted(folder.rglob("*.mlir"), key=order)
    if len(paths) < 2:
        message = f"the folder has {len(paths)} .mlir files, and at least two are needed to compare"
        raise error(
            "input", message, Location(str(folder)), hint="give the folder that holds a dump of each pass"
        )
    return (_parsed(str(path.relative_to(folder)), partial(read_text, path), path) for path in paths)


def from_log(path: Path) -> list[Stage]:
    """The dumps in what `--mlir-print-ir-after-all --mlir-print-ir-module-scope` printed. Other files have none."""
    text = read_text(path)
    headers = list(_DUMP_HEADER.finditer(text))
    ends = [*(header.start() for header in headers[1:]), len(text)]
    return [
        _parsed(
            header[1], partial(str, "\n" * text.count("\n", 0, header.end()) + text[header.end() : end]), path
        )
        for header, end in zip(headers, ends, strict=False)
    ]


class _Dispatched(BaseException):
    """Stops a script at its first run. It is no Exception, so that the script cannot catch it."""


class ScriptWatcher(Session):
    """Runs a script as far as its first dispatch, and keeps the passes that it ran and what it gave the backend."""

    def __init__(self, device: Device | None) -> None:
        super().__init__(device)
        self.module: Op | None = None
        self.compile_options: dict[str, Any] = {}
        self.inputs: Sequence[Any] | None = None
        self._applied: list[tuple[Op, Op, list[Step]]] = []

    def lower(
        self, source: Any, device: Device, without: Any, reuse_buffers: bool, **options: Any
    ) -> Program:
        self.module = module_of(source, device)
        self.compile_options = {
            "device": device,
            "without": without,
            "reuse_buffers": reuse_buffers,
            **options,
        }
        return super().lower(source, device, without, reuse_buffers, **options)

    def run(self, program: Any, arguments: Sequence[Any], **options: Any) -> NoReturn:
        self.inputs = arguments
        raise _Dispatched

    def _note(self, module: Op, what: str | Op) -> None:
        if isinstance(what, str):
            steps = pipeline_steps(what, user_location())
        else:
            steps = [Step("run_transform", partial(passes.run_transform, what), user_location())]
        self._applied.append((module, module.clone(), steps))

    def watch(self, path: str, arguments: Sequence[str]) -> None:
        passes.listeners.append(self._note)
        try:
            launcher.run_script(self, path, arguments)
        except _Dispatched:
            pass
        finally:
            passes.listeners.remove(self._note)
        if self.module is None and not self._applied:
            if errors := [found for found in self.diagnostics if found.severity == "error"]:
                raise exception_for(*errors)
            raise error("input", "the script neither runs a pass nor compiles a module", Location(path))

    def stages(self, further: Sequence[Step]) -> Iterator[Stage]:
        """The script's own passes on the last module that it transformed, and then the further steps."""
        own = [entry for entry in self._applied if entry[0] is self._applied[-1][0]]
        if not own and not further:
            hint = "give the passes to try with --pipeline"
            raise error("input", "the script runs no passes, so there is only one stage", hint=hint)
        yield Stage("the input", own[0][1] if own else self.module)
        for _, before, steps in own:
            yield from after_each(before, steps)
        if self.module is not None:
            yield from after_each(self.module, further)
