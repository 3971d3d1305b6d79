"""Segments and herds, and what they share with a launch: a grid, and a body that is given its coordinates."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar, NoReturn, Self, TypeVar

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.errors import NotOffered, WrongPlace, WrongType, WrongValue, integer
from herdsim.compiler.frontend.api.grids import fold, parse_grid
from herdsim.compiler.frontend.api.index import IndexExpr, bind_coordinate
from herdsim.compiler.frontend.api.memory import Scope
from herdsim.compiler.frontend.api.parameters import checked_parameters
from herdsim.compiler.frontend.api.targets import resolve_target
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.ops import Block
from herdsim.compiler.ir.types import INDEX
from herdsim.simulator.diagnostics import Related

Body = TypeVar("Body", bound=Callable[..., Any])


def padded_grid(grid: tuple[int, ...]) -> tuple[int, ...]:
    """AIR's grids have two axes. A single one lies along x."""
    return (*grid, 1, 1)[:2]


class Level(PublicObject):
    """A launch, a segment or a herd. On each axis, `grid` counts its tiles and `tile_sizes` is the step."""

    kind: ClassVar[str]

    def __init__(self, axes: Sequence[range], name: str) -> None:
        if not isinstance(name, str):
            raise WrongType.here(f"the name of a {self.kind} must be a string, not {name!r}")
        self.name = name
        self.location = user_location()
        self.grid = tuple(map(len, axes))
        self.tile_sizes = tuple(axis.step for axis in axes)
        self._attributes: dict[str, Any] = {} if self.kind == "launch" else {"sym_name": name}
        self._body: Callable[..., Any] | None = None
        self._body_location = self.location

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def body(self, fn: Body) -> Body:
        """Decorate the function that is the body. It takes one coordinate for each axis of the grid."""
        if self._body is not None:
            first = Related(self._body_location, "its first body")
            raise WrongPlace.here(f"{self.kind} {self.name!r} is given a second body", related=[first])
        if not callable(fn):
            raise WrongType.here(f"the body of a {self.kind} must be a function, not {fn!r}")
        self._body, self._body_location = fn, user_location()
        self._on_body()
        return fn

    def _on_body(self) -> None:
        pass

    def _parameter_names(self) -> list[str]:
        assert self._body is not None
        parameters = inspect.signature(self._body).parameters.values()
        return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]

    def _coordinate_names(self) -> list[str]:
        names = self._parameter_names()
        if len(names) != len(self.grid):
            raise WrongType.here(
                f"the body of {self.kind} {self.name!r} takes ({', '.join(names)}), but its grid has "
                f"{len(self.grid)} axes",
                f"take one parameter for each axis of the grid given to air.{self.kind}",
                at=self._body_location,
            )
        return names

    def _call_body(self, coordinates: Sequence[Any]) -> None:
        assert self._body is not None
        self._body(*map(IndexExpr, coordinates))

    @contextmanager
    def _region(
        self, tracing: trace.Trace, sizes: Sequence[int], passed: Sequence[trace.Handle]
    ) -> Iterator[trace.Frame]:
        """Emit this level's op, and trace inside it with the `passed` handles bound to its arguments."""
        names = self._coordinate_names()
        body, operands = Block([INDEX] * 2 * len(sizes)), {"sizes": tracing.indices(sizes, self.location)}
        op = tracing.emit(
            f"air.{self.kind}", operands, None, self._attributes, blocks=[body], at=self.location
        )
        frame = trace.Frame(self.kind, self, op)
        for handle in passed:
            frame.receive(handle, tracing.value(handle))
        frame.coordinates = [bind_coordinate(frame, body.args[i], n, self.kind) for i, n in enumerate(names)]
        tracing.newer |= bool(self._attributes.keys() - {"sym_name"})
        with tracing.entered(frame):
            yield frame

    def _tracing(self, *not_within: str) -> trace.Trace:
        tracing = trace.active(f"air.{self.kind}")
        if tracing.frame.kind in not_within:
            raise WrongPlace.here(
                f"{self.kind} {self.name!r} is inside a {tracing.frame.kind}",
                "the levels nest as launch, segment, herd",
                at=self.location,
            )
        return tracing


