"""`herdsim opt`."""

import click

from herdsim.cli.console import show_diagnostics
from herdsim.cli.ending import finishing
from herdsim.cli.options import check_outputs
from herdsim.compiler.frontend.parser import parse, split_input
from herdsim.compiler.ir.printer import print_op
from herdsim.compiler.ir.verifier import verify
from herdsim.compiler.passes.registry import PASSES, options_of, run_pass
from herdsim.simulator.files import read_text, write_text


def _list_passes(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        for name in PASSES:
            click.echo(name + "".join(f"\n    {option}: {kind}" for option, kind in options_of(name).items()))
        context.exit()


@click.command("opt")
@click.argument("file", metavar="FILE.mlir")
@click.option(
    "--pass", "passes", metavar="NAME[{option=value}]", multiple=True, help="Run a pass. Repeat for several."
)
@click.option(
    "--split-input-file", is_flag=True, help="Treat the parts between `// -----` lines as separate files."
)
@click.option("-o", "--output", metavar="FILE", help="Write the text here.")
@click.option(
    "--list-passes", is_flag=True, is_eager=True, expose_value=False, callback=_list_passes, help="List them."
)
def command(file: str, passes: tuple[str, ...], split_input_file: bool, output: str | None) -> None:
    """Parse MLIR text, run passes on it, and print it."""
    check_outputs([output], [file])
    text, printed = read_text(file), []
    for part in split_input(text) if split_input_file else [text]:
        module = parse(part, file)
        verify(module)
        for spec in passes:
            show_diagnostics(run_pass(module, spec), all_notes=True)
        printed.append(print_op(module).rstrip("\n") + "\n")
    if output:
        with finishing():
            write_text(output, "// -----\n".join(printed))
    else:
        click.echo("// -----\n".join(printed), nl=False)
