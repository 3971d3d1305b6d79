"""Phrases about fifos, their objects and those who wait for them."""

from herdsim.simulator.engine.locks import Acquiring
from herdsim.simulator.explain.iron.standstill import Party, Standstill
from herdsim.simulator.explain.wording import counted
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.fifos import Fifo
from herdsim.simulator.program.model import Transfer


def task_name(transfer: Transfer) -> str:
    return f"the {'fill' if transfer.put else 'drain'} of {transfer.channel}"


def amount(fifo: Fifo | None, transfer: Transfer, size_bytes: int) -> str:
    """Bytes of a host's transfer: as the objects at the fifo's other end if they are whole, or else as elements."""
    if fifo is not None:
        unit = (fifo.consumers[0] if transfer.put else fifo.producer).object_bytes
        if size_bytes % unit == 0:
            return counted(size_bytes // unit, "object")
    return counted(size_bytes // dtypes.itemsize(transfer.view.dtype), "element")


def who(state: Standstill, party: Party) -> str:
    herd = state.herd_of(party)
    return herd.name if herd else "the host" if state.is_host(party) else "a DMA"


def holdings(state: Standstill, worker: str) -> str:
    held = [
        f"{n} of {fifo.name}" for fifo, end in state.ends() if end.worker == worker and (n := state.held(end))
    ]
    return f", and holds {' and '.join(held)}" if held else ""


def waits_for(state: Standstill, party: Party) -> str:
    """What a worker, or a transfer of the host's, is waiting for."""
    if not isinstance(party, Acquiring):
        fifo, total = state.fifo_of(party), party.endpoint.layout.size_bytes
        moved, whole = (amount(fifo, party.site, size) for size in (total - party.remaining, total))
        return f"{task_name(party.site)} is for {whole}, and has {'sent' if party.site.put else 'received'} {moved}"
    name, counter = who(state, party), party.counter
    if state.is_idle(party):
        return f"{name} goes round this loop and hands nothing on{holdings(state, name)}"
    if (found := state.taker(counter.number)) is None:
        wanted = f"{'be' if party.site.exact else 'reach'} {party.count}"
        return f"{name} waits for {counter.lock.name} to {wanted}, and it is {counter.value}{holdings(state, name)}"
    fifo, end = found
    missing = -(-(party.count - counter.value) // end.units)
    what = counted(missing, "free buffer" if end is fifo.producer else "more object")
    return f"{name} waits for {what} of {fifo.name}{holdings(state, name)}"
