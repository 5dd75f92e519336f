// RUN: qopt-opt %s --split-input-file --raise-to-nn --remarks-filter=raise-to-nn 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=WHY < %t
// test_forms.py also runs each module, and compares it with stock MLIR.

// An assertion makes two symbols one, and a guard against negative sizes is no op.
// CHECK:       nn.symbols = [#nn.symbol<"input0.dim0", 0, 2147483647, example 1>]
// CHECK-LABEL: @main
// CHECK-NOT:   {{cf\.|linalg\.|tensor\.}}
// CHECK:       nn.linear %arg0
// CHECK-NEXT:  nn.add %{{.*}}, %arg1
// CHECK-NEXT:  return
!t = tensor<?x2xf32>
func.func @main(%x: !t, %y: !t) -> !t {
  %w = arith.constant dense<[[0.5, 1.0], [-2.0, 0.25]]> : tensor<2x2xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : !t
  %n = tensor.dim %y, %c0 : !t
  %negative = arith.cmpi slt, %m, %c0 : index
  %rows = arith.select %negative, %c1, %m : index
  %same = arith.cmpi eq, %rows, %n : index
  cf.assert %same, "mismatched size"
  %e = tensor.empty(%rows) : !t
  %z = linalg.fill ins(%zero : f32) outs(%e : !t) -> !t
  %0 = linalg.matmul ins(%x, %w : !t, tensor<2x2xf32>) outs(%z : !t) -> !t
  %1 = linalg.add ins(%0, %y : !t, !t) outs(%e : !t) -> !t
  return %1 : !t
}

// -----

// A size that is divided out of a product is the other factor.
// CHECK-LABEL: module
// CHECK-NOT:   from_data
// CHECK:       nn.reshape %arg0 {{.*}} -> tensor<?x?x2x2xf32, #{{.*}}>
func.func @main(%x: tensor<?x?x4xf32>) -> tensor<?x?x2x2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %b = tensor.dim %x, %c0 : tensor<?x?x4xf32>
  %l = tensor.dim %x, %c1 : tensor<?x?x4xf32>
  %row = arith.muli %l, %c4 : index
  %all = arith.muli %row, %b : index
  %batch = arith.divsi %all, %row : index
  %shape = tensor.from_elements %batch, %l, %c2, %c2 : tensor<4xindex>
  %0 = tensor.reshape %x(%shape) : (tensor<?x?x4xf32>, tensor<4xindex>) -> tensor<?x?x2x2xf32>
  return %0 : tensor<?x?x2x2xf32>
}

// -----

// A minimum that must equal the size bounds that size.
// CHECK-LABEL: module attributes {nn.symbols = [#nn.symbol<"input0.dim0", 0, 5, example 5>]}
// CHECK:       nn.slice
// CHECK-NEXT:  nn.add
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %table = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf32>
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %m = arith.minsi %n, %c5 : index
  %0 = tensor.extract_slice %table[0] [%m] [1] : tensor<5xf32> to tensor<?xf32>
  %1 = arith.addf %x, %0 : tensor<?xf32>
  return %1 : tensor<?xf32>
}

// -----

// Any other minimum is known only in a run.
// CHECK-LABEL: module
// CHECK:       nn.set_size 1
// CHECK:       nn.slice %arg0
// CHECK-NEXT:  nn.tanh
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %m = arith.minsi %n, %c2 : index
  %0 = tensor.extract_slice %x[0] [%m] [1] : tensor<?xf32> to tensor<?xf32>
  %1 = math.tanh %0 : tensor<?xf32>
  return %1 : tensor<?xf32>
}

// -----

// A loop keeps its sizes, and an op that is not raised its plain types.
// CHECK-LABEL: module
// CHECK:       scf.for {{.*}} -> (tensor<?x2xf32, #{{.*}}>)
// CHECK:         nn.linear
// CHECK:         math.atan %{{.*}} : tensor<?x2xf32>
// WHY: Op=math.atan, {{.*}}nn has nothing like it
!t = tensor<?x2xf32>
func.func @main(%x: !t) -> !t {
  %w = arith.constant dense<[[0.5, 1.0], [-2.0, 0.25]]> : tensor<2x2xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %x) -> !t {
    %0 = linalg.matmul ins(%h, %w : !t, tensor<2x2xf32>) outs(%x : !t) -> !t
    %1 = math.atan %0 : !t
    scf.yield %1 : !t
  }
  return %y : !t
}

// -----

// TOSA's ops get their sizes from their operands'.
// CHECK-LABEL: module
// CHECK-NOT:   tosa.
// CHECK:       nn.sigmoid {{.*}} -> tensor<?x2xf32, #{{.*}}>
// CHECK-NOT:   tosa.
func.func @main(%x: tensor<?x4xf32>) -> tensor<?x2xf32> {
  %shape = tosa.const_shape {values = dense<[-1, 2]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %0 = tosa.reshape %x, %shape : (tensor<?x4xf32>, !tosa.shape<2>) -> tensor<?x2xf32>
  %1 = tosa.sigmoid %0 : (tensor<?x2xf32>) -> tensor<?x2xf32>
  return %1 : tensor<?x2xf32>
}

// -----

// A function of dynamic sizes is inlined, since only an entry can have symbols.
// CHECK-LABEL: module
// CHECK-NOT:   @helper
// CHECK:       nn.mul %arg0, %arg0
func.func private @helper(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.mulf %x, %x : tensor<?xf32>
  return %0 : tensor<?xf32>
}
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = call @helper(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
