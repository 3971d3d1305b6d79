"""How many public C++ kernels build for the host, and whether NPUEval's give its answers.

    python benchmarks/cxx_kernels.py build CHECKOUT...   build every .cc file, and list those that fail
    python benchmarks/cxx_kernels.py npueval CHECKOUT    run AMDResearch/NPUEval's scalar kernels on its test data

Both end with status 1 if fewer than 95% pass. docs/aie-api.md has the counts.
"""

import json
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np
from ml_dtypes import bfloat16

import herdsim
from herdsim.simulator.kernels.cxx import build, flags

CHECKOUT = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
# What the projects' Makefiles pass, and their sources cannot do without.
FLAGS = ["-DBIT_WIDTH=8", "-include", "aie_kernels/aie_kernel_utils.h"]

DESIGN = """
func.func private @{name}({local_types}) attributes {{link_with = "{name}.o", llvm.emit_c_interface}}
func.func @main({outer}) {{
  %one = arith.constant 1 : index
  air.herd @core tile (%x, %y) in (%columns = %one, %rows = %one) args({passed}) : {outer_types}
      attributes {{link_with = "{name}.o"}} {{
{body}
  }}
  return
}}
"""


@click.group(help=__doc__)
def main() -> None:
    pass


def report(title: str, problems: Mapping[str, str]) -> bool:
    """Print each problem and the count. An empty problem is a pass."""
    for name, problem in problems.items():
        if problem:
            click.echo(f"  {name}: {problem}")
    passed = sum(not problem for problem in problems.values())
    click.echo(f"{title}: {passed} of {len(problems)}")
    return passed >= 0.95 * len(problems)


def first_line(problem: herdsim.HerdsimError) -> str:
    return str(problem).partition("\n")[0]


def included_by(path: Path) -> list[str]:
    return re.findall(r'#\s*include\s*"([^"]+)"', path.read_text(errors="replace"))


def build_problem(source: Path, headers: Mapping[str, Path], is_fragment: bool) -> str:
    """Why the file builds for neither core. A fragment leaves it to its includer to include the API."""
    elsewhere = [
        name for name in included_by(source) if name in headers and not (source.parent / name).exists()
    ]
    words = [*FLAGS, f"-I{source.parent}", *(f"-I{headers[name].parent}" for name in elsewhere)]
    words += ["-include", "aie_api/aie.hpp"] * is_fragment
    problem = ""
    for architecture in ("aie2p", "aie2"):
        try:
            build.compile_unit(str(source), flags.parse(words), architecture)
            return ""
        except herdsim.HerdsimError as failure:
            problem = problem or first_line(failure)
    return problem


@main.command("build")
@click.argument("checkouts", nargs=-1, required=True, type=CHECKOUT)
def build_all(checkouts: Iterable[Path]) -> None:
    enough = []
    for checkout in checkouts:
        sources = sorted(checkout.rglob("*.cc"))
        fragments = {(path.parent / name).resolve() for path in sources for name in included_by(path)}
        headers = {path.name: path for path in sorted(checkout.rglob("*.hpp"))}
        problems = {
            str(path.relative_to(checkout)): build_problem(path, headers, path in fragments)
            for path in sources
        }
        enough.append(report(checkout.name, problems))
    raise SystemExit(not all(enough))


def arrays_of(vectors: Iterable[Mapping[str, Any]]) -> list[np.ndarray]:
    """Each of NPUEval's vectors is its values under a name, and then their type."""
    pairs = (tuple(vector.values()) for vector in vectors)
    return [np.array(values, bfloat16 if kind == "bfloat16" else kind) for values, kind in pairs]


def mlir_type(array: np.ndarray) -> str:
    return {"bfloat16": "bf16", "float32": "f32"}.get(array.dtype.name, f"i{8 * array.itemsize}")


def design_for(name: str, buffers: list[np.ndarray], scalars: list[np.ndarray]) -> str:
    """One core that fetches the buffers, calls the kernel on them and the scalars, and returns the last buffer."""
    outer = [f"memref<{buffer.size}x{mlir_type(buffer)}>" for buffer in buffers]
    local = [f"{kind[:-1]}, 2 : i32>" for kind in outer] + [mlir_type(scalar) for scalar in scalars]
    count, last = len(buffers), len(buffers) - 1
    body = [f"%v{n} = memref.alloc() : {local[n]}" for n in range(count)]
    for n, scalar in enumerate(scalars, count):
        value = scalar.item() if scalar.dtype.kind in "iu" else f"{float(scalar):.9e}"
        body.append(f"%v{n} = arith.constant {value} : {local[n]}")
    body += [
        f"air.dma_memcpy_nd (%v{n}[] [] [], %h{n}[] [] []) : ({local[n]}, {outer[n]})" for n in range(count)
    ]
    body.append(
        f"func.call @{name}({', '.join(f'%v{n}' for n in range(len(local)))}) : ({', '.join(local)}) -> ()"
    )
    body.append(f"air.dma_memcpy_nd (%h{last}[] [] [], %v{last}[] [] []) : ({outer[last]}, {local[last]})")
    return DESIGN.format(
        name=name,
        local_types=", ".join(local),
        outer=", ".join(f"%a{n}: {kind}" for n, kind in enumerate(outer)),
        outer_types=", ".join(outer),
        passed=", ".join(f"%h{n} = %a{n}" for n in range(count)),
        body="\n".join(body),
    )


def answer_problem(task: Mapping[str, Any], folder: Path) -> str:
    """How the task's own solution misses its expected output, by NPUEval's tolerances."""
    name, vectors = f"{task['kernel_name']}_wrapper", task["test_vectors"]
    source = folder / f"{name}.cc"
    # The prompt ends with an empty definition of the kernel, whose body the solution is.
    opening = task["prompt"].partition("// Implementation goes here")[0]
    source.write_text(f"{opening}{task['canonical_solution']}\n{task['program_code']}")
    herdsim.kernel_source(source, object=f"{name}.o")
    (expected,) = arrays_of(vectors["outputs"])
    buffers = [array.ravel() for array in (*arrays_of(vectors["inputs"]), np.zeros_like(expected))]
    # A DMA moves whole words of 4 bytes.
    buffers = [np.pad(array, (0, -array.nbytes % 4 // array.itemsize)) for array in buffers]
    buffers = [array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array for array in buffers]
    try:
        program = herdsim.compile(
            design_for(name, buffers, arrays_of(vectors.get("rtps", []))), device="npu1"
        )
        found = herdsim.run(program, *buffers).arguments[-1].view(expected.dtype)[: expected.size]
    except herdsim.HerdsimError as failure:
        return first_line(failure)
    tolerances = task.get("tolerances", {"atol": 1e-2, "rtol": 1e-2})
    wrong = ~np.isclose(found.astype(np.float32), expected.ravel().astype(np.float32), **tolerances)
    return f"{wrong.sum()} of {wrong.size} values are wrong" if wrong.any() else ""


@main.command("npueval")
@click.argument("checkout", type=CHECKOUT)
def run_npueval(checkout: Path) -> None:
    dataset = checkout / "dataset" / "npueval.jsonl"
    if not dataset.is_file():
        raise click.UsageError(f"{checkout} is not a checkout of NPUEval: it has no dataset/npueval.jsonl")
    tasks = [json.loads(line) for line in dataset.read_text().splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        problems = {task["kernel_name"]: answer_problem(task, Path(folder)) for task in tasks}
    raise SystemExit(not report("agree with NPUEval's references", problems))


if __name__ == "__main__":
    main()
