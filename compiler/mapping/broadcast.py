"""Turns the same read by every core of a herd's row or column into one broadcast."""

from herdsim.compiler.mapping.design import Design, Site, transfers
from herdsim.compiler.mapping.overlap import contested_buffers
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import FOREVER, Configuration, Herd, If, Loop, captured, expressions


def broadcast_reads(design: Design, configuration: Configuration) -> None:
    every = transfers(configuration)
    herds = dict.fromkeys(herd for site in every if (herd := site.herd))
    given = {herd: set(captured(herd)) for herd in herds}
    contested = {herd: contested_buffers(design, herd) for herd in herds}
    for put, get in zip(every, every[1:], strict=False):  # noqa: RUF007
        herd = put.herd
        if herd is None or not (put.transfer.is_dma and put.transfer.put):
            continue
        source, destination = (design.buffers[site.transfer.view.buffers[0]] for site in (put, get))
        if source.level == "L1" or destination.level != "L1" or destination.shared:
            continue
        alike = _ids_without_effect(put, herd, given[herd])
        if not alike or contested[herd].intersection(put.transfer.view.buffers):
            continue
        transfer, channel = put.transfer, design.channels[put.transfer.channel]
        size = tuple(1 if name in alike else n for name, n in zip(herd.ids, herd.shape, strict=True))
        design.channels[transfer.channel] = channel._replace(size=size)
        transfer.indices = tuple(0 if name in alike else name for name in herd.ids)
        put.replace(If(ex.apply("==", ex.add(*alike), 0), [transfer], [], transfer.location))


def _ids_without_effect(site: Site, herd: Herd, given: set[str]) -> list[str]:
    """The herd's ids that change neither what a DMA reads nor when it does. `given` is the same on every core."""
    view, at = site.transfer.view, site.parents.index(herd)
    loops = [parent for parent in site.parents[at:] if isinstance(parent, Loop)]
    used = ex.variables(view.register, view.start_bytes, *view.offsets, *view.sizes, *view.strides)
    used |= ex.variables(*(expr for parent in site.parents[at + 1 :] for expr in expressions(parent)))
    if used - given - {*herd.ids, *(loop.variable for loop in loops)}:
        return []
    # A `while` loop may end at another trip on each core.
    if any(loop.upper == FOREVER for loop in loops):
        return []
    return [name for name, size in zip(herd.ids, herd.shape, strict=True) if size > 1 and name not in used]
