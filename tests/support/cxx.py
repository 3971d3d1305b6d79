"""Small designs around calls of C++ kernels."""

from pathlib import Path

import herdsim
from herdsim.simulator.kernels import registry_scope

TILE = "memref<64xi32, 2>"


def design(name, *scalars, cores=1, trips=1, loads=True, link_with="kernels.o"):
    """Each core gets a row of the first argument, calls name(row, out, scalars...), and fills a row of the second.

    A scalar is written as its constant, such as "3 : i32".
    """
    types = ", ".join([TILE, TILE, *(scalar.split(" : ")[1] for scalar in scalars)])
    constants = " ".join(f"%s{i} = arith.constant {scalar}" for i, scalar in enumerate(scalars))
    operands = ", ".join(["%row", "%out", *(f"%s{i}" for i in range(len(scalars)))])
    bounds = {"zero": 0, "step": 1, "trips": trips}
    limits = " ".join(f"%{name} = arith.constant {value} : index" for name, value in bounds.items())
    rows = f"memref<{cores}x64xi32>"
    load = f"air.dma_memcpy_nd (%row[] [] [], %a[%x, 0] [1, 64] [64, 1]) : ({TILE}, {rows})" * loads
    return f"""func.func private @{name}({types}) attributes {{link_with = "{link_with}"}}
func.func @main(%in: {rows}, %result: {rows}) {{
  %one = arith.constant 1 : index
  %cores = arith.constant {cores} : index
  air.herd tile (%x, %y) in (%nx=%cores, %ny=%one) args(%a=%in, %b=%result) : {rows}, {rows} {{
    {constants} {limits}
    %row = memref.alloc() : {TILE}
    %out = memref.alloc() : {TILE}
    scf.for %trip = %zero to %trips step %step {{
      {load}
      func.call @{name}({operands}) : ({types}) -> ()
      air.dma_memcpy_nd (%b[%x, 0] [1, 64] [64, 1], %out[] [] []) : ({rows}, {TILE})
    }}
    memref.dealloc %row : {TILE}
    memref.dealloc %out : {TILE}
  }}
  return
}}
"""


CALL_LINE = 11


def compiled(text, source, flags="", device="npu2"):
    with registry_scope():
        herdsim.kernel_source(source, flags=flags)
        return herdsim.compile(text, device=device)


def line_of(source, mark):
    """The number of the line that ends with the comment `// mark`."""
    (number,) = (
        n for n, line in enumerate(Path(source).read_text().split("\n"), 1) if line.endswith(f"// {mark}")
    )
    return number
