// RUN: qopt-opt %s --quant-prepare=recipe=int8-dynamic --xnn-partition --quant-convert \
// RUN:   | FileCheck %s
// RUN: qopt-opt %s --qopt-lower-to-reference | FileCheck %s --check-prefix=PAIR
// RUN: not qopt-opt %s --qopt-lower-to-plan 2>&1 | FileCheck %s --check-prefix=RUNS

!t = tensor<2x2xf32>
!wide = tensor<2x2x!quant.uniform<i16:f32, 0.5>>

// To fold the pair would drop its rounding.
// CHECK-LABEL: @main
// CHECK:       quant.qcast
// CHECK:       quant.dcast
// PAIR:        quant.qcast
// PAIR:        quant.dcast
// RUNS:        error: cannot run a quant.qcast to {{.*}}i16
func.func @main(%x: !t) -> !t {
  %q = quant.qcast %x : !t to !wide
  %y = quant.dcast %q : !wide to !t
  return %y : !t
}

// A function in here could not call a delegate outside.
// CHECK-LABEL: gpu.module @device
// CHECK-NOT:   call
// CHECK:       linalg.matmul
gpu.module @device {
  func.func @helper(%x: !t, %y: !t) -> !t {
    %w = arith.constant dense<[[0.5, 1.0], [-2.0, 0.25]]> : !t
    %0 = linalg.matmul ins(%x, %w : !t, !t) outs(%y : !t) -> !t
    return %0 : !t
  }
}
