"""`herdsim dma`."""

import json
import re
import sys
from typing import Any

import click

from herdsim.cli.console import show, show_diagnostics
from herdsim.cli.ending import finishing
from herdsim.cli.options import check_outputs, device_option
from herdsim.dma_cost import dma
from herdsim.dma_cost.request import SIDES
from herdsim.simulator.files import write_json


class _Numbers(click.ParamType):
    """Whole numbers, as 4,8 or 4x8 or [4, 8]."""

    name = "N,N,..."

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, ...]:
        try:
            return tuple(map(int, re.split(r"\s*[,xX]\s*|\s+", value.strip("[](), "))))
        except ValueError:
            self.fail(f"{value!r} is not a list of whole numbers, such as 64,32 or 64x32", param, ctx)


_NUMBERS = _Numbers()


@click.command("dma")
@click.option(
    "--shape", type=_NUMBERS, required=True, help="The buffer that the pattern walks, such as 64x64."
)
@click.option(
    "--dtype", "--type", default="i32", show_default=True, help="i8, i16, i32, bf16, f32 and so on."
)
@click.option("--offsets", type=_NUMBERS, help="Each is multiplied by its own stride. [default: zeros]")
@click.option("--sizes", type=_NUMBERS, help="Outermost first. [default: the shape]")
@click.option("--strides", type=_NUMBERS, help="In elements. [default: the shape's own]")
@click.option("--route", default="L3:L2", show_default=True, metavar="FROM:TO", help="Two of L1, L2 and L3.")
@click.option(
    "--side",
    type=click.Choice(SIDES),
    default="source",
    show_default=True,
    help="The end that has the pattern. The other is contiguous.",
)
@click.option("--pad-before", type=_NUMBERS, help="Zeros before each dimension.")
@click.option("--pad-after", type=_NUMBERS, help="Zeros after each dimension.")
@click.option("--broadcast", type=int, default=1, metavar="N", help="Send each stream to N receivers.")
@click.option("--channels", type=int, default=1, metavar="N", help="Run N such transfers at once.")
@device_option
@click.option(
    "--json",
    "json_file",
    metavar="[FILE]",
    is_flag=False,
    flag_value="-",
    help="Write the answer as JSON. Without a file, print it in place of the text.",
)
@click.option("--plot", metavar="FILE", help="Draw the order in which elements are visited: PNG, SVG or PDF.")
def command(json_file: str | None, plot: str | None, **pattern: Any) -> None:
    """Cost one access pattern: its verdict, descriptors, cycles and bandwidth.

    Exit status: 0 legal, split or not; 1 impossible, out of bounds or too large; 2 the input cannot be read.
    """
    check_outputs([None if json_file == "-" else json_file, plot], [pattern["device"]])
    cost = dma(**pattern)
    with finishing():
        if plot:
            cost.plot(plot)
        if json_file and json_file != "-":
            write_json(json_file, cost.to_dict())
    if json_file == "-":
        click.echo(json.dumps(cost.to_dict(), indent=1))
    else:
        show(cost)
    show_diagnostics(diagnostic for diagnostic in cost.diagnostics if diagnostic.severity != "error")
    sys.exit(int(cost.verdict == "impossible"))
