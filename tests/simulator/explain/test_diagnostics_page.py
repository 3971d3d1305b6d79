"""docs/diagnostics.md shows every code, with what herdsim really prints.

To bring its outputs up to date, run this file with HERDSIM_UPDATE_DOCS=1, and read the difference.
"""

import ast
import os
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from herdsim.cli import cli

ROOT = Path(__file__).parents[3]
PAGE = ROOT / "docs" / "diagnostics.md"
TEXT = PAGE.read_text(encoding="utf-8")
FILES = dict(re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)^```", TEXT, re.M | re.S))
ROWS = {
    code: (severities.split(", "), int(status or 0))
    for code, severities, status in re.findall(
        r"^\| \[`([a-z-]+)`\]\S+ \| ([a-z, ]+) \| ?(\d*) \|", TEXT, re.M
    )
}
EXAMPLES = [
    pytest.param(code, command, output, id=f"{code}: {command}")
    for code, section in re.findall(r"^### (\S+)\n(.*?)(?=^##+ |\Z)", TEXT, re.M | re.S)
    for command, output in re.findall(r"^```console\n\$ herdsim (.*?)\n(.*?)^```", section, re.M | re.S)
]
MASKS = {
    r"(by cycle|taken, room for) [\d,]*\d": r"\1 N",
    r"takes [\d,]+ cycles, [\d,]+ over": "takes N cycles, N over",
    r"(?s)(\[over-budget\].*?\^\n).*": r"\1  ...\n",
    r"(?m)^\S+ note\[leak\].*\n(?!  )": "",
}


@pytest.mark.parametrize(("code", "command", "shown"), EXAMPLES)
def test_an_example_prints_what_the_page_shows(code, command, shown, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AIR_TARGET_DEVICE", raising=False)
    for name in FILES.keys() & command.split():
        Path(name).write_text(FILES[name], encoding="utf-8")
    outcome = CliRunner().invoke(cli, command.split(), catch_exceptions=False)
    printed = outcome.stderr
    for pattern, replacement in MASKS.items():
        printed = re.sub(pattern, replacement, printed)
    if os.environ.get("HERDSIM_UPDATE_DOCS"):
        old, new = (f"$ herdsim {command}\n{output}```" for output in (shown, printed))
        PAGE.write_text(PAGE.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    else:
        assert printed == shown
    severities, status = ROWS[code]
    assert re.findall(r"(\w+)\[([a-z-]+)\]: ", printed) == [(severities[0], code)]
    assert outcome.exit_code == (status if severities[0] == "error" else 0)


def codes_in_the_source():
    """The words that are given as the code of an error, a fault or a diagnostic."""
    position_of = {"error": 0, "Fault": 0, "Diagnostic": 1}
    for folder in ("compiler", "simulator", "src/herdsim/air", "src/herdsim/cli", "src/herdsim"):
        for path in (ROOT / folder).glob("*.py" if folder == "src/herdsim" else "**/*.py"):
            text = path.read_text(encoding="utf-8")
            for node in ast.walk(ast.parse(text)) if re.search(r"\b(error|Fault|Diagnostic)\(", text) else ():
                position = position_of.get(getattr(getattr(node, "func", None), "id", None))
                if position is not None and len(node.args) > position:
                    given = node.args[position]
                    choices = (given.body, given.orelse) if isinstance(given, ast.IfExp) else (given,)
                    yield from (choice.value for choice in choices if isinstance(choice, ast.Constant))


def test_every_code_has_a_row_and_an_example():
    assert set(codes_in_the_source()) == set(ROWS) == {example.values[0] for example in EXAMPLES}
