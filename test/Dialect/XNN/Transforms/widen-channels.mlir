// RUN: qopt-opt %s --xnn-widen-channels | FileCheck %s

!weight = !quant.uniform<i8:f32:0, {1.0}>

// One zero goes before the taps, since the padding is now a whole pair of pixels.
// CHECK-LABEL: @strided
// CHECK: %[[W:.*]] = xnn.constant dense<{{\[\[\[\[}}0, 101], [102, 103]]]]>
// CHECK: %[[X:.*]] = xnn.reshape %arg0 : {{.*}} -> tensor<1x1x4x2xf32>
// CHECK: xnn.convolution %[[X]], %[[W]] strides [1, 1] dilations [1, 1] padding [0, 1] [0, 0]
func.func @strided(%x: tensor<1x1x8x1xf32>) -> tensor<1x1x4x1xf32> {
  %w = xnn.constant dense<[[[[101], [102], [103]]]]> : tensor<1x1x3x1xi8> -> tensor<1x1x3x1x!weight>
  %y = xnn.convolution %x, %w strides [1, 2] dilations [1, 1] padding [0, 1] [0, 1] dynamic
      : (tensor<1x1x8x1xf32>, tensor<1x1x3x1x!weight>) -> tensor<1x1x4x1xf32>
  return %y : tensor<1x1x4x1xf32>
}

// Pairs of these weights add up in 16 bits, which the zero would spoil.
// CHECK-LABEL: @in_chains
// CHECK-NOT: xnn.reshape
func.func @in_chains(%x: tensor<1x1x8x1xf32>) -> tensor<1x1x4x1xf32> {
  %w = xnn.constant dense<[[[[1], [2], [3]]]]> : tensor<1x1x3x1xi8> -> tensor<1x1x3x1x!weight>
  %y = xnn.convolution %x, %w strides [1, 2] dilations [1, 1] padding [0, 1] [0, 1] dynamic
      : (tensor<1x1x8x1xf32>, tensor<1x1x3x1x!weight>) -> tensor<1x1x4x1xf32>
  return %y : tensor<1x1x4x1xf32>
}

// CHECK-LABEL: @no_gain
// CHECK-NOT: xnn.reshape
func.func @no_gain(%x: tensor<1x1x8x8xf32>, %odd: tensor<1x1x7x1xf32>) -> (tensor<1x1x4x1xf32>, tensor<1x1x4x1xf32>) {
  %full = xnn.constant dense<100> : tensor<1x1x3x8xi8> -> tensor<1x1x3x8x!weight>
  %0 = xnn.convolution %x, %full strides [1, 2] dilations [1, 1] padding [0, 1] [0, 1] dynamic
      : (tensor<1x1x8x8xf32>, tensor<1x1x3x8x!weight>) -> tensor<1x1x4x1xf32>
  %thin = xnn.constant dense<100> : tensor<1x1x3x1xi8> -> tensor<1x1x3x1x!weight>
  %1 = xnn.convolution %odd, %thin strides [1, 2] dilations [1, 1] padding [0, 1] [0, 1] dynamic
      : (tensor<1x1x7x1xf32>, tensor<1x1x3x1x!weight>) -> tensor<1x1x4x1xf32>
  return %0, %1 : tensor<1x1x4x1xf32>, tensor<1x1x4x1xf32>
}
