import pytest

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.ir.printer import print_op
from herdsim.compiler.passes.registry import PASSES, options_of, run_pass
from herdsim.simulator.diagnostics import InputError

OUT_PARAMS = "buffer-results-to-out-params"
TEXT = """
func.func @make() -> memref<4xi32> {
  %a = memref.alloc() : memref<4xi32>
  return %a : memref<4xi32>
}
func.func @main() {
  %r = func.call @make() : () -> memref<4xi32>
  return
}"""


@pytest.mark.parametrize("name", PASSES)
def test_every_pass_loads_and_describes_its_options(name):
    assert all(options_of(name).values())


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("{hoist-static-allocs level=L1 functions=make,main}", {}),
        ("{ hoist-static-allocs=true  level='L1' }", {}),
        ("{hoist_static_allocs=1}", {"level": "L1"}),
        ("", {"hoist_static_allocs": True, "level": "L1", "functions": ["make"]}),
    ],
)
def test_ways_to_give_options(spec, options):
    module = parse(TEXT, "in.mlir")
    assert run_pass(module, OUT_PARAMS + spec, **options) == []
    assert [op.name for op in module.body.ops[0].body.ops] == ["func.return"]
    assert str(module.body.ops[0].attributes["function_type"]) == "(memref<4xi32, 2>) -> ()"


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("bufferise", {}, "no pass called 'bufferise'\nfix: choose from one-shot-bufferize, "),
        ("", {}, "cannot read the pass"),
        (OUT_PARAMS + "{level=L1", {}, "cannot read the pass"),
        (OUT_PARAMS + "{level='L1}", {}, "cannot read the pass"),
        (OUT_PARAMS + "{hoist}", {}, "no option 'hoist'\nfix: choose from hoist-static-allocs, "),
        (OUT_PARAMS + "{level=L4}", {}, "cannot be 'L4'\nfix: it takes one of L1, L2, L3"),
        (OUT_PARAMS + "{level}", {}, "needs a value"),
        (OUT_PARAMS + "{add-result-attr=maybe}", {}, "it takes true or false"),
        (OUT_PARAMS + "{filter=make}", {}, "only a Python caller"),
        (OUT_PARAMS + "{level=L1}", {"level": "L2"}, "given twice"),
        (OUT_PARAMS, {"functions": [1]}, r"cannot be \[1\]"),
        ("inline", {}, "needs the option 'entry'"),
    ],
)
def test_bad_specs(spec, options, message):
    with pytest.raises(InputError, match=message):
        run_pass(parse(TEXT, "in.mlir"), spec, **options)


def test_a_failed_pass_leaves_the_same_objects_as_they_were():
    module = parse(TEXT, "in.mlir")
    text, ops = print_op(module), list(module.walk())
    with pytest.raises(ZeroDivisionError):
        run_pass(module, OUT_PARAMS, copy_fn=lambda source, target: 1 / 0)
    assert (print_op(module), list(module.walk())) == (text, ops)
    assert all(op in op.parent.ops for op in ops[1:])
