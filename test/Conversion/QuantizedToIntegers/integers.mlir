// RUN: qopt-opt %s --qopt-lower-to-integer-linalg | mlir-opt | FileCheck %s --check-prefixes=LINALG,BOTH
// RUN: qopt-opt %s --qopt-lower-to-integer-tosa \
// RUN:   | mlir-opt --tosa-attach-target=profiles=pro_int,pro_fp --tosa-validate \
// RUN:   | FileCheck %s --check-prefixes=TOSA,BOTH
// RUN: qopt-opt %s --qopt-lower-to-integer-linalg=encodings=attributes | FileCheck %s --check-prefix=ATTRIBUTES
// RUN: qopt-opt %s --qopt-lower-to-integer-tosa=encodings=types | FileCheck %s --check-prefix=TYPES

!f = tensor<2x2xf32>
!b = tensor<2x2xi8>
!s = tensor<f32>

// The bias counts units of 0.5 * 0.25, and the relu is the clamp at the zero point.
// BOTH-LABEL: @linear
// LINALG:     dense<{{\[+}}8, -16{{\]+}}>
// LINALG:     linalg.quantized_matmul {acme.tile}
// LINALG:     arith.shrsi
// LINALG:     arith.maxsi %{{.*}}, %c3_i64
// TOSA:       tosa.matmul {{.*}} -> tensor<1x2x2xi32>
// TOSA:       dense<{{\[+}}8, -16{{\]+}}>
// TOSA:       tosa.rescale
// TOSA:       tosa.clamp {{.*}}max_val = 127 : i8, min_val = 3 : i8
// BOTH-NOT:   f32
// BOTH:       return
// ATTRIBUTES: arith.constant {qopt.encoding = !quant.uniform<i8:f32:1, {2.5{{0*}}e-01,2.5{{0*}}e-01}>}
// ATTRIBUTES: linalg.generic {{.*}}qopt.encoding = !quant.uniform<i8:f32, 5.{{0*}}e-01:3>}
// TYPES:      quant.scast %{{.*}} : tensor<2x2xi8> to tensor<2x2x!quant.uniform<i8:f32, 5.{{0*}}e-01:3>>
func.func @linear(%x: !b) -> !b {
  %w = arith.constant dense<[[5, -100], [20, 7]]> : !b
  %bias = arith.constant dense<[1.0, -2.0]> : tensor<2xf32>
  %half = arith.constant dense<0.5> : !s
  %quarter = arith.constant dense<0.25> : !s
  %zero = arith.constant dense<0> : tensor<i32>
  %three = arith.constant dense<3> : tensor<i32>
  %0 = quant_pattern.dequantize %x, %half, %three storage<i8> : !b, !s -> !f
  %1 = quant_pattern.dequantize %w, %quarter, %zero storage<i8> : !b, !s -> !f
  %2 = nn.linear %0, %1, %bias {acme.tile} : (!f, !f, tensor<2xf32>) -> !f
  %3 = nn.relu %2 : (!f) -> !f
  %4 = quant_pattern.quantize %3, %half, %three storage<i8> : !f, !s -> !b
  return %4 : !b
}

// BOTH-LABEL: @table
// LINALG:     tensor.extract %{{.*}} : tensor<256xi8>
// TOSA:       tosa.table
// BOTH-NOT:   f32
// BOTH:       return
func.func @table(%x: !b) -> !b {
  %half = arith.constant dense<0.5> : !s
  %zero = arith.constant dense<0> : tensor<i32>
  %0 = quant_pattern.dequantize %x, %half, %zero storage<i8> : !b, !s -> !f
  %1 = nn.gelu %0 : (!f) -> !f
  %2 = quant_pattern.quantize %1, %half, %zero storage<i8> : !f, !s -> !b
  return %2 : !b
}

// A layer with a float input has no integers to multiply.
// BOTH-LABEL: @weight_only
// LINALG:     arith.mulf
// TOSA:       tosa.matmul {{.*}} -> tensor<1x2x2xf32>
func.func @weight_only(%x: !f) -> !f {
  %w = arith.constant dense<[[5, -100], [20, 7]]> : !b
  %half = arith.constant dense<0.5> : !s
  %zero = arith.constant dense<0> : tensor<i32>
  %0 = quant_pattern.dequantize %w, %half, %zero storage<i8> : !b, !s -> !f
  %1 = nn.linear %x, %0 : (!f, !f) -> !f
  return %1 : !f
}
