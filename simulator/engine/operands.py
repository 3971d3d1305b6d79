"""Runs of core code, bound to their evaluators and to the places of their operands."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import HerdsimError, Location, error
from herdsim.simulator.engine.facts import BadAddress, Halt
from herdsim.simulator.engine.layout import Layout, dims_of
from herdsim.simulator.engine.memory import Place, Storage
from herdsim.simulator.engine.regions import Region
from herdsim.simulator.kernels.linker import Kernels
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.model import Compute, Operand, Transfer, View
from herdsim.simulator.program.queries import static_dims

_MOST_PLACED = 1024


def checked_place(
    site: Transfer | Compute,
    view: View,
    storage: Storage,
    layout: Layout,
    address: int,
    writes: bool,
    values: tuple[int, ...],
) -> Place:
    """`values` are those of the view's registers, which the message needs if the view leaves its buffer."""
    size_bytes = storage.contents.size_bytes if storage.buffer.level == "L3" else storage.buffer.size_bytes
    if min(layout.shape) < 0 or (layout.size_bytes and not -layout.low <= address < size_bytes - layout.high):
        raise Halt(BadAddress(site, view, storage.buffer, size_bytes, values))
    return Place(storage, layout, address, writes)


class Places(dict[tuple[Any, ...], Place]):
    """The places of one operand of core code, by storage and address, and then by sizes and strides if they vary."""

    def __init__(self, compute: Compute, operand: Operand) -> None:
        self._compute, self._operand = compute, operand

    def add(self, key: tuple[Any, ...], values: tuple[int, ...]) -> Place:
        (storage, address), view = key[:2], self._operand.view
        layout = Layout.of_elements(dims_of(view, key[2:]), view.dtype)
        place = checked_place(self._compute, view, storage, layout, address, self._operand.writes, values)
        dtype, data = dtypes.numpy_dtype(view.dtype), storage.contents.data
        if data is None:
            place.view = np.broadcast_to(np.zeros((), dtype), layout.shape[:-1])
        else:
            start = address if layout.size_bytes else 0
            place.view = np.ndarray(layout.shape[:-1], dtype, data, start, layout.strides[:-1])
        if storage.buffer.level != "L3":
            self[key] = place
        return place


class BoundCode:
    """A run of code with its evaluator, shared by all the cores of a herd.

    In a timing-only run, `partly` does what steers the run, if any of this code does.
    """

    def __init__(self, compute: Compute, device: Device, kernels: Kernels, *, on_core: bool) -> None:
        from herdsim.simulator.compute.routine import Routine

        self.compute, self.kernels = compute, kernels
        self.routine = Routine(compute.code, device, on_core=on_core, kernels=kernels)
        self.scalars = [i for i, entry in enumerate(compute.inputs) if not isinstance(entry, Operand)]
        self.partly: Callable[[tuple[Any, ...]], tuple[tuple[Any, ...], int]] | None = None
        self._timing_inputs = self.routine.timing_inputs if on_core else ()
        self._unknown_results = (None,) * len(compute.results)

    @functools.cached_property
    def _rehearsals(self) -> Any:
        from herdsim.simulator.compute.rehearsal import Rehearsals

        return Rehearsals(self.compute.code)

    def run_without_data(
        self, arguments: tuple[Any, ...], places: list[Place]
    ) -> tuple[tuple[Any, ...], int]:
        """The results, each None unless it steers the run, and the cycles. Raises the faults that need no data."""
        if (rehearsals := self._rehearsals).needed:
            memrefs = tuple([(place.layout.shape[:-1], place.layout.strides[:-1]) for place in places])
            rehearsals.check(tuple([arguments[position] for position in rehearsals.inputs]), memrefs)
            views = (entry.view for entry in self.compute.inputs if isinstance(entry, Operand))
            rehearsals.needed = bool(rehearsals.inputs) or any(static_dims(view) is None for view in views)
        for position in self._timing_inputs:
            if arguments[position] is None:
                raise needs_data(self.compute.location)
        if self.partly is not None:
            return self.partly(arguments)
        return self._unknown_results, self.routine.cycles(arguments)


@dataclass(slots=True, eq=False, repr=False)
class Placed:
    """Where the operands of a run of code are. Runs on the same places share these lists, so none is ever changed.

    `arguments` has None for each scalar. Each of `ordered` is an operand's number, its region, whether it is
    written, and whether all of the region is touched.
    """

    places: list[Place]
    arguments: list[Any]
    ordered: list[tuple[int, Region, bool, bool]]


class BoundOperands(dict[tuple[Any, ...], Placed]):
    """One issuer's places for the operands of a run of code, by the key of each. Its async runs are one `chain`."""

    def __init__(self, code: BoundCode, number: int) -> None:
        self.code, self.number, self.chain = code, number, object()
        inputs = enumerate(code.compute.inputs)
        self._tables = [
            (i, entry, Places(code.compute, entry)) for i, entry in inputs if isinstance(entry, Operand)
        ]

    def add(self, keys: tuple[Any, ...], values: tuple[tuple[int, ...], ...]) -> Placed:
        placed, is_kept = Placed([], [None] * len(self.code.compute.inputs), []), len(self) < _MOST_PLACED
        for number, (position, (_, reads, writes, exact), table) in enumerate(self._tables):
            place = table.get(keys[number]) or table.add(keys[number], values[number])
            is_kept = is_kept and keys[number] in table
            placed.places.append(place)
            placed.arguments[position] = place.view
            if place.region is not None and (reads or writes):
                placed.ordered.append((number, place.region, writes, exact))
        if is_kept:
            self[keys] = placed
        return placed

    def clear(self) -> None:
        super().clear()
        for _, _, table in self._tables:
            table.clear()


def needs_data(location: Location) -> HerdsimError:
    message = "control flow here depends on data from the arguments, which a timing-only run does not have"
    return error("unsupported", message, location, hint="run it without --timing-only")
