"""Turns the same read by every core of a herd's row or column into one broadcast."""

from herdsim.compiler.lowering.design import Design, Site, transfers
from herdsim.compiler.passes.overlap import contested_buffers
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Break, Configuration, Herd, If, captured, expressions, walk


def broadcast_reads(design: Design, configuration: Configuration) -> None:
    every = transfers(configuration)
    for put, get in zip(every, every[1:], strict=False):  # noqa: RUF007
        herd = put.herd
        if herd is None or not (put.transfer.is_dma and put.transfer.put):
            continue
        source, destination = (design.buffers[site.transfer.view.buffers[0]] for site in (put, get))
        if source.level == "L1" or destination.level != "L1" or destination.shared:
            continue
        alike = _ids_without_effect(put, herd)
        if not alike or contested_buffers(design, herd).intersection(put.transfer.view.buffers):
            continue
        transfer, channel = put.transfer, design.channels[put.transfer.channel]
        size = tuple(1 if name in alike else n for name, n in zip(herd.ids, herd.shape, strict=True))
        design.channels[transfer.channel] = channel._replace(size=size)
        transfer.indices = tuple(0 if name in alike else name for name in herd.ids)
        put.replace(If(ex.apply("==", ex.add(*alike), 0), [transfer], [], transfer.location))


def _ids_without_effect(site: Site, herd: Herd) -> list[str]:
    """The herd's ids that change neither what a DMA reads nor when it does."""
    view = site.transfer.view
    loops = [loop for loop in site.loops if loop in walk(herd.body)]
    used = ex.variables(
        view.register, view.start_bytes, *view.offsets, *view.sizes, *view.strides, *site.guards
    )
    used |= ex.variables(*(bound for loop in loops for bound in expressions(loop)))
    from_controller = {
        *captured(herd),
        *ex.variables(*(g for p in site.parents[: site.parents.index(herd)] for g in expressions(p))),
    }
    if used - {*herd.ids, *(loop.variable for loop in loops), *from_controller}:
        return []
    if any(isinstance(entry, Break) for entry in walk(loops)):
        return []
    return [name for name, size in zip(herd.ids, herd.shape, strict=True) if size > 1 and name not in used]
