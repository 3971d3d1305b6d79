"""Memory levels, tensors that cross into a herd, and barriers."""

from support.tensor_text import bufferized, check, in_herd


def outline(module):
    """The ops that touch or order memory, with the levels of their buffers."""
    shown = (
        "memref.alloc",
        "memref.copy",
        "memref.store",
        "memref.load",
        "linalg.fill",
        "gpu.barrier",
        "air.herd",
    )
    return [
        " ".join(
            [
                op.name.split(".")[1],
                *(f"L{3 - v.type.space}" for v in (*op.operands, *op.results) if hasattr(v.type, "space")),
            ]
        )
        for op in module.walk()
        if op.name in shown
    ]


def on_board(body, board="%t = tensor.empty() : t8", after=""):
    module, notes = bufferized(
        in_herd(f"%v = arith.index_cast %x : index to i32\n{body}", board, ("%t", "t8"), after)
    )
    return outline(module), notes


def test_new_buffers_are_l2_in_a_segment_and_l1_in_a_herd():
    assert not check("""
      func.func @main(%arg: m8) {
        air.segment args(%a=%arg) : m8 {
          %n = arith.constant 2 : index
    -     %t = bufferization.to_tensor %a restrict : m8 to t8
    -     %staged = bufferization.alloc_tensor() copy(%t) : t8
    -     air.herd tile (%x, %y) in (%nx=%n, %ny=%n) args(%h=%staged) : t8 {
    -       %e = tensor.empty() : t8
    -       %local = linalg.copy ins(%h : t8) outs(%e : t8) -> t8
    +     %staged = memref.alloc() : m8@1
    +     memref.copy %a, %staged : m8 to m8@1
    +     air.herd tile (%x, %y) in (%nx=%n, %ny=%n) args(%h=%staged) : m8@1 {
    +       %e = memref.alloc() : m8@2
    +       memref.copy %h, %e : m8@1 to m8@2
    +       memref.dealloc %e : m8@2
          }
    +     memref.dealloc %staged : m8@1
        }
        return
      }""")


def test_a_function_that_a_core_calls_allocates_in_l1():
    callee = "func.func @scratch(%v: i32) { %t = tensor.splat %v : t8 return }"
    module, _ = bufferized(
        callee + in_herd("%v = arith.constant 1 : i32 func.call @scratch(%v) : (i32) -> ()")
    )
    assert outline(module) == ["alloc L1", "fill L1", "herd L3"]


def test_a_size_that_is_a_constant_gives_a_static_buffer():
    body = "%k = arith.constant 8 : index %v = arith.constant 1 : i32 %t = tensor.splat %v[%k] : t?"
    module, _ = bufferized(in_herd(body))
    assert [str(op.result.type) for op in module.walk() if op.name == "memref.alloc"] == ["memref<8xi32, 2>"]


def test_tensor_code_inside_an_execute_is_bufferized():
    module, _ = bufferized(
        in_herd("%k = air.execute { %v = arith.constant 1 : i32 %t = tensor.splat %v : t8 }")
    )
    assert outline(module) == ["herd L3", "alloc L1", "fill L1"]


def test_a_cores_update_is_its_own_unless_it_reaches_a_barrier():
    board = """%in = bufferization.to_tensor %a restrict : m8 to t8
      %t = bufferization.alloc_tensor() copy(%in) : t8"""
    update = "%u = tensor.insert %v into %h[%x] : t8"
    ops, (note,) = on_board(update, board)
    assert ops[2:] == ["herd L2", "alloc L1", "copy L2 L1", "store L1"]
    assert "comes from outside the air.herd" in note.message
    ops, notes = on_board(f"{update} %b = iree_gpu.value_barrier %u : t8", board)
    assert (ops[2:], notes) == (["herd L2", "store L2", "barrier"], [])


