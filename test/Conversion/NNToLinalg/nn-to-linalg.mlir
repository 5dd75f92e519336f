// The numbers are checked in test/python/frontends/torch/test_ops.py.
// RUN: qopt-opt %s --split-input-file --convert-nn-to-linalg --verify-diagnostics \
// RUN:   --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @conv
// CHECK:       tensor.insert_slice %arg0 into %{{.*}}[0, 0, 1] [1, 4, 8]
// CHECK:       linalg.generic
// CHECK-SAME:    (d0, d1, d2, d3, d4, d5) -> (d0, d1, d3, d5 * 2 + d4 * 3)
// CHECK-SAME:    ["parallel", "parallel", "parallel", "reduction", "reduction", "parallel"]
// CHECK-SAME:    ins(%{{.*}} : tensor<1x2x2x9xf32>, tensor<2x3x2x2xf32>) outs(%{{.*}} : tensor<1x2x3x3xf32>)
func.func @conv(%x: tensor<1x4x8xf32>, %w: tensor<6x2x2xf32>) -> tensor<1x6x3xf32> {
  %0 = nn.conv %x, %w strides [2] dilations [3] padding [1] [0] groups 2
      : (tensor<1x4x8xf32>, tensor<6x2x2xf32>) -> tensor<1x6x3xf32>
  return %0 : tensor<1x6x3xf32>
}

// CHECK-LABEL: @broadcast
// CHECK:       linalg.generic
// CHECK-SAME:    (d0, d1) -> (d0, 0)>, affine_map<(d0, d1) -> (d1)>
// CHECK:       arith.subi
func.func @broadcast(%x: tensor<2x1xi32>, %y: tensor<3xi32>) -> tensor<2x3xi32> {
  %0 = nn.sub %x, %y : (tensor<2x1xi32>, tensor<3xi32>) -> tensor<2x3xi32>
  return %0 : tensor<2x3xi32>
}

// CHECK-LABEL: @delegate
// CHECK-NEXT:  nn.relu
func.func private @delegate(%x: tensor<4xf32>) -> tensor<4xf32> attributes {no_inline, xnn.delegate} {
  %0 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{cannot lower nn.relu: a dynamic shape needs its sizes in its type}}
  %0 = nn.relu %x : (tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
