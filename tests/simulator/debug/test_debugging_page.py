"""docs/debugging.md shows what herdsim really prints. To bring it up to date, run this with HERDSIM_UPDATE_DOCS=1."""

import os
import re
import shlex
from pathlib import Path

import pytest

from support.command import herdsim_command

PAGE = Path(__file__).parents[3] / "docs" / "debugging.md"
SCRIPT, WATCHING = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.M | re.S)
COMMANDS = re.findall(r"^```console\n\$ herdsim (.*?)\n(.*?)^```", PAGE.read_text(), re.M | re.S)
# The page leaves out the summary, and all that a command is not about.
ABOUT = {"--explain": r"^bias.py:\d+: note\[origin.*?(?=^bias.py)", "--watch": r"\Ax after.*?(?=^Output)"}


@pytest.mark.parametrize(("command", "shown"), COMMANDS, ids=[command for command, _ in COMMANDS])
def test_a_command_prints_what_the_page_shows(command, shown, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bias.py").write_text(SCRIPT)
    done = herdsim_command(*shlex.split(command))
    pattern = next((about for flag, about in ABOUT.items() if flag in command), r"^bias.py:\d+: error.*")
    printed = re.search(pattern, done.stdout + done.stderr, re.M | re.S)[0]
    printed = re.sub(r"cycle [\d,]+", "cycle N", re.sub(r"(?m)^ +\d* \|.*\n", "", printed))
    if os.environ.get("HERDSIM_UPDATE_DOCS"):
        PAGE.write_text(PAGE.read_text().replace(f"{command}\n{shown}```", f"{command}\n{printed}```"))
    else:
        assert printed == shown
    assert done.exit_code == 1


def test_breakpoint_works_in_a_callback(tmp_path, monkeypatch):
    stops = []
    monkeypatch.setattr("sys.breakpointhook", lambda: stops.append(True))
    script = tmp_path / "bias.py"
    script.write_text(f"{SCRIPT.rpartition('XRTRunner()')[0]}x[5] = np.inf\n{WATCHING}")
    herdsim_command("run", script)
    assert stops == [True]