def test_a_region_is_inlined_between_two_barriers_and_its_results_are_what_it_yields():
    assert not check("""
    - func.func @f(%t: t8, %v: vector<4xi32>, %i: index) -> (i32, vector<4xi32>) {
    -   %part, %sum = iree_gpu.barrier_region ins(%t, %v : t8, vector<4xi32>) {
    -   ^bb0(%shared: t8, %w: vector<4xi32>):
    -     %half = tensor.extract_slice %shared[0] [4] [1] : t8 to t4
    -     %twice = arith.addi %w, %w : vector<4xi32>
    -     iree_gpu.yield %half, %twice : t4, vector<4xi32>
    -   } : t4, vector<4xi32>
    -   %x = tensor.extract %part[%i] : t4
    + func.func @f(%t: m8, %v: vector<4xi32>, %i: index) -> (i32, vector<4xi32>) {
    +   gpu.barrier
    +   %half = memref.subview %t[0] [4] [1] : m8 to memref<4xi32, strided<[1]>>
    +   %sum = arith.addi %v, %v : vector<4xi32>
    +   gpu.barrier
    +   %x = memref.load %half[%i] : memref<4xi32, strided<[1]>>
        return %x, %sum : i32, vector<4xi32>
      }""")


def test_a_copy_that_the_body_needs_is_between_the_barriers():
    assert check("""
    - func.func @f(%t: t8, %x: i32, %i: index) -> t8 {
    -   %r = iree_gpu.barrier_region ins(%t : t8) {
    -   ^bb0(%shared: t8):
    -     %u = tensor.insert %x into %shared[%i] : t8
    -     iree_gpu.yield %u : t8
    -   } : t8
    -   return %r : t8
    + func.func @f(%t: m8, %x: i32, %i: index) -> m8 {
    +   gpu.barrier
    +   %u = memref.alloc() : m8
    +   memref.copy %t, %u : m8 to m8
    +   memref.store %x, %u[%i] : m8
    +   gpu.barrier
    +   return %u : m8
      }""") == [5]


def test_a_value_barrier_on_a_vector_is_just_a_barrier():
    assert not check("""
      func.func @f(%v: vector<4xi32>) -> vector<4xi32> {
    -   %w = iree_gpu.value_barrier %v : vector<4xi32>
    -   return %w : vector<4xi32>
    +   gpu.barrier
    +   return %v : vector<4xi32>
      }""")


EXCHANGE = """%r = iree_gpu.barrier_region ins(%h : t8) { ^bb0(%s: t8):
    %u = tensor.insert %v into %s[%x] : t8
    iree_gpu.yield %u : t8
  } : t8
  %theirs = tensor.extract %r[%y] : t8"""
READ_ONLY = "%t = bufferization.to_tensor %a restrict : m8 to t8"


def test_an_exchange_in_a_loop_stays_in_the_shared_buffer():
    board = "%z = arith.constant 0 : i32 %t = tensor.splat %z : t8"
    ops, notes = on_board(f"scf.for %i = %x to %nx step %ny {{ {EXCHANGE} }}", board)
    assert (ops[2:], notes) == (["herd L2", "barrier", "store L2", "barrier", "load L2"], [])


def test_a_read_only_tensor_is_copied_once_for_all_the_cores_that_update_it():
    ops, (note,) = on_board(EXCHANGE, READ_ONLY)
    assert ops == ["alloc L2", "copy L3 L2", "herd L2", "barrier", "store L2", "barrier", "load L2"]
    assert note.line == 5


def test_a_core_that_reads_the_old_value_saves_it_before_any_core_updates():
    ops, _ = on_board(f"{EXCHANGE} %old = tensor.extract %h[%y] : t8", READ_ONLY)
    assert ops[3:6] == ["alloc L1", "copy L2 L1", "barrier"]
    assert ops[-4:] == ["store L2", "barrier", "load L2", "load L1"]


def test_an_update_under_a_condition_is_shared_too():
    body = """%first = arith.cmpi eq, %x, %y : index
      %u = scf.if %first -> t8 { %w = tensor.insert %v into %h[%x] : t8 scf.yield %w : t8 }
        else { scf.yield %h : t8 }
      %b = iree_gpu.value_barrier %u : t8"""
    assert on_board(body) == (["alloc L2", "herd L2", "store L2", "barrier"], [])


def test_an_exchange_in_a_called_function_is_shared_too():
    callee = f"func.func private @swap(%h: t8, %v: i32, %x: index, %y: index) {{ {EXCHANGE} return }}"
    body = "%v = arith.constant 1 : i32 func.call @swap(%h, %v, %x, %y) : (t8, i32, index, index) -> ()"
    module, notes = bufferized(callee + in_herd(body, "%t = tensor.empty() : t8", ("%t", "t8")))
    assert (outline(module), notes) == (
        ["barrier", "store L2", "barrier", "load L2", "alloc L2", "herd L2"],
        [],
    )
