"""What goes to a worker, and what comes back."""

from typing import Literal, NamedTuple

from pydantic import BaseModel

Status = Literal["ok", "wrong", "refused", "crashed", "timeout"]

# The files through which a worker and its owner talk, in a folder that is made for each job.
JOB_FILE, OUTCOME_FILE, OUTPUT_FILE, READS_FILE = "job.json", "outcome.json", "output.txt", "reads.jsonl"


class Job(NamedTuple):
    """All that one point is run with. Paths are absolute, and `device` is the JSON of a Device.

    Without a `device`, a script may choose its own, and gets `default_device` if it does not.
    """

    program: str
    directory: str
    arguments: tuple[str, ...] = ()
    device: str | None = None
    default_device: str | None = None
    kernels: tuple[str, ...] = ()
    function: str | None = None
    args_file: str | None = None
    timing_only: bool = False
    checks: bool = True
    strict: bool = False
    without: tuple[str, ...] = ()
    reuse_buffers: bool = False

    @property
    def files(self) -> list[str]:
        return [self.program, *self.kernels, *filter(None, [self.args_file])]


class Figures(BaseModel):
    """Times and traffic are summed over a script's runs. Memory is what is reserved, in the run with the most."""

    latency_us: float
    cycles: int
    memory_bytes: int
    l1_bytes: int
    l2_bytes: int
    dram_bytes: int
    runs: int
    bottleneck: str
    expected_error: str = "unknown"


class Outcome(BaseModel):
    """Only a point that is "ok" has figures, so no other can be ranked.

    `reads` has the digest of each file and variable of the user's that the point read.
    """

    status: Status
    code: str = ""
    reason: str = ""
    figures: Figures | None = None
    checked: bool = False
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0
    reads: dict[str, str] = {}
