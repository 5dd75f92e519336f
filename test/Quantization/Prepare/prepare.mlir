// RUN: qopt-opt %s --split-input-file --quant-prepare | FileCheck %s
// RUN: qopt-opt %S/../../Inputs/block.mlir --quant-prepare | FileCheck %s --check-prefix=BLOCK
// RUN: qopt-opt %S/../../Inputs/block.mlir --quant-prepare=recipe=fp32 \
// RUN:   | FileCheck %s --check-prefix=FP32 --implicit-check-not=quant_pattern

// M5: the norm is folded, and nothing is observed between conv and relu.
// B4: the reshape shares the pool's observer.
// BLOCK:      quant_pattern.observer @input0 histogram storage<i8>
// BLOCK-NEXT: quant_pattern.observer @conv.weight min_max storage<i8, -127:127> symmetric
// BLOCK-NEXT: quant_pattern.observer @conv.out
// BLOCK-NEXT: quant_pattern.observer @add.out
// BLOCK-NEXT: quant_pattern.observer @pool.out
// BLOCK-NEXT: quant_pattern.observer @head.weight
// BLOCK-NEXT: quant_pattern.observer @head.out
// BLOCK-NEXT: func.func @main
// BLOCK:      nn.conv
// BLOCK-NEXT: nn.relu
// BLOCK-NEXT: qparams @conv.out
// BLOCK:      nn.reshape
// BLOCK-NEXT: qparams @pool.out

// S1: in float, only the folds remain.
// FP32:      %[[W:.*]] = arith.constant dense<{{.*}}2.500000e-01{{.*}}-5.000000e-01{{.*}}1.200000e+01{{.*}}1.500000e+00
// FP32-NEXT: %[[B:.*]] = arith.constant {{.*}}dense<[-5.000000e-01, 6.500000e+00]>
// FP32-NEXT: nn.conv %arg0, %[[W]], %[[B]]
// FP32-NEXT: nn.relu

// M4: a result with another use is observed before the relu, which then shares
// its observer. A float user of the input keeps the float value.
// CHECK-LABEL: @fan_out
// CHECK:      nn.add
// CHECK-NEXT: qparams @add.out
// CHECK-NEXT: quantize
// CHECK-NEXT: %[[SUM:.*]] = quant_pattern.dequantize
// CHECK-NEXT: nn.relu %[[SUM]]
// CHECK-NEXT: qparams @add.out
// CHECK:      return %[[SUM]], %{{.*}}, %arg0
func.func @fan_out(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %0 = nn.add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = nn.relu %0 : (tensor<4xf32>) -> tensor<4xf32>
  return %0, %1, %x : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// -----

// B5: an op that shares is quantized only where its input is. B7: integers never are.
// CHECK-LABEL: @nothing_to_observe
// CHECK-NOT:  quant_pattern
// CHECK:      return
func.func @nothing_to_observe(%x: tensor<4xf32>, %i: tensor<4xi32>) -> (tensor<4xf32>, tensor<4xi32>) {
  %0 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  %1 = nn.add %i, %i : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %0, %1 : tensor<4xf32>, tensor<4xi32>
}

// -----

// Layers without an origin are named after their location or their kind, and
// each use of a weight has its own observer.
// CHECK:       observer @first.weight
// CHECK:       observer @linear.weight
// CHECK:       observer @"linear@1.weight"
// CHECK-LABEL: @names
func.func @names(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = arith.constant dense<1.0> : tensor<2x2xf32>
  %0 = nn.linear %x, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32> loc("first")
  %1 = nn.linear %0, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  %2 = nn.linear %1, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  return %2 : tensor<1x2xf32>
}
