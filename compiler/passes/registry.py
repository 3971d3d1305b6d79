"""The passes by their command-line names, and how to run one.

A pass is a function `(module, *, options) -> list[Diagnostic]`. Its options are its keyword-only parameters,
spelled with hyphens in a spec, and their annotations say how to read and check a value.
"""

from __future__ import annotations

import collections.abc
import importlib
import inspect
import re
import shlex
import typing
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.passes.normalise import normalise
from herdsim.compiler.passes.transaction import transaction
from herdsim.simulator.diagnostics import Diagnostic, error


class Pass(NamedTuple):
    target: str
    """`module:function` under this package. It is imported when the pass runs."""
    summary: str


PASSES = {
    "one-shot-bufferize": Pass("bufferize:one_shot_bufferize", "Give every tensor a buffer"),
    "buffer-results-to-out-params": Pass(
        "out_params:results_to_out_params", "Have callers allocate the buffers that functions return"
    ),
    "ownership-based-buffer-deallocation": Pass(
        "deallocate:deallocate_buffers", "Free each buffer exactly once on every path"
    ),
    "optimize-allocation-liveness": Pass(
        "lifetimes:shorten_lifetimes", "Allocate before the first use and free after the last"
    ),
    "buffer-loop-hoisting": Pass("lifetimes:hoist_allocations", "Move invariant allocations out of loops"),
    "share-buffer-addresses": Pass(
        "lifetimes:share_addresses", "Give one address to buffers that are never live together"
    ),
    "manage-buffers": Pass("buffer_pipeline:manage_buffers", "The buffer passes, as every compile runs them"),
    "inline": Pass("inline:inline_calls", "Inline the calls in a function that uses the device"),
    "normalise": Pass("normalise:normalise", "Rewrite cf branches, unsigned loops and vector.mask"),
}

_SPEC = re.compile(r"\s*([^{}\s]+)\s*(?:\{(.*)\})?\s*", re.DOTALL)
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class _Kind(NamedTuple):
    """One kind of option value. `read` raises ValueError or KeyError for text that is not of the kind."""

    choices: str
    accepts: Callable[[Any], bool]
    read: Callable[[str], Any] | None


def _kind(hint: Any) -> _Kind:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin in (UnionType, typing.Union):
        (inner,) = (_kind(member) for member in members if member is not NoneType)
        return inner._replace(accepts=lambda value: value is None or inner.accepts(value))
    if origin is Literal:
        spelled = {str(member): member for member in members}
        return _Kind(f"one of {', '.join(spelled)}", lambda value: value in members, spelled.__getitem__)
    if origin is collections.abc.Sequence:
        item = _kind(members[0])
        read_item = item.read or str
        return _Kind(
            f"a list with commas between, each {item.choices}",
            lambda value: isinstance(value, list | tuple) and all(map(item.accepts, value)),
            lambda text: tuple(read_item(part) for part in text.split(",") if part),
        )
    if origin is collections.abc.Callable:
        return _Kind("a Python function, which only a Python caller can pass", callable, None)
    if hint is bool:
        return _Kind(
            "true or false", lambda value: isinstance(value, bool), lambda text: _TRUTH[text.lower()]
        )
    if hint is int:
        return _Kind("an integer", lambda value: type(value) is int, int)
    if hint is str:
        return _Kind("a name", lambda value: isinstance(value, str), str)
    return _Kind(f"a {hint.__name__} object", lambda value: isinstance(value, hint), None)


def _load(name: str) -> Callable[..., list[Diagnostic] | None]:
    if name not in PASSES:
        raise error("input", f"there is no pass called '{name}'", hint=f"choose from {', '.join(PASSES)}")
    module, function = PASSES[name].target.split(":")
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return {p.name.replace("_", "-"): p for p in parameters if p.kind is p.KEYWORD_ONLY}


def options_of(name: str) -> dict[str, str]:
    """Each option of a pass, with the values that it takes."""
    return {option: _kind(p.annotation).choices for option, p in _parameters(_load(name)).items()}


def _split(spec: str) -> tuple[str, list[tuple[str, Any]]]:
    """The name and the options of a spec. An option without a value is True."""
    match = _SPEC.fullmatch(spec)
    try:
        words = shlex.split(match[2] or "") if match else None
    except ValueError:
        words = None
    if match is None or words is None:
        raise error(
            "input", f"cannot read the pass '{spec}'", hint="write NAME or NAME{option=value option2}"
        )
    parts = (word.partition("=") for word in words)
    return match[1], [(option, text if equals else True) for option, equals, text in parts]


def _checked(name: str, option: str, kind: _Kind, value: Any) -> Any:
    try:
        if isinstance(value, str) and kind.read is not None:
            return kind.read(value)
        if callable(value) and kind.accepts(value):
            from herdsim.compiler.passes.builder_callbacks import with_builders

            return with_builders(value)
        if kind.accepts(value):
            return value
    except (KeyError, ValueError):
        pass
    problem = "needs a value" if value is True else f"cannot be {value!r}"
    raise error("input", f"option '{option}' of {name} {problem}", hint=f"it takes {kind.choices}")


def run_pass(module: Op, spec: str, **options: Any) -> list[Diagnostic]:
    """Run `NAME` or `NAME{option=value option2}` on `module`, in place, and return its notes.

    Keywords are further options, and may be functions. If the pass fails, the module is as it was.
    The functions are the user's, so they take and make the objects of the Python builders.
    """
    name, written = _split(spec)
    function = _load(name)
    parameters = _parameters(function)
    arguments: dict[str, Any] = {}
    for spelling, value in [*written, *options.items()]:
        option = spelling.replace("_", "-")
        if option not in parameters:
            hint = f"choose from {', '.join(parameters)}" if parameters else "it takes no options"
            raise error("input", f"{name} has no option '{option}'", hint=hint)
        parameter = parameters[option]
        if parameter.name in arguments:
            raise error("input", f"option '{option}' of {name} is given twice", hint="give it once")
        arguments[parameter.name] = _checked(name, option, _kind(parameter.annotation), value)
    for option, parameter in parameters.items():
        if parameter.default is parameter.empty and parameter.name not in arguments:
            raise error("input", f"{name} needs the option '{option}'", hint=f"write {name}{{{option}=...}}")
    with transaction(module):
        normalise(module)
        return function(module, **arguments) or []
