"""Compiles an editable install to bytecode, as pip does for any other.

Where Python is told to write none itself, as in many containers, each run would otherwise take twice as long.
"""

import compileall
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Bytecode(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for folder in ("src", "simulator", "compiler") if version == "editable" else ():
            compileall.compile_dir(Path(self.root, folder), quiet=2)
