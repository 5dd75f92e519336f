// RUN: qopt-opt %s --convert-nn-to-tosa --remarks-filter=convert-nn-to-tosa 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=WHY < %t

!t = tensor<1x2x4x4xf32>

// The transposes between the layers cancel.
// CHECK-LABEL: @main
// CHECK:       tosa.transpose %arg0
// CHECK-NOT:   tosa.transpose
// CHECK:       tosa.conv2d
// CHECK-NOT:   tosa.transpose
// CHECK:       tosa.clamp
// CHECK-NOT:   tosa.transpose
// CHECK:       tosa.conv2d
// CHECK-NEXT:  tosa.add
// CHECK-NEXT:  tosa.transpose
// CHECK-NEXT:  nn.cumsum
// WHY:         NotLowered {{.*}}Op=nn.cumsum
func.func @main(%x: !t) -> !t {
  %w = arith.constant dense<[[[[0.5]], [[-1.0]]], [[[2.0]], [[0.25]]]]> : tensor<2x2x1x1xf32>
  %0 = nn.conv %x, %w strides [1, 1] dilations [1, 1] padding [0, 0] [0, 0]
      : (!t, tensor<2x2x1x1xf32>) -> !t
  %1 = nn.relu %0 : (!t) -> !t
  %2 = nn.conv %1, %w strides [1, 1] dilations [1, 1] padding [0, 0] [0, 0]
      : (!t, tensor<2x2x1x1xf32>) -> !t
  %3 = nn.add %2, %1 : (!t, !t) -> !t
  %4 = nn.cumsum %3 axis 1 : (!t) -> !t
  return %4 : !t
}
