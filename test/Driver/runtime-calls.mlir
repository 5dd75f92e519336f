// REQUIRES: runtime
// RUN: qopt-opt %s --xnn-partition --qopt-lower-to-runtime-calls=threads=3 \
// RUN:   | FileCheck %s --implicit-check-not=nn.

// CHECK-LABEL:   func.func @main
// CHECK:         call @qoptPushBytes
// CHECK-COUNT-2: call @qoptPushFloats
// CHECK:         %[[THREADS:.*]] = arith.constant 3 : index
// CHECK:         %[[DONE:.*]] = call @qoptCallDelegate({{.*}}, %[[THREADS]])
// CHECK:         cf.assert %[[DONE]]
// CHECK:         linalg.generic
// CHECK:         memref.global "private" constant @delegate_0_plan
// CHECK:         memref.global "private" constant @delegate_0_weights
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = nn.tanh %x : (tensor<4xf32>) -> tensor<4xf32>
  %z = nn.rsqrt %y : (tensor<4xf32>) -> tensor<4xf32>
  return %z : tensor<4xf32>
}
