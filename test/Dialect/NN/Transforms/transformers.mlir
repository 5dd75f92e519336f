// RUN: qopt-opt %s --quant-prepare=recipe=fp32 | FileCheck %s

!rows = tensor<3x4xf32>
!column = tensor<3x1xf32>
!number = tensor<f32>

// CHECK-LABEL: @rms_norm
// CHECK-NEXT:  %[[W:.*]] = arith.constant
// CHECK-NEXT:  nn.rms_norm %arg0, %[[W]] epsilon 2.5
// CHECK-NEXT:  return
func.func @rms_norm(%x: !rows) -> !rows {
  %epsilon = arith.constant dense<0.25> : !number
  %w = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %0 = nn.mul %x, %x : (!rows, !rows) -> !rows
  %1 = nn.mean %0 axes [1] keep_dims : (!rows) -> !column
  %2 = nn.add %epsilon, %1 : (!number, !column) -> !column
  %3 = nn.rsqrt %2 : (!column) -> !column
  %4 = nn.mul %3, %x : (!column, !rows) -> !rows
  %5 = nn.mul %w, %4 : (tensor<4xf32>, !rows) -> !rows
  return %5 : !rows
}

// CHECK-LABEL: @norm_of_columns
// CHECK-NOT:   rms_norm
func.func @norm_of_columns(%x: !rows) -> !rows {
  %epsilon = arith.constant dense<0.25> : !number
  %0 = nn.mul %x, %x : (!rows, !rows) -> !rows
  %1 = nn.mean %0 axes [0] keep_dims : (!rows) -> tensor<1x4xf32>
  %2 = nn.add %1, %epsilon : (tensor<1x4xf32>, !number) -> tensor<1x4xf32>
  %3 = nn.rsqrt %2 : (tensor<1x4xf32>) -> tensor<1x4xf32>
  %4 = nn.mul %x, %3 : (!rows, tensor<1x4xf32>) -> !rows
  return %4 : !rows
}

// Without its cubic term, this is another function.
// CHECK-LABEL: @not_gelu
// CHECK-NOT:   nn.gelu
func.func @not_gelu(%x: !rows) -> !rows {
  %half = arith.constant dense<0.5> : !number
  %one = arith.constant dense<1.0> : !number
  %slope = arith.constant dense<0.7978846> : !number
  %0 = nn.mul %x, %slope : (!rows, !number) -> !rows
  %1 = nn.tanh %0 : (!rows) -> !rows
  %2 = nn.add %1, %one : (!rows, !number) -> !rows
  %3 = nn.mul %x, %half : (!rows, !number) -> !rows
  %4 = nn.mul %3, %2 : (!rows, !rows) -> !rows
  return %4 : !rows
}

!tokens = tensor<1x5x4x8xf32>
!heads = tensor<1x4x5x8xf32>
!groups = tensor<1x2x5x8xf32>

// CHECK-LABEL: @grouped_queries
// CHECK-NEXT:  nn.attention %arg0, %arg1, %arg1 {{.*}} causal tokens_first [0, 3]
// CHECK-NEXT:  return
func.func @grouped_queries(%q: !tokens, %k: !groups) -> !tokens {
  %0 = nn.permute %q [0, 2, 1, 3] : (!tokens) -> !heads
  %1 = nn.reshape %k : (!groups) -> tensor<1x2x1x5x8xf32>
  %2 = nn.expand %1 : (tensor<1x2x1x5x8xf32>) -> tensor<1x2x2x5x8xf32>
  %3 = nn.reshape %2 : (tensor<1x2x2x5x8xf32>) -> !heads
  %4 = nn.attention %0, %3, %3 scale 0.5 causal : (!heads, !heads, !heads) -> !heads
  %5 = nn.permute %4 [0, 2, 1, 3] : (!heads) -> !tokens
  return %5 : !tokens
}

// Here the heads alternate, which is not how they are shared.
// CHECK-LABEL: @tiled_heads
// CHECK:       nn.expand
func.func @tiled_heads(%q: !heads, %k: !groups) -> !heads {
  %1 = nn.reshape %k : (!groups) -> tensor<1x1x2x5x8xf32>
  %2 = nn.expand %1 : (tensor<1x1x2x5x8xf32>) -> tensor<1x2x2x5x8xf32>
  %3 = nn.reshape %2 : (tensor<1x2x2x5x8xf32>) -> !heads
  %4 = nn.attention %q, %3, %3 scale 0.5 : (!heads, !heads, !heads) -> !heads
  return %4 : !heads
}
