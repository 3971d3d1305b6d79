"""Serves the names `air`, `aie` and `pyxrt`, so that scripts written for MLIR-AIR and for IRON run unchanged."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _is_air(name: str) -> bool:
    return name.partition(".")[0] in ("air", "pyxrt")


def _is_aie(name: str) -> bool:
    return name.partition(".")[0] == "aie"


class _Alias:
    """Finds and loads `air.x` as the very module that `herdsim.air.x` is, and `pyxrt` likewise."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _is_air(name):
            return None
        try:
            module = importlib.import_module(f"herdsim.{name}")
        except ModuleNotFoundError as problem:
            if problem.name != f"herdsim.{name}":
                raise
            from herdsim.air._exports import missing_module

            raise missing_module(name) from None
        return ModuleSpec(name, self, is_package=hasattr(module, "__path__"))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever this entry holds afterwards. Returning the real module from
        # `create_module` would have its own `__spec__` overwritten.
        sys.modules[module.__name__] = sys.modules[f"herdsim.{module.__name__}"]


class _Aie:
    """Finds and makes the modules of `aie`, from the table in `herdsim.aie.names`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _is_aie(name):
            return None
        from herdsim.aie.names import has_module
        from herdsim.air._exports import missing_module

        if not has_module(name):
            raise missing_module(name)
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        from herdsim.aie.names import make_module

        return make_module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def _take_served_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _is_air(name) or _is_aie(name)}


@contextmanager
def serving_air() -> Iterator[None]:
    """Inside the block, `import air` and `import aie` give herdsim's. Any that are installed are back afterwards."""
    finders: list[Any] = [_Alias(), _Aie()]
    displaced = _take_served_modules()
    sys.meta_path[:0] = finders
    try:
        yield
    finally:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder not in finders]
        _take_served_modules()
        sys.modules.update(displaced)
