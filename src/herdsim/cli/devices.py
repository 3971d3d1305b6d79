"""`herdsim devices`."""

import click

from herdsim.cli.console import show
from herdsim.simulator.device.load import PRESETS, load_device
from herdsim.simulator.device.write import format_toml


@click.command("devices")
@click.argument("device", required=False)
def command(device: str | None) -> None:
    """List the devices, or print every field of one preset or device file."""
    if device is not None:
        # TOML is UTF-8, whatever the terminal's encoding.
        click.echo(format_toml(load_device(device)).encode(), nl=False)
        return
    rows = [("name", "cores", "L1", "memtiles", "shims", "clock", "stream", "")]
    for preset in map(load_device, PRESETS):
        memtiles = len(preset.memtiles())
        rows.append(
            (
                preset.name,
                f"{preset.columns} x {preset.core_rows}",
                f"{preset.core_tile.memory_bytes >> 10} KiB",
                f"{memtiles} x {preset.memtile.memory_bytes >> 10} KiB" if memtiles else "none",
                str(len(preset.shims())),
                f"{preset.clock_hz / 1e9:g} GHz",
                f"{preset.streams.bytes_per_cycle:g} B/cycle",
                preset.description,
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        show("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
