"""Warns of transfers whose sizes or addresses the real compiler rejects.

The rules are facts of upstream's AIRVerifyHierarchyLocality.cpp, AIRRtToNpuPass.cpp and AIRToAIEPass.cpp.
"""

from herdsim.compiler.mapping.design import Design, Site, allocations, transfers
from herdsim.compiler.toolchain import REFERENCE
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Configuration, Launch, expressions
from herdsim.simulator.program.queries import static_dims


def check_host_side(design: Design, configuration: Configuration) -> None:
    every = [] if design.device.free_placement else transfers(configuration)
    given = {name for argument in design.program.arguments for name in (argument.register, *argument.sizes)}
    by_buffer: dict[int, list[Site]] = {}
    for site in every:
        view = site.transfer.view
        if site.transfer.padding and static_dims(view) is None:
            what = "padding on a transfer whose sizes are not constants"
            _reject(design, site, what, "pad a short tile by itself")
        if design.level(view) != "L3":
            continue
        by_buffer.setdefault(view.buffers[0], []).append(site)
        if design.device.architecture == "aie1":
            continue
        if given & ex.variables(*view.strides):
            what = "a stride in L3 that is known only at run time"
            _reject(design, site, what, "compile a design for each stride")
        elif sum(bool(given & ex.variables(size)) for size in view.sizes) > 1:
            _reject(design, site, "two sizes in L3 that are known only at run time", "merge them, or fix one")
    for number in sorted(by_buffer.keys() - allocations(configuration).keys()):
        _check_launch_points(design, by_buffer[number], given)


def _check_launch_points(design: Design, uses: list[Site], given: set[str]) -> None:
    """Each id of a launch has to be in the address of a write, unless the point chooses one of its channels."""
    choosing = ex.variables(*(index for site in uses for index in site.transfer.indices))
    for site in uses:
        transfer, buffer = site.transfer, design.buffers[site.transfer.view.buffers[0]]
        launch = next((parent for parent in site.parents if isinstance(parent, Launch)), None)
        if transfer.put or launch is None or choosing.intersection(launch.ids):
            continue
        used = ex.variables(*expressions(transfer))
        # A register that a loop carries, or that a core works out, may hide an id.
        is_plain = used <= {buffer.register, *transfer.after, *site.ranges, *given}
        if is_plain and any(id in site.ranges and id not in used for id in launch.ids):
            what = f"a launch whose points write the same place in {buffer.name}"
            _reject(design, site, what, "use each of the launch's ids in the offsets, or repeat with scf.for")


def _reject(design: Design, site: Site, what: str, hint: str) -> None:
    message = f"{REFERENCE} rejects {what}"
    design.report(Diagnostic("warning", "toolchain", message, site.transfer.location, hint=hint))
