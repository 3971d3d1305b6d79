"""`Program`, which turns the workers, fifos and runtime of a design into a module."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from herdsim.compiler.frontend.builders.errors import View, as_list, expect
from herdsim.compiler.frontend.builders.module import Module
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.design import DeviceBody, Part, Resolvable, mlir_mod_ctx
from herdsim.compiler.frontend.iron.devices import Device, Placer, SequentialPlacer
from herdsim.compiler.frontend.iron.dialect import array
from herdsim.compiler.frontend.iron.fifos import ObjectFifo, ObjectFifoHandle, ObjectFifoLink
from herdsim.compiler.frontend.iron.runtime import Runtime, enable_trace
from herdsim.compiler.frontend.iron.workers import Worker

TRACED_CORES: WeakKeyDictionary[Module, list[int]] = WeakKeyDictionary()
"""Which of a module's cores, by position, were chosen for a hardware trace."""


class Program(View):
    @accepts()
    def __init__(self, device: Device, rt: Runtime, workers: Any = None) -> None:
        self._device = expect(device, Device, "a Program's device", "a device, such as NPU2()")
        self._rt = expect(rt, Runtime, "a Program's runtime")
        given = as_list(() if workers is None else workers, "`workers`")
        self._workers = [expect(worker, Worker, "each of `workers`") for worker in given]
        self._traced: list[Worker] = []

    enable_trace = enable_trace

    @accepts()
    def resolve_program(self, placer: Any = None, device_name: str = "main") -> Module:
        """Build the module. Tiles that are still free stay so, for the compiler to place."""
        if isinstance(placer, str):
            placer, device_name = None, placer
        workers = list({id(worker): worker for worker in (*self._rt.workers, *self._workers)}.values())
        with mlir_mod_ctx() as built:
            device = array.device(self._device, device_name)(lambda: self._build(workers, placer))
        traced = self._traced or self._rt._traced or [one for one in workers if one.trace is not None]
        TRACED_CORES[built.module] = [position for position, worker in enumerate(workers) if worker in traced]
        if isinstance(placer, SequentialPlacer):
            device.op.attributes["placer"] = "sequential"
            if placer.cores_per_col is not None:
                device.op.attributes["cores_per_col"] = placer.cores_per_col
        built.module.operation.verify()
        return built.module

    def _build(self, workers: list[Worker], placer: Placer | None) -> None:
        """Placement follows the order of the tiles' ops: the workers' first, and then the fifos' by name."""
        handles = [handle for worker in workers for handle in worker.fifos]
        if placer is not None:
            known = sorted([*handles, *self._rt.fifos], key=lambda handle: handle.name)
            expect(placer, Placer, "the placer").make_placement(self._device, self._rt, workers, known)
        for worker in workers:
            worker.tile.resolve()
        # A fifo may get its runtime end only now, when the sequence fills or drains it.
        sequence, served = self._rt.build()
        fifos, links = _connected([*handles, *served])
        arguments = [argument for worker in workers for argument in worker.flat_fn_args]
        own_parts = [argument for argument in arguments if isinstance(argument, Part | Resolvable)]
        tiles = [tile for fifo in fifos for tile in fifo.tiles()]
        cascades = [cascade for worker in workers for cascade in worker.cascades]
        for part in (*tiles, *fifos, *links, *own_parts, *self._rt.parts, *workers, *cascades):
            part.resolve()
        DeviceBody.around("a Program").op.body.append(sequence.detach())

    def _describe(self) -> str:
        return "a Program, whose resolve_program() gives the module"


def _connected(handles: Iterable[ObjectFifoHandle]) -> tuple[list[ObjectFifo], list[ObjectFifoLink]]:
    """The fifos of these handles, and after them those that only links reach. Also the links."""
    fifos = list(
        dict.fromkeys(sorted((handle._object_fifo for handle in handles), key=lambda fifo: fifo.name))
    )
    links: dict[ObjectFifoLink, None] = {}
    for fifo in fifos:
        for handle in fifo.ends():
            if isinstance(handle.endpoint, ObjectFifoLink) and handle.endpoint not in links:
                links[handle.endpoint] = None
                fifos += [linked for linked in handle.endpoint.fifos() if linked not in fifos]
    return fifos, list(links)
