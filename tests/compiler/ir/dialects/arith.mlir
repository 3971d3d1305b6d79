func.func @constants() {
  %yes = arith.constant true
  %small = arith.constant -128 : i8
  %long = arith.constant 7 : i64
  %tiny = arith.constant 1.0e-05 : f32
  %lowest = arith.constant 0xFF80 : bf16
  %nan = arith.constant 0x7FC00000 : f32
  %zeros = arith.constant dense<0.0> : vector<16xbf16>
  %table = arith.constant {tag} dense<[[1, 2, 3], [4, 5, -6]]> : tensor<2x3xi16>
  %mask = arith.constant dense<[true, false]> : vector<2xi1>
  %poison = ub.poison : vector<4xf32>
  return
}
func.func @arithmetic(%i: i32, %f: f32, %v: vector<4xf32>, %n: index) {
  %sum = arith.addi %i, %i overflow<nsw,nuw> : i32
  %half = arith.shrsi %i, %i : i32
  %product = arith.mulf %v, %v fastmath<nnan,contract> {tag} : vector<4xf32>
  %minus = arith.negf %f : f32
  %low, %high = arith.mulsi_extended %i, %i : i32
  %total, %carry = arith.addui_extended %i, %i : i32, i1
  %less = arith.cmpi ult, %n, %n : index
  %lanes = arith.cmpf oge, %v, %v : vector<4xf32>
  %one = arith.select %less, %v, %v : vector<4xf32>
  %each = arith.select %lanes, %v, %v : vector<4xi1>, vector<4xf32>
  %wide = arith.extsi %i : i32 to i64
  %short = arith.truncf %f toward_zero : f32 to bf16
  %at = arith.index_cast %i : i32 to index
  %bits = arith.bitcast %v : vector<4xf32> to vector<4xi32>
  %real = arith.sitofp %i : i32 to f16
  %root = math.rsqrt %v : vector<4xf32>
  %power = math.fpowi %f, %i : f32, i32
  %fused = math.fma %f, %f, %f : f32
  %odd = math.isnan %f : f32
  %sine, %cosine = math.sincos %f : f32
  %ones = math.ctpop %i : i32
  return
}
func.func @clamp(%x: f32, %low: f32, %high: f32) {
  %0 = math.clampf %x to [%low, %high] : f32
  return
}
