"""Where herdsim's headers, its library of kernels and its cache of builds are."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from herdsim.simulator.diagnostics import Location, error

HERE = Path(__file__).resolve().parent
INCLUDE = HERE / "include"
LIBRARY = HERE / "library"


def digest(*parts: str | bytes) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else os.fsencode(part)
        hashed.update(len(data).to_bytes(8, "little") + data)
    return hashed.hexdigest()[:32]


def cache_dir() -> Path:
    """HERDSIM_CACHE, or else the first of the user's cache folder and the temporary one that can be written."""
    if chosen := os.environ.get("HERDSIM_CACHE"):
        choices = [Path(chosen).absolute()]
    else:
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        choices = [home.absolute() / "herdsim", Path(tempfile.gettempdir(), f"herdsim-{os.getuid()}")]
    for folder in choices:
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The cache holds code that is run, so one that somebody else has made is not used unasked.
            if os.access(folder, os.W_OK) and (chosen or folder.stat().st_uid == os.getuid()):
                return folder
    hint = "set HERDSIM_CACHE to a folder that can be written"
    raise error("input", "there is no room for the cache of kernels", Location(str(choices[0])), hint=hint)


@contextlib.contextmanager
def scratch_dir() -> Iterator[Path]:
    """A folder whose files can be renamed into the cache."""
    with tempfile.TemporaryDirectory(prefix="building-", dir=cache_dir()) as folder:
        yield Path(folder)


def install_dir(own_copy: Path | None = None) -> Path:
    """A tree that is laid out as an installed mlir-aie is. The kernels of the user's `own_copy` replace ours."""
    parts = {"include": INCLUDE, "include/aie_kernels": LIBRARY / "aie_kernels"}
    parts["aie_runtime_lib"] = LIBRARY / "aie_runtime_lib"
    if own_copy is not None:
        parts["include/aie_kernels/."] = own_copy / "include" / "aie_kernels"
    files = {
        Path(place, path.relative_to(folder)): path.read_bytes()
        for place, folder in parts.items()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
    tree = cache_dir() / f"mlir-aie-{digest(*(part for name in files for part in (str(name), files[name])))}"
    if not tree.is_dir():
        with scratch_dir() as scratch:
            (scratch / "tree" / "include").mkdir(parents=True)
            for name, content in files.items():
                (scratch / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / "tree" / name).write_bytes(content)
            # Another process may be first, with the same tree.
            with contextlib.suppress(OSError):
                (scratch / "tree").rename(tree)
    return tree


def is_from_library(file: str) -> bool:
    """Whether a source is one of herdsim's own kernels, or an unchanged copy of one."""
    path = Path(file)
    try:
        return any(
            twin.read_bytes() == path.read_bytes() for twin in LIBRARY.glob("**/*") if twin.name == path.name
        )
    except OSError:
        return False


def is_own_header(file: str) -> bool:
    """Whether a file is part of the AIE API or of the compiler's library, and so of no interest in a message."""
    path = Path(os.path.normpath(file))
    if "aie_kernels" in path.parts and path.name != "aie_kernel_utils.h":
        return False
    return (
        "ziglang" in path.parts
        or path.is_relative_to("/usr/include")
        or path.is_relative_to("/usr/lib")
        or any((folder / "herdsim" / "hooks.h").is_file() for folder in path.parents)
    )
