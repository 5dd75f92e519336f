// RUN: qopt-opt %s --xnn-partition --qopt-lower-to-plan --verify-roundtrip | FileCheck %s

// The numbers are checked in test/python/runtime/test_plans.py.

!t = tensor<4xf32>

// Each public function is an entry. Both branches copy into the buffer of the result.
// CHECK-LABEL: func.func @branch
// CHECK:         plan.if %{{.*}} : memref<i1> {
// CHECK:           plan.delegate
// CHECK:         } else {
// CHECK:           plan.kernel
func.func @branch(%x: !t, %flag: tensor<i8>) -> !t {
  %byte = tensor.extract %flag[] : tensor<i8>
  %condition = arith.trunci %byte : i8 to i1
  %y = scf.if %condition -> !t {
    %0 = nn.tanh %x : (!t) -> !t
    scf.yield %0 : !t
  } else {
    scf.yield %x : !t
  }
  return %y : !t
}

// CHECK-LABEL: func.func @loop
// CHECK:         plan.while %{{.*}} : memref<i1> {
// CHECK:         } do {
// CHECK:           plan.delegate
func.func @loop(%x: !t) -> !t {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.constant 3 : index
  %y = scf.for %i = %zero to %count step %one iter_args(%carried = %x) -> !t {
    %0 = nn.tanh %carried : (!t) -> !t
    scf.yield %0 : !t
  }
  return %y : !t
}
