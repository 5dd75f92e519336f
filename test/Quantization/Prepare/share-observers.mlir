// RUN: qopt-opt %s --quant-configure --quant-fuse --quant-insert-qdq -o %t
// RUN: FileCheck %s --check-prefix=BEFORE < %t
// RUN: qopt-opt %t --quant-share-observers -o %t.shared
// RUN: FileCheck %s --implicit-check-not=quant_pattern.observer < %t.shared

// B4: sharing with oneself changes nothing.
// RUN: qopt-opt %t.shared --quant-share-observers | diff - %t.shared

// BEFORE: observer @left.out
// BEFORE: observer @right.out
// BEFORE: observer @cat.out
// BEFORE: observer @flat.out

// B4: one observer sees both inputs of the cat, and what moves on from it.
// Statistics still know each value by its own name.
// CHECK: quant_pattern.observer @input0
// CHECK: quant_pattern.observer @left.out
// CHECK: quant_pattern.observer @last.out
// CHECK: qparams @left.out :
// CHECK: qparams @left.out for "right.out"
// CHECK: qparams @left.out for "cat.out"
// CHECK: qparams @left.out for "flat.out"
// CHECK: qparams @last.out :
!half = tensor<1x2xf32>
func.func @main(%x: !half) -> tensor<4xf32> {
  %0 = nn.tanh %x origin<"left"> : (!half) -> !half
  %1 = nn.sigmoid %x origin<"right"> : (!half) -> !half
  %2 = nn.cat %1, %0 axis 1 origin<"cat"> : (!half, !half) -> tensor<1x4xf32>
  %3 = nn.reshape %2 origin<"flat"> : (tensor<1x4xf32>) -> tensor<4xf32>
  %4 = nn.elu %3 alpha 1.0 origin<"last"> : (tensor<4xf32>) -> tensor<4xf32>
  return %4 : tensor<4xf32>
}
