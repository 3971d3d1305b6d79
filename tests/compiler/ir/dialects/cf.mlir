func.func @branches(%c: i1, %a: memref<4xi32>, %x: i32) -> i32 {
  cf.cond_br %c, ^bb1(%x, %a : i32, memref<4xi32>), ^bb2
^bb1(%y: i32, %b: memref<4xi32>):
  %z = arith.addi %y, %x : i32
  cf.cond_br %c weights([3, 1]), ^bb1(%z, %b : i32, memref<4xi32>), ^bb3(%z : i32)
^bb2:
  cf.br ^bb3(%x : i32)
^bb3(%r: i32):
  return %r : i32
}
