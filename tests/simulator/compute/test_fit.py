"""The warning about program memory, on a core that has little of it."""

import pytest

import herdsim

TILE, VECTOR = "memref<64xi32, 2>", "vector<16xi32>"
# About 600 bytes of code.
WORK = " ".join(
    [
        f"%v0 = vector.load %t[%c0] : {TILE}, {VECTOR}",
        *(f"%v{n + 1} = arith.addi %v{n}, %v0 : {VECTOR}" for n in range(90)),
        f"vector.store %v90, %t[%c0] : {TILE}, {VECTOR}",
    ]
)
SEND = f"air.dma_memcpy_nd (%b[%x, 0] [1, 64] [64, 1], %t[] [] []) : (memref<2x64xi32>, {TILE})"


def warnings(body):
    text = f"""func.func @main(%out: memref<2x64xi32>) {{
      %one = arith.constant 1 : index %two = arith.constant 2 : index
      air.herd tile (%x, %y) in (%nx=%two, %ny=%one) args(%b=%out) : memref<2x64xi32> {{
        %c0 = arith.constant 0 : index %c1 = arith.constant 1 : index %t = memref.alloc() : {TILE}
        %first = arith.cmpi eq, %x, %c0 : index %second = arith.cmpi eq, %x, %c1 : index
        {body}
      }}
      return
    }}"""
    device = herdsim.load_device("npu2")
    device = device.model_copy(update={"core": device.core.model_copy(update={"program_bytes": 768})})
    result = herdsim.run(herdsim.compile(text, device=device), timing_only=True)
    return [one.message for one in result.diagnostics if one.code == "hardware"]


@pytest.mark.parametrize("role", [WORK, f"{WORK} {SEND}"], ids=["code", "transfers"])
def test_a_core_holds_only_the_branches_that_its_ids_leave(role):
    def roles(*conditions):
        return warnings(" ".join(f"scf.if {condition} {{ {role} }}" for condition in conditions))

    assert roles("%first", "%second") == []
    (some,), (each,) = roles("%first", "%first"), roles(*["%first", "%second"] * 2)
    assert some.startswith("the code of 1 of these cores")
    assert each.startswith("the code of each of these cores")


def test_a_loop_of_one_trip_takes_no_room_of_its_own():
    def loops(end):
        return warnings(f"scf.for %i = %c0 to {end} step %c1 {{ }} " * 50 + SEND)

    assert loops("%c1") == []
    assert len(loops("%y")) == 1
