module @"a name" attributes {test.list = [1, 2 : i32, "three", @four, [f32]], test.nested = {"odd key", path = @a::@b, text = "tab\09 \22 \C3\A9"}} {
}
func.func private @external(memref<*xf32> {llvm.noalias}, tuple<i32, complex<f32>>) -> (i32 {test.tag = 1.5 : f64}) attributes {link_with = "k.o", llvm.emit_c_interface}
func.func private @higher((i32) -> i32, none) -> ((i32) -> i32)
func.func @pair(%a: i32 {test.tag}) -> (i32, i32) {
  return %a, %a : i32, i32
}
func.func @main(%a: i32) -> i32 {
  %both:2 = func.call @pair(%a) : (i32) -> (i32, i32)
  %other = builtin.unrealized_conversion_cast %both#0 : i32 to f32
  %made = "test.unknown"(%both#1) ({
  ^bb0(%inner: !test.handle<"x", 4>):
    "test.done"(%inner) : (!test.handle<"x", 4>) -> ()
  }) {kind = #test.kind<a>, raw = #test.raw<[1, 2] -> {x}>, sizes = array<i32: 1, 0>} : (i32) -> i32
  return %made : i32
}
