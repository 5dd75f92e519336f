// RUN: qopt-opt %s --split-input-file --convert-rest-to-upstream --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=nn. --implicit-check-not=affine_map

// CHECK-LABEL: @main(%arg0: tensor<?xi64>) -> tensor<?xf32>
// CHECK:       tensor.dim %arg0
// CHECK:       cf.assert {{.*}} "n is out of its range"
// CHECK:       cf.assert {{.*}} "the model does not take these sizes"
// CHECK:       scf.for
// CHECK:       cf.assert {{.*}} "'table' got an index outside its range"
// CHECK:       tensor.empty
!ids = tensor<?xi64, affine_map<()[s0] -> (s0 * 2)>>
!rows = tensor<?xf32, affine_map<()[s0] -> (s0)>>
module attributes {nn.symbols = [#nn.symbol<"n", 1, 8, example 3>],
                   nn.conditions = affine_set<()[s0] : (s0 mod 3 == 0)>} {
  func.func @main(%ids: !ids {nn.name = "ids"}) -> !rows {
    %n = nn.size affine_map<()[s0] -> (s0)>
    nn.check_indices "table" %ids below %n wraps : !ids
    %y = tensor.empty(%n) {nn.origin = #nn.origin<"empty">} : !rows
    return %y : !rows
  }
}

// -----

func.func @left(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @below {{to upstream dialects}}
  %y = nn.relu %x : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
