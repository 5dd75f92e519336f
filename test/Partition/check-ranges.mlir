// RUN: qopt-opt %s --xnn-partition --xnn-check-ranges --split-input-file | FileCheck %s

!t = tensor<2x2xf32>

// A layer makes finite results of finite inputs, so the second needs no check.
// CHECK-LABEL: func.func @two_layers
// CHECK:       nn.check_range "first" %arg0 min -1.2676506E+30 max 1.2676506E+30
// CHECK-NOT:   nn.check_range
func.func @two_layers(%x: !t) -> !t {
  %w = arith.constant dense<[[0.5, 1.0], [-2.0, 0.25]]> : !t
  %0 = nn.linear %x, %w : (!t, !t) -> !t loc("first")
  %1 = nn.linear %0, %w : (!t, !t) -> !t loc("second")
  return %1 : !t
}

// -----

!t = tensor<2x2xf32>

// XNNPACK's sum passes NaN on.
// CHECK-LABEL: func.func @no_need
// CHECK-NOT:   nn.check_range
func.func @no_need(%x: !t, %y: !t) -> !t {
  %0 = nn.add %x, %y : (!t, !t) -> !t
  return %0 : !t
}

// -----

!t = tensor<2x2xf32>

// The quotient leaves its delegate to be checked. A relu takes infinity.
// CHECK-LABEL: func.func @within
// CHECK:       %[[R:.*]]:2 = call
// CHECK:       nn.check_range "act" %[[R]]#1 min 0xFF800000 max 0x7F800000
// CHECK:       return %[[R]]#0
func.func @within(%x: !t, %y: !t) -> !t {
  %0 = nn.div %x, %y : (!t, !t) -> !t
  %1 = nn.relu %0 : (!t) -> !t loc("act")
  return %1 : !t
}
