"""What tracing needs to know of the device. The full description is not consulted until lowering."""

from typing import NamedTuple

from herdsim.compiler.frontend import ambient
from herdsim.compiler.frontend.api.errors import WrongValue

AUTO = "auto"


class Target(NamedTuple):
    """`herd_limits` has the largest default herd for a 1-D and for a 2-D grid."""

    name: str
    herd_limits: tuple[tuple[int], tuple[int, int]]
    l1_bytes: int | None = None
    l2_bytes: int | None = None


# Upstream's figures (python/air/api/_trace.py). A default herd is smaller than the array, because every
# core may need shim channels of its own. The L2 figure is all of the device's memtiles together.
_NARROW = ((4,), (1, 4))
_WIDE = ((8,), (2, 4))
_TARGETS = {
    target.name: target
    for target in (
        Target("npu1", _NARROW, 64 << 10, 4 * 512 << 10),
        Target("npu2", _WIDE, 64 << 10, 8 * 512 << 10),
        # Upstream's tracer does not know these two. Their memory is checked when the design is lowered.
        Target("xcvc1902", _WIDE),
        Target("xcve2802", _WIDE),
    )
}


def resolve_target(name: str | None) -> Target:
    """The target of that name. None and "auto" mean the device that is being simulated.

    For a device of the user's own, herds are sized as for the smallest preset, and no budget is assumed.
    """
    default = ambient.target()
    if name in (None, "", AUTO, default):
        return _TARGETS.get(default) or Target(default, _NARROW)
    if name not in _TARGETS:
        raise WrongValue.here(f"there is no target {name!r}", f"choose from {', '.join([AUTO, *_TARGETS])}")
    return _TARGETS[name]
