// RUN: qopt-opt %s --verify-roundtrip | qopt-opt | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5:-3>
!filter = !quant.uniform<i8:f32:0, {0.1, 0.2}>

// CHECK-LABEL: @quantized
// CHECK-SAME: attributes {no_inline, xnn.delegate}
func.func private @quantized(%x: tensor<1x4x4x2xf32>) attributes {no_inline, xnn.delegate} {
  // CHECK: xnn.constant dense<1> : tensor<2x3x3x1xi8> -> tensor<2x3x3x1x!quant.uniform<i8:f32:0,
  %w = xnn.constant dense<1> : tensor<2x3x3x1xi8> -> tensor<2x3x3x1x!filter>
  %b = xnn.constant dense<7> : tensor<2xi32> -> tensor<2xi32>
  // CHECK: xnn.convert
  %0 = xnn.convert %x : (tensor<1x4x4x2xf32>) -> tensor<1x4x4x2x!q>
  // CHECK: xnn.convolution %{{.*}} strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1] groups 2 min 0.000000e+00 max 6.000000e+00 :
  %1 = xnn.convolution %0, %w, %b strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1] groups 2 min 0.0 max 6.0
      : (tensor<1x4x4x2x!q>, tensor<2x3x3x1x!filter>, tensor<2xi32>) -> tensor<1x4x4x2x!q>
  // CHECK: xnn.max_pooling %{{.*}} kernel [2, 2] strides [2, 2] dilations [1, 1] padding [0, 0] [0, 0] :
  %2 = xnn.max_pooling %1 kernel [2, 2] strides [2, 2] dilations [1, 1] padding [0, 0] [0, 0]
      : (tensor<1x4x4x2x!q>) -> tensor<1x2x2x2x!q>
  // CHECK: xnn.mean %{{.*}} axes [1, 2] :
  %3 = xnn.mean %2 axes [1, 2] : (tensor<1x2x2x2x!q>) -> tensor<1x1x1x2x!q>
  // CHECK: xnn.add %{{.*}} min 1.000000e+00 :
  %4 = xnn.add %2, %3 min 1.0 : (tensor<1x2x2x2x!q>, tensor<1x1x1x2x!q>) -> tensor<1x2x2x2x!q>
  return
}

// CHECK-LABEL: @float
func.func @float(%x: tensor<1x2x2x3xf32>) {
  %w = xnn.constant dense<1.0> : tensor<4x3xf32> -> tensor<4x3xf32>
  // CHECK: xnn.average_pooling %{{.*}} kernel [2, 2] strides [1, 1] padding [0, 0] [0, 0] :
  %0 = xnn.average_pooling %x kernel [2, 2] strides [1, 1] padding [0, 0] [0, 0]
      : (tensor<1x2x2x3xf32>) -> tensor<1x1x1x3xf32>
  // CHECK: xnn.reshape
  %1 = xnn.reshape %0 : (tensor<1x1x1x3xf32>) -> tensor<1x3xf32>
  // CHECK: xnn.fully_connected
  %2 = xnn.fully_connected %1, %w : (tensor<1x3xf32>, tensor<4x3xf32>) -> tensor<1x4xf32>
  // CHECK: xnn.transpose %{{.*}} [1, 0] :
  %3 = xnn.transpose %2 [1, 0] : (tensor<1x4xf32>) -> tensor<4x1xf32>
  // CHECK: xnn.subtract
  %4 = xnn.subtract %2, %3 : (tensor<1x4xf32>, tensor<4x1xf32>) -> tensor<4x4xf32>
  // CHECK: xnn.multiply
  %5 = xnn.multiply %4, %4 : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK: xnn.clamp %{{.*}} max 1.000000e+00 :
  %6 = xnn.clamp %5 max 1.0 : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}
