"""A loaded design's C++: calling it on a core, seeing what it touches, and estimating what a call costs."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from herdsim.simulator.diagnostics import UNKNOWN, HerdsimError, Location, error
from herdsim.simulator.kernels.call import Args, BoundKernel, Call, Touched
from herdsim.simulator.kernels.costs import estimate
from herdsim.simulator.kernels.cxx.compilers import machines
from herdsim.simulator.kernels.cxx.convention import Convention
from herdsim.simulator.kernels.cxx.faults import fault, lines_at, overrun
from herdsim.simulator.kernels.cxx.objects import INTERFACE
from herdsim.simulator.kernels.cxx.shared import DONE, ENDLESS, OVERRUN, WRITTEN, Block
from herdsim.simulator.kernels.cxx.worker import MOST_QUEUED, Action, Stopped, Worker
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.kernels import NativeCode, NativeFunction

if TYPE_CHECKING:
    from herdsim.simulator.device.model import Tile

_MOST_KEPT_CALLS = 4096
# Where a call is probed. No core is there, so it has statics of its own.
_NO_TILE = (1 << 16, 0)


class NativeKernels:
    """`core` gives the core that is running, and `where` its place in the program. `show` prints a core's line."""

    def __init__(
        self,
        core: Callable[[], Tile | None],
        where: Callable[[], str],
        show: Callable[[Tile | None, str], None],
    ) -> None:
        self.worker, self.core, self.where, self._show = Worker(), core, where, show
        self.watched: dict[int, Block] | None = None
        self._unfinished: dict[Tile | None, str] = {}

    def bind(
        self, call: Call, code: NativeCode, function: NativeFunction, *, may_overrun: bool
    ) -> BoundKernel:
        """Its `reads` and `writes` are empty, because `watching` gives the real ones.

        A read just outside a buffer is a warning, and with `may_overrun` so is a write.
        """
        if not code.trusted:
            message = f"the saved program carries native code for {call}, which runs with all your rights"
            hint = "if you trust the file, give --run-native-code, or run_native_code=True to load_program"
            raise error("input", message, call.location, hint=hint)
        if code.interface != INTERFACE or code.machine not in machines():
            built = (
                f"an {code.machine} processor"
                if code.interface == INTERFACE
                else "another version of herdsim"
            )
            raise error(
                "unsupported", f"{call} was built for {built}", call.location, hint="build it again here"
            )
        site = _CallSite(self, call, code.library, function, may_overrun)
        return BoundKernel(site.run, site.cycles, (), (), warnings=call.warnings, is_native=True, site=site)

    @contextlib.contextmanager
    def watching(self) -> Iterator[Callable[[Array], Touched]]:
        """Inside the block, the function that it yields says what the calls so far have done to an array."""
        self.watched = {}
        try:
            yield self._touched
        finally:
            for block in self.watched.values():
                self.worker.memory.clear_marks(block)
            self.watched = None

    def _touched(self, array: Array) -> Touched:
        memory = self.worker.memory
        if not array.size or memory.locate(array)[0].begin not in (self.watched or ()):
            return Touched(None, None, lambda _: UNKNOWN)
        marks = memory.marks(array)
        merged = functools.reduce(np.maximum, (marks[..., byte] for byte in range(array.itemsize)))
        sites = merged & (WRITTEN - 1)

        def locate(elements: Array) -> Location:
            chosen = sites[elements & (sites != 0)]
            return next(iter(lines_at(self.worker, int(chosen[0])) if chosen.size else ()), UNKNOWN)

        masks = (mask if mask.any() else None for mask in (sites != 0, merged >= WRITTEN))
        return Touched(next(masks), next(masks), locate)

    def show_printed(self, *, to_the_end: bool = False) -> None:
        """Print whole lines, each after the name of its core."""
        core = self.core()
        *lines, self._unfinished[core] = (self._unfinished.get(core, "") + self.worker.take_printed()).split(
            "\n"
        )
        shown = [(core, line) for line in lines]
        if to_the_end:
            shown += [(other, rest) for other, rest in self._unfinished.items() if rest]
            self._unfinished.clear()
        for tile, line in shown:
            self._show(tile, line)

    def close(self) -> None:
        self.show_printed(to_the_end=True)
        self.worker.close()


class _Prepared(NamedTuple):
    """A packed call. It holds its `args`, so that no other array can take the id of one."""

    run: bytes
    watch: bytes
    blocks: dict[int, Block]
    mirrors: list[tuple[Array, Array]]
    args: Args


