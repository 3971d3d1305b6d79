"""`ExternalFunction`, a kernel that comes with its C++, and the folders that such C++ is found in."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from herdsim.aie import host
from herdsim.compiler.frontend.builders.errors import as_list, misuse
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.functions import Kernel
from herdsim.simulator.diagnostics import UNKNOWN
from herdsim.simulator.kernels.cxx.paths import digest, install_dir
from herdsim.simulator.kernels.registry import Source, declare_source

_TREE = "mlir-aie"


def root_path() -> str:
    """The tree of an installed mlir-aie. Scripts write into it, so each run has a copy of its own.

    Under `herdsim exec` it is the tree that all the processes of the command share.
    """
    shared = os.environ.get("MLIR_AIE_INSTALL_DIR", "")
    if shared and Path(shared, "include", "herdsim").is_dir():
        return shared
    tree = host.scratch_folder() / _TREE
    if not tree.exists():
        shutil.copytree(install_dir(), tree)
    return str(tree)


def cxx_header_path() -> str:
    return os.path.join(root_path(), "include")


def include_dirs() -> list[str]:
    return [cxx_header_path()]


def detect_arch() -> str:
    return host.resolve_target_arch(host.get_current_device())


def kernel_source(arch: str, subdir: str, filename: str) -> Path:
    """Where a library kernel's file is. One that is nowhere yet belongs in `subdir`, for a script to put it there."""
    library = Path(cxx_header_path(), "aie_kernels")
    places = [library / folder / filename for folder in (subdir, "aie2", "generic")]
    places[0].parent.mkdir(parents=True, exist_ok=True)
    return next((place for place in places if place.exists()), places[0])


def default_source_path(filename: str, subdir: str | None = None) -> Path:
    return kernel_source(detect_arch(), subdir or detect_arch(), filename)


def _declare(source: Source) -> None:
    """Declare a source. Paths into the run's own tree become paths into a lasting tree with the same contents.

    That lets builds be cached from run to run, and messages quote the files after the run has ended.
    """
    scratch = host.state().scratch
    if scratch is not None and (own := scratch / _TREE).is_dir():
        lasting = install_dir(own)
        if all((lasting / path.relative_to(own)).exists() for path in own.rglob("*.*")):
            path, text, *flags = (
                words and words.replace(str(own), str(lasting))
                for words in (source.path, source.text, *source.flags)
            )
            source = source._replace(path=path or "", text=text, flags=tuple(map(str, flags)))
    declare_source(source)


class ExternalFunction(Kernel):
    """A C++ function with its source, which is built when the design is compiled."""

    _instances: ClassVar[set[ExternalFunction]] = set()
    """Scripts clear this between builds. It stays empty here, where a design finds its kernels by their calls."""

    @accepts(ignored="use_chess inline debug")
    def __init__(
        self,
        name: str,
        object_file_name: str | None = None,
        source_file: Any = None,
        source_string: str | None = None,
        arg_types: Any = None,
        include_dirs: Any = None,
        compile_flags: Any = None,
        *,
        symbol_prefix: str | None = None,
    ) -> None:
        prefix = f"{symbol_prefix}_" if symbol_prefix else ""
        super().__init__(f"{prefix}{name}", object_file_name or f"{prefix}{name}.o", arg_types)
        if source_file is None and source_string is None:
            raise misuse(f"the kernel `{name}` needs a `source_file` or a `source_string`")
        folders = [f"-I{os.path.abspath(folder)}" for folder in as_list(include_dirs or (), "`include_dirs`")]
        self._source = Source(
            self.object_file_name,
            path="" if source_file is None else os.path.abspath(source_file),
            text=source_string if source_file is None else None,
            flags=(*folders, *map(str, as_list(compile_flags or (), "`compile_flags`"))),
            prefix=prefix,
            location=self.location,
        )
        # A plain Kernel may name the same object file, and this one may never be called.
        _declare(self._source)

    def _identity(self) -> Any:
        return super()._identity(), self._source._replace(location=UNKNOWN)

    def _link(self, variant: int) -> tuple[str, str]:
        """A second kernel of one name gets a prefix, on its symbol and on its object file."""
        mark = f"v{variant}_" if variant else ""
        _declare(
            self._source._replace(object_file=mark + self.object_file_name, prefix=mark + self._source.prefix)
        )
        return mark + self.name, mark + self.object_file_name

    def companion(self, name: str, arg_types: Sequence[Any]) -> ExternalFunction:
        """Another function of the same object file."""
        other = ExternalFunction(name, self.object_file_name, self._source.path, self._source.text, arg_types)
        other._source = self._source
        _declare(self._source)
        return other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExternalFunction) and (self.name, self._identity()) == (
            other.name,
            other._identity(),
        )

    def __hash__(self) -> int:
        return hash((self.name, self._identity()))


@accepts(ignored="use_chess contract")
def make_extern(
    func_name: str,
    source_path: Any,
    arg_types: Any,
    *,
    compile_flags: Sequence[str] | None = None,
    shared_object_file_name: str | None = None,
) -> ExternalFunction:
    """A kernel of the library, or one that is put beside them. Each set of flags has an object file of its own."""
    flags, stem = list(compile_flags or ()), Path(source_path).stem
    object_file = shared_object_file_name or (f"{stem}_{digest(*flags)[:8]}.o" if flags else f"{stem}.o")
    return ExternalFunction(func_name, object_file, source_path, None, arg_types, include_dirs(), flags)
