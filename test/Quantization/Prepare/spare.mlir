// RUN: qopt-opt %s --split-input-file --nn-name-layers --quant-configure --quant-fuse \
// RUN:   --quant-insert-qdq=spare --quant-inline-fused | FileCheck %s

// S6: an add between static layers is in int8, and the output is not rounded.
// CHECK:       quant_pattern.observer @input0 min_max
// CHECK-LABEL: @between_layers
// CHECK:         nn.add
// CHECK-NEXT:    quant_pattern.qparams
// CHECK-NEXT:    quant_pattern.quantize
// CHECK:         %[[Y:.*]] = nn.linear {{.*}} {quant_pattern.float_result}
// CHECK-NEXT:    return %[[Y]]
!t = tensor<2x2xf32>
func.func @between_layers(%x: !t) -> !t {
  %w = arith.constant dense<1.0> : !t
  %0 = nn.linear %x, %w : (!t, !t) -> !t
  %1 = nn.linear %0, %w : (!t, !t) -> !t
  %2 = nn.add %0, %1 : (!t, !t) -> !t
  %3 = nn.linear %2, %w : (!t, !t) -> !t
  return %3 : !t
}

// -----

// An input that enters a region of cheap ops keeps all of it in float.
// CHECK-LABEL: @mask
// CHECK:         %[[Y:.*]] = nn.linear {{.*}} {quant_pattern.float_result}
// CHECK-NEXT:    %[[TWICE:.*]] = nn.add %[[Y]], %[[Y]]
// CHECK-NEXT:    nn.add %[[TWICE]], %arg1
// CHECK-NEXT:    quant_pattern.qparams
!t = tensor<2x2xf32>
func.func @mask(%x: !t, %mask: !t) -> !t {
  %w = arith.constant dense<1.0> : !t
  %0 = nn.linear %x, %w : (!t, !t) -> !t
  %1 = nn.add %0, %0 : (!t, !t) -> !t
  %2 = nn.add %1, %mask : (!t, !t) -> !t
  %3 = nn.linear %2, %w : (!t, !t) -> !t
  return %3 : !t
}

// -----

// CHECK-LABEL: @activation
// CHECK:         %[[Y:.*]] = nn.linear {{.*}} {quant_pattern.float_result}
// CHECK-NEXT:    nn.silu %[[Y]]
// CHECK-NEXT:    quant_pattern.qparams
!t = tensor<2x2xf32>
func.func @activation(%x: !t) -> !t {
  %w = arith.constant dense<1.0> : !t
  %0 = nn.linear %x, %w : (!t, !t) -> !t
  %1 = nn.silu %0 : (!t) -> !t
  %2 = nn.linear %1, %w : (!t, !t) -> !t
  return %2 : !t
}
