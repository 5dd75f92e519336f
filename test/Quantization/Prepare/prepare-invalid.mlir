// RUN: qopt-opt %s --split-input-file --quant-prepare --verify-diagnostics
// RUN: not qopt-opt %S/../../Inputs/block.mlir --quant-prepare=recipe=int9 2>&1 | FileCheck %s
// CHECK: unknown recipe 'int9'; expected 'int8-static', 'int8-dynamic'

// expected-error @below {{the model is already prepared}}
quant_pattern.observer @x min_max storage<i8>

// -----

// expected-error @below {{run --quant-prepare before --xnn-partition}}
func.func private @delegate() attributes {no_inline, xnn.delegate} {
  return
}

// -----

func.func @elided(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  // expected-error @below {{the data of resource 'gone' is missing}}
  %w = arith.constant dense_resource<gone> : tensor<2x2xf32>
  %0 = nn.linear %x, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// -----

func.func @short_resource(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  // expected-error @below {{resource 'short' holds 4 bytes, but tensor<2x2xf32> needs 16}}
  %w = arith.constant dense_resource<short> : tensor<2x2xf32>
  %0 = nn.linear %x, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

{-# dialect_resources: {builtin: {short: "0x040000000000803F"}} #-}
