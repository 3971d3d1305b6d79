"""What one access pattern costs, as attributes, text and JSON."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from herdsim.dma_cost.request import SIDES, Request
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.files import StrPath
from herdsim.simulator.program.descriptors import Chain
from herdsim.simulator.report.accuracy import error_of_transfer
from herdsim.simulator.report.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DMA_FORMAT = 1

_TILES = {"L1": "core tile", "L2": "memtile", "L3": "shim"}


class DmaCost:
    """What `herdsim.dma` found. If the verdict is "impossible", `cycles` and the rates are None.

    `descriptors` is how many one channel takes on the pattern's side. `reason` says why that is more than one, or why
    there are none. `size_bytes` is what all the channels send, padding included and a broadcast counted once.
    """

    def __init__(
        self,
        request: Request,
        device: Device,
        diagnostics: tuple[Diagnostic, ...],
        chain: Chain | None = None,
        result: Result | None = None,
    ) -> None:
        self._request, self._device, self._chain, self._result = request, device, chain, result
        self.diagnostics = diagnostics
        self.descriptors = chain.size if chain else 0
        self.reason = chain.reason if chain else diagnostics[0].message
        self.cycles = result.cycles if result else None
        self.size_bytes = request.size_bytes * request.channels

    @property
    def verdict(self) -> Literal["legal", "split", "impossible"]:
        return "impossible" if not self.descriptors else "legal" if self.descriptors == 1 else "split"

    @property
    def gb_per_second(self) -> float | None:
        return self.size_bytes / self.cycles * self._device.clock_hz / 1e9 if self.cycles else None

    @property
    def peak_gb_per_second(self) -> float:
        return self._peak()[0] * self._device.clock_hz / 1e9

    @property
    def share_of_peak(self) -> float | None:
        rate = self.gb_per_second
        return None if rate is None else rate / self.peak_gb_per_second

    def _peak(self) -> tuple[float, str]:
        """The rated bytes a cycle of the narrowest part of the route, and that part's name."""
        request, dram = self._request, self._device.dram
        reads, writes = (int(request.level(side) == "L3") for side in SIDES)
        writes *= request.broadcast
        streams = f"{request.channels} streams" if request.channels > 1 else "one stream"
        crossings = (
            (dram.read_bytes_per_cycle, reads),
            (dram.write_bytes_per_cycle, writes),
            (dram.total_bytes_per_cycle, reads + writes),
        )
        rates = [(rate / times, "DRAM") for rate, times in crossings if times]
        return min([(request.channels * self._device.streams.bytes_per_cycle, streams), *rates])

    def plot(self, path: StrPath | None = None) -> Figure:
        """Draw the order in which elements are visited. With a path, also save it as PNG, SVG or PDF."""
        from herdsim.dma_cost.plot import draw_order, save

        figure = draw_order(self._request)
        if path is not None:
            save(figure, path)
        return figure

    def to_dict(self) -> dict[str, Any]:
        """What `herdsim dma --json` writes."""
        chain = self._chain
        figures = (
            "verdict reason descriptors size_bytes cycles gb_per_second peak_gb_per_second share_of_peak"
        )
        return {
            "format": DMA_FORMAT,
            "device": self._device.name,
            **_with_lists(self._request._asdict()),
            **{name: getattr(self, name) for name in figures.split()},
            "expected_error": error_of_transfer(self._result).to_json() if self._result else None,
            "bottleneck": self._result.bottleneck if self._result else None,
            "chain": chain
            and {
                "word_bytes": chain.word_bytes,
                "loops": _with_lists(chain.loops),
                "body": [_with_lists(descriptor._asdict()) for descriptor in chain.body],
            },
            "diagnostics": [diagnostic.to_json() for diagnostic in self.diagnostics],
        }

    def __str__(self) -> str:
        request, chain = self._request, self._chain
        parts = {"offsets": request.offsets, "sizes": request.sizes, "strides": request.strides}
        parts |= {"pad before": request.pad_before, "pad after": request.pad_after}
        shown = (
            f"{name} {list(numbers)}" for name, numbers in parts.items() if any(numbers) or name == "strides"
        )
        rows = {request.side: f"{request.memref}, {', '.join(shown)}"}
        if chain is None or self._result is None:
            rows["verdict"] = f"impossible: {self.reason}"
            rows["fix"] = self.diagnostics[0].hint
        else:
            tile = _TILES[request.level(request.side)]
            split = f"legal once split into {chain.size:,} {tile} descriptors, because {chain.reason}"
            rows["verdict"] = split if chain.size > 1 else f"legal, in one {tile} descriptor"
            rows["descriptors"] = f"{chain} (in {chain.word_bytes}-byte words)"
            rows["cycles"] = f"{self.cycles:,} for {self.size_bytes:,} bytes"
            rows["bandwidth"] = (
                f"{self.gb_per_second:.3g} GB/s, {self.share_of_peak:.1%} of the peak of {self._peak()[1]} "
                f"({self.peak_gb_per_second:.4g} GB/s)"
            )
            rows["error"] = str(error_of_transfer(self._result))
        title = f"{request.route} on {self._device.name}"
        title += f", {request.channels} channels at once" * (request.channels > 1)
        title += f", broadcast to {request.broadcast}" * (request.broadcast > 1)
        last = [f"  {self._result.bottleneck}"] if self._result else []
        return "\n".join([title, *(f"  {label:<13}{text}" for label, text in rows.items()), *last])

    def __repr__(self) -> str:
        cycles = "" if self.cycles is None else f", {self.cycles:,} cycles"
        return f"<DmaCost of {self._request.route} on {self._device.name}: {self.verdict}{cycles}>"


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(entry) for key, entry in value.items()}
    return [_with_lists(entry) for entry in value] if isinstance(value, tuple) else value
