import subprocess
import sys
from pathlib import Path

import pytest

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.ir.ops import Block, Op
from herdsim.compiler.ir.verifier import verify
from herdsim.simulator import limits
from herdsim.simulator.diagnostics import HerdsimError, Location
from support.mlir_text import checked, first, refusal

CAPTURE = """func.func @main(%host: memref<4xi32>) {
  %one = arith.constant 1 : index
  %token = air.wait_all async
  air.segment @stage {
    %buffer = memref.alloc() : memref<4xi32, 1>
    air.herd @cores tile () in () {
      USE
    }
  }
  return
}"""
FREE_BUFFER = CAPTURE.replace("USE", "memref.dealloc %buffer : memref<4xi32, 1>")


def fault_of(module):
    with pytest.raises(HerdsimError) as caught:
        verify(module)
    return caught.value.diagnostic


def test_isolation_names_the_value_its_origin_and_the_list():
    assert str(refusal(FREE_BUFFER)).splitlines() == [
        "test.mlir:7: error[isolation]: herd @cores uses %buffer (memref<4xi32, 1>), "
        "which was not passed to it",
        "test.mlir:5: %buffer is allocated here",
        "test.mlir:6: herd @cores starts here",
        "fix: add %buffer to args(...) of herd @cores, and use the name that it has inside",
    ]


def test_isolation_speaks_the_language_that_made_the_op():
    module = parse(FREE_BUFFER, "kernel.py")
    assert "add %buffer to args(...)" in fault_of(module).hint
    for op in module.walk():
        op.location = Location("kernel.py", op.location.line)
    assert "add `buffer` to operands=[...] of herd @cores" in fault_of(module).hint


@pytest.mark.parametrize(
    ("use", "hint"),
    [
        ("memref.dealloc %host : memref<4xi32>", "args(...) of segment @stage and then of herd @cores"),
        ("%two = arith.addi %one, %one : index", "make the constant inside herd @cores, or add %one"),
        ("air.wait_all [%token]", "make segment @stage depend on %token"),
    ],
)
def test_isolation_hints(use, hint):
    diagnostic = refusal(CAPTURE.replace("USE", use))
    assert (diagnostic.code, diagnostic.line) == ("isolation", 7)
    assert hint in diagnostic.hint


def test_a_function_cannot_use_outer_values():
    diagnostic = refusal("%x = ub.poison : i1\nfunc.func @f() -> i1 { return %x : i1 }")
    assert (diagnostic.code, diagnostic.line) == ("invalid", 2)
    assert "defined outside its function" in diagnostic.message


@pytest.mark.parametrize("source", ["arith.negf", "math.exp", "math.log"])
def test_a_value_must_be_defined_before_its_use_and_around_it(source):
    module = checked(
        """func.func @f(%x: f32, %go: i1) {
          scf.if %go { %inner = arith.negf %x : f32 }
          %own = math.exp %x : f32
          %later = math.log %x : f32
          return
        }"""
    )
    first(module, "math.exp").operands = [first(module, source).result]
    diagnostic = fault_of(module)
    assert (diagnostic.code, diagnostic.line) == ("invalid", 3)
    assert "which is not defined at this point" in diagnostic.message
    assert diagnostic.related[0].location == first(module, source).location


def test_operand_groups_must_add_up():
    module = checked("%x = memref.alloc() : memref<4xi8>")
    first(module, "memref.alloc").segments = []
    assert "do not add up" in fault_of(module).message


def test_built_ir_cannot_nest_without_end():
    op = Op("test.leaf")
    for _ in range(limits.MAX_NESTING + 5):
        op = Op("test.nest", blocks=[Block(ops=[op])])
    assert fault_of(op).code == "limit"


def test_sizes_bounds_and_undeclared_channels_are_left_to_the_lowering():
    module = checked(
        """func.func @f(%a: memref<4xi8>, %b: memref<8xi8, 2>) {
          air.dma_memcpy_nd (%a[99] [5] [1], %b[] [] []) : (memref<4xi8>, memref<8xi8, 2>)
          air.channel.get @nowhere[] (%a[] [] []) : (memref<4xi8>)
          return
        }"""
    )
    assert first(module, "air.channel.get").attr("chan_name") == "nowhere"


def test_the_verifier_loads_no_parser():
    script = (
        "import sys, herdsim.compiler.ir.verifier, herdsim.compiler.ir.dialects.vector\n"
        "print([name for name in sys.modules if '.ir.formats' in name or '.frontend.parser' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


PREAMBLE, _, TABLE = (Path(__file__).parent / "malformed.txt").read_text().partition("\n\n\n")
CASES = [case.strip().rsplit("\n", 1) for case in TABLE.split("\n\n")]


@pytest.mark.parametrize(("ops", "message"), CASES, ids=[message[:50] for _, message in CASES])
def test_malformed_ops(ops, message):
    diagnostic = refusal(f"{PREAMBLE}\n{ops}\nreturn }}")
    assert (diagnostic.code, diagnostic.line) == ("invalid", PREAMBLE.count("\n") + 1 + len(ops.splitlines()))
    assert message in diagnostic.message
