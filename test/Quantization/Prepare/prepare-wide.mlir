// RUN: qopt-opt %s --quant-prepare | FileCheck %s

// To fold the number into the layer, it would be repeated for 2^36 channels.
// CHECK-LABEL: func.func @main
// CHECK:       nn.linear
// CHECK:       nn.mul
!weight = tensor<68719476736x1xf32>
!row = tensor<1x68719476736xf32>
func.func @main(%x: tensor<1x1xf32>, %weight: !weight) -> !row {
  %half = arith.constant dense<0.5> : tensor<f32>
  %0 = nn.linear %x, %weight origin<"layer"> : (tensor<1x1xf32>, !weight) -> !row
  %1 = nn.mul %0, %half origin<"scale"> : (!row, tensor<f32>) -> !row
  return %1 : !row
}
