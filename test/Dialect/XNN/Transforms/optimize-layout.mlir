// RUN: qopt-opt %s --split-input-file --xnn-partition --convert-nn-to-xnn --xnn-optimize-layout \
// RUN:   | FileCheck %s --implicit-check-not=xnn.transpose

// One transpose at each edge: the skip connection reuses the first, and the
// constant is reordered while compiling.
// CHECK-LABEL: func.func private @delegate_0
// CHECK:       %[[X:.*]] = xnn.transpose %arg0 [0, 2, 3, 1]
// CHECK:       xnn.max_pooling %[[X]]
// CHECK:       xnn.add %{{.*}}, %[[X]]
// CHECK:       %[[C:.*]] = xnn.constant {{.*}} -> tensor<1x1x1x2xf32>
// CHECK:       xnn.multiply %{{.*}}, %[[C]]
// CHECK:       xnn.max_pooling
// CHECK:       xnn.transpose %{{.*}} [0, 3, 1, 2]
!image = tensor<1x2x4x5xf32>
func.func @residual(%x: !image) -> !image {
  %c = arith.constant dense<[[[2.0]], [[3.0]]]> : tensor<2x1x1xf32>
  %0 = nn.max_pool %x kernel [3, 3] strides [1, 1] dilations [1, 1] padding [1, 1] : (!image) -> !image
  %1 = nn.add %0, %x : (!image, !image) -> !image
  %2 = nn.mul %1, %c : (!image, tensor<2x1x1xf32>) -> !image
  %3 = nn.max_pool %2 kernel [3, 3] strides [1, 1] dilations [1, 1] padding [1, 1] : (!image) -> !image
  return %3 : !image
}

// -----

// After a global pool, the way back is a reshape. What is only observed keeps
// its channels last.
// CHECK-LABEL: @head
// CHECK:       quant_pattern.observe "pooled" %{{.*}} : tensor<1x4x2xf32>
// CHECK:       xnn.transpose %arg0 [0, 2, 1]
// CHECK:       xnn.mean %{{.*}} axes [1]
// CHECK:       xnn.reshape {{.*}} -> tensor<1x2xf32>
func.func @head(%x: tensor<1x2x8xf32>) -> tensor<1x2xf32> {
  %0 = nn.max_pool %x kernel [2] strides [2] dilations [1] padding [0] : (tensor<1x2x8xf32>) -> tensor<1x2x4xf32>
  quant_pattern.observe "pooled" %0 : tensor<1x2x4xf32>
  %1 = nn.mean %0 axes [2] : (tensor<1x2x4xf32>) -> tensor<1x2xf32>
  return %1 : tensor<1x2xf32>
}

// -----

// No transpose is left around the ops between two windowed ones, and an input
// that reaches those by two paths is still transposed once.
// CHECK-LABEL: @between
// CHECK-LABEL: func.func private @delegate_0
// CHECK:       xnn.transpose %arg0 [0, 2, 3, 1]
// CHECK:       xnn.concatenate {{.*}} axis 3
// CHECK:       xnn.pad %{{.*}} [0, 0, 1, 0] [0, 0, 0, 0]
// CHECK:       xnn.slice %{{.*}} offsets [0, 0, 1, 2]
// CHECK:       xnn.softmax
// CHECK:       xnn.max_pooling
// CHECK:       xnn.transpose %{{.*}} [0, 3, 1, 2]
!image = tensor<1x2x4x5xf32>
func.func @between(%x: !image) -> !image {
  %0 = nn.max_pool %x kernel [3, 3] strides [1, 1] dilations [1, 1] padding [1, 1] : (!image) -> !image
  %1 = nn.silu %x : (!image) -> !image
  %2 = nn.max_pool %1 kernel [3, 3] strides [1, 1] dilations [1, 1] padding [1, 1] : (!image) -> !image
  %3 = nn.cat %0, %2 axis 1 : (!image, !image) -> tensor<1x4x4x5xf32>
  %4 = nn.pad %3 [0, 0, 0, 1] [0, 0, 0, 0] value 0.0 : (tensor<1x4x4x5xf32>) -> tensor<1x4x4x6xf32>
  %5 = nn.slice %4 offsets [0, 2, 0, 1] strides [1, 1, 1, 1] : (tensor<1x4x4x6xf32>) -> !image
  %6 = nn.softmax %5 axis 1 : (!image) -> !image
  %7 = nn.max_pool %6 kernel [3, 3] strides [1, 1] dilations [1, 1] padding [1, 1] : (!image) -> !image
  return %7 : !image
}

// -----

// CHECK-LABEL: func.func private @delegate_0
// CHECK:       xnn.batch_matrix_multiply %arg0, %arg0 transposed
func.func @gram(%x: tensor<2x4x5xf32>) -> tensor<2x4x4xf32> {
  %0 = nn.permute %x [0, 2, 1] : (tensor<2x4x5xf32>) -> tensor<2x5x4xf32>
  %1 = nn.matmul %x, %0 : (tensor<2x4x5xf32>, tensor<2x5x4xf32>) -> tensor<2x4x4xf32>
  return %1 : tensor<2x4x4xf32>
}