class SegmentContext(Level):
    """A part of the device, with its L2. With a grid, there is one copy of it for each point."""

    kind = "segment"

    def __init__(self, grid: Any = None, name: str | None = None, params: Any = None) -> None:
        super().__init__([] if grid is None else parse_grid(grid, self.kind), name or "segment_0")
        self.params = checked_parameters(params)

    def private(self) -> Scope:
        """L2, which all of the segment's herds can reach by DMA."""
        return Scope("private", self)

    def shared(self) -> Scope:
        """L1 that keeps its contents from one run of a herd to the next. Each core holds one slab."""
        return Scope("shared", self)

    def per_core(self) -> Scope:
        """As `shared`, but each core holds a whole buffer of its own."""
        return Scope("per_core", self)

    def _on_body(self) -> None:
        tracing = self._tracing("segment", "herd")
        with ExitStack() as levels:
            if tracing.frame.kind == "function":
                levels.enter_context(_implied_launch(tracing))
            passed = [*tracing.frame.coordinates, *tracing.tensors, *self.params]
            frame = levels.enter_context(self._region(tracing, self.grid and padded_grid(self.grid), passed))
            self._call_body(frame.coordinates)


@contextmanager
def _implied_launch(tracing: trace.Trace) -> Iterator[trace.Frame]:
    """The launch of one point that a segment needs around it. Consecutive segments share one.

    Upstream leaves every segment but the first outside any launch, where it computes nothing.
    """
    previous = tracing.implied_launch
    if previous is not None and tracing.block.ops[-1:] == [previous.op]:
        previous.op.body.ops.pop()
        opened = tracing.entered(previous)
    else:
        opened = tracing.frame.owner._region(tracing, (1, 1), tracing.tensors)
    with opened as tracing.implied_launch:
        yield tracing.frame


class HerdContext(Level):
    """A block of cores that share a grid of tiles.

    `physical` is the block's shape. Each core loops over `repeats` consecutive tiles on each axis.
    """

    kind = "herd"

    def __init__(
        self,
        iterable: Any,
        name: str | None = None,
        shape: Any = None,
        target: str | None = None,
        link_with: str | None = None,
        at: Any = None,
        params: Any = None,
    ) -> None:
        super().__init__(parse_grid(iterable, self.kind), name or "herd_0")
        self.params = checked_parameters(params)
        self._attributes |= _herd_attributes(link_with, at)
        tracing = trace.Trace.current()
        device = tracing.target if tracing and not target else resolve_target(target)
        self.target = device.name
        self.physical = fold(self.grid, shape, device.herd_limits[len(self.grid) - 1])
        self.repeats = tuple(tiles // cores for tiles, cores in zip(self.grid, self.physical, strict=True))

    def private(self) -> Scope:
        """The L1 of each core, for one run of the body."""
        return Scope("private", self)

    def shared(self) -> NoReturn:
        raise NotOffered.here(
            "a herd has no shared scope, since its buffers end with its body",
            "allocate in the segment's body, with scope=segment.shared() or segment.per_core()",
        )

    def _on_body(self) -> None:
        tracing = self._tracing("herd")
        # As upstream, a herd takes all that its segment has, used or not.
        outer = tracing.frame
        coordinates = outer.coordinates if outer.kind == "segment" else []
        buffers = [buffer for buffer, _ in outer.buffers if not buffer.released and tracing.find(buffer)]
        passed = [*coordinates, *tracing.tensors, *buffers, *self.params]
        with self._region(tracing, padded_grid(self.physical), passed) as frame, ExitStack() as loops:
            tiles = []
            for core, repeats in zip(frame.coordinates, self.repeats, strict=True):
                tile = IndexExpr(core) * repeats
                if repeats > 1:
                    trip = loops.enter_context(tracing.loop(0, repeats, 1, self.location))
                    tile += IndexExpr(bind_coordinate(frame, trip, f"{core.name}_trip", "herd"))
                tiles.append(tile.expr)
            self._call_body(tiles)


def _herd_attributes(link_with: Any, at: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    if link_with is not None:
        if not isinstance(link_with, str) or not link_with:
            raise WrongType.here(f"link_with= takes the name of an object file, not {link_with!r}")
        attributes["link_with"] = link_with
    if at is not None:
        place = [integer(number, "each of at=") for number in at] if isinstance(at, list | tuple) else []
        if len(place) != 2 or min(place) < 0:
            raise WrongValue.here(f"at= takes the column and the row of the herd's first core, not {at!r}")
        attributes["x_loc"], attributes["y_loc"] = place
    return attributes


def segment(grid: Any = None, name: str | None = None, params: Any = None) -> SegmentContext:
    """A segment, to stage data in L2 for the herds in its body. `params` orders what it takes from air.rtp."""
    return SegmentContext(grid, name, params)


def herd(
    iterable: Any,
    name: str | None = None,
    shape: Any = None,
    target: str | None = None,
    link_with: str | None = None,
    at: Any = None,
    params: Any = None,
) -> HerdContext:
    """A herd over one or two ranges. A grid with more tiles than `shape` has cores is folded onto them.

    `link_with` is the object file for its calls, `at` the column and row of its first core, and `params` orders
    what it takes from air.rtp.
    """
    return HerdContext(iterable, name, shape, target, link_with, at, params)
