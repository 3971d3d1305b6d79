"""Lets a herd or a segment run alongside the transfers that feed and drain it, whatever their tokens say.

Async IR may make a herd wait for the put that feeds it, or a get wait for the herd that it drains. AIR's channels
hold one whole put, so that is no hang, and on the hardware no token starts a core. Our streams hold less. Where
a put does not fit, such a token can never fire, and the channel already gives the order that it stood for.
"""

from typing import TypeGuard

from herdsim.compiler.mapping.design import Design, element_count
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.model import Configuration, Herd, Segment, Transfer


def release_channel_ends(design: Design, configuration: Configuration) -> None:
    for connection, stream in zip(design.connections, configuration.streams, strict=True):
        gets = [end.site for end in connection.ends if not end.site.transfer.put]
        for put in (end.site for end in connection.puts):
            size_bytes = (element_count(put.transfer) or 0) * dtypes.itemsize(put.transfer.view.dtype)
            if put.transfer.is_dma or size_bytes <= stream.room_bytes:
                continue
            for get in gets:
                for scope in get.parents:
                    if _runs_freely(scope) and scope not in put.parents:
                        _bypass(scope, put.transfer)
                for scope in put.parents:
                    if _runs_freely(scope) and scope not in get.parents:
                        _bypass(get.transfer, scope)


def _runs_freely(scope: object) -> TypeGuard[Herd | Segment]:
    return isinstance(scope, Herd | Segment) and bool(scope.name)


def _bypass(later: Herd | Segment | Transfer, earlier: Herd | Segment | Transfer) -> None:
    """Have `later` wait for what `earlier` waits for, in place of `earlier` itself."""
    if earlier.token and earlier.token in later.after:
        others = (token for token in later.after if token != earlier.token)
        later.after = tuple(dict.fromkeys((*others, *earlier.after)))
