// RUN: qopt-opt %s --split-input-file --verify-diagnostics

func.func @no_delegate() {
  // expected-error @below {{@no_delegate is no delegate}}
  plan.delegate @no_delegate() -> ()
  return
}

// -----

func.func @no_kernel(%n: index) {
  // expected-error @below {{@no_kernel must be a function of type '(index, index) -> ()'}}
  plan.kernel @no_kernel() tasks %n grain 1
  return
}

// -----

func.func @strided(%x: memref<4xf32, strided<[2]>>) {
  // expected-error @below {{must be contiguous f32 memref}}
  plan.observe "x" %x : memref<4xf32, strided<[2]>>
  return
}
