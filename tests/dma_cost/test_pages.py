"""The pages on DMA patterns and on devices say what the product does."""

import os
import re
import shlex
from pathlib import Path

from click.testing import CliRunner

import herdsim
from herdsim.cli import cli

DOCS = Path(__file__).parents[2] / "docs"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_dma_command_prints_what_the_page_shows():
    """HERDSIM_UPDATE_DOCS=1 writes the output into the page."""
    page, shown = DOCS / "dma.md", example("dma.md", "console")
    command = shown.partition("\n")[0]
    real = f"{command}\n{CliRunner().invoke(cli, shlex.split(command)[2:]).stdout}"
    if os.environ.get("HERDSIM_UPDATE_DOCS"):
        page.write_text(page.read_text("utf-8").replace(shown, real), "utf-8")
    assert example("dma.md", "console") == real


def test_the_dma_call_runs(capsys):
    exec(example("dma.md", "python"), {})
    assert capsys.readouterr().out.split()[1] == "16384"


def test_the_device_file_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(example("devices.md", "toml"))
    assert herdsim.load_device(tmp_path / "mine.toml").columns == 5


def test_every_field_of_a_device_is_described():
    fields = herdsim.load_device("npu1").model_dump()
    names = {*fields, *(name for table in ("shim", "streams", "control", "dram") for name in fields[table])}
    assert names <= set(re.findall(r"`\[?(\w+)", (DOCS / "devices.md").read_text("utf-8")))
