"""Instructions resolved for one issuer, once and not on each trip: their streams, layouts and views."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from herdsim.simulator.checks.bounds import BadAddress, bad_index
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError, Location, error
from herdsim.simulator.engine.layout import Layout
from herdsim.simulator.engine.links import SharedLink
from herdsim.simulator.engine.memory import Place, Storage
from herdsim.simulator.engine.trace import Track
from herdsim.simulator.program import dtypes, patterns
from herdsim.simulator.program.descriptors import dram_runs
from herdsim.simulator.program.encoding import encode_transfer, tile_kind
from herdsim.simulator.program.model import Compute, Operand, Route, Transfer, View

if TYPE_CHECKING:
    from herdsim.simulator.engine.machine import Machine


def _dims(view: View, given: tuple[int, ...]) -> patterns.Dims:
    """A view's sizes and strides, which are `given` one after the other unless they are constants."""
    numbers: Any = given or (*view.sizes, *view.strides)
    return tuple(zip(numbers[: len(view.sizes)], numbers[len(view.sizes) :], strict=True))


def _checked_place(
    site: Any, view: View, storage: Storage, layout: Layout, address: int, writes: bool
) -> Place:
    size_bytes = storage.buffer.size_bytes or storage.contents.size_bytes
    if min(layout.shape) < 0 or (layout.size_bytes and not -layout.low <= address < size_bytes - layout.high):
        raise BadAddress(site, view, storage.buffer, size_bytes)
    return Place(storage, layout, address, writes)


class Endpoint:
    """A transfer on one route. Endpoints with the same `chain` take their turns in order."""

    def __init__(self, machine: Machine, transfer: Transfer, route: Route, given: tuple[int, ...]) -> None:
        device, buffer = machine.device, machine.program.buffers[transfer.view.buffers[0]]
        dims = _dims(transfer.view, given)
        if any(size < 0 for size, _ in dims):
            raise error(
                "out-of-bounds", f"a transfer has the sizes {[size for size, _ in dims]}", transfer.location
            )
        descriptors = transfer.descriptors or encode_transfer(transfer, buffer, dims, device)
        self.transfer, self.port, self.put, self.level = transfer, route.port, transfer.put, buffer.level
        self.layout = Layout.of_descriptors(descriptors)
        self.stream = machine.streams[route.stream]
        self.receiver = self.stream.receivers[route.receiver]
        self.queue = self.stream.puts if transfer.put else self.receiver.gets
        side = route.core, route.stream, -1 if transfer.put else route.receiver
        self.chain = machine.chains.setdefault(side, object())
        self.takes_lock = route.core is not None and buffer.level == "L1"
        self.track = machine.trace.track(Track(route.port.tile, route.port))
        self.number = machine.trace.site(transfer)
        self.routes = {level: f"{buffer.level}->{level}" for level in ("L1", "L2", "L3")}
        self.cycles = descriptors.size * device.streams.descriptor_cycles
        self.on_shim = buffer.level == "L3" and route.port.kind == "dma"
        self.tasks = self.trips_left = 0
        self.task_descriptors = transfer.task_descriptors if transfer.descriptors else descriptors.size
        self.links: list[tuple[SharedLink, float]] = []
        if route.port in machine.shared_ports:
            self.links.append((machine.shared_ports[route.port], 1 / self.stream.bytes_per_cycle))
        if self.on_shim:
            runs = transfer.run_bytes, transfer.gap_bytes
            if not transfer.descriptors:
                runs = dram_runs(patterns.in_bytes(dims, dtypes.itemsize(transfer.view.dtype)))
            run, gap = runs if runs[0] else (1, 0)
            self.links += machine.shims.dram_links(transfer.put, run, gap, max(run, transfer.span_bytes))
            if gap and transfer.put:
                self.cycles += round(self.layout.size_bytes / run * device.control.read_run_cycles)
        self.places: dict[tuple[Storage, int], Place] = {}
        self._alignment = device.limits(tile_kind(buffer)).alignment_bytes if route.port.kind == "dma" else 1

    def place(self, storage: Storage, address: int) -> Place:
        transfer = self.transfer
        place = _checked_place(transfer, transfer.view, storage, self.layout, address, not self.put)
        if address % self._alignment:
            message = (
                f"the transfer starts at byte {address:,} of {storage.buffer.name}, and a "
                f"{tile_kind(storage.buffer)} descriptor starts only at a multiple of {self._alignment}"
            )
            hint = "start at an aligned element, and skip the extra ones in a core"
            raise error("dma-limit", message, transfer.location, hint=hint)
        # L3 addresses seldom recur, and their regions are forgotten at each launch point.
        if self.level != "L3":
            self.places[storage, address] = place
        return place


class Endpoints(dict[tuple[int, ...], Endpoint]):
    """One issuer's endpoints of a transfer, by channel index, and then by sizes and strides if they vary."""

    def __init__(self, machine: Machine, transfer: Transfer, core: Tile | None) -> None:
        self._machine, self._transfer, self._core = machine, transfer, core

    def __missing__(self, key: tuple[int, ...]) -> Endpoint:
        transfer = self._transfer
        indices, given = key[: len(transfer.indices)], key[len(transfer.indices) :]
        route = next((r for r in transfer.routes if (r.core, r.indices) == (self._core, indices)), None)
        if route is None:
            raise bad_index(transfer, indices)
        endpoint = self[key] = Endpoint(self._machine, transfer, route, given)
        self._machine.endpoints.append(endpoint)
        return endpoint


class Places(dict[tuple[Any, ...], Place]):
    """The places of one operand of core code, by storage and address, and then by sizes and strides if they vary."""

    def __init__(self, compute: Compute, operand: Operand) -> None:
        self._compute, self._operand = compute, operand

    def __missing__(self, key: tuple[Any, ...]) -> Place:
        (storage, address), view = key[:2], self._operand.view
        layout = Layout.of_elements(_dims(view, key[2:]), view.dtype)
        place = _checked_place(self._compute, view, storage, layout, address, self._operand.writes)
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
    """A run of code with its evaluator, shared by all the cores of a herd."""

    def __init__(self, machine: Machine, compute: Compute, on_core: bool) -> None:
        from herdsim.simulator.compute.routine import Routine
        from herdsim.simulator.kernels.linker import Kernels

        self.compute = compute
        self.number = machine.trace.site(compute)
        self.routine = Routine(
            compute.code, machine.device, on_core=on_core, kernels=Kernels(machine.program)
        )
        self.scalars = [i for i, entry in enumerate(compute.inputs) if not isinstance(entry, Operand)]
        self.unknown_results = (None,) * len(compute.results)
        if machine.timing_only and on_core and self.routine.data_dependence is not None:
            raise needs_data(self.routine.data_dependence)

    def cycles(self, arguments: tuple[Any, ...]) -> int:
        for position in self.routine.timing_inputs:
            if arguments[position] is None:
                raise needs_data(self.compute.location)
        return self.routine.cycles(arguments)


class BoundOperands:
    """One issuer's places for the operands of a run of code, each with its position among the inputs."""

    def __init__(self, code: BoundCode) -> None:
        self.code = code
        inputs = enumerate(code.compute.inputs)
        self.tables = [
            (i, entry, Places(code.compute, entry)) for i, entry in inputs if isinstance(entry, Operand)
        ]


def needs_data(location: Location) -> HerdsimError:
    message = "control flow here depends on data, which a timing-only run does not have"
    return error("unsupported", message, location, hint="run it without --timing-only")
