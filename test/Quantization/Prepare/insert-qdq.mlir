// RUN: qopt-opt %s --quant-configure --quant-insert-qdq | FileCheck %s
// RUN: qopt-opt %s --quant-configure=recipe=int8-dynamic --quant-insert-qdq \
// RUN:   | FileCheck %s --check-prefix=DYNAMIC
// RUN: qopt-opt %s --quant-configure --quant-insert-qdq --quant-inline-fused \
// RUN:   | FileCheck %s --check-prefix=INLINED --implicit-check-not=quant_pattern.fused

// The pass reads the groups that it is given. No backend fuses a tanh, and yet
// nothing is rounded before it.
// CHECK:      %[[S:.*]], %[[Z:.*]] = quant_pattern.qparams @input0
// CHECK-NEXT: %[[Q:.*]] = quant_pattern.quantize %arg0, %[[S]], %[[Z]] storage<i8>
// CHECK-NEXT: %[[X:.*]] = quant_pattern.dequantize %[[Q]], %[[S]], %[[Z]]
// CHECK:      quant_pattern.qparams @fc.weight : tensor<3x1xf32>
// CHECK-NEXT: quant_pattern.quantize {{.*}} storage<i8, -127:127>
// CHECK-NEXT: %[[W:.*]] = quant_pattern.dequantize
// CHECK-NEXT: %[[Y:.*]] = quant_pattern.fused pattern "linear"
// CHECK-NEXT:   nn.linear %[[X]], %[[W]]
// CHECK-NEXT:   nn.tanh
// CHECK:      quant_pattern.qparams @fc.out for "act.out"
// CHECK-NEXT: quant_pattern.quantize %[[Y]]
// CHECK-NEXT: %[[ROUNDED:.*]] = quant_pattern.dequantize

// A group without a pattern stays in float.
// CHECK-NEXT: %[[LAST:.*]] = quant_pattern.fused ->
// CHECK-NEXT:   nn.sigmoid %[[ROUNDED]]
// CHECK-NEXT:   quant_pattern.yield
// CHECK-NEXT: }
// CHECK-NEXT: return %[[LAST]]

// DYNAMIC:     quant_pattern.choose_qparams %arg0
// DYNAMIC:     nn.linear
// DYNAMIC-NOT: quant_pattern.quantize

// INLINED:      nn.linear
// INLINED-NEXT: nn.tanh
// INLINED-NEXT: quant_pattern.qparams
!row = tensor<1x3xf32>
func.func @main(%x: tensor<1x2xf32>) -> !row {
  %w = arith.constant dense<1.0> : tensor<3x2xf32>
  %y = quant_pattern.fused pattern "linear" -> !row {
    %0 = nn.linear %x, %w origin<"fc"> : (tensor<1x2xf32>, tensor<3x2xf32>) -> !row
    %1 = nn.tanh %0 origin<"act"> : (!row) -> !row
    quant_pattern.yield %1 : !row
  }
  %z = quant_pattern.fused -> !row {
    %0 = nn.sigmoid %y origin<"gate"> : (!row) -> !row
    quant_pattern.yield %0 : !row
  }
  return %z : !row
}
