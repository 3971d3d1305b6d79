func.func @tensors(%n: index, %f: f32, %shape: tensor<1xindex>) {
  %t = tensor.empty() : tensor<4x4xf32>
  %open = tensor.splat %f[%n] : tensor<?xf32>
  %x = tensor.extract %t[%n, %n] : tensor<4x4xf32>
  %changed = tensor.insert %x into %t[%n, %n] : tensor<4x4xf32>
  %row = tensor.extract_slice %t[%n, 0] [1, 4] [1, 1] : tensor<4x4xf32> to tensor<4xf32>
  %back = tensor.insert_slice %row into %t[0, %n] [4, 1] [1, 1] : tensor<4xf32> into tensor<4x4xf32>
  %flat = tensor.collapse_shape %t [[0, 1]] : tensor<4x4xf32> into tensor<16xf32>
  %folded = tensor.expand_shape %open [[0, 1]] output_shape [%n, 2] : tensor<?xf32> into tensor<?x2xf32>
  %other = tensor.reshape %t(%shape) : (tensor<4x4xf32>, tensor<1xindex>) -> tensor<16xf32>
  %size = tensor.dim %open, %n : tensor<?xf32>
  %known = tensor.cast %open : tensor<?xf32> to tensor<4xf32>
  %pair = tensor.from_elements %f, %x : tensor<2xf32>
  %joined = tensor.concat dim(0) %pair, %row : (tensor<2xf32>, tensor<4xf32>) -> tensor<6xf32>
  %made = tensor.generate %n {
  ^bb0(%i: index):
    tensor.yield %f : f32
  } : tensor<?xf32>
  %padded = tensor.pad %row nofold low[1] high[%n] {
  ^bb0(%i: index):
    tensor.yield %f : f32
  } : tensor<4xf32> to tensor<?xf32>
  return
}
func.func @buffers(%m: memref<4xf32>, %n: index, %owned: i1) {
  %t = bufferization.to_tensor %m restrict writable : memref<4xf32> to tensor<4xf32>
  %new = bufferization.alloc_tensor(%n) size_hint = %n {memory_space = 2 : i64} : tensor<?xf32>
  %copy = bufferization.alloc_tensor() copy(%t) : tensor<4xf32>
  %buffer = bufferization.to_buffer %copy read_only : tensor<4xf32> to memref<4xf32>
  %placed = bufferization.materialize_in_destination %t in %copy : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  bufferization.materialize_in_destination %t in restrict writable %m : (tensor<4xf32>, memref<4xf32>) -> ()
  %twin = bufferization.clone %m : memref<4xf32> to memref<4xf32>
  %still = bufferization.dealloc (%twin : memref<4xf32>) if (%owned) retain (%m : memref<4xf32>)
  bufferization.dealloc_tensor %new : tensor<?xf32>
  gpu.barrier
  return
}
