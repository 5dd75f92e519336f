// RUN: qopt-opt %s --nn-expand-recurrent --split-input-file --verify-diagnostics | FileCheck %s

// The input's layer takes all steps at once, and only the hidden one is in the loop.
// CHECK-LABEL: @gru
// CHECK:     nn.linear %arg0, %arg2 origin<"rnn.input">{{.*}} -> tensor<9x1x24xf32>
// CHECK:     scf.for
// CHECK:       %[[HIDDEN:.*]] = nn.linear %[[STATE:.*]], %arg3 origin<"rnn.hidden">
// CHECK:       nn.cell "gru" %{{.*}}, %[[HIDDEN]], %[[STATE]]
// CHECK:       scf.yield
// CHECK-NOT: nn.recurrent
func.func @gru(%x: tensor<9x1x4xf32>, %h: tensor<1x8xf32>, %wi: tensor<24x4xf32>, %wh: tensor<24x8xf32>)
    -> (tensor<9x1x8xf32>, tensor<1x8xf32>) {
  %all, %last = nn.recurrent "gru" %x, %h, %wi, %wh reverse origin<"rnn">
      : (tensor<9x1x4xf32>, tensor<1x8xf32>, tensor<24x4xf32>, tensor<24x8xf32>)
      -> (tensor<9x1x8xf32>, tensor<1x8xf32>)
  return %all, %last : tensor<9x1x8xf32>, tensor<1x8xf32>
}

// -----

// With a large batch, each step computes its own gates.
// CHECK-LABEL: @batch
// CHECK-NOT: nn.linear
// CHECK:     scf.for
// CHECK:       %[[INPUT:.*]] = nn.linear {{.*}} origin<"rnn.input">{{.*}} -> tensor<8x24xf32>
// CHECK:       nn.cell "gru" %[[INPUT]]
func.func @batch(%x: tensor<9x8x4xf32>, %h: tensor<8x8xf32>, %wi: tensor<24x4xf32>, %wh: tensor<24x8xf32>)
    -> tensor<9x8x8xf32> {
  %all, %last = nn.recurrent "gru" %x, %h, %wi, %wh origin<"rnn">
      : (tensor<9x8x4xf32>, tensor<8x8xf32>, tensor<24x4xf32>, tensor<24x8xf32>)
      -> (tensor<9x8x8xf32>, tensor<8x8xf32>)
  return %all : tensor<9x8x8xf32>
}

// -----

func.func @no_cell_state(%x: tensor<9x1x4xf32>, %h: tensor<1x8xf32>, %wi: tensor<32x4xf32>, %wh: tensor<32x8xf32>) {
  // expected-error @+1 {{needs 2 state(s), but has 1}}
  %all, %last = nn.recurrent "lstm" %x, %h, %wi, %wh
      : (tensor<9x1x4xf32>, tensor<1x8xf32>, tensor<32x4xf32>, tensor<32x8xf32>)
      -> (tensor<9x1x8xf32>, tensor<1x8xf32>)
  return
}
