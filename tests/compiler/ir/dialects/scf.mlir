func.func @loops(%n: index, %i: i32, %f: f32, %go: i1, %t: tensor<8xf32>) {
  scf.for %k = %n to %n step %n {
    cf.assert %go, "stopped"
  } {unroll = 2 : i32}
  %sums:2 = scf.for %k = %i to %i step %i iter_args(%a = %f, %b = %i) -> (f32, i32) : i32 {
    scf.yield %a, %k : f32, i32
  }
  %total = scf.parallel (%x, %y) = (%n, %n) to (%n, %n) step (%n, %n) init (%f) -> (f32) {
    scf.reduce(%f : f32) {
    ^bb0(%a: f32, %b: f32):
      scf.reduce.return %a : f32
    }
  }
  scf.parallel (%x) = (%n) to (%n) step (%n) {
  }
  scf.forall (%x, %y) in (2, %n) {
  }
  %filled = scf.forall (%x) = (1) to (8) step (%n) shared_outs(%shared = %t) -> (tensor<8xf32>) {
    %part = tensor.empty() : tensor<1xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %shared[%x] [1] [1] : tensor<1xf32> into tensor<8xf32>
    }
  }
  %last = scf.while (%a = %i) : (i32) -> f32 {
    scf.condition(%go) %f : f32
  } do {
  ^bb0(%b: f32):
    scf.yield %i : i32
  }
  return
}
func.func @branches(%n: index, %f: f32, %go: i1) {
  scf.if %go {
  }
  scf.if %go {
  } else {
  } {tag}
  %either = scf.if %go -> (f32) {
    scf.yield %f : f32
  } else {
    scf.yield %f : f32
  }
  %chosen = scf.index_switch %n -> f32
  case 2 {
    %two = arith.constant 2.0 : f32
    scf.yield %two : f32
  }
  default {
    scf.yield %f : f32
  }
  %once = scf.execute_region -> (f32) {
    scf.yield %f : f32
  }
  return
}
func.func @switch_without_results(%n: index) {
  scf.index_switch %n
  case 0 {
    scf.yield
  }
  default {
    scf.yield
  }
  return
}
