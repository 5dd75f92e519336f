// RUN: qopt-opt %s --xnn-partition --qopt-lower-to-plan --split-input-file --verify-diagnostics | FileCheck %s

// Nothing of that size is made before the size is set.
// CHECK-LABEL: func.func @main
// CHECK-NOT: memref.alloc(%
// CHECK:     plan.set_size 0
// CHECK:     plan.kernel
// CHECK:     plan.delegate
#count = affine_map<()[s0] -> (s0)>
module attributes {nn.symbols = [#nn.symbol<"count", 0, 8, example 1, from_data true>]} {
  func.func @main(%x: tensor<8xf32>, %mask: tensor<8xi8>, %count: tensor<i64>) -> tensor<?xf32, #count> {
    nn.set_size 0 = %count : tensor<i64>
    %places = nn.nonzero %mask : (tensor<8xi8>) -> tensor<?xi64, #count>
    %some = nn.index %x[%places] axes [0] : (tensor<8xf32>, tensor<?xi64, #count>) -> tensor<?xf32, #count>
    %y = nn.tanh %some : (tensor<?xf32, #count>) -> tensor<?xf32, #count>
    return %y : tensor<?xf32, #count>
  }
}

// -----

module attributes {nn.symbols = [#nn.symbol<"batch", 1, 8, example 2>]} {
  func.func @main(%count: tensor<i64>) {
    // expected-error @+1 {{must number a symbol that is from_data}}
    nn.set_size 0 = %count : tensor<i64>
    return
  }
}
