func.func @named(%a: memref<4x8xf32>, %b: memref<8x4xf32>, %c: memref<4x4xf32>, %t: tensor<4x4xf32>, %f: f32, %line: memref<4xf32>, %tap: memref<1xf32>) {
  linalg.fill ins(%f : f32) outs(%c : memref<4x4xf32>)
  linalg.matmul {cast = #linalg.type_fn<cast_unsigned>} ins(%a, %b : memref<4x8xf32>, memref<8x4xf32>) outs(%c : memref<4x4xf32>)
  linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>] ins(%a, %a : memref<4x8xf32>, memref<4x8xf32>) outs(%c : memref<4x4xf32>)
  linalg.matvec ins(%c, %line : memref<4x4xf32>, memref<4xf32>) outs(%line : memref<4xf32>)
  linalg.conv_1d ins(%line, %tap : memref<4xf32>, memref<1xf32>) outs(%line : memref<4xf32>)
  %sum = linalg.add ins(%t, %t : tensor<4x4xf32>, tensor<4x4xf32>) outs(%t : tensor<4x4xf32>) -> tensor<4x4xf32>
  %power = linalg.elementwise kind = #linalg.elementwise_kind<exp> ins(%t : tensor<4x4xf32>) outs(%t : tensor<4x4xf32>) -> tensor<4x4xf32>
  %soft = linalg.softmax dimension(1) ins(%t : tensor<4x4xf32>) outs(%t : tensor<4x4xf32>) -> tensor<4x4xf32>
  linalg.transpose ins(%a : memref<4x8xf32>) outs(%b : memref<8x4xf32>) permutation = [1, 0]
  linalg.broadcast ins(%line : memref<4xf32>) outs(%a : memref<4x8xf32>) dimensions = [1]
  return
}
func.func @bodies(%t: tensor<4x6xf32>, %line: tensor<4xf32>, %tiles: tensor<2x2x2x4xf32>, %f: f32) {
  %sums = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>], iterator_types = ["parallel", "reduction"]} ins(%t : tensor<4x6xf32>) outs(%line : tensor<4xf32>) attrs = {tag} {
  ^bb0(%in: f32, %out: f32):
    %column = linalg.index 1 : index
    %next = arith.addf %in, %out : f32
    linalg.yield %next : f32
  } -> tensor<4xf32>
  %reduced = linalg.reduce ins(%t : tensor<4x6xf32>) outs(%line : tensor<4xf32>) dimensions = [1] (%in: f32, %init: f32) {
    linalg.yield %in : f32
  }
  %packed = linalg.pack %t padding_value(%f : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 4] into %tiles : tensor<4x6xf32> -> tensor<2x2x2x4xf32>
  %plain = linalg.unpack %packed inner_dims_pos = [0, 1] inner_tiles = [2, 4] into %t : tensor<2x2x2x4xf32> -> tensor<4x6xf32>
  return
}
