func.func @memory(%m: memref<8x8xf32>, %t: tensor<8xf32>, %n: index, %f: f32, %lanes: vector<4xi32>) {
  %mask = vector.create_mask %n : vector<4xi1>
  %v = vector.transfer_read %m[%n, %n], %f : memref<8x8xf32>, vector<4xf32>
  %column = vector.transfer_read %m[%n, %n], %f, %mask {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : memref<8x8xf32>, vector<4xf32>
  vector.transfer_write %v, %m[%n, %n], %mask {in_bounds = [true]} : vector<4xf32>, memref<8x8xf32>
  %written = vector.transfer_write %v, %t[%n] : vector<4xf32>, tensor<8xf32>
  %loaded = vector.load %m[%n, %n] : memref<8x8xf32>, vector<4xf32>
  vector.store %v, %m[%n, %n] : memref<8x8xf32>, vector<4xf32>
  %some = vector.maskedload %m[%n, %n], %mask, %v : memref<8x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %m[%n, %n], %mask, %v : memref<8x8xf32>, vector<4xi1>, vector<4xf32>
  %picked = vector.gather %m[%n, %n] [%lanes], %mask, %v : memref<8x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%n, %n] [%lanes], %mask, %v : memref<8x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  return
}
func.func @registers(%v: vector<4xf32>, %f: f32, %n: index) {
  %square = vector.broadcast %v : vector<4xf32> to vector<4x4xf32>
  %flat = vector.shape_cast %square : vector<4x4xf32> to vector<16xf32>
  %bytes = vector.bitcast %v : vector<4xf32> to vector<16xi8>
  %fused = vector.fma %v, %v, %v : vector<4xf32>
  %sum = vector.reduction <add>, %v : vector<4xf32> into f32
  %most = vector.reduction <maximumf>, %v, %f fastmath<fast> : vector<4xf32> into f32
  %rows = vector.multi_reduction <mul>, %square, %v [1] : vector<4x4xf32> to vector<4xf32>
  %product = vector.contract {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0)>], iterator_types = ["parallel", "reduction"], kind = #vector.kind<add>} %square, %v, %v : vector<4x4xf32>, vector<4xf32> into vector<4xf32>
  %outer = vector.outerproduct %v, %v, %square {kind = #vector.kind<add>} : vector<4xf32>, vector<4xf32>
  %x = vector.extract %square[1, %n] : f32 from vector<4x4xf32>
  %changed = vector.insert %v, %square [2] : vector<4xf32> into vector<4x4xf32>
  %half = vector.extract_strided_slice %v {offsets = [2], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  %back = vector.insert_strided_slice %half, %square {offsets = [1, 0], strides = [1]} : vector<2xf32> into vector<4x4xf32>
  %turned = vector.transpose %square, [1, 0] : vector<4x4xf32> to vector<4x4xf32>
  %mixed = vector.shuffle %v, %half [5, 0, 1] : vector<4xf32>, vector<2xf32>
  %zipped = vector.interleave %v, %v : vector<4xf32> -> vector<8xf32>
  %even, %odd = vector.deinterleave %v : vector<4xf32> -> vector<2xf32>
  %pair = vector.from_elements %f, %x : vector<2xf32>
  %lanes:2 = vector.to_elements %pair : vector<2xf32>
  %mask = vector.constant_mask [3] : vector<4xi1>
  %ramp = vector.step : vector<4xindex>
  return
}
func.func @masks(%m: vector<4xi1>, %v: vector<4xf32>, %w: vector<4xf32>) {
  %sum = vector.mask %m {
    %0 = vector.reduction <add>, %v : vector<4xf32> into f32
    vector.yield %0 : f32
  } : vector<4xi1> -> f32
  %chosen = vector.mask %m, %w {
    vector.yield %v : vector<4xf32>
  } : vector<4xi1> -> vector<4xf32>
  return
}
func.func @printing(%v: vector<4xf32>, %i: index) {
  vector.print str "row "
  vector.print %i : index punctuation <comma>
  vector.print %v : vector<4xf32>
  return
}
