"""A working directory of its own for each point, so that points that write the same file do not collide.

It is a folder of links to what the user's directory holds. A link becomes a copy just before Python writes
through it.
"""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from herdsim.sweep.reads import opens_for_writing

_PARENTS = 3
_MOST_LINKS = 5000
# The audit events that change or enter a path, and how many of their first arguments are such paths.
_CHANGES = {"open": 1, "os.chdir": 1, "os.mkdir": 1, "os.remove": 1, "os.rename": 2, "shutil.rmtree": 1}


def enter_private_copy(directory: Path, root: Path) -> None:
    """For the rest of the process. Where links cannot be made, the point runs in `directory` itself."""
    os.chdir(directory)
    private = root = root.resolve()
    try:
        # A few parents are mirrored too, for paths such as ../data.
        for folder in reversed([directory, *directory.parents][: _PARENTS + 1]):
            private /= folder.name or "root"
            private.unlink(missing_ok=True)
            private.mkdir(parents=True)
            with suppress(*(() if folder == directory else (OSError,))):
                _link_entries(folder, private)
    except OSError:
        return
    os.chdir(private)
    copying = False

    def before_change(event: str, arguments: tuple[Any, ...]) -> None:
        nonlocal copying
        if copying or event not in _CHANGES or (event == "open" and not opens_for_writing(arguments)):
            return
        copying = True
        try:
            with suppress(OSError, TypeError, ValueError):
                for path in arguments[: _CHANGES[event]]:
                    _make_private(root, Path(os.path.abspath(os.fsdecode(path))))
        finally:
            copying = False

    sys.addaudithook(before_change)


def _link_entries(folder: Path, private: Path) -> None:
    names = os.listdir(folder)
    if len(names) > _MOST_LINKS:
        raise OSError(f"{folder} has too many entries to link")
    for name in names:
        os.symlink(os.path.join(folder, name), os.path.join(private, name))


def _make_private(root: Path, path: Path) -> None:
    """Replace each link on the way to `path`. Raises ValueError for a path outside `root`."""
    place = root
    for part in path.relative_to(root).parts:
        place /= part
        if not place.is_symlink() or (original := place.resolve()).is_relative_to(root):
            continue
        if original.is_file():
            place.unlink()
            shutil.copy(original, place)
        elif original.is_dir():
            place.unlink()
            place.mkdir()
            try:
                _link_entries(original, place)
            except OSError:
                shutil.rmtree(place)
                place.symlink_to(original)
                return
