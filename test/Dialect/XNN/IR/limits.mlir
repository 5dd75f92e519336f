// RUN: qopt-opt %s --split-input-file --verify-diagnostics
// G12: the limits of weights that are not in i8, and of ops beyond convolutional
// networks'. invalid.mlir has the others.

func.func @dynamic_with_a_float_filter(%x: tensor<1x2xf32>) {
  %w = xnn.constant dense<1.0> : tensor<1x2xf32> -> tensor<1x2xf32>
  // expected-error @below {{XNNPACK needs i8 weights, scaled by output channel}}
  %0 = xnn.fully_connected %x, %w dynamic : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x1xf32>
  return
}

// -----

!w = tensor<1x32x!quant.uniform<i8<-8:7>:f32:{0:1, 1:16}, {{0.5, 0.5}}>>
func.func @small_groups(%x: tensor<1x32xf32>) {
  %w = xnn.constant dense<1> : tensor<1x32xi8> -> !w
  // expected-error @below {{XNNPACK needs groups of a multiple of 32, not 16}}
  %0 = xnn.fully_connected %x, %w dynamic : (tensor<1x32xf32>, !w) -> tensor<1x1xf32>
  return
}

// -----

!w = tensor<1x64x!quant.uniform<i8:f32:{0:1, 1:32}, {{0.5, 0.5}}>>
func.func @groups_of_bytes(%x: tensor<1x64xf32>) {
  %w = xnn.constant dense<1> : tensor<1x64xi8> -> !w
  // expected-error @below {{XNNPACK takes weights in groups only in 4 bits}}
  %0 = xnn.fully_connected %x, %w dynamic : (tensor<1x64xf32>, !w) -> tensor<1x1xf32>
  return
}

// -----

!w = tensor<1x64x!quant.uniform<i8<-8:7>:f32:{0:1, 1:32}, {{0.1, 0.5}}>>
func.func @fine_scales(%x: tensor<1x64xf32>) {
  %w = xnn.constant dense<1> : tensor<1x64xi8> -> !w
  // expected-error @below {{XNNPACK needs the scales of groups in bfloat16}}
  %0 = xnn.fully_connected %x, %w dynamic : (tensor<1x64xf32>, !w) -> tensor<1x1xf32>
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
!w = tensor<1x64x!quant.uniform<i8<-8:7>:f32:{0:1, 1:32}, {{0.5, 0.5}}>>
func.func @static_groups(%x: tensor<1x64x!q>) {
  %w = xnn.constant dense<1> : tensor<1x64xi8> -> !w
  // expected-error @below {{XNNPACK takes weights in groups only with dynamic activations}}
  %0 = xnn.fully_connected %x, %w : (tensor<1x64x!q>, !w) -> tensor<1x1x!q>
  return
}

// -----

!t = tensor<1x1x1x1xf32>
func.func @extended(%x: !t) {
  %w = xnn.constant dense<1.0> : !t -> !t
  // expected-error @below {{XNNPACK needs an output padding below the stride}}
  %0 = xnn.deconvolution %x, %w strides [1, 1] dilations [1, 1] padding [0, 0] [0, -1] : (!t, !t) -> tensor<1x1x2x1xf32>
  return
}

// -----

!t = tensor<2x2x!quant.uniform<i8:f32, 0.5>>
func.func @product(%x: !t) {
  // expected-error @below {{XNNPACK has no batched matrix product in int8}}
  %0 = xnn.batch_matrix_multiply %x, %x : (!t, !t) -> !t
  return
}

// -----

!t = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func @softmax(%x: !t) {
  // expected-error @below {{XNNPACK has no softmax in int8}}
  %0 = xnn.softmax %x : (!t) -> !t
  return
}

// -----

!t = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func @flat_slope(%x: !t) {
  // expected-error @below {{slope x input scale / result scale is 1.00e-03, outside XNNPACK's [2^-8, 2^7)}}
  %0 = xnn.unary leaky_relu %x alpha 0.001 : (!t) -> !t
  return
}

// -----

func.func @requantize(%x: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // It would wrap around at some ratios, so values change scales through floats.
  // expected-error @below {{one side must be float and the other quantized}}
  %0 = xnn.convert %x : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 1.0>>
  return
}

// -----

!t = tensor<1xf32>
func.func @six_parts(%x: !t) {
  // expected-error @below {{XNNPACK joins 2 to 5 tensors}}
  %0 = xnn.concatenate %x, %x, %x, %x, %x, %x axis 0 : (!t, !t, !t, !t, !t, !t) -> tensor<6xf32>
  return
}

// -----

!a = !quant.uniform<i8:f32, 0.5>
!b = !quant.uniform<i8:f32, 0.25>
func.func @unlike_parts(%x: tensor<1x!a>, %y: tensor<1x!b>) {
  // expected-error @below {{XNNPACK needs equal parameters for input and result}}
  %0 = xnn.concatenate %x, %y axis 0 : (tensor<1x!a>, tensor<1x!b>) -> tensor<2x!a>
  return
}

// -----

func.func @rescaling_pad(%x: tensor<1x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{XNNPACK needs equal parameters for input and result}}
  %0 = xnn.pad %x [1] [0] value 0.0 : (tensor<1x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 1.0>>
  return
}

// -----

func.func @rescaling_slice(%x: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{XNNPACK needs equal parameters for input and result}}
  %0 = xnn.slice %x offsets [1] : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x!quant.uniform<i8:f32, 1.0>>
  return
}

// -----

!a = tensor<1x1x1x1x!quant.uniform<i8:f32, 0.5>>
!b = tensor<1x2x2x1x!quant.uniform<i8:f32, 1.0>>
func.func @rescaling_resize(%x: !a) {
  // expected-error @below {{XNNPACK needs equal parameters for input and result}}
  %0 = xnn.resize_bilinear %x : (!a) -> !b
  return
}
