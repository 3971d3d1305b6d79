"""`herdsim compare`."""

import json

import click

from herdsim.cli.options import check_outputs
from herdsim.simulator.files import write_text
from herdsim.simulator.report.compare import compare


@click.command("compare")
@click.argument("before")
@click.argument("after")
@click.option("--json", "json_file", metavar="FILE", help="Write the comparison as JSON too.")
def command(before: str, after: str, json_file: str | None) -> None:
    """Show what changed between two reports of `herdsim run --json`.

    It compares cycles, stalls, traffic and memory. If the reports have several runs, they are paired in order.
    """
    check_outputs([json_file], [before, after])
    comparison = compare(before, after)
    click.echo(comparison)
    if json_file:
        write_text(json_file, json.dumps(comparison.to_dict(), indent=1) + "\n")