class _CallSite:
    def __init__(
        self, owner: NativeKernels, call: Call, library: str, function: NativeFunction, may_overrun: bool
    ) -> None:
        self._owner, self._worker, self._call = owner, owner.worker, call
        self._library, self._symbol = library, function.symbol
        self._may_overrun = may_overrun
        self._ends_on_zeros = True
        self._convention = Convention(call, function)
        # Arrays are known by identity, and floats by their text, which tells 0.0 from -0.0.
        self._keys = [
            id if o.shape is not None else int if "i" in o.dtype else _float_key for o in call.operands
        ]
        self._prepared: dict[tuple[Any, ...], _Prepared] = {}

    def run(self, args: Args) -> tuple[Any, ...]:
        owner, worker = self._owner, self._worker
        try:
            run, watch, blocks, mirrors, _ = self.prepared(args)
            for original, copy in mirrors:
                copy[:] = original
            if owner.watched is not None:
                owner.watched.update(blocks)
            if worker.send(run if owner.watched is None else watch):
                self.tell_news(args)
        except Stopped:
            raise self.fault(args) from None
        for original, copy in mirrors:
            if original.flags.writeable:
                original[:] = copy
        return (self._convention.result(int(worker.memory.outcome["result"])),) if self._call.results else ()

    def prepared(self, args: Args) -> _Prepared:
        values = [key(value) for key, value in zip(self._keys, args, strict=True)]
        key = self._owner.core(), self._worker.epoch, *values
        return self._prepared.get(key) or self._prepare(key, args)

    def works_in_place(self, args: Args) -> bool:
        """Whether the worker sees the arrays themselves, so that nothing has to be copied around the call."""
        return all(self._worker.memory.locate(args[i])[0].original is None for i in self._call.memrefs)

    def fault(self, args: Args) -> HerdsimError:
        self._owner.show_printed(to_the_end=True)
        return fault(self._worker, self._call, args)

    def tell_news(self, args: Args) -> None:
        """Show what the call printed, and warn if it overran a buffer."""
        self._owner.show_printed()
        outcome, warnings = self._worker.memory.outcome, self._call.warnings
        if outcome["status"]:
            found = overrun(self._worker, self._call, args, self._owner.where())
            outcome["status"] = DONE
            warnings += [found] * all(found.location[:2] != other.location[:2] for other in warnings)

    def _prepare(self, key: tuple[Any, ...], args: Args) -> _Prepared:
        memory = self._worker.memory
        arguments = self._convention.arguments(args, memory)._replace(may_overrun=self._may_overrun)
        request = self._worker.request(self._library, self._symbol, key[0], arguments)
        blocks = {block.begin: block for block, _ in arguments.buffers}
        mirrors = [memory.mirror(block) for block in blocks.values() if block.original is not None]
        prepared = _Prepared(Action.RUN.value + request, Action.WATCH.value + request, blocks, mirrors, args)
        # A mirror may be of a buffer that is made anew for each call, and its room has to be freed.
        if len(self._prepared) >= (_MOST_KEPT_CALLS >> 6 if mirrors else _MOST_KEPT_CALLS):
            self._prepared.clear()
        self._prepared[key] = prepared
        return prepared

    def cycles(self, args: Args) -> int:
        """From a call on buffers of zeros, so that a timing-only run has the same figure. A scalar that comes from
        memory is taken to be 1. Such a call, and one that fails on zeros, costs at least one pass over its buffers.
        """
        sizes = {i: math.prod(args[i].shape) * args[i].itemsize for i in self._call.memrefs}
        one_pass = estimate(self._call.architecture, sum(sizes.values()), 0, 0, 0)
        status = self._probe(args, sizes) if self._ends_on_zeros else ENDLESS
        if status == ENDLESS:
            # How far it got depends on the speed of the host, and another try would take as long.
            self._ends_on_zeros = False
            return one_pass
        outcome = self._worker.memory.outcome
        names = "vector_loads", "vector_stores", "vector_ops", "scalar_accesses"
        counted = estimate(self._call.architecture, *(int(outcome[name]) for name in names))
        is_whole = status in (DONE, OVERRUN) and all(value is not None for value in args)
        return counted if is_whole else max(counted, one_pass)

    def _probe(self, args: Args, sizes: dict[int, int]) -> int:
        """The status of the call on zeros. Its counts are left in the outcome."""
        worker, memory = self._worker, self._worker.memory
        given = [1 if value is None else value for value in args]
        for i, size in sizes.items():
            given[i] = memory.allocate(size).view(args[i].dtype)
        try:
            arguments = self._convention.arguments(given, memory)._replace(may_overrun=True)
            worker.send(Action.PROBE.value + worker.request(self._library, self._symbol, _NO_TILE, arguments))
        except Stopped:
            raise fault(worker, self._call, given) from None
        status, memory.outcome["status"] = int(memory.outcome["status"]), DONE
        return status


class CallQueue:
    """Calls that go to the worker together, again and again. Each is a kernel's `site` and its arguments."""

    def __init__(self, worker: Worker, calls: Sequence[tuple[_CallSite, Args]]) -> None:
        self._worker, self._calls = worker, calls
        self._messages: list[bytes] = []
        self._epoch = -1

    def run(self, enter: Callable[[int], None]) -> None:
        """`enter` makes the core of a call the one that is running. It is told of each that has something to say."""
        worker, calls, done = self._worker, self._calls, 0
        if self._epoch != worker.epoch:
            self._messages = []
            for position, (site, args) in enumerate(calls):
                enter(position)
                try:
                    self._messages.append(site.prepared(args).run)
                except Stopped:
                    raise site.fault(args) from None
            self._epoch = worker.epoch
        while done < len(calls):
            try:
                if not worker.send_queue(self._messages[done : done + MOST_QUEUED]):
                    done += MOST_QUEUED
                    continue
                has_stopped = False
            except Stopped:
                has_stopped = True
            done += int(worker.memory.outcome["position"])
            enter(done)
            site, args = calls[done]
            if has_stopped:
                raise site.fault(args)
            site.tell_news(args)
            done += 1


def _float_key(value: Any) -> str:
    return float(value).hex()
