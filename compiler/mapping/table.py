"""The mapping passes in their order, and the way through them from a Design to a Program."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from herdsim.compiler.mapping import memory, shortcuts
from herdsim.compiler.mapping.balance import check_balance
from herdsim.compiler.mapping.broadcast import broadcast_reads
from herdsim.compiler.mapping.connections import pair_ends
from herdsim.compiler.mapping.descriptors import assign_descriptors
from herdsim.compiler.mapping.design import Design
from herdsim.compiler.mapping.double_buffer import double_buffer
from herdsim.compiler.mapping.edge_tiles import check_edge_tiles
from herdsim.compiler.mapping.host_side import check_host_side
from herdsim.compiler.mapping.locks import insert_locks
from herdsim.compiler.mapping.overlap import overlap_transfers
from herdsim.compiler.mapping.packets import switch_to_packets
from herdsim.compiler.mapping.placement import place_herds
from herdsim.compiler.mapping.reach import check_reach
from herdsim.compiler.mapping.rings import form_rings
from herdsim.compiler.mapping.routing import route
from herdsim.compiler.mapping.segment_l1 import classify_segment_l1
from herdsim.compiler.mapping.split_l2 import split_l2
from herdsim.compiler.mapping.tile_launches import tile_launches
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.program.layout import configurations
from herdsim.simulator.program.model import Configuration, Program


class Pass(NamedTuple):
    """One step, which changes one configuration in place.

    A step with an `option` runs only if the Program lists that scheduling pass. One that is `inferred` supplies
    what AIR leaves to its compiler, and is not for a design that states its own buffers and order.
    """

    name: str
    run: Callable[[Design, Configuration], None]
    option: str = ""
    inferred: bool = True


PASSES = (
    Pass("place-herds", place_herds, inferred=False),
    Pass("segment-l1", classify_segment_l1),
    Pass("locks", insert_locks),
    Pass("edge-tiles", check_edge_tiles),
    Pass("host-side", check_host_side),
    Pass("rings", form_rings),
    Pass("overlap", overlap_transfers, option="overlap"),
    Pass("drop-unused", memory.drop_unused),
    Pass("double-buffer", double_buffer),
    Pass("broadcast", broadcast_reads, option="broadcast"),
    Pass("split-l2", split_l2, option="split-l2"),
    Pass("connect", pair_ends, inferred=False),
    Pass("allocate-l1", memory.allocate_l1, inferred=False),
    Pass("allocate-l2", memory.allocate_l2, inferred=False),
    Pass("packets", switch_to_packets),
    Pass("reach", check_reach),
    Pass("route", route, inferred=False),
    Pass("repeating-launches", shortcuts.mark_repeating_launches),
    Pass("tile-launches", tile_launches, option="overlap"),
    Pass("descriptors", assign_descriptors, inferred=False),
    Pass("balance", check_balance),
    Pass("ordered-herds", shortcuts.mark_ordered_herds),
    Pass("needless-order", shortcuts.drop_needless_order),
)
STATED_PASSES = tuple(step for step in PASSES if not step.inferred)


def map_design(design: Design, passes: Sequence[Pass]) -> Program:
    """Finish the design's Program. Raises the first error, with the warnings that were found before it."""
    program = design.program
    try:
        for configuration in configurations(program):
            for step in passes:
                if not step.option or step.option in program.passes:
                    step.run(design, configuration)
    except HerdsimError as problem:
        raise type(problem)(*problem.diagnostics, *design.diagnostics) from None
    program.diagnostics = tuple(design.diagnostics)
    return program
