func.func @barriers(%t: tensor<8xi32>, %v: vector<4xi32>) {
  %after:2 = iree_gpu.barrier_region ins(%t : tensor<8xi32>) {
  ^bb0(%shared: tensor<8xi32>):
    iree_gpu.yield %shared, %v : tensor<8xi32>, vector<4xi32>
  } : tensor<8xi32>, vector<4xi32>
  %first, %second = iree_gpu.value_barrier %t, %after#0 : tensor<8xi32>, tensor<8xi32>
  return
}
