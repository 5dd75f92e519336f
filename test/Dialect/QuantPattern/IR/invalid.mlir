// RUN: qopt-opt %s --split-input-file --verify-diagnostics

func.func @scale_rank(%x: tensor<4x6xf32>, %s: tensor<4xf32>, %z: tensor<4xi32>) {
  // expected-error @below {{scale must have rank 0 or split the shape [4, 6] into equal blocks, but has shape [4]}}
  %0 = quant_pattern.quantize %x, %s, %z storage<i8> : tensor<4x6xf32>, tensor<4xf32> -> tensor<4x6xi8>
  return
}

// -----

func.func @uneven_blocks(%x: tensor<4x6xf32>, %s: tensor<4x4xf32>, %z: tensor<4x4xi32>) {
  // expected-error @below {{into equal blocks, but has shape [4, 4]}}
  %0 = quant_pattern.quantize %x, %s, %z storage<i8> : tensor<4x6xf32>, tensor<4x4xf32> -> tensor<4x6xi8>
  return
}

// -----

func.func @result_shape(%x: tensor<4x6xf32>, %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error @below {{all of {input, result} have same shape}}
  %0 = quant_pattern.quantize %x, %s, %z storage<i8> : tensor<4x6xf32>, tensor<f32> -> tensor<6x4xi8>
  return
}

// -----

func.func @result_type(%x: tensor<4x6xf32>, %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error @below {{must be ranked tensor of 8-bit signless integer or 16-bit float}}
  %0 = quant_pattern.quantize %x, %s, %z storage<i8> : tensor<4x6xf32>, tensor<f32> -> tensor<4x6xi16>
  return
}

// -----

func.func @range(%x: tensor<4x6xf32>, %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error @below {{the range must hold 3 or more values of u8, but is -1:255}}
  %0 = quant_pattern.quantize %x, %s, %z storage<u8, -1:255> : tensor<4x6xf32>, tensor<f32> -> tensor<4x6xi8>
  return
}

// -----

func.func @choose_blocks(%x: tensor<4x6xf32>) {
  // expected-error @below {{into equal blocks, but has shape [3, 1]}}
  %s, %z = quant_pattern.choose_qparams %x storage<i8> : tensor<4x6xf32> -> tensor<3x1xf32>
  return
}

// -----

func.func @no_observer() {
  // expected-error @below {{@no_observer is no observer}}
  %s, %z = quant_pattern.qparams @no_observer : tensor<f32>
  return
}

// -----

// expected-note @below {{the observer is here}}
quant_pattern.observer @x min_max storage<u8>
func.func @other_storage(%x: tensor<4xf32>) {
  %s, %z = quant_pattern.qparams @x : tensor<f32>
  // expected-error @below {{must have the storage of its observer, #quant_pattern.storage<u8>}}
  %0 = quant_pattern.quantize %x, %s, %z storage<i8> : tensor<4xf32>, tensor<f32> -> tensor<4xi8>
  return
}

// -----

// expected-error @below {{"quant_pattern.model" must be a string}}
module attributes {quant_pattern.model = 1} {}

// -----

// expected-error @below {{percentile takes one number above 50 and up to 100}}
quant_pattern.observer @x percentile storage<i8>

// -----

func.func @bytes_as_halves(%x: tensor<4xi8>, %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error @below {{this storage needs a tensor of 'f16'}}
  %0 = quant_pattern.dequantize %x, %s, %z storage<f16> : tensor<4xi8>, tensor<f32> -> tensor<4xf32>
  return
}

// -----

func.func @observe_axis(%x: tensor<2x4xf32>) {
  // expected-error @below {{axis must be a static dimension}}
  quant_pattern.observe "x" %x axis 2 : tensor<2x4xf32>
  return
}
