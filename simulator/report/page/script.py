"""What a page knows of the script or the command that its run is part of."""

from collections.abc import Sequence
from typing import NamedTuple

from herdsim.simulator.report.total import Entry, Total


class Script(NamedTuple):
    """`runs` has every run as the JSON report does, with its outcome in words. The page shows run number `shown`.

    `status` is the exit status of a command under `herdsim exec`. With `pages_for_all`, each run has its own page.
    """

    name: str = ""
    runs: Sequence[tuple[Entry, str]] = ()
    shown: int = 0
    total: Total | None = None
    strict: bool = False
    status: int = 0
    pages_for_all: bool = False
