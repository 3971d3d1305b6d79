"""`herdsim compare`."""

import click

from herdsim.cli.ending import finishing
from herdsim.cli.options import check_outputs
from herdsim.simulator.files import write_json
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
    if json_file:
        with finishing():
            write_json(json_file, comparison.to_dict())
    click.echo(comparison)
