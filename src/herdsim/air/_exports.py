"""Fills the modules of `herdsim.air` with their names, and says so when one is missing."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any


def publish(namespace: dict[str, Any], *sources: Mapping[str, Any] | ModuleType) -> Callable[[str], Any]:
    """Put names in a module, from tables or other modules, later over earlier. Returns its `__getattr__`."""
    tables = [{n: vars(s)[n] for n in s.__all__} if isinstance(s, ModuleType) else s for s in sources]
    for table in tables:
        namespace.update(table)
    if tables:
        namespace["__all__"] = sorted({name for table in tables for name in table})
    module = namespace["__name__"]

    def look_up(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        if "__path__" in namespace and name.isidentifier():
            try:
                return importlib.import_module(f"{module}.{name}")
            except ModuleNotFoundError as problem:
                if problem.name != f"{module}.{name}":
                    raise
        raise _missing_name(module.removeprefix("herdsim."), name, namespace)

    return look_up


def _missing_name(module: str, name: str, namespace: dict[str, Any]) -> Exception:
    import opcode
    import pkgutil

    from herdsim.compiler.frontend.lacking import MissingAttributeError, MissingImportError, lacking

    submodules = [found.name for found in pkgutil.iter_modules(namespace.get("__path__", []))]
    diagnostic = lacking(module, name, [*namespace, *submodules])
    # `from module import name` would replace an AttributeError with Python's own message,
    # while `hasattr` needs one, and no class can be both.
    asker = sys._getframe(2)
    is_import = asker.f_code.co_code[asker.f_lasti] == opcode.opmap["IMPORT_FROM"]
    return (MissingImportError if is_import else MissingAttributeError)(diagnostic)


def missing_module(name: str) -> ImportError:
    from herdsim.compiler.frontend.lacking import MissingModuleError, lacking

    parent, _, child = name.rpartition(".")
    problem = MissingModuleError(lacking(parent, child))
    problem.name = name
    return problem
