"""Launches with `air.actual_sizes`, for which the real compiler reads edge tiles only in part and pads them."""

from herdsim.compiler.mapping.design import Design, stays_inside, transfers
from herdsim.simulator.diagnostics import Diagnostic, error
from herdsim.simulator.program.model import Configuration, Launch

_NOTE = "air.actual_sizes is not applied: edge tiles are moved whole, with what the buffers hold there"


def check_edge_tiles(design: Design, configuration: Configuration) -> None:
    """Where the buffers are as large as the whole tiles, the launch runs as it is written. Otherwise it cannot.

    Of a buffer whose size comes with the call, that is known only when it runs.
    """
    for site in transfers(configuration):
        launch = next((parent for parent in site.parents if isinstance(parent, Launch)), None)
        if launch is None or launch not in design.padded:
            continue
        design.report(Diagnostic("note", "edge-tiles", _NOTE, launch.location))
        view = site.transfer.view
        is_sized = all(-1 not in design.buffers[number].shape for number in view.buffers)
        if design.level(view) == "L3" and is_sized and not stays_inside(design, site):
            message = (
                "this transfer relies on air.actual_sizes to stay inside its buffer, which is not modelled"
            )
            raise error("unsupported", message, site.transfer.location, hint="pad the buffer to whole tiles")
