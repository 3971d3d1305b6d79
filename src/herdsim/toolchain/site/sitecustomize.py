"""Python imports this as it starts, under `herdsim exec`. Nothing more is loaded until a script needs herdsim."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_SERVED = ("air", "aie", "pyxrt", "herdsim.air", "herdsim.aie", "herdsim.api", "herdsim.pyxrt")


class _FirstUse:
    """Opens the process's session when a served name is first imported, and leaves the import to that."""

    is_waiting = True

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _SERVED or not self.is_waiting:
            return None
        self.is_waiting = False
        from herdsim.toolchain.served import serve

        serve()
        return next(filter(None, (finder.find_spec(name, path, target) for finder in sys.meta_path)), None)


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    folder = os.environ.get("HERDSIM_EXEC", "")
    if os.path.isdir(folder):
        sys.meta_path.insert(0, _FirstUse())
        # This one is served even if a script gives it another environment.
        if sys.prefix == os.environ.get("HERDSIM_EXEC_PREFIX"):
            sys.executable = os.path.join(folder, "bin", "python")
    hidden = PathFinder.find_spec("sitecustomize", [p for p in sys.path if os.path.abspath(p) != here])
    if hidden is not None and hidden.loader is not None:
        hidden.loader.exec_module(sys.modules[__name__])


_start()
