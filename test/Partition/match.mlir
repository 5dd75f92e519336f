// RUN: qopt-opt %s --quant-prepare --xnn-match=scope=gemm | FileCheck %s --check-prefix=STATIC
// RUN: qopt-opt %s --quant-prepare=recipe=int8-dynamic --xnn-match | FileCheck %s --check-prefix=DYNAMIC
// RUN: qopt-opt %s --xnn-match | FileCheck %s --check-prefix=FLOAT
// RUN: qopt-opt %s --xnn-match=precisions=static | FileCheck %s --check-prefix=NARROWED
// RUN: qopt-opt %s --xnn-match --xnn-outline | FileCheck %s --check-prefix=OUTLINED \
// RUN:   --implicit-check-not=xnn.match

// G1, G5: the static pattern beats the float one, and takes the clamp and the quantize.
// STATIC:      xnn.match static -> tensor<1x3xi8> {
// STATIC-NEXT:   nn.linear
// STATIC-NEXT:   nn.relu
// STATIC-NEXT:   %[[Q:.*]] = quant_pattern.quantize
// STATIC-NEXT:   xnn.yield %[[Q]]
// STATIC-NOT:  xnn.match

// G7
// DYNAMIC:      xnn.match dynamic -> tensor<1x3xf32> {
// DYNAMIC-NEXT:   nn.linear
// DYNAMIC-NEXT:   nn.relu

// G6
// FLOAT:      %[[Y:.*]] = xnn.match fp32 -> tensor<1x3xf32> {
// FLOAT-NEXT:   nn.linear
// FLOAT-NEXT:   nn.relu
// FLOAT-NEXT:   xnn.yield
// FLOAT-NEXT: }
// FLOAT-NEXT: nn.exp %[[Y]]

// G2
// NARROWED-NOT: xnn.match
// NARROWED:     nn.linear
// NARROWED:     xnn.match fp32
// NARROWED-NEXT:  nn.relu

// OUTLINED:      %[[Y:.*]] = call @delegate_0(%arg0)
// OUTLINED-NEXT: nn.exp %[[Y]]
// OUTLINED:      func.func private @delegate_0
// OUTLINED:        nn.linear
// OUTLINED-NEXT:   nn.relu
!row = tensor<1x3xf32>
func.func @main(%x: tensor<1x2xf32>) -> !row {
  %w = arith.constant dense<1.0> : tensor<3x2xf32>
  %0 = nn.linear %x, %w : (tensor<1x2xf32>, tensor<3x2xf32>) -> !row
  %1 = nn.relu %0 : (!row) -> !row
  %2 = nn.exp %1 : (!row) -> !row
  return %2 : !row
}
