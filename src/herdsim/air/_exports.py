"""Fills the modules of `herdsim.air` with their names, and says so when one is missing."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any

# MLIR-AIR's modules have no `__all__`, so scripts can take from them whatever they import for themselves. Each entry
# is a module, `module:name,name` or `module:*`, and is loaded only when a script asks for it.
_IR = "herdsim.air.ir"
_BY_ACCIDENT = {
    "air.api.types": "numpy ml_dtypes:bfloat16 herdsim.compiler.frontend.api.dtypes:require_signless",
    "air.backend.abc": f"abc typing:TypeVar {_IR}:Module",
    "air.backend.xrt": "functools numpy os shutil subprocess time herdsim.air ml_dtypes:bfloat16",
    "air.backend.xrt_runner": "os tempfile timeit collections:defaultdict ml_dtypes:bfloat16 "
    "herdsim.air.dialects.air:*",
    "air.compiler.util": "json pathlib tempfile herdsim.air",
    "air.dialects.builtin": f"{_IR}:*",
    "air.dialects.gpu": f"{_IR}:*",
    "air.dialects.memref": f"{_IR}:IndexType,MemRefType,Operation,ShapedType,StridedLayoutAttr,Value "
    "herdsim.air.dialects.arith:ConstantOp",
    "air.extras.meta": f"inspect functools:wraps {_IR}:InsertionPoint,Type",
    "air.extras.types": f"functools:partial {_IR}:*",
}


def _accidents(module: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for entry in _BY_ACCIDENT.get(module, "").split():
        path, _, names = entry.partition(":")
        source = importlib.import_module(path)
        if names:
            found |= {
                name: getattr(source, name) for name in (source.__all__ if names == "*" else names.split(","))
            }
        else:
            found["np" if path == "numpy" else path.rpartition(".")[2]] = source
    return found


def publish(namespace: dict[str, Any], *sources: Mapping[str, Any] | ModuleType) -> Callable[[str], Any]:
    """Put names in a module, from tables or other modules, later over earlier. Returns its `__getattr__`."""
    tables = [{n: vars(s)[n] for n in s.__all__} if isinstance(s, ModuleType) else s for s in sources]
    for table in tables:
        namespace.update(table)
    if tables:
        namespace["__all__"] = sorted({name for table in tables for name in table})
    module = namespace["__name__"]
    alias = module.removeprefix("herdsim.")
    own = namespace.pop("__all__", []) if alias in _BY_ACCIDENT else None

    def look_up(name: str) -> Any:
        if name == "__all__" and own is not None:
            return sorted({*own, *_accidents(alias)})
        if name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        if "__path__" in namespace and name.isidentifier():
            try:
                return importlib.import_module(f"{module}.{name}")
            except ModuleNotFoundError as problem:
                if problem.name != f"{module}.{name}":
                    raise
        if name in (accidents := _accidents(alias)):
            return accidents[name]
        raise _missing_name(alias, name, namespace | accidents)

    return look_up


def guard_keywords(namespace: dict[str, Any]) -> None:
    """Have each function in a module's `__all__` refuse the keywords that it lacks."""
    from herdsim.compiler.frontend.lacking import public

    functions = [name for name in namespace["__all__"] if isinstance(namespace[name], FunctionType)]
    namespace.update({name: public(namespace[name]) for name in functions})


def _submodules(namespace: Mapping[str, Any]) -> list[str]:
    import pkgutil

    return [found.name for found in pkgutil.iter_modules(namespace.get("__path__", []))]


def _missing_name(module: str, name: str, namespace: dict[str, Any]) -> Exception:
    import opcode

    from herdsim.compiler.frontend.lacking import MissingAttributeError, MissingImportError, lacking

    diagnostic = lacking(module, name, [*namespace, *_submodules(namespace)])
    # `from module import name` would replace an AttributeError with Python's own message,
    # while `hasattr` needs one, and no class can be both.
    asker = sys._getframe(2)
    is_import = asker.f_code.co_code[asker.f_lasti] == opcode.opmap["IMPORT_FROM"]
    return (MissingImportError if is_import else MissingAttributeError)(diagnostic)


def missing_module(name: str) -> ImportError:
    from herdsim.compiler.frontend.lacking import MissingModuleError, lacking

    parent, _, child = name.rpartition(".")
    siblings = _submodules(vars(sys.modules[parent])) if parent in sys.modules else []
    problem = MissingModuleError(lacking(parent, child, siblings))
    problem.name = name
    return problem
