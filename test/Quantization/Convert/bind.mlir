// RUN: qopt-opt %s --quant-prepare=recipe=int8-dynamic --quant-bind -o %t
// RUN: FileCheck %s --implicit-check-not=quant_pattern.observer --implicit-check-not=.qparams < %t
// RUN: qopt-opt %t --quant-fold-weights | FileCheck %s --check-prefix=FOLDED
// RUN: not qopt-opt %s --quant-prepare --quant-bind 2>&1 | FileCheck %s --check-prefix=STATIC

// S4: a weight needs no statistics.
// CHECK: %[[W:.*]] = arith.constant dense<{{\[\[}}6.350000e+01, -1.000000e+00]]>
// CHECK: %[[S:.*]] = arith.constant dense<5.000000e-01> : tensor<1x1xf32>
// CHECK: quant_pattern.quantize %[[W]], %[[S]]

// FOLDED:      %[[W:.*]] = arith.constant dense<{{\[\[}}127, -2]]> : tensor<1x2xi8>
// FOLDED-NEXT: quant_pattern.dequantize %[[W]]

// STATIC: error: {{.*}}statistics
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x1xf32> {
  %w = arith.constant dense<[[63.5, -1.0]]> : tensor<1x2xf32>
  %0 = nn.linear %x, %w : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}
