"""Keeps what was built, by a key of all that went into it. Any number of processes may share the cache.

An entry is one JSON file, which is renamed into place, so a reader finds it whole or not at all.
"""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from herdsim.simulator.kernels.cxx.paths import cache_dir, digest, scratch_dir

_MOST_ENTRIES = 2000


def fetch(key: str) -> Any:
    """The entry, or None. One that is damaged counts as missing."""
    path = cache_dir() / f"{key}.json"
    try:
        checksum, text = path.read_text().split("\n", 1)
        os.utime(path)
    except (OSError, ValueError):
        return None
    return json.loads(text) if checksum == digest(text) else None


def store(key: str, entry: Any) -> None:
    """Keep an entry, and drop those that have gone unused the longest. A full disk only costs the next build."""
    text = json.dumps(entry)
    with contextlib.suppress(OSError), scratch_dir() as scratch:
        (scratch / "entry").write_text(f"{digest(text)}\n{text}")
        (scratch / "entry").replace(cache_dir() / f"{key}.json")
        entries = list(cache_dir().glob("[0-9a-f]" * len(key) + ".json"))
        if len(entries) > _MOST_ENTRIES:
            for path in sorted(entries, key=os.path.getmtime)[: _MOST_ENTRIES // 4]:
                path.unlink()


def file_digest(path: str) -> str:
    """Empty for a file that cannot be read."""
    try:
        return digest(Path(path).read_bytes())
    except OSError:
        return ""
