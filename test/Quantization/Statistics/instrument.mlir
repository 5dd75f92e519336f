// RUN: qopt-opt %S/../../Inputs/block.mlir --quant-prepare --xnn-partition --quant-instrument \
// RUN:   | FileCheck %s --implicit-check-not=quant_pattern.q --implicit-check-not=delegate \
// RUN:       --implicit-check-not=quant_pattern.observe
// RUN: qopt-opt %S/../../Inputs/block.mlir --quant-prepare --quant-instrument=observe=false \
// RUN:   | FileCheck %s --check-prefix=PLAIN --implicit-check-not=quant_pattern.observe
// RUN: qopt-opt %s --quant-instrument --verify-diagnostics

// Weights are not observed, and a shared observer sees each member.
// CHECK: quant_pattern.observe "input0" %arg0
// CHECK: %[[Y:.*]] = nn.relu
// CHECK: quant_pattern.observe "act.out" %[[Y]]
// CHECK: quant_pattern.observe "add.out"
// CHECK: quant_pattern.observe "pool.out" %{{.*}} : tensor<1x2x1x1xf32>
// CHECK: quant_pattern.observe "flatten.out" %{{.*}} : tensor<1x2xf32>
// CHECK: quant_pattern.observe "head.out"

// PLAIN: nn.conv %arg0

quant_pattern.observer @x min_max storage<i8>
func.func @returns_integers(%x: tensor<4xf32>) -> tensor<4xi8> {
  // expected-error @below {{observer @x is used outside a quantize and dequantize pair}}
  %s, %z = quant_pattern.qparams @x : tensor<f32>
  %q = quant_pattern.quantize %x, %s, %z storage<i8> : tensor<4xf32>, tensor<f32> -> tensor<4xi8>
  return %q : tensor<4xi8>
}
