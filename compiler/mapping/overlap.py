"""Orders transfers by their dependences alone, so that independent ones overlap each other and the cores."""

from herdsim.compiler.mapping.design import Design, transfers, written_by
from herdsim.simulator.program.model import Configuration, Herd, operands, walk


def overlap_transfers(design: Design, configuration: Configuration) -> None:
    """Without this pass, a core or the controller starts each DMA only when the one before it has ended."""
    contested: dict[Herd | None, set[int]] = {None: set()}
    for site in transfers(configuration):
        transfer, herd = site.transfer, site.herd
        if herd is not None and herd not in contested:
            contested[herd] = contested_buffers(design, herd)
        buffer = design.buffers[transfer.view.buffers[0]]
        # A core hands over its own data when it gets there, and works the cascade port itself.
        by_core = buffer.level == "L1" and (transfer.put or buffer.shared)
        by_core |= design.channels[transfer.channel].kind == "cascade"
        transfer.ahead = herd is None or not (by_core or contested[herd].intersection(transfer.view.buffers))


def contested_buffers(design: Design, herd: Herd) -> set[int]:
    """The L2 and L3 buffers through which the cores of a herd may talk. Only the cores' own order protects them."""
    inside = list(walk(herd.body))
    written = written_by(inside) if len(herd.cores) > 1 else set()
    read = {
        n for entry in inside for operand in operands(entry) if operand.reads for n in operand.view.buffers
    }
    return {number for number in written & read if design.buffers[number].level != "L1"}
