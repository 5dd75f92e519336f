// RUN: qopt-opt %s --xnn-split-phases | FileCheck %s

// The even pixels take taps 3 and 1, and the odd ones 4 and 2. A row needs no transpose.
// CHECK-LABEL: @row
// CHECK-DAG: %[[W:.*]] = xnn.constant dense<{{\[\[\[\[}}3], [1]]], {{\[\[\[}}4], [2]]]]> {{.*}}:0, {5.000000e-01,5.000000e-01}>>
// CHECK-DAG: %[[B:.*]] = xnn.constant dense<7.0{{.*}}> : tensor<2xf32>
// CHECK: %[[Y:.*]] = xnn.convolution %arg0, %[[W]], %[[B]] strides [1, 1] dilations [1, 1] padding [0, 1] [0, 1] dynamic
// CHECK-NEXT: %[[R:.*]] = xnn.reshape %[[Y]] : (tensor<1x1x6x2xf32>) -> tensor<1x1x12x1xf32>
// CHECK-NEXT: xnn.slice %[[R]] offsets [0, 0, 1, 0]
!weight = !quant.uniform<i8:f32:0, {0.5}>
func.func @row(%x: tensor<1x1x5x1xf32>) -> tensor<1x1x10x1xf32> {
  %w = xnn.constant dense<[[[[1], [2], [3], [4]]]]> : tensor<1x1x4x1xi8> -> tensor<1x1x4x1x!weight>
  %b = xnn.constant dense<7.0> : tensor<1xf32> -> tensor<1xf32>
  %y = xnn.deconvolution %x, %w, %b strides [1, 2] dilations [1, 1] padding [0, 1] [0, 1] dynamic
      : (tensor<1x1x5x1xf32>, tensor<1x1x4x1x!weight>, tensor<1xf32>) -> tensor<1x1x10x1xf32>
  return %y : tensor<1x1x10x1xf32>
}

// CHECK-LABEL: @image
// CHECK: xnn.convolution {{.*}} tensor<20x1x1x3xf32>) -> tensor<1x4x6x20xf32>
// CHECK: xnn.transpose %{{.*}} [0, 1, 3, 2, 4] : (tensor<1x4x6x2x10xf32>)
// CHECK-NOT: xnn.slice
func.func @image(%x: tensor<1x4x6x3xf32>) -> tensor<1x8x12x5xf32> {
  %w = xnn.constant dense<1.0> : tensor<5x2x2x3xf32> -> tensor<5x2x2x3xf32>
  %y = xnn.deconvolution %x, %w strides [2, 2] dilations [1, 1] padding [0, 0] [0, 0]
      : (tensor<1x4x6x3xf32>, tensor<5x2x2x3xf32>) -> tensor<1x8x12x5xf32>
  return %y : tensor<1x8x12x5xf32>
}

// CHECK-LABEL: @unequal_phases
// CHECK: xnn.deconvolution
func.func @unequal_phases(%x: tensor<1x4x6x3xf32>) -> tensor<1x9x13x5xf32> {
  %w = xnn.constant dense<1.0> : tensor<5x3x3x3xf32> -> tensor<5x3x3x3xf32>
  %y = xnn.deconvolution %x, %w strides [2, 2] dilations [1, 1] padding [0, 0] [0, 0]
      : (tensor<1x4x6x3xf32>, tensor<5x3x3x3xf32>) -> tensor<1x9x13x5xf32>
  return %y : tensor<1x9x13x5xf32>
}
