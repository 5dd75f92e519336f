// RUN: qopt-opt %s --split-input-file --qopt-lower-to-plan | FileCheck %s

// A sum and the norm after it are one kernel, with a task for each row. The
// slice assumes a length that the symbols' ranges do not promise.
// CHECK-DAG:   #[[ROWS:.*]] = affine_map<()[s0, s1] -> (s0 * s1)>
// CHECK-DAG:   affine_set<{{.*}}-s1 + 16 >= 0
// CHECK-LABEL: func.func @main
// CHECK-NOT:   plan.kernel
// CHECK:       %[[TASKS:.*]] = nn.size #[[ROWS]]
// CHECK-NEXT:  plan.kernel {{.*}} tasks %[[TASKS]]
// CHECK-NEXT:  return
!x = tensor<?x?x256xf32, affine_map<()[s0, s1] -> (s0, s1, 256)>>
!part = tensor<?x256xf32, affine_map<()[s0, s1] -> (s1, 256)>>
module attributes {nn.symbols = [#nn.symbol<"batch", 1, 8, example 2>,
                                 #nn.symbol<"length", 1, 99, example 5>]} {
  func.func @main(%x: !x, %table: tensor<16x256xf32>) -> !x {
    %0 = nn.slice %table offsets [0, 0] strides [1, 1] : (tensor<16x256xf32>) -> !part
    %1 = nn.add %x, %0 : (!x, !part) -> !x
    %2 = nn.layer_norm %1 epsilon 1.0e-5 : (!x) -> !x
    return %2 : !x
  }
}

// -----

// State that is written in part is not copied.
// CHECK:       memref.global "private" @cache : memref<1x1x8x4xf32> = dense<0.0
// CHECK-LABEL: func.func @main
// CHECK-NOT:   memref.alloc
// CHECK:       plan.kernel @kernel_0(%arg0, %[[CACHE:[^ ]*]] :
// CHECK:       plan.attention %arg0, %[[CACHE]], %[[CACHE]]
// CHECK-NEXT:  return
!cache = tensor<1x1x8x4xf32>
!row = tensor<1x1x1x4xf32>
ml_program.global private mutable @cache(dense<0.0> : !cache) : !cache
func.func @main(%x: !row) -> !row {
  %old = ml_program.global_load @cache : !cache
  %new = tensor.insert_slice %x into %old[0, 0, 3, 0] [1, 1, 1, 4] [1, 1, 1, 1] : !row into !cache
  %y = nn.attention %x, %new, %new scale 0.5 : (!row, !cache, !cache) -> !row
  ml_program.global_store @cache = %new : !cache
  return %y : !row
}
