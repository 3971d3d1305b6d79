"""Versions of the real compiler set aside different memory. A design runs if it fits under one, and is told which."""

from collections.abc import Collection
from typing import NamedTuple

from herdsim.compiler.mapping.design import Design, allocations
from herdsim.compiler.mapping.memory import Shortage, shortage
from herdsim.compiler.toolchain import NEWER, NEWER_STACK_BYTES, REFERENCE, REFERENCE_STACK_BYTES
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.program.model import Configuration, Free, walk


class Doubled(NamedTuple):
    """The buffers that get a second copy: under each version, and if only `innermost` loops with buffers count."""

    reference: Collection[int]
    newer: Collection[int]
    innermost: Collection[int]


def choose_version(design: Design, configuration: Configuration, doubled: Doubled) -> Collection[int]:
    """The buffers to double: the reference's choice, unless that does not fit and another does."""
    stack = newer_stack = design.program.stack_bytes
    if design.device.free_placement:
        return doubled.innermost
    if stack == REFERENCE_STACK_BYTES and not design.is_stack_given:
        newer_stack = NEWER_STACK_BYTES
    reference = shortage(design, configuration, stack, doubled.reference, design.dropped)
    newer = shortage(design, configuration, newer_stack, doubled.newer, design.dropped)
    if reference is None:
        if newer:
            why = "it leaves a loop of an odd trip count alone, and double-buffers the loop around it"
            hint = _OPT_OUT
            if shortage(design, configuration, stack, doubled.newer, design.dropped) is None:
                why, hint = (
                    f"its stack is {newer_stack:,} bytes and not {stack:,}",
                    f"pass stack_size={stack}",
                )
            _warn(design, newer, f"fits under {REFERENCE}, and not under {NEWER}", why, hint)
        _check_unused(design, configuration, doubled.reference)
        return doubled.reference
    if newer is None:
        why = "it double-buffers a loop of an odd trip count; here, as in later versions, that has one copy"
        _warn(design, reference, f"fits under {NEWER}, and not under {REFERENCE}", why, _OPT_OUT)
        return doubled.newer
    if shortage(design, configuration, stack, doubled.innermost, design.dropped) is None:
        why = "it double-buffers the loop around one that fills a buffer twice; here that has one copy"
        _warn(design, reference, f"does not fit under {REFERENCE}", why, _OPT_OUT)
        return doubled.innermost
    return doubled.reference


_OPT_OUT = 'give the loop the attribute air.disable_ping_pong, or pass omit_pingpong="all"'


def _check_unused(design: Design, configuration: Configuration, doubled: Collection[int]) -> None:
    """The real compiler drops an unused allocation only if no dealloc names it."""
    freed = {entry.register for entry in walk(configuration.body) if isinstance(entry, Free)}
    unused = design.dropped.intersection(allocations(configuration))
    kept = [number for number in sorted(unused) if design.buffers[number].register in freed]
    stack = design.program.stack_bytes
    if kept and (short := shortage(design, configuration, stack, doubled, unused.difference(kept))):
        buffer = max((design.buffers[number] for number in kept), key=lambda buffer: buffer.size_bytes)
        why = f"it keeps {buffer.name}, which nothing uses, because a dealloc names it"
        _warn(design, short._replace(largest=buffer), f"does not fit under {REFERENCE}", why, "delete both")


def _warn(design: Design, short: Shortage, verdict: str, why: str, hint: str) -> None:
    figures = f"there {short.where} needs {short.needed:,} bytes and has {short.capacity:,}"
    message = f"the design {verdict}\n{why}\n{figures}"
    design.report(Diagnostic("warning", "toolchain", message, short.largest.location, hint=hint))
