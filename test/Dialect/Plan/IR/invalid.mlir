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

// -----

func.func @odd_chain(%x: memref<4xf32>) {
  // expected-error @below {{needs a chain of 0, 2, 4 or 6 for each output}}
  plan.gemm @layer(%x : memref<4xf32>) -> (%x : memref<4xf32>) chains [3]
  return
}

// -----

func.func @no_epilogue(%x: memref<4xf32>) {
  // expected-error @below {{the next step must be a kernel that takes it first}}
  plan.gemm @layer(%x : memref<4xf32>) -> (%x : memref<4xf32>) epilogue
  return
}
