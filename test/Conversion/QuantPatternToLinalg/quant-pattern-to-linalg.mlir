// The numbers are checked in test/Integration/test_quant_ops.py.
// RUN: qopt-opt %s --split-input-file --convert-quant-pattern-to-linalg --verify-diagnostics \
// RUN:   --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @per_group
// CHECK:       linalg.generic {{.*}}(d0, d1) -> (d0, d1 floordiv 4)
// CHECK:       arith.divf
// CHECK-NEXT:  math.roundeven
// CHECK:       arith.maxnumf
// CHECK:       arith.minnumf
// CHECK:       linalg.generic
// CHECK:       arith.extui
// CHECK-NEXT:  arith.subi
func.func @per_group(%x: tensor<2x8xf32>, %s: tensor<2x2xf32>, %z: tensor<2x2xi32>) -> tensor<2x8xf32> {
  %q = quant_pattern.quantize %x, %s, %z storage<u8> : tensor<2x8xf32>, tensor<2x2xf32> -> tensor<2x8xi8>
  %y = quant_pattern.dequantize %q, %s, %z storage<u8> : tensor<2x8xi8>, tensor<2x2xf32> -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}

// -----

quant_pattern.observer @x min_max storage<i8>
func.func @unbound() -> tensor<f32> {
  // expected-error @below {{observer 'x' is not bound; run --quant-convert first}}
  %s, %z = quant_pattern.qparams @x : tensor<f32>
  return %s : tensor<f32>
}
