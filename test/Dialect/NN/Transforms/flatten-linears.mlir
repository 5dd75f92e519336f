// RUN: qopt-opt %s --nn-flatten-linears | FileCheck %s

// CHECK:      %[[X:.*]] = nn.reshape %arg0 {{.*}} -> tensor<6x4xf32>
// CHECK-NEXT: %[[Y:.*]] = nn.linear %[[X]]
// CHECK-NEXT: nn.reshape %[[Y]] {{.*}} -> tensor<2x1x1x1x1x3x5xf32>
func.func @main(%x: tensor<2x1x1x1x1x3x4xf32>) -> tensor<2x1x1x1x1x3x5xf32> {
  %w = arith.constant dense<1.0> : tensor<5x4xf32>
  %0 = nn.linear %x, %w : (tensor<2x1x1x1x1x3x4xf32>, tensor<5x4xf32>) -> tensor<2x1x1x1x1x3x5xf32>
  return %0 : tensor<2x1x1x1x1x3x5xf32>
}
