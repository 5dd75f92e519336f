// RUN: qopt-opt %s --split-input-file --convert-nn-to-linalg --convert-linalg-to-plan \
// RUN:   --verify-diagnostics | FileCheck %s

// Each pair of elementwise ops fuses into one kernel, and the two are the same.
// CHECK-LABEL: @main(%arg0: memref<2x64x512xf32>) -> memref<2x64x512xf32>
// CHECK:       plan.kernel @kernel_0(%arg0, %[[A:.*]] : {{.*}}) tasks %c128{{.*}} grain 16
// CHECK:       plan.observe "a" %[[A]]
// CHECK:       plan.delegate @delegate(%[[A]] : {{.*}}) -> (%[[B:.*]] : {{.*}})
// CHECK:       plan.kernel @kernel_0(%[[B]], %[[C:.*]] : {{.*}}) tasks %c128{{.*}} grain 16
// CHECK-NEXT:  return %[[C]]
// CHECK:       func.func private @kernel_0(%{{.*}}, %[[BEGIN:[^:]*]]: index, %[[END:.*]]: index)
// CHECK-NOT:   scf.for
// CHECK:       scf.for %{{.*}} = %[[BEGIN]] to %[[END]]
// CHECK:       arith.mulf
// CHECK-NEXT:  arith.maximumf
// CHECK-NOT:   @kernel_1
!t = tensor<2x64x512xf32>
func.func @main(%x: !t) -> !t {
  %0 = nn.mul %x, %x : (!t, !t) -> !t
  %1 = nn.relu %0 : (!t) -> !t
  quant_pattern.observe "a" %1 : !t
  %2 = call @delegate(%1) : (!t) -> !t
  %3 = nn.mul %2, %2 : (!t, !t) -> !t
  %4 = nn.relu %3 : (!t) -> !t
  return %4 : !t
}
func.func private @delegate(%x: !t) -> !t attributes {no_inline, xnn.delegate} {
  return %x : !t
}

// -----

// expected-error @below {{@main must take and return tensors of numbers with known sizes, but has 'f32'}}
func.func @main(%x: f32) {
  return
}

// -----

// A scalar passes between kernels in a buffer of its own.
// CHECK-LABEL: func.func @scalar
// CHECK:       plan.kernel @kernel_0(%[[SLOT:[^,]*]], %arg0
// CHECK:       plan.kernel @kernel_1(%[[SLOT]],
// CHECK-NEXT:  return
// CHECK:       memref.load
// CHECK:       math.exp
// CHECK:       memref.store
func.func @scalar(%x: tensor<f32>) -> tensor<f32> {
  %0 = tensor.extract %x[] : tensor<f32>
  %1 = math.exp %0 : f32
  %2 = tensor.from_elements %1 : tensor<f32>
  return %2 : tensor<f32>
}
