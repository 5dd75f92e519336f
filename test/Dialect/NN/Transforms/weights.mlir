// RUN: qopt-opt %s --nn-simplify | FileCheck %s

// CHECK-LABEL: @stack
// CHECK-COUNT-2: nn.{{mm|linear}}
// CHECK:         nn.cat
// CHECK-NOT:     nn.matmul
func.func @stack(%x: tensor<2x5x32xf32>) -> tensor<2x5x64xf32> {
  %w = arith.constant dense<0.5> : tensor<2x32x64xf32>
  %y = nn.matmul %x, %w : (tensor<2x5x32xf32>, tensor<2x32x64xf32>) -> tensor<2x5x64xf32>
  return %y : tensor<2x5x64xf32>
}

// CHECK-LABEL: @on_the_left
// CHECK:      nn.permute %arg0
// CHECK:      nn.{{mm|linear}}
// CHECK-NEXT: nn.permute
func.func @on_the_left(%x: tensor<2x32x5xf32>) -> tensor<2x64x5xf32> {
  %w = arith.constant dense<0.5> : tensor<64x32xf32>
  %y = nn.matmul %w, %x : (tensor<64x32xf32>, tensor<2x32x5xf32>) -> tensor<2x64x5xf32>
  return %y : tensor<2x64x5xf32>
}

// CHECK-LABEL: @no_weights
// CHECK: nn.matmul %arg0, %{{.*}} exact
// CHECK: nn.matmul %{{.*}}, %arg1
func.func @no_weights(%x: tensor<5x32xf32>, %points: tensor<2x3x5xf32>) -> (tensor<5x64xf32>, tensor<2x3x5xf32>) {
  %basis = arith.constant dense<0.5> : tensor<32x64xf32>
  %0 = nn.matmul %x, %basis exact : (tensor<5x32xf32>, tensor<32x64xf32>) -> tensor<5x64xf32>
  %turn = arith.constant dense<0.5> : tensor<3x3xf32>
  %1 = nn.matmul %turn, %points : (tensor<3x3xf32>, tensor<2x3x5xf32>) -> tensor<2x3x5xf32>
  return %0, %1 : tensor<5x64xf32>, tensor<2x3x5xf32>
}
