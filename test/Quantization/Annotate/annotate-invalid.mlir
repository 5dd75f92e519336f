// RUN: qopt-opt %s --split-input-file --quant-annotate --verify-diagnostics

quant_pattern.observer @x min_max storage<i8>
func.func @unbound(%x: tensor<2xf32>) -> tensor<2xi8> {
  %s, %z = quant_pattern.qparams @x : tensor<f32>
  // expected-error @below {{observer 'x' is not bound; run --quant-convert first}}
  %q = quant_pattern.quantize %x, %s, %z storage<i8> : tensor<2xf32>, tensor<f32> -> tensor<2xi8>
  return %q : tensor<2xi8>
}

// -----

func.func @elided() -> tensor<2xf32> {
  // expected-error @below {{the data of resource '__elided__' is missing}}
  %w = arith.constant dense_resource<__elided__> : tensor<2xi8>
  %s = arith.constant dense<1.0> : tensor<f32>
  %z = arith.constant dense<0> : tensor<i32>
  %y = quant_pattern.dequantize %w, %s, %z storage<i8> : tensor<2xi8>, tensor<f32> -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @no_scale(%x: tensor<2xf32>) -> tensor<2xi8> {
  %s = arith.constant dense<0.0> : tensor<f32>
  %z = arith.constant dense<0> : tensor<i32>
  // expected-error @below {{is not a positive, normal number}}
  %q = quant_pattern.quantize %x, %s, %z storage<i8> : tensor<2xf32>, tensor<f32> -> tensor<2xi8>
  return %q : tensor<2xi8>
}

// -----

// expected-error @below {{per_channel needs an axis}}
#e = #quant_pattern.encoding<per_channel, storage = <i8>, scale = dense<1.0> : tensor<2xf32>, zero_point = dense<0> : tensor<2xi32>>

// -----

// expected-error @below {{expected a scale in f32 and a zero point in i32, of one shape}}
#e = #quant_pattern.encoding<per_tensor, storage = <i8>, scale = dense<1.0> : tensor<f32>>

// -----

// expected-error @below {{each zero point must be within the storage's range}}
#e = #quant_pattern.encoding<per_tensor, storage = <u8>, scale = dense<1.0> : tensor<f32>, zero_point = dense<-1> : tensor<i32>>

// -----

#e = #quant_pattern.encoding<per_channel, storage = <i8>, scale = dense<1.0> : tensor<2xf32>, zero_point = dense<0> : tensor<2xi32>, axis = 1>
// expected-error @below {{does not fit 'tensor<2x3xf32>'}}
func.func private @misfit(tensor<2x3xf32> {quant_pattern.encodings = [#e]})

// -----

// expected-error @below {{must list an encoding or 'unit' for each of 1 values}}
%0 = arith.constant {quant_pattern.encodings = [unit, unit]} dense<1.0> : tensor<f32>

// -----

#r = #quant_pattern.requantize<dynamic, result = 1, user = "a", operand = 0, to = <dynamic, storage = <i8>>>
// expected-error @below {{names result 1, which does not exist}}
%0 = arith.constant {quant_pattern.requantize = [#r]} dense<1.0> : tensor<f32>
