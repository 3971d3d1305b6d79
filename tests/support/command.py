"""Runs the command line in this process."""

import json

from click.testing import CliRunner

from herdsim.cli import cli


def herdsim_command(*words):
    return CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)


def run_with_report(folder, program, *options):
    """The finished command, and the JSON report that it wrote."""
    report = folder / "report.json"
    done = herdsim_command("run", program, "--json", report, *options)
    return done, json.loads(report.read_text())


def codes(report, severity="error"):
    return [entry["code"] for entry in report["diagnostics"] if entry["severity"] == severity]
