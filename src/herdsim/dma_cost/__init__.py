"""Costs one access pattern, by compiling and running a program that does nothing else."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

from herdsim.dma_cost.cost import DmaCost
from herdsim.dma_cost.program import write_program
from herdsim.dma_cost.request import checked_request
from herdsim.session import Session
from herdsim.simulator.device.load import load_device
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import UNKNOWN, Diagnostic, HerdsimError
from herdsim.simulator.files import StrPath
from herdsim.simulator.program.model import Transfer, walk

_FEWER_CORES = "use fewer channels or a narrower broadcast; each end in L1 takes a core"
# The compiler's own advice is about a program, and here the user wrote none.
_HINTS = {
    "does-not-fit": _FEWER_CORES,
    "channel-limit": "use fewer channels, or a more regular pattern",
    "out-of-memory": "use a smaller shape, fewer channels or another route",
    "out-of-bounds": "offsets and strides count elements, and each offset is multiplied by its own stride",
    "limit": "cost a smaller pattern",
}


def dma(
    shape: Sequence[int] | int,
    dtype: Any = "i32",
    *,
    offsets: Sequence[int] | None = None,
    sizes: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    route: str = "L3->L2",
    side: Literal["source", "destination"] = "source",
    pad_before: Sequence[int] | None = None,
    pad_after: Sequence[int] | None = None,
    broadcast: int = 1,
    channels: int = 1,
    device: Device | StrPath | None = None,
) -> DmaCost:
    """The descriptors and the cycles of one transfer, whose `side` walks a buffer of `shape`.

    Offsets, sizes and strides are in elements, as in `air.dma_memcpy_nd`. The other side is contiguous.
    `channels` transfers run at once, each to `broadcast` receivers. A pattern that no descriptor can do gives the
    verdict "impossible". Any other fault raises a HerdsimError.
    """
    request = checked_request(
        shape, dtype, offsets, sizes, strides, route, side, pad_before, pad_after, broadcast, channels
    )
    loaded = load_device(device) if device else Session.current().device_for()
    session = Session(
        loaded, timing_only=True, checks=False
    )  # Its own, since this is no run of the script's.
    try:
        program = session.compile(write_program(request, loaded))
        result = session.run(program, ())
    except HerdsimError as problem:
        cause = _without_program(problem.diagnostic)
        if cause.code == "dma-limit":
            return DmaCost(request, loaded, (cause,))
        raise type(problem)(cause) from None
    reads = request.side == "source"
    chain = next(t.descriptors for t in walk(program.body) if isinstance(t, Transfer) and t.put == reads)
    # What the real compiler would say of the program that was written here is no fact about the pattern.
    found = (d for d in reversed(result.diagnostics) if d.severity == "warning" and d.code != "toolchain")
    warnings = {diagnostic.code: _without_program(diagnostic) for diagnostic in found}
    return DmaCost(request, loaded, tuple(warnings.values()), chain, result)


def _without_program(diagnostic: Diagnostic) -> Diagnostic:
    hint = _HINTS.get(diagnostic.code, diagnostic.hint)
    return dataclasses.replace(diagnostic, location=UNKNOWN, related=(), hint=hint)
