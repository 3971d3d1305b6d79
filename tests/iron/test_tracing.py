"""A script that reads a hardware trace gets the simulated cycles of its kernel calls."""

import json

import pytest

from support.command import run_with_report
from support.iron import script

DESIGN = """
import json, shutil
from aie.utils.trace import TraceConfig
from aie.utils.trace.utils import get_cycles_summary, get_vector_time

@iron.jit
def design(a: In, b: Out, *, trace_config: CompileTime[TraceConfig] = None):
    fifos = [ObjectFifo(ints(64)) for _ in range(3)]
    source = 'extern "C" void copy(int *x, int *y) {{ for (int i = 0; i < 64; i++) y[i] = x[i]; }}'
    copy = ExternalFunction("copy", source_string=source, arg_types=[ints(64)] * 2)

    def work(inputs, outputs, copy):
        copy(inputs.acquire(1), outputs.acquire(1))
        inputs.release(1)
        outputs.release(1)

    def sequence(a, b):
        fifos[0].prod().fill(a)
        fifos[2].cons().drain(b, wait=True)

    workers = [Worker(work, [fifos[n].cons(), fifos[n + 1].prod(), copy]) for n in range(2)]
    program = Program(iron.get_current_device(), Runtime(sequence, [ints(256)] * 2), workers)
    program.enable_trace(trace_config.trace_size, workers={chosen})
    return program.resolve_program()

config = TraceConfig({size}, "{folder}/trace.txt")
design(iron.arange(256, dtype=np.int32), iron.zeros(256, dtype=np.int32), trace_config=config)
config.trace_to_json(shutil.copy(config.physical_mlir_path, "{folder}"), "{folder}/trace.json")
assert np.isnan(get_vector_time("{folder}/trace.json"))
print(json.dumps(get_cycles_summary("{folder}/trace.json")))
"""


@pytest.mark.parametrize(
    ("chosen", "size", "calls"),
    [("None", 8192, {2: 4, 3: 4}), ("workers[1:]", 8192, {3: 4}), ("workers[:1]", 28, {2: 2})],
)
def test_a_trace_has_the_calls_of_the_chosen_workers_that_fit(tmp_path, chosen, size, calls):
    path, _ = script(tmp_path, DESIGN.format(chosen=chosen, size=size, folder=tmp_path))
    done, report = run_with_report(tmp_path, path, "--strict")
    assert done.exit_code == 0
    summary = json.loads(done.stdout.splitlines()[0])
    assert {name: len(cycles) for name, *cycles in summary} == {
        f"core_trace for tile{row},0 (simulated)": count for row, count in calls.items()
    }
    busy = max(row["busy_cycles"] for row in report["runs"][0]["activity"] if row["kind"] == "core")
    assert all(busy / 8 < one < busy / 3 for _, *cycles in summary for one in cycles), (busy, summary)
    assert (tmp_path / "trace.txt").read_text().startswith("68735431\n")
