"""Settings for the whole process, which only the command may make. A library leaves them to its caller."""

import contextlib
import ctypes
import gc
import os

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
# glibc's numbers for M_MMAP_THRESHOLD and M_TRIM_THRESHOLD, and the bytes for each.
# Older releases refuse a mapping threshold over 32 MiB, and so keep the first.
_MALLOC_OPTIONS = (-3, 32 << 20), (-3, 96 << 20), (-1, 256 << 20)


def tune() -> None:
    # Tiles are small, and threads only slow their products down.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A compiled design and a run's record are many objects that stay, and every collection would walk them again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Temporary arrays would go back to the system, and each of their pages would fault anew. Only glibc has this call.
    with contextlib.suppress(AttributeError, OSError, TypeError):
        for option, size_bytes in _MALLOC_OPTIONS:
            ctypes.CDLL(None).mallopt(option, size_bytes)
