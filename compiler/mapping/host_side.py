"""Warns of transfers whose addresses the real compiler rejects.

The rules are facts of upstream's AIRVerifyHierarchyLocality.cpp and AIRRtToNpuPass.cpp.
"""

from collections.abc import Iterator

from herdsim.compiler.mapping.design import Design, Site, transfers
from herdsim.compiler.toolchain import REFERENCE
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Configuration, Launch, expressions
from herdsim.simulator.program.queries import static_dims


def check_host_side(design: Design, configuration: Configuration) -> None:
    every = [] if design.device.free_placement else transfers(configuration)
    for site in every:
        for what, hint in _problems(design, site, every):
            design.report(
                Diagnostic(
                    "warning", "toolchain", f"{REFERENCE} rejects {what}", site.transfer.location, hint=hint
                )
            )


def _problems(design: Design, site: Site, every: list[Site]) -> Iterator[tuple[str, str]]:
    transfer, view = site.transfer, site.transfer.view
    if transfer.padding and static_dims(view) is None:
        yield (
            "padding on a transfer whose sizes are not constants",
            "write the last, short tile out by itself",
        )
    if design.level(view) != "L3":
        return
    given = {name for argument in design.program.arguments for name in (argument.register, *argument.sizes)}
    if design.device.architecture != "aie1":
        if not given.isdisjoint(ex.variables(*view.strides)):
            yield "a stride in L3 that is known only at run time", "compile a design for each stride"
        elif sum(not given.isdisjoint(ex.variables(size)) for size in view.sizes) > 1:
            yield "a transfer in L3 with two sizes that are known only at run time", "merge them, or fix one"
    for launch in (parent for parent in site.parents if isinstance(parent, Launch) and not transfer.put):
        # The verifier lets a buffer pass if the point chooses the channel of any of its transfers.
        indices = (
            i
            for other in every
            if other.transfer.view.buffers == view.buffers
            for i in other.transfer.indices
        )
        used = ex.variables(*indices, *expressions(transfer))
        # A register that a loop carries, or that a core works out, may hide an id.
        is_plain = used <= {view.register, *transfer.after, *site.ranges, *given}
        fixed = {id for id, size in zip(launch.ids, launch.shape, strict=True) if isinstance(size, int)}
        if is_plain and fixed - used and set(launch.ids).isdisjoint(ex.variables(*transfer.indices)):
            what = f"a launch whose points write the same place in {design.buffers[view.buffers[0]].name}"
            yield what, "use each of the launch's ids in the offsets, or repeat with scf.for"
