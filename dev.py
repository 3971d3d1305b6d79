"""Sets herdsim up in .venv, if it is not there yet, and runs one command in it. Needs only Python 3.11 or later.

python3 dev.py test [PYTEST ARGUMENTS]    the tests
python3 dev.py check                      ruff, mypy and import-linter
python3 dev.py ARGUMENTS                  the herdsim command
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
TOOLS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
CHECKS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])


def set_up(extras: str) -> None:
    """Install again when pyproject.toml has changed, or when the tools for development are first needed."""
    stamp, project = ENVIRONMENT / "installed", (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    # An editable install needs the links in src/herdsim. Without them, each command installs the sources afresh.
    editable = (ROOT / "src" / "herdsim" / "simulator").is_dir()
    if (
        editable
        and stamp.exists()
        and stamp.read_text(encoding="utf-8") in (extras + project, "[dev]" + project)
    ):
        return
    print(f"Setting up {ENVIRONMENT} ...", file=sys.stderr)
    if not stamp.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [str(TOOLS / "python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, *["--editable"] * editable, f".{extras}"], cwd=ROOT):
        sys.exit("The install failed; pip's message is above.")
    stamp.write_text(extras + project, encoding="utf-8")


def main(words: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("herdsim needs Python 3.11 or later.")
    commands = {"test": [["pytest", "-n", "auto", *words[1:]]], "check": CHECKS}.get(
        words[0] if words else ""
    )
    set_up("[dev]" if commands else "[cxx]")
    os.environ["PATH"] = f"{TOOLS}{os.pathsep}{os.environ.get('PATH', '')}"
    for tool, *arguments in commands or [["herdsim", *words]]:
        if status := subprocess.call([str(TOOLS / tool), *arguments], cwd=ROOT if commands else None):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
