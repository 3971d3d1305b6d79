"""Binding a call to a shipped stand-in."""

from __future__ import annotations

import functools
import importlib
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from herdsim.simulator.diagnostics import error
from herdsim.simulator.kernels.call import Args, BoundKernel, Call, Operand, Profile
from herdsim.simulator.kernels.costs import default_rate, profile_of
from herdsim.simulator.kernels.examples import OBJECTS
from herdsim.simulator.kernels.examples.plan import Entry, Overrun, Plan, Unfit, Work
from herdsim.simulator.kernels.refusal import unknown_kernel

# One design may link several builds of mm.o, with the tile size after the names of the file and functions.
_TILE_SUFFIX = re.compile(r"mm(_m\d+(?:_?[nk]\d+)*)\.o")


def bind_shipped(call: Call, rates: Mapping[str, Any]) -> BoundKernel:
    """`rates` is the device's cost for each family that it describes."""
    entry = _entry(call)
    parameters = [text.split() for text in entry.signature.split(", ")]
    if (
        call.results
        or len(parameters) != len(call.operands)
        or not all(map(_fits, parameters, call.operands))
    ):
        wanted = ", ".join(f"{words[1]}[]" if words[1:] else words[0] for words in parameters)
        found = ", ".join(map(str, call.operands))
        raise unknown_kernel(call, f"the shipped one takes ({wanted}) and has no result, but got ({found})")
    reads = tuple(i for i, words in enumerate(parameters) if words[0] in ("in", "inout"))
    writes = tuple(i for i, words in enumerate(parameters) if words[0] in ("out", "inout"))

    @functools.cache
    def sized(operands: tuple[Operand, ...]) -> _ShippedKernel:
        return _ShippedKernel(call._replace(operands=operands), entry, rates)

    if all(isinstance(size, int) and size >= 0 for operand in call.operands for size in operand.shape or ()):
        kernel = sized(call.operands)
        bound = BoundKernel(
            kernel.run, kernel.cycles, reads, writes, kernel.families, call.warnings, profile=kernel.profile
        )
        return bound._replace(together=kernel.together) if kernel.plan.together else bound

    # Which families a call uses shows only once its sizes are known.
    families: dict[str, None] = {}

    def sized_by(args: Args) -> _ShippedKernel:
        pairs = zip(call.operands, args, strict=True)
        kernel = sized(tuple(o if o.shape is None else Operand(o.dtype, arg.shape) for o, arg in pairs))
        families.update(dict.fromkeys(kernel.families))
        return kernel

    return BoundKernel(
        lambda args: sized_by(args).run(args),
        lambda args: sized_by(args).cycles(args),
        reads,
        writes,
        families,
        call.warnings,
        profile=lambda args: sized_by(args).profile(args),
    )


@functools.cache
def functions_of(object_file: str) -> Mapping[str, Entry]:
    module, table = OBJECTS[object_file].split(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), table)


def _entry(call: Call) -> Entry:
    object_file, name = call.object_file, call.name
    if variant := _TILE_SUFFIX.fullmatch(object_file):
        object_file, name = "mm.o", name.removesuffix(variant[1])
    if object_file not in OBJECTS:
        owners = [known for known in OBJECTS if name in functions_of(known)]
        reason = f"one is shipped only for link_with = {' or '.join(owners)}" if owners else ""
        raise unknown_kernel(call, reason)
    functions = functions_of(object_file)
    # air-linalg-to-func spells the operand's type after the name of a fill.
    entry = functions.get(name) or functions.get(re.sub(r"^linalg_fill_\w+", "linalg_fill_*", name))
    if entry is None:
        raise unknown_kernel(call, f"those shipped for {object_file} are {', '.join(functions)}")
    if entry.signature == "out any" and name.startswith("linalg_fill_") and len(call.operands) == 2:
        # It also passes the fill's value, which the C++ does not take: it always writes zeros.
        return entry._replace(signature="scalar, out any")
    return entry


def _fits(parameter: list[str], operand: Operand) -> bool:
    dtype = operand.dtype.lstrip("su")
    if len(parameter) == 1:
        return operand.shape is None and (parameter == ["scalar"] or dtype.startswith("i"))
    return operand.shape is not None and parameter[1] in ("any", dtype)


class _ShippedKernel:
    def __init__(self, call: Call, entry: Entry, rates: Mapping[str, Any]) -> None:
        self.call = call
        self.rates = rates
        try:
            if any(operand.size == 0 for operand in call.operands):
                raise Unfit("an operand is empty")
            self.plan: Plan = entry.plan(call)
        except Unfit as unfit:
            raise unknown_kernel(call, str(unfit)) from None
        self.memrefs = call.memrefs
        self.integers = [i for i, o in enumerate(call.operands) if o.shape is None and "i" in o.dtype]
        work = self.plan.work
        self.cycles: Callable[[Args], int]
        if callable(work):
            # Few sizes recur on every trip, while an offset or a position may never recur.
            cost = functools.lru_cache(256)(functools.partial(self._counted_cost, work))
            self.cycles = lambda args: cost(*[args[i] for i in self.integers])
            self.families = tuple(work(*[1] * len(self.integers)))
        else:
            cycles = self._cost(work)
            self.cycles = lambda args: cycles
            self.families = tuple(work)

    def profile(self, args: Args) -> Profile:
        work = self.plan.work
        if callable(work):
            work = work(*[None if args[i] is None else int(args[i]) for i in self.integers])
        return profile_of(work, self.call.architecture)

    def _counted_cost(self, work: Callable[..., Work], *scalars: Any) -> int:
        try:
            return self._cost(work(*[None if scalar is None else int(scalar) for scalar in scalars]))
        except TypeError:
            if None not in scalars:
                raise
            reason = "the cycles of the shipped one depend on a count that this call reads from memory"
            raise unknown_kernel(self.call, reason) from None

    def _cost(self, work: Work) -> int:
        cycles = 0.0
        for family, units in work.items():
            rate = self.rates.get(family) or default_rate(family, self.call.architecture)
            cycles += rate.cycles_per_call + rate.cycles_per_unit * max(units, 0)
        return math.ceil(round(cycles, 6))

    def together(self, args: Args) -> Callable[[], object]:
        given: list[Any] = [int(value) if i in self.integers else value for i, value in enumerate(args)]
        for i in self.memrefs:
            given[i] = given[i].reshape(len(given[i]), -1)
        return functools.partial(self.plan.run, *given)

    def run(self, args: Args) -> tuple[()]:
        """Hand the plan what the C++ gets: flat memory and plain integers."""
        given = list(args)
        try:
            for i in self.memrefs:
                if not given[i].flags.c_contiguous:
                    raise Unfit(
                        f"operand {i} is a strided view, and the C++ gets only a pointer to its start"
                    )
                given[i] = given[i].ravel()
            for i in self.integers:
                given[i] = int(given[i])
            with np.errstate(all="ignore"):
                self.plan.run(*given)
        except Unfit as unfit:
            raise unknown_kernel(self.call, str(unfit)) from None
        except Overrun as overrun:
            pairs = zip(self.call.operands, args, strict=True)
            shown = ", ".join(str(arg if operand.shape is None else operand) for operand, arg in pairs)
            message = f"{self.call} {overrun}\nit was called with ({shown})"
            hint = "make the sizes and offsets that are passed agree with the buffers"
            raise error("out-of-bounds", message, self.call.location, hint=hint) from None
        return ()
