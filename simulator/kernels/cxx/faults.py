"""Says why a worker stopped, at the line of the C++ that is to blame."""

from __future__ import annotations

import dataclasses
import functools
import signal
from collections.abc import Sequence
from typing import Any, NamedTuple

from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Location, Related, error
from herdsim.simulator.kernels.call import Args, Call
from herdsim.simulator.kernels.cxx.objects import unpack
from herdsim.simulator.kernels.cxx.paths import is_own_header
from herdsim.simulator.kernels.cxx.worker import Worker, seconds_for_a_call

_MOST_CALLERS = 4
_NEAR_BYTES = 1 << 30


class Fault(NamedTuple):
    code: str
    problem: str
    hint: str = ""


@functools.lru_cache(64)
def _lines(library: str, address: int) -> list[Location]:
    from herdsim.simulator.kernels.cxx.elf import source_lines

    return [place for place in source_lines(unpack(library), address) if not is_own_header(place.file)]


def lines_at(worker: Worker, site: int) -> list[Location]:
    """The user's lines that led to an instruction, the innermost first."""
    return _lines(worker.libraries[site >> 24], site & 0xFFFFFF) if site else []


def fault(worker: Worker, call: Call, args: Args) -> HerdsimError:
    outcome = worker.memory.outcome
    sites = dict.fromkeys(outcome["sites"].tolist())
    places = list(dict.fromkeys(place for site in sites for place in lines_at(worker, site)))
    code, problem, hint = _FAULTS[int(outcome["status"])](outcome, _Operands(worker, call, args))
    pairs = zip(call.operands, args, strict=True)
    shown = ", ".join(str(value if operand.shape is None else operand) for operand, value in pairs)
    related = [Related(place, "called from here") for place in places[1 : 1 + _MOST_CALLERS]]
    related += [Related(call.location, "the kernel is called here")] * bool(places)
    message = f"@{call.name} {problem}\nit was called with ({shown})"
    return error(code, message, places[0] if places else call.location, related=related, hint=hint)


def overrun(worker: Worker, call: Call, args: Args, where: str) -> Diagnostic:
    """The warning for an access just outside its array, after which the call went on."""
    found = fault(worker, call, args).diagnostic
    effect = (
        "on the device this overwrites whatever lies there; here it is dropped"
        if worker.memory.outcome["is_write"]
        else "on the device this reads whatever lies there, which does no harm only if the value is not used"
    )
    message = f"{found.message}\n{effect}" + f"\nat {where}" * bool(where)
    return dataclasses.replace(found, severity="warning", message=message)


class _Operands(NamedTuple):
    worker: Worker
    call: Call
    args: Args

    def nearest(self, offset: int) -> tuple[str, int, int, int] | None:
        """The buffer that an access was meant for: its name, the access's byte in it, its size, and an element's."""
        found = []
        for i in self.call.memrefs:
            block, _ = self.worker.memory.locate(self.args[i])
            distance = max(block.begin - offset, offset - block.begin - block.size, 0)
            name = f"operand {i}" + "".join(f" ({name})" for name in self.call.names[i : i + 1] if name)
            found.append((distance, (name, offset - block.begin, block.size, self.args[i].itemsize)))
        return min(found)[1] if found and min(found)[0] < _NEAR_BYTES else None


def _access(outcome: Any) -> tuple[str, int, int]:
    return (
        "writes" if outcome["is_write"] else "reads",
        int(outcome["address"].view("i8")),
        int(outcome["size"]),
    )


def _out_of_bounds(outcome: Any, operands: _Operands) -> Fault:
    verb, offset, size = _access(outcome)
    if outcome["detail"] or (buffer := operands.nearest(offset)) is None:
        array = (
            "a local array"
            if outcome["detail"] == 1
            else "a static array"
            if outcome["detail"]
            else "any buffer"
        )
        return Fault(
            "out-of-bounds", f"{verb} {size} bytes outside {array}", "check the index against its size"
        )
    name, start, size_bytes, element = buffer
    # The compiler joins the accesses of a loop, so only the first element outside is sure to be the source's.
    count, first = size_bytes // element, start // element
    problem = f"{verb} element {first if first < 0 else max(first, count)} of {name}, which has {count}"
    return Fault("out-of-bounds", problem, "make the loop bounds, the -D sizes and the buffers agree")


def _misaligned(outcome: Any, operands: _Operands) -> Fault:
    verb, offset, size = _access(outcome)
    name, start, _, element = operands.nearest(offset) or ("", 0, 0, 1)
    problem = (
        f"{verb} a vector of {size} bytes at element {start // element} of {name}, which is not aligned\n"
        f"its address has to be a multiple of {outcome['detail']}, and is {offset % int(outcome['detail'])} past one; "
        "the core would silently drop that part"
    )
    return Fault(
        "misaligned", problem, "move by whole vectors, or use load_unaligned_v and store_unaligned_v"
    )


def _signal(outcome: Any, operands: _Operands) -> Fault:
    number = signal.Signals(int(outcome["detail"]))
    if number == signal.SIGFPE:
        return Fault("division-by-zero", "divides an integer by zero", "check the divisor")
    if number not in (signal.SIGSEGV, signal.SIGBUS):
        return Fault("kernel", f"crashes with {number.name}", "look for an abort, or a missing return")
    if outcome["size"]:
        return Fault(
            "kernel", "runs out of stack", "look for a recursion without an end, or a huge local array"
        )
    where = "through a null pointer" if 0 <= outcome["address"] < 4096 else "that belongs to no buffer"
    return Fault(
        "out-of-bounds", f"touches memory {where}", "check the pointer, and the index that is added to it"
    )


def _endless(outcome: Any, operands: _Operands) -> Fault:
    problem = (
        f"has not returned after {seconds_for_a_call():g} s of the host's processor, and is at this line"
    )
    return Fault(
        "kernel", problem, "check that the loop ends; if it is only slow, raise HERDSIM_KERNEL_SECONDS"
    )


def _text(outcome: Any) -> str:
    return str(outcome["text"].item().partition(b"\0")[0].decode(errors="replace"))


# In the order of `Status` in runtime/protocol.h.
_FAULTS: Sequence[Any] = (
    lambda outcome, _: Fault(
        "kernel", "ended its process without a trace", "look for a write past a local array"
    ),
    _out_of_bounds,
    _misaligned,
    _signal,
    _endless,
    lambda outcome, _: Fault("kernel", f"breaks a rule: {_text(outcome)}"),
    lambda outcome, _: Fault(
        "unsupported", f"uses {_text(outcome)}, which is not modelled", "write a stand-in"
    ),
    lambda outcome, _: Fault("assertion", f"fails the assertion {_text(outcome)}"),
    lambda outcome, _: Fault(
        "unsupported", f"cannot be loaded: {_text(outcome)}", "compile the program again"
    ),
    _out_of_bounds,
)
