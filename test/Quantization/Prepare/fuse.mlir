// RUN: qopt-opt %s --split-input-file --nn-name-layers --quant-configure --quant-fuse | FileCheck %s
// RUN: qopt-opt %s --split-input-file --nn-name-layers --quant-configure=backend=executorch \
// RUN:   --quant-fuse | FileCheck %s --check-prefix=EXECUTORCH

// M3, M5: the fusion beats its ops, and the batch norm goes into a new weight.
// CHECK-LABEL: @conv_norm_relu
// CHECK-DAG:     %[[OLD:.*]] = arith.constant dense<3.0{{.*}}> : tensor<1x1x1x1xf32>
// CHECK-DAG:     %[[NEW:.*]] = arith.constant dense<1.5{{.*}}> : tensor<1x1x1x1xf32>
// CHECK:         %[[Y:.*]] = quant_pattern.fused pattern "conv"
// CHECK-NEXT:      %[[CONV:.*]] = nn.conv %arg0, %[[NEW]],
// CHECK-NEXT:      %[[RELU:.*]] = nn.relu %[[CONV]]
// CHECK-NEXT:      quant_pattern.yield %[[RELU]]
// CHECK-NEXT:    }
// CHECK-NEXT:    return %[[Y]], %[[OLD]]

// Fusions belong to the backend.
// EXECUTORCH-LABEL: @conv_norm_relu
// EXECUTORCH:         nn.conv
// EXECUTORCH-NEXT:    quant_pattern.yield
// EXECUTORCH:         nn.batch_norm
// EXECUTORCH-NEXT:    quant_pattern.yield
!image = tensor<1x1x2x2xf32>
!weight = tensor<1x1x1x1xf32>
func.func @conv_norm_relu(%x: !image) -> (!image, !weight) {
  %w = arith.constant dense<3.0> : !weight
  %zero = arith.constant dense<0.0> : tensor<1xf32>
  %one = arith.constant dense<1.0> : tensor<1xf32>
  %four = arith.constant dense<4.0> : tensor<1xf32>
  %0 = nn.conv %x, %w strides [1, 1] dilations [1, 1] padding [0, 0] [0, 0] : (!image, !weight) -> !image
  %1 = nn.batch_norm %0, %zero, %four, %one, %zero epsilon 0.0
      : (!image, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> !image
  %2 = nn.relu %1 : (!image) -> !image
  return %2, %w : !image, !weight
}

// -----

// M4: a result of the function is a second use.
// CHECK-LABEL: @second_use
// CHECK-NEXT:    %[[SUM:.*]] = quant_pattern.fused pattern "{{.*}}add
// CHECK-NEXT:      nn.add
// CHECK-NEXT:      quant_pattern.yield
// CHECK:         quant_pattern.fused pattern "{{.*}}relu
// CHECK-NEXT:      nn.relu %[[SUM]]
func.func @second_use(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = nn.add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = nn.relu %0 : (tensor<4xf32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// -----

// CHECK-LABEL: @no_pattern
// CHECK-NEXT:    quant_pattern.fused -> tensor<4xf32> {
// CHECK-NEXT:      nn.softmax
func.func @no_pattern(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = nn.softmax %x axis 0 : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
