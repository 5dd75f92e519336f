// RUN: qopt-opt %s --split-input-file --convert-nn-to-xnn --verify-diagnostics | FileCheck %s

// The filter gets its channels last and a scale for each of them, and the bias
// is in units of 0.5 x 0.25. Saturation does the ReLU6's lower bound.
// CHECK-LABEL: @static
// CHECK:       quant.scast %arg0 : tensor<1x2x3xi8> to tensor<1x2x3x!quant.uniform<i8:f32, 5.000000e-01:-128>>
// CHECK:       xnn.constant dense<{{\[\[\[\[}}1, 3], [2, 4]]]]> : tensor<1x1x2x2xi8> -> {{.*}}i8:f32:0, {2.500000e-01}>>
// CHECK:       xnn.constant dense<24> : tensor<1xi32>
// CHECK:       xnn.transpose %{{.*}} [0, 2, 1]
// CHECK:       xnn.convolution %{{.*}} strides [1, 1] dilations [1, 1] padding [0, 1] [0, 0] max 6.000000e+00 :
// CHECK:       xnn.transpose %{{.*}} [0, 2, 1]
// CHECK-NEXT:  quant.scast {{.*}} to tensor<1x1x3xi8>
func.func private @static(%q: tensor<1x2x3xi8>) -> tensor<1x1x3xi8> attributes {no_inline, xnn.delegate} {
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<-128> : tensor<i32>
  %ws = arith.constant dense<0.25> : tensor<f32>
  %wz = arith.constant dense<0> : tensor<i32>
  %wq = arith.constant dense<[[[1, 2], [3, 4]]]> : tensor<1x2x2xi8>
  %b = arith.constant dense<3.0> : tensor<1xf32>
  %x = quant_pattern.dequantize %q, %s, %z storage<i8> : tensor<1x2x3xi8>, tensor<f32> -> tensor<1x2x3xf32>
  %w = quant_pattern.dequantize %wq, %ws, %wz storage<i8> : tensor<1x2x2xi8>, tensor<f32> -> tensor<1x2x2xf32>
  %0 = nn.conv %x, %w, %b strides [1] dilations [1] padding [1] [0]
      : (tensor<1x2x3xf32>, tensor<1x2x2xf32>, tensor<1xf32>) -> tensor<1x1x3xf32>
  %1 = nn.hardtanh %0 min 0.0 max 6.0 : (tensor<1x1x3xf32>) -> tensor<1x1x3xf32>
  %2 = quant_pattern.quantize %1, %s, %z storage<i8> : tensor<1x1x3xf32>, tensor<f32> -> tensor<1x1x3xi8>
  return %2 : tensor<1x1x3xi8>
}

// -----

// G6: in float, the relu is folded in. A quantized weight is widened.
// CHECK-LABEL: @float
// CHECK-NEXT:  %[[W:.*]] = xnn.constant dense<{{\[\[}}1.000000e+00, 1.500000e+00]]>
// CHECK-NEXT:  %[[Y:.*]] = xnn.fully_connected %arg0, %[[W]] min 0.000000e+00 :
// CHECK-NEXT:  return %[[Y]]
func.func private @float(%x: tensor<2xf32>) -> tensor<1xf32> attributes {no_inline, xnn.delegate} {
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<1> : tensor<i32>
  %wq = arith.constant dense<[[3, 4]]> : tensor<1x2xi8>
  %w = quant_pattern.dequantize %wq, %s, %z storage<i8> : tensor<1x2xi8>, tensor<f32> -> tensor<1x2xf32>
  %0 = nn.linear %x, %w : (tensor<2xf32>, tensor<1x2xf32>) -> tensor<1xf32>
  %1 = nn.relu %0 : (tensor<1xf32>) -> tensor<1xf32>
  return %1 : tensor<1xf32>
}

// -----

quant_pattern.observer @x min_max storage<i8>
func.func private @unbound(%x: tensor<4xf32>) -> tensor<4xi8> attributes {no_inline, xnn.delegate} {
  %s, %z = quant_pattern.qparams @x : tensor<f32>
  // expected-error @below {{observer 'x' is not bound; run --quant-convert first}}
  %q = quant_pattern.quantize %x, %s, %z storage<i8> : tensor<4xf32>, tensor<f32> -> tensor<4xi8>
  return %q : tensor<4xi8>
}

// -----

func.func private @foreign(%x: tensor<4xf32>) -> tensor<4xf32> attributes {no_inline, xnn.delegate} {
  // expected-error @below {{cannot lower 'math.exp' to XNNPACK}}
  %0 = math.exp %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
