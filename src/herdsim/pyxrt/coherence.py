"""Finds the `sync` that a host leaves out.

The host and the NPU share one memory, but not the host's caches, and a `sync` in either direction flushes those.
Without one the hardware may use old bytes. Here the bytes are always the newest, and the host is warned.
"""

from __future__ import annotations

import weakref

import numpy as np
from numpy.typing import NDArray

from herdsim.compiler.frontend.source import user_location
from herdsim.session import Session
from herdsim.simulator.diagnostics import Diagnostic

_CACHE_LINE_BYTES = 64
# A write through a map shows only as a difference from a copy. A model's weights are too large to copy and to
# compare at each run, so of a large buffer only a sample is watched.
_MOST_EXACT_BYTES = 1 << 20
_SAMPLED_BYTES = 4096


def _warning(message: str, direction: str) -> Diagnostic:
    hint = f"call sync(xclBOSyncDirection.XCL_BO_SYNC_BO_{direction}_DEVICE) on the buffer first"
    return Diagnostic("warning", "hardware", message, user_location(), hint=hint)


def warn(warning: Diagnostic) -> None:
    if (session := Session.current()).checks:
        session.warn(warning)


class _Doubts:
    """Warnings that a later sync takes back. Those that are left when the session ends are given."""

    def __init__(self) -> None:
        self.open: dict[object, Diagnostic] = {}
        """For each buffer that was mapped after a run, until it is synced."""
        self.unfetched: list[Diagnostic] = []
        """For buffers that were mapped and never synced. They may be scratch, if the host fetches some other."""
        self.has_fetched = False

    def settle(self) -> None:
        for warning in (*self.open.values(), *([] if self.has_fetched else self.unfetched)):
            warn(warning)


_doubts: weakref.WeakKeyDictionary[Session, _Doubts] = weakref.WeakKeyDictionary()


def _current_doubts() -> _Doubts:
    if (session := Session.current()) not in _doubts:
        _doubts[session] = doubts = _Doubts()
        session.at_end.callback(doubts.settle)
    return _doubts[session]


class Memory:
    """The bytes of a buffer and of all its parts, and which of them each side has changed since their last sync."""

    def __init__(self, size: int) -> None:
        self.data: NDArray[np.uint8] = np.zeros(size, np.uint8)
        # An odd step meets every byte of an element in turn.
        self._step = 1 if size <= _MOST_EXACT_BYTES else size // _SAMPLED_BYTES | 1
        self._watched = self.data[:: self._step]
        self._known = np.zeros(self._watched.size, np.uint8)
        self._stale = np.zeros(self._watched.size, bool)
        self._writer = ""
        self._token = object()
        self._was_synced = self._awaits_sync = False
        self._mapped_only_to_read: Diagnostic | None = None

    def _among_watched(self, start: int, end: int) -> slice:
        return slice(-(-start // self._step), -(-end // self._step))

    def sync(self, start: int, end: int) -> None:
        part = self._among_watched(start - start % _CACHE_LINE_BYTES, end + -end % _CACHE_LINE_BYTES)
        doubts = _current_doubts()
        doubts.has_fetched |= bool(self._writer)
        doubts.open.pop(self._token, None)
        self._known[part], self._stale[part] = self._watched[part], False
        self._was_synced, self._awaits_sync, self._mapped_only_to_read = True, False, None

    def before_run(self, start: int, end: int, what: str) -> None:
        part = self._among_watched(start, end)
        if not np.array_equal(self._known[part], self._watched[part]):
            message = f"the host wrote {what} and did not sync it, so the NPU may see what it held before"
            warn(_warning(message, "TO"))
            self._known[part] = self._watched[part]

    def after_run(self, start: int, end: int, what: str) -> None:
        part = self._among_watched(start, end)
        changed = self._known[part] != self._watched[part]
        self._stale[part] |= changed
        self._known[part], self._writer = self._watched[part], what
        self._awaits_sync |= bool(changed.any())
        if self._awaits_sync and self._mapped_only_to_read is not None:
            _current_doubts().unfetched.append(self._mapped_only_to_read)
            self._mapped_only_to_read = None

    def on_read(self, start: int, end: int) -> None:
        if self._stale[self._among_watched(start, end)].any():
            message = f"the host reads {self._writer} with no sync since the run, so it may see old bytes"
            warn(_warning(message, "FROM"))

    def on_map(self) -> None:
        """Reading through a map cannot be seen. It is inferred where the map can have had no other use."""
        if self._awaits_sync:
            message = (
                f"the host maps {self._writer} and does not sync it after the run, so it may see old bytes"
            )
            _current_doubts().open.setdefault(self._token, _warning(message, "FROM"))
        elif not self._was_synced and self._mapped_only_to_read is None:
            message = "the host maps a buffer that a run writes and never syncs it, so it may see old bytes"
            self._mapped_only_to_read = _warning(message, "FROM")
