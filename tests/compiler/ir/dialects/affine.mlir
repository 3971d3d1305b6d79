func.func @affine(%n: index, %m: memref<8x8xf32>, %f: f32) {
  %at = affine.apply affine_map<(d0)[s0] -> ((d0 * 4 + s0 * -1) floordiv 2 + d0 mod 3 - 1)>(%n)[%n]
  %least = affine.min affine_map<()[s0] -> (s0 ceildiv 2, 4)>()[%n]
  affine.for %i = 0 to %n step 2 {
    %x = affine.load %m[%i + 1, symbol(%n) * 2] : memref<8x8xf32>
    affine.store %x, %m[%i, 0] : memref<8x8xf32>
    %v = affine.vector_load %m[%i, %i] : memref<8x8xf32>, vector<4xf32>
    affine.vector_store %v, %m[0, %i] : memref<8x8xf32>, vector<4xf32>
  }
  %sum = affine.for %i = max affine_map<(d0) -> (d0, 0)>(%n) to min affine_map<()[s0] -> (s0, 8)>()[%n] iter_args(%a = %f) -> (f32) {
    affine.yield %a : f32
  }
  affine.if affine_set<()[s0] : (s0 == 0, s0 * -1 + 3 >= 0)>()[%n] {
  }
  %either = affine.if affine_set<(d0) : (d0 - 1 >= 0)>(%n) -> (f32) {
    affine.yield %f : f32
  } else {
    affine.yield %sum : f32
  }
  %total = affine.parallel (%i, %j) = (0, 0) to (min(8, symbol(%n)), 4) step (2, 1) reduce ("addf") -> (f32) {
    affine.yield %f : f32
  }
  %digits:2 = affine.delinearize_index %n into (4, %n) : index, index
  %flat = affine.linearize_index disjoint [%digits#0, %digits#1] by (4, %n) : index
  return
}
