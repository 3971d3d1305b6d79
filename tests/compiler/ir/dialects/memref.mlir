memref.global "private" constant @table : memref<2x2xi32> = dense<[[1, 2], [3, 4]]> {alignment = 64 : i64}
memref.global @scratch : memref<4xf32, 2> = uninitialized
ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>
func.func @buffers(%n: index, %bytes: memref<256xi8>, %shape: memref<2xindex>) {
  %m = memref.alloc() {alignment = 64 : i64} : memref<8x8xf32>
  %open = memref.alloca(%n)[%n] : memref<?xf32, strided<[1], offset: ?>, #gpu.address_space<workgroup>>
  %x = memref.load %m[%n, %n] : memref<8x8xf32>
  memref.store %x, %m[%n, %n] : memref<8x8xf32>
  %row = memref.subview %m[%n, 0] [1, 8] [1, 1] : memref<8x8xf32> to memref<8xf32, strided<[1], offset: ?>>
  %loose = memref.cast %m : memref<8x8xf32> to memref<?x8xf32>
  %moved = memref.memory_space_cast %m : memref<8x8xf32> to memref<8x8xf32, 1>
  memref.copy %m, %moved : memref<8x8xf32> to memref<8x8xf32, 1>
  %flat = memref.collapse_shape %m [[0, 1]] : memref<8x8xf32> into memref<64xf32>
  %folded = memref.expand_shape %flat [[0, 1]] output_shape [4, 16] : memref<64xf32> into memref<4x16xf32>
  %turned = memref.transpose %folded (d0, d1) -> (d1, d0) : memref<4x16xf32> to memref<16x4xf32, strided<[1, 16]>>
  %again = memref.reinterpret_cast %m to offset: [%n], sizes: [4, 4], strides: [8, 1] : memref<8x8xf32> to memref<4x4xf32, strided<[8, 1], offset: ?>>
  %floats = memref.view %bytes[%n][%n] : memref<256xi8> to memref<?xf32>
  %other = memref.reshape %flat(%shape) : (memref<64xf32>, memref<2xindex>) -> memref<?x?xf32>
  %size = memref.dim %loose, %n : memref<?x8xf32>
  %rank = memref.rank %loose : memref<?x8xf32>
  %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %m : memref<8x8xf32> -> memref<f32>, index, index, index, index, index
  %address = memref.extract_aligned_pointer_as_index %m : memref<8x8xf32> -> index
  %aligned = memref.assume_alignment %m, 32 : memref<8x8xf32>
  %table = memref.get_global @table : memref<2x2xi32>
  %longer = memref.realloc %flat(%n) : memref<64xf32> to memref<?xf32>
  memref.prefetch %m[%n, %n], read, locality<3>, data : memref<8x8xf32>
  %device = gpu.alloc (%n) : memref<?xf32>
  gpu.dealloc %device : memref<?xf32>
  %kept = memref.alloca_scope -> (f32) {
    memref.alloca_scope.return %x : f32
  }
  memref.dealloc %m : memref<8x8xf32>
  return
}
