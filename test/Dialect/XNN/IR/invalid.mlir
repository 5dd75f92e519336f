// RUN: qopt-opt %s --split-input-file --verify-diagnostics

func.func @rank(%x: tensor<2xf32>) {
  // expected-error @below {{rank 7 exceeds XNNPACK's 6}}
  %0 = xnn.reshape %x : (tensor<2xf32>) -> tensor<1x1x1x1x1x1x2xf32>
  return
}

// -----

func.func @dynamic(%x: tensor<?xf32>) {
  // expected-error @below {{shape [?] has sizes of unknown origin}}
  %0 = xnn.clamp %x : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @empty(%x: tensor<0xf32>) {
  // expected-error @below {{shape [0] is empty}}
  %0 = xnn.clamp %x : (tensor<0xf32>) -> tensor<0xf32>
  return
}

// -----

func.func @integers(%x: tensor<2xi32>) {
  // expected-error @below {{XNNPACK does not compute in i32}}
  %0 = xnn.clamp %x : (tensor<2xi32>) -> tensor<2xi32>
  return
}

// -----

!unsigned = !quant.uniform<u8:f32, 1.0>
func.func @unsigned(%x: tensor<2xf32>) {
  // expected-error @below {{XNNPACK needs activations in the full range of i8}}
  %0 = xnn.convert %x : (tensor<2xf32>) -> tensor<2x!unsigned>
  return
}

// -----

func.func @convert_of_floats(%x: tensor<2xf32>) {
  // expected-error @below {{one side must be float and the other quantized}}
  %0 = xnn.convert %x : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @clamp_to_nothing(%x: tensor<2xf32>) {
  // expected-error @below {{XNNPACK cannot clamp to [1.00, 1.00]}}
  %0 = xnn.clamp %x min 1.0 max 1.0 : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
!filter = !quant.uniform<i8:f32:0, {1.0}>
func.func @float_input(%x: tensor<2xf32>) {
  %y = xnn.constant dense<1> : tensor<1x2xi8> -> tensor<1x2x!filter>
  // expected-error @below {{XNNPACK cannot mix float and quantized values here}}
  %0 = xnn.fully_connected %x, %y : (tensor<2xf32>, tensor<1x2x!filter>) -> tensor<1x!one>
  return
}

// -----

func.func @varying_filter(%x: tensor<2xf32>, %y: tensor<1x2xf32>) {
  // expected-error @below {{XNNPACK needs a constant filter and bias}}
  %0 = xnn.fully_connected %x, %y dynamic : (tensor<2xf32>, tensor<1x2xf32>) -> tensor<1xf32>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
func.func @filter_per_tensor(%x: tensor<2x!one>) {
  %y = xnn.constant dense<1> : tensor<1x2xi8> -> tensor<1x2x!one>
  // expected-error @below {{XNNPACK needs i8 weights, scaled by output channel}}
  %0 = xnn.fully_connected %x, %y : (tensor<2x!one>, tensor<1x2x!one>) -> tensor<1x!one>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
!shifted = !quant.uniform<i8:f32:0, {1.0:3}>
func.func @filter_zero_point(%x: tensor<2x!one>) {
  %y = xnn.constant dense<1> : tensor<1x2xi8> -> tensor<1x2x!shifted>
  // expected-error @below {{XNNPACK needs symmetric weights, with zero point 0}}
  %0 = xnn.fully_connected %x, %y : (tensor<2x!one>, tensor<1x2x!shifted>) -> tensor<1x!one>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
!tiny = !quant.uniform<i8:f32, 1.0e-4>
!filter = !quant.uniform<i8:f32:0, {1.0}>
func.func @rescale_too_large(%x: tensor<2x!one>) {
  %y = xnn.constant dense<1> : tensor<1x2xi8> -> tensor<1x2x!filter>
  // expected-error @below {{input scale x weight scale / result scale is 1.00e+04, outside XNNPACK's [2^-32, 2^8)}}
  %0 = xnn.fully_connected %x, %y : (tensor<2x!one>, tensor<1x2x!filter>) -> tensor<1x!tiny>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
!huge = !quant.uniform<i8:f32, 1.0e+10>
!filter = !quant.uniform<i8:f32:0, {1.0}>
func.func @rescale_too_small(%x: tensor<2x!one>) {
  %y = xnn.constant dense<1> : tensor<1x2xi8> -> tensor<1x2x!filter>
  // expected-error @below {{input scale x weight scale / result scale is 1.00e-10, outside}}
  %0 = xnn.fully_connected %x, %y : (tensor<2x!one>, tensor<1x2x!filter>) -> tensor<1x!huge>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
!filter = !quant.uniform<i8:f32:0, {1.0}>
func.func @long_sum(%x: tensor<70000x!one>) {
  %y = xnn.constant dense<1> : tensor<1x70000xi8> -> tensor<1x70000x!filter>
  // expected-error @below {{a sum of 70000 products may overflow 32 bits}}
  %0 = xnn.fully_connected %x, %y : (tensor<70000x!one>, tensor<1x70000x!filter>) -> tensor<1x!one>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
!filter = !quant.uniform<i8:f32:0, {1.0}>
func.func @large_bias(%x: tensor<2x!one>) {
  %y = xnn.constant dense<1> : tensor<1x2xi8> -> tensor<1x2x!filter>
  %z = xnn.constant dense<2147483000> : tensor<1xi32> -> tensor<1xi32>
  // expected-error @below {{the bias does not fit 32 bits at these scales}}
  %0 = xnn.fully_connected %x, %y, %z : (tensor<2x!one>, tensor<1x2x!filter>, tensor<1xi32>) -> tensor<1x!one>
  return
}

// -----

func.func @convolution_groups(%x: tensor<1x1x1x4xf32>, %y: tensor<2x1x1x4xf32>) {
  // expected-error @below {{the channels of input and filter do not make 2 groups}}
  %0 = xnn.convolution %x, %y strides [1, 1] dilations [1, 1] padding [0, 0] [0, 0] groups 2 : (tensor<1x1x1x4xf32>, tensor<2x1x1x4xf32>) -> tensor<1x1x1x2xf32>
  return
}

// -----

func.func @convolution_rank(%x: tensor<1x4xf32>, %y: tensor<2x1x1x4xf32>) {
  // expected-error @below {{input must have shape [?, ?, ?, ?], but has [1, 4]}}
  %0 = xnn.convolution %x, %y strides [1, 1] dilations [1, 1] padding [0, 0] [0, 0] : (tensor<1x4xf32>, tensor<2x1x1x4xf32>) -> tensor<1x2xf32>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
!tiny = !quant.uniform<i8:f32, 1.0e-4>
func.func @add_scales(%x: tensor<2x!one>, %y: tensor<2x!tiny>) {
  // expected-error @below {{operand scale / result scale is 1.00e-04, outside XNNPACK's [2^-10, 2^8)}}
  %0 = xnn.add %x, %y : (tensor<2x!one>, tensor<2x!tiny>) -> tensor<2x!one>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
!tiny = !quant.uniform<i8:f32, 1.0e-4>
func.func @subtract_scales(%x: tensor<2x!one>, %y: tensor<2x!tiny>) {
  // expected-error @below {{operand scale / result scale is 1.00e+04, outside}}
  %0 = xnn.subtract %x, %y : (tensor<2x!one>, tensor<2x!tiny>) -> tensor<2x!tiny>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
!tiny = !quant.uniform<i8:f32, 1.0e-4>
func.func @multiply_scales(%x: tensor<2x!tiny>, %y: tensor<2x!tiny>) {
  // expected-error @below {{is 1.00e-08, outside XNNPACK's [2^-16, 2^8)}}
  %0 = xnn.multiply %x, %y : (tensor<2x!tiny>, tensor<2x!tiny>) -> tensor<2x!one>
  return
}

// -----

func.func @max_pooling_1x1(%x: tensor<1x4x4x1xf32>) {
  // expected-error @below {{XNNPACK has no max pool with a 1 x 1 kernel}}
  %0 = xnn.max_pooling %x kernel [1, 1] strides [1, 1] dilations [1, 1] padding [0, 0] [0, 0] : (tensor<1x4x4x1xf32>) -> tensor<1x4x4x1xf32>
  return
}

// -----

func.func @max_pooling_stride(%x: tensor<1x5x5x1xf32>) {
  // expected-error @below {{XNNPACK has no max pool with a stride, 3, above its kernel, 2}}
  %0 = xnn.max_pooling %x kernel [2, 2] strides [3, 3] dilations [1, 1] padding [0, 0] [0, 0] : (tensor<1x5x5x1xf32>) -> tensor<1x2x2x1xf32>
  return
}

// -----

func.func @max_pooling_dilated(%x: tensor<1x4x4x1xf32>) {
  // expected-error @below {{XNNPACK cannot pad a dilated max pool}}
  %0 = xnn.max_pooling %x kernel [2, 2] strides [1, 1] dilations [2, 2] padding [1, 1] [1, 1] : (tensor<1x4x4x1xf32>) -> tensor<1x4x4x1xf32>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
!half = !quant.uniform<i8:f32, 0.5>
func.func @max_pooling_rescales(%x: tensor<1x2x2x1x!one>) {
  // expected-error @below {{XNNPACK needs equal parameters for input and result}}
  %0 = xnn.max_pooling %x kernel [2, 2] strides [2, 2] dilations [1, 1] padding [0, 0] [0, 0] : (tensor<1x2x2x1x!one>) -> tensor<1x1x1x1x!half>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
func.func @average_pooling_int8(%x: tensor<1x2x2x1x!one>) {
  // expected-error @below {{XNNPACK has no average pool in int8}}
  %0 = xnn.average_pooling %x kernel [2, 2] strides [2, 2] padding [0, 0] [0, 0] : (tensor<1x2x2x1x!one>) -> tensor<1x1x1x1x!one>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
func.func @long_mean(%x: tensor<8388608x!one>) {
  // expected-error @below {{a sum of 8388608 elements may overflow 32 bits}}
  %0 = xnn.mean %x axes [0] : (tensor<8388608x!one>) -> tensor<1x!one>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
!half = !quant.uniform<i8:f32, 0.5>
func.func @transpose_rescales(%x: tensor<2x!one>) {
  // expected-error @below {{XNNPACK needs equal parameters for input and result}}
  %0 = xnn.transpose %x [0] : (tensor<2x!one>) -> tensor<2x!half>
  return
}

// -----

!one = !quant.uniform<i8:f32, 1.0>
func.func @constant_type() {
  // expected-error @below {{value must have type 'tensor<2xi8>', but has 'tensor<2xf32>'}}
  %0 = xnn.constant dense<1.0> : tensor<2xf32> -> tensor<2x!one>
  return
}

// -----

// expected-error @below {{is a unit attribute for private, no_inline functions of one block}}
func.func @public_delegate() attributes {xnn.delegate} {
  return
}

// -----

func.func @average_pooling_padded_twice(%x: tensor<1x1x3x1xf32>) {
  // expected-error @below {{XNNPACK cannot average a window that is padded both above and below}}
  %0 = xnn.average_pooling %x kernel [3, 3] strides [1, 1] padding [1, 0] [1, 0] : (tensor<1x1x3x1xf32>) -> tensor<1x1x1x1xf32>
  return
}

// -----

func.func @long_float_sum(%x: tensor<65537xf32>) {
  // expected-error @below {{XNNPACK loses precision in a float sum of 65537 elements}}
  %0 = xnn.sum %x axes [0] : (tensor<65537xf32>) -> tensor<1xf32>
  return
}
