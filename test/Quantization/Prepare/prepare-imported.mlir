// RUN: qopt-opt %s --split-input-file --quant-prepare --remarks-filter=quant-prepare 2> %t \
// RUN:   | FileCheck %s --implicit-check-not=observer
// RUN: FileCheck %s --check-prefix=WHY < %t

// A layer gets the casts that a reshape keeps from it, and nothing is observed.
// CHECK-LABEL: @reshaped
// CHECK:       %[[FLAT:.*]] = nn.reshape
// CHECK:       %[[Q:.*]] = quant_pattern.quantize %[[FLAT]]
// CHECK-NEXT:  %[[X:.*]] = quant_pattern.dequantize %[[Q]]
// CHECK-NEXT:  nn.tanh %[[X]]
// WHY: Quantized {{.*}}Kind=tanh, {{.*}}Rule=imported
// WHY: Float {{.*}}Kind=sigmoid, {{.*}}the quantized model has it in float
func.func @reshaped(%i: tensor<2x2xi8>) -> tensor<4xf32> {
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<3> : tensor<i32>
  %0 = quant_pattern.dequantize %i, %s, %z storage<i8> : tensor<2x2xi8>, tensor<f32> -> tensor<2x2xf32>
  %1 = nn.reshape %0 : (tensor<2x2xf32>) -> tensor<4xf32>
  %2 = nn.tanh %1 : (tensor<4xf32>) -> tensor<4xf32>
  %3 = quant_pattern.quantize %2, %s, %z storage<i8> : tensor<4xf32>, tensor<f32> -> tensor<4xi8>
  %4 = quant_pattern.dequantize %3, %s, %z storage<i8> : tensor<4xi8>, tensor<f32> -> tensor<4xf32>
  %5 = nn.sigmoid %4 : (tensor<4xf32>) -> tensor<4xf32>
  return %5 : tensor<4xf32>
}

// -----

// Nor is a model quantized again whose casts could not be raised.
// CHECK-LABEL: @wide
// CHECK-NEXT:  quant.dcast
// CHECK-NEXT:  nn.tanh
// CHECK-NEXT:  return
func.func @wide(%q: tensor<4x!quant.uniform<i16:f32, 0.5>>) -> tensor<4xf32> {
  %0 = quant.dcast %q : tensor<4x!quant.uniform<i16:f32, 0.5>> to tensor<4xf32>
  %1 = nn.tanh %0 : (tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}
