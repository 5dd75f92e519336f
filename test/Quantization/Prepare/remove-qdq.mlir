// RUN: qopt-opt %s --quant-prepare --quant-remove-qdq \
// RUN:   | FileCheck %s --implicit-check-not=quantize --implicit-check-not=quant_pattern.observer

// CHECK: quant_pattern.summary "input0" %arg0
// CHECK: %[[Y:.*]] = nn.tanh %arg0
// CHECK: quant_pattern.summary "act.out" %[[Y]]
// CHECK: return %[[Y]]
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = nn.tanh %x origin<"act"> : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
