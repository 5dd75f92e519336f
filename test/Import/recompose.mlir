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

// The norm takes the name of the op that ends it.
// CHECK-LABEL: @layer_norm
// CHECK:       nn.layer_norm %arg0, %{{.*}}, %{{.*}} epsilon 2.5{{.*}} origin<"last"
// CHECK-NEXT:  return
func.func @layer_norm(%x: !rows) -> !rows {
  %epsilon = arith.constant dense<0.25> : !number
  %b = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %0 = nn.mean %x axes [1] keep_dims : (!rows) -> !column
  %1 = nn.sub %x, %0 : (!rows, !column) -> !rows
  %2 = nn.mul %1, %1 : (!rows, !rows) -> !rows
  %3 = nn.mean %2 axes [1] keep_dims : (!rows) -> !column
  %4 = nn.add %3, %epsilon : (!column, !number) -> !column
  %5 = nn.sqrt %4 : (!column) -> !column
  %6 = nn.div %1, %5 : (!rows, !column) -> !rows
  %7 = nn.add %6, %b origin<"last"> : (!rows, tensor<4xf32>) -> !rows
  return %7 : !rows
}

!square = tensor<4x4xf32>

// Without its dimension, the mean of each row is taken from a column.
// CHECK-LABEL: @misaligned_mean
// CHECK-NOT:   nn.layer_norm
func.func @misaligned_mean(%x: !square) -> !square {
  %0 = nn.mean %x axes [1] : (!square) -> tensor<4xf32>
  %1 = nn.sub %x, %0 : (!square, tensor<4xf32>) -> !square
  %2 = nn.mul %1, %1 : (!square, !square) -> !square
  %3 = nn.mean %2 axes [1] keep_dims : (!square) -> tensor<4x1xf32>
  %4 = nn.sqrt %3 : (tensor<4x1xf32>) -> tensor<4x1xf32>
  %5 = nn.div %1, %4 : (!square, tensor<4x1xf32>) -> !square
  return %5 : !square
}

!scores = tensor<1x4x5x5xf32>

// CHECK-LABEL: @attention
// CHECK-NEXT:  nn.attention %arg0, %arg0, %arg0, %arg1 scale 5.{{0*}}e-01 nan_if_blind
// CHECK-NEXT:  return
func.func @attention(%x: !heads, %mask: tensor<1x1x5x5xf32>) -> !heads {
  %two = arith.constant dense<2.0> : !number
  %0 = nn.permute %x [0, 1, 3, 2] : (!heads) -> tensor<1x4x8x5xf32>
  %1 = nn.matmul %x, %0 : (!heads, tensor<1x4x8x5xf32>) -> !scores
  %2 = nn.div %1, %two : (!scores, !number) -> !scores
  %3 = nn.add %2, %mask : (!scores, tensor<1x1x5x5xf32>) -> !scores
  %4 = nn.amax %3 axes [3] : (!scores) -> tensor<1x4x5x1xf32>
  %5 = nn.sub %3, %4 : (!scores, tensor<1x4x5x1xf32>) -> !scores
  %6 = nn.exp %5 : (!scores) -> !scores
  %7 = nn.sum %6 axes [3] keep_dims : (!scores) -> tensor<1x4x5x1xf32>
  %8 = nn.div %6, %7 : (!scores, tensor<1x4x5x1xf32>) -> !scores
  %9 = nn.matmul %8, %x : (!scores, !heads) -> !heads
  return %9 : !heads
}

// CHECK-LABEL: @returns_its_weights
// CHECK-NOT:   nn.attention
func.func @returns_its_weights(%x: !heads, %k: tensor<1x4x8x5xf32>) -> (!heads, !scores) {
  %0 = nn.matmul %x, %k : (!heads, tensor<1x4x8x5xf32>) -> !scores
  %1 = nn.softmax %0 axis 3 : (!scores) -> !scores
  %2 = nn.matmul %1, %x : (!scores, !heads) -> !heads
  return %2, %1 : !heads, !scores
}

!image = tensor<1x2x6x6xf32>

// CHECK-LABEL: @crops
// CHECK:       nn.conv %arg0
// CHECK:       %[[PART:.*]] = nn.slice %arg0
// CHECK-NEXT:  nn.conv %[[PART]]
func.func @crops(%x: !image) -> (tensor<1x1x3x3xf32>, tensor<1x1x2x2xf32>) {
  %w = arith.constant dense<[[[[1.0]], [[2.0]]]]> : tensor<1x2x1x1xf32>
  %0 = nn.slice %x offsets [0, 0, 0, 0] strides [1, 1, 1, 1] : (!image) -> tensor<1x2x5x5xf32>
  %1 = nn.conv %0, %w strides [2, 2] dilations [1, 1] padding [0, 0] [0, 0]
      : (tensor<1x2x5x5xf32>, tensor<1x2x1x1xf32>) -> tensor<1x1x3x3xf32>
  %2 = nn.slice %x offsets [0, 0, 0, 0] strides [1, 1, 1, 1] : (!image) -> tensor<1x2x4x4xf32>
  %3 = nn.conv %2, %w strides [2, 2] dilations [1, 1] padding [0, 0] [0, 0]
      : (tensor<1x2x4x4xf32>, tensor<1x2x1x1xf32>) -> tensor<1x1x2x2xf32>
  return %1, %3 : tensor<1x1x3x3xf32>, tensor<1x1x2x2xf32>
}
