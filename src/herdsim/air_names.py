"""Serves `herdsim.air` under the name `air`, so that scripts written for MLIR-AIR run unchanged."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType


def _is_air(name: str) -> bool:
    return name.partition(".")[0] == "air"


class _Alias:
    """Finds and loads `air.x` as the very module that `herdsim.air.x` is."""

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


def _take_air_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _is_air(name)}


@contextmanager
def serving_air() -> Iterator[None]:
    """Inside the block, `import air` gives `herdsim.air`. An installed MLIR-AIR is back afterwards."""
    alias, displaced = _Alias(), _take_air_modules()
    sys.meta_path.insert(0, alias)
    try:
        yield
    finally:
        if alias in sys.meta_path:
            sys.meta_path.remove(alias)
        _take_air_modules()
        sys.modules.update(displaced)
