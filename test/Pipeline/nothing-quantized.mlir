// RUN: qopt-opt %s --split-input-file --quant-prepare --verify-diagnostics -o /dev/null

!t = tensor<2x2xf64>
func.func @main(%x: !t) -> !t {
  %w = arith.constant dense<[[0.5, 1.0], [-2.0, 0.25]]> : !t
  // expected-warning @+1 {{there is no convolution or matrix product to quantize; for 'linalg.matmul' and 1 more: it computes in f64}}
  %0 = linalg.matmul ins(%x, %w : !t, !t) outs(%x : !t) -> !t
  %1 = linalg.matmul ins(%0, %w : !t, !t) outs(%x : !t) -> !t
  return %1 : !t
}

// -----

!t = tensor<2x2xf32>
func.func @main(%x: !t, %w: !t) -> !t {
  %z = arith.constant dense<0.0> : !t
  // expected-warning @+1 {{nothing is quantized; for 'mm': weight depends on input 1}}
  %0 = linalg.matmul ins(%x, %w : !t, !t) outs(%z : !t) -> !t
  return %0 : !t
}
