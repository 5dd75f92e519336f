// RUN: qopt-opt %s --nn-name-layers | FileCheck %s
// RUN: qopt-opt %s --nn-name-layers --nn-name-locations --mlir-print-debuginfo \
// RUN:   --mlir-print-local-scope | FileCheck %s --check-prefix=LOCATED

// CHECK: origin<"act"
// CHECK: origin<"act@1"
// CHECK: origin<"tanh"
// LOCATED: nn.relu {{.*}} loc("act@1"
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32> loc("act")
  %1 = nn.relu %0 : (tensor<4xf32>) -> tensor<4xf32> loc("act")
  %2 = nn.tanh %1 : (tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}
