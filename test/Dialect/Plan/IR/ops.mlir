// RUN: qopt-opt %s --verify-roundtrip | qopt-opt | FileCheck %s

func.func private @delegate(%x: tensor<4xf32>) -> tensor<4xf32> attributes {no_inline, xnn.delegate} {
  return %x : tensor<4xf32>
}

func.func private @kernel(%x: memref<4xf32>, %begin: index, %end: index) {
  return
}

// CHECK-LABEL: @main
func.func @main(%x: memref<4xf32>, %y: memref<4xf32>, %n: index) {
  // CHECK: plan.delegate @delegate(%arg0 : memref<4xf32>) -> (%arg1 : memref<4xf32>)
  plan.delegate @delegate(%x : memref<4xf32>) -> (%y : memref<4xf32>)
  // CHECK: plan.kernel @kernel(%arg1 : memref<4xf32>) tasks %arg2 grain 4
  plan.kernel @kernel(%y : memref<4xf32>) tasks %n grain 4
  // CHECK: plan.observe "y" %arg1 : memref<4xf32>
  plan.observe "y" %y : memref<4xf32>
  return
}
