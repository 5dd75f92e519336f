// RUN: qopt-opt %s --decompose-host-ops | FileCheck %s
// RUN: not qopt-opt %s --qopt-lower-to-plan 2>&1 | FileCheck %s --check-prefix=NAMED

!t = tensor<2x2xf32>

// CHECK-LABEL: @main
// CHECK:       nn.check_range {{.*}} message "the first must be positive"
// CHECK-NOT:   linalg.softmax
// CHECK:       math.exp
// CHECK:       tensor.gather
// NAMED:       error: cannot run tensor.gather
func.func @main(%x: !t, %i: tensor<3x2xi32>) -> tensor<3xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %first = tensor.extract %x[%c0, %c0] : !t
  %positive = arith.cmpf ogt, %first, %zero : f32
  cf.assert %positive, "the first must be positive"
  %0 = linalg.softmax dimension(1) ins(%x : !t) outs(%x : !t) -> !t
  %1 = tensor.gather %0[%i] gather_dims([0, 1]) : (!t, tensor<3x2xi32>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}
