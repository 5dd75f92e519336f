// RUN: qopt-opt %s --split-input-file --xnn-partition --xnn-inline-slow-delegates | FileCheck %s
// RUN: qopt-opt %s --split-input-file --xnn-partition --qopt-lower-to-plan \
// RUN:   | FileCheck %s --check-prefix=PLAN

// XNNPACK would transpose both tensors for one layer.
// CHECK:       plan.inlined_layers = ["conv", "relu"]
// CHECK-NOT:   func.func private
// CHECK-LABEL: func.func @lone_conv
// CHECK:       nn.conv
// PLAN-LABEL:  func.func @lone_conv
// PLAN:        plan.conv %arg0, {{.*}} strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1] groups 1
// PLAN-NOT:    plan.delegate
!image = tensor<1x8x32x32xf32>
func.func @lone_conv(%x: !image) -> !image {
  %w = arith.constant dense<0.5> : tensor<8x8x3x3xf32>
  %0 = nn.conv %x, %w strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1]
      : (!image, tensor<8x8x3x3xf32>) -> !image loc("conv")
  %1 = nn.relu %0 : (!image) -> !image loc("relu")
  return %1 : !image
}

// -----

// Between two convs, the channels stay last.
// CHECK-LABEL: func.func @two_convs
// CHECK-NEXT:  call @
// PLAN-LABEL:  func.func @two_convs
// PLAN-NOT:    plan.conv
!image = tensor<1x8x32x32xf32>
func.func @two_convs(%x: !image) -> !image {
  %w = arith.constant dense<0.5> : tensor<8x8x3x3xf32>
  %0 = nn.conv %x, %w strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1]
      : (!image, tensor<8x8x3x3xf32>) -> !image
  %1 = nn.conv %0, %w strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1]
      : (!image, tensor<8x8x3x3xf32>) -> !image
  return %1 : !image
}

// -----

// A group norm's last pass also scales the channels.
// CHECK-LABEL: func.func @group_norm
// CHECK-NOT:   call @
// PLAN-LABEL:  func.func @group_norm
// PLAN-COUNT-2: plan.kernel
// PLAN-NOT:    plan.
// PLAN:        return
!image = tensor<1x8x32x32xf32>
!rows = tensor<1x2x4096xf32>
func.func @group_norm(%x: !image, %scale: tensor<8x1x1xf32>) -> !image {
  %0 = nn.reshape %x : (!image) -> !rows
  %1 = nn.layer_norm %0 epsilon 1.0e-5 : (!rows) -> !rows
  %2 = nn.reshape %1 : (!rows) -> !image
  %3 = nn.mul %2, %scale : (!image, tensor<8x1x1xf32>) -> !image
  return %3 : !image
}
