// RUN: qopt-opt %s --verify-roundtrip | qopt-opt | FileCheck %s
// RUN: qopt-opt %s --canonicalize --cse | FileCheck %s

// CHECK: quant_pattern.observer @conv.out histogram storage<u8>
quant_pattern.observer @conv.out histogram storage<u8>
// CHECK: quant_pattern.observer @"conv@1.weight" min_max storage<i8, -127:127> symmetric
quant_pattern.observer @"conv@1.weight" min_max storage<i8, -127:127> symmetric

// The pair survives canonicalization.
// CHECK-LABEL: @static
func.func @static(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // CHECK: quant_pattern.qparams @conv.out : tensor<f32>
  %s, %z = quant_pattern.qparams @conv.out : tensor<f32>
  // CHECK: quant_pattern.quantize %{{.*}} storage<u8> : tensor<4x8xf32>, tensor<f32> -> tensor<4x8xi8>
  %q = quant_pattern.quantize %x, %s, %z storage<u8> : tensor<4x8xf32>, tensor<f32> -> tensor<4x8xi8>
  // CHECK: quant_pattern.dequantize %{{.*}} storage<u8> : tensor<4x8xi8>, tensor<f32> -> tensor<4x8xf32>
  %y = quant_pattern.dequantize %q, %s, %z storage<u8> : tensor<4x8xi8>, tensor<f32> -> tensor<4x8xf32>
  // CHECK: quant_pattern.observe "y" %{{.*}} : tensor<4x8xf32>
  quant_pattern.observe "y" %y : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @per_token_and_group
func.func @per_token_and_group(%x: tensor<?x8xf32>) -> tensor<?x8xi8> {
  // CHECK: quant_pattern.choose_qparams %{{.*}} storage<i8> symmetric : tensor<?x8xf32> -> tensor<?x2xf32>
  %s, %z = quant_pattern.choose_qparams %x storage<i8> symmetric : tensor<?x8xf32> -> tensor<?x2xf32>
  %q = quant_pattern.quantize %x, %s, %z storage<i8> : tensor<?x8xf32>, tensor<?x2xf32> -> tensor<?x8xi8>
  return %q : tensor<?x8xi8>
}
