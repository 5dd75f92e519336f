// RUN: qopt-opt %s --raise-to-nn | FileCheck %s --implicit-check-not=@fixed

!t = tensor<2x2xf32>
ml_program.global private @fixed(dense<[[1.0, 2.0], [3.0, 4.0]]> : !t) : !t
ml_program.global private mutable @state(dense<[[1.0, 2.0], [3.0, 4.0]]> : !t) : !t

// CHECK-LABEL: @main
// CHECK:       %[[STATE:.*]] = ml_program.global_load @state
// CHECK:       %[[Y:.*]] = nn.linear %arg0
// CHECK:       nn.mm %[[Y]], %[[STATE]]
func.func @main(%x: !t) -> !t {
  %z = arith.constant dense<0.0> : !t
  %w = ml_program.global_load_const @fixed : !t
  %v = ml_program.global_load @state : !t
  %0 = linalg.matmul ins(%x, %w : !t, !t) outs(%z : !t) -> !t
  %1 = linalg.matmul ins(%0, %v : !t, !t) outs(%z : !t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @recursive
// CHECK-NEXT:  call @recursive
func.func private @recursive(%x: !t) -> !t {
  %0 = call @recursive(%x) : (!t) -> !t
  return %0 : !t
}
