"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import os
import re
import shlex
from pathlib import Path

import click
import pytest

import herdsim
from herdsim.cli import cli
from support.command import herdsim_command
from support.manual import blocks

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_shows_its_kernel_s_real_output(tmp_path, monkeypatch):
    """HERDSIM_UPDATE_DOCS=1 writes the output into the page."""
    readme = ROOT / "README.md"
    monkeypatch.chdir(tmp_path)
    Path("add.py").write_text(blocks(readme, "python")[0])
    (shown,) = blocks(readme, "console")
    command = shown.splitlines()[0]
    real = f"{command}\n{herdsim_command(*shlex.split(command)[2:]).output}"
    assert "PASS!" in real
    if os.environ.get("HERDSIM_UPDATE_DOCS"):
        readme.write_text(readme.read_text().replace(shown, real))
    assert blocks(readme, "console") == [real]


def test_the_readme_s_first_command_draws_its_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = shlex.split(blocks(ROOT / "README.md", "sh")[0].splitlines()[0], comments=True)
    assert herdsim_command(*words[2:]).exit_code == 0
    assert Path("occupancy.png").read_bytes().startswith(b"\x89PNG")


def test_the_api_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks(ROOT / "docs" / "api.md", "python")[0], {})
    assert "square on npu1" in capsys.readouterr().out
    assert Path("square.png").exists()


def test_every_public_name_is_described():
    page = (ROOT / "docs" / "api.md").read_text()
    members = [name for name in dir(herdsim.run("func.func @f() { return }")) if not name.startswith("_")]
    assert [name for name in herdsim.__all__ if f"herdsim.{name}" not in page] == []
    assert [name for name in members if f"`{name}" not in page] == []


@pytest.mark.parametrize("name", cli.list_commands(click.Context(cli)))
def test_every_option_is_described(name):
    manual = "".join(page.read_text() for page in PAGES)
    options = [param for param in cli.get_command(None, name).params if isinstance(param, click.Option)]
    assert f"`herdsim {name}" in (ROOT / "docs" / "cli.md").read_text()
    assert [
        option.opts for option in options if not any(spelling in manual for spelling in option.opts)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
    assert page == PAGES[0] or f"docs/{page.name}" in PAGES[0].read_text()
