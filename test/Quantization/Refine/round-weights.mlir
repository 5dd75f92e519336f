// RUN: split-file %s %t && cd %t
// DEFINE: %{convert} = --quant-bind --quant-round-weights --quant-fold-weights

// A short row gets a scale whose grid holds its weights: 126 steps here.
// RUN: qopt-opt short.mlir --quant-prepare=recipe=int8-weight-only %{convert} | FileCheck %s --check-prefix=SHORT
// SHORT: dense<{{\[\[}}126, 42, -18, 63]]>

// 127 and 2 share a chain and are too much for it, so one of them gives way.
// RUN: sed s/ROWS/8/g chains.mlir | qopt-opt --quant-prepare=recipe=int8-dynamic %{convert} | FileCheck %s --check-prefix=FITTED
// FITTED: dense<{{\[\[}}127, 1, 10,

// No chains for one row of input, or with a backend that asks for none.
// RUN: sed s/ROWS/1/g chains.mlir | qopt-opt --quant-prepare=recipe=int8-dynamic %{convert} | FileCheck %s --check-prefix=NEAREST
// RUN: sed s/ROWS/8/g chains.mlir | qopt-opt --quant-prepare="recipe=int8-dynamic backend=plain.yaml" %{convert} \
// RUN:   | FileCheck %s --check-prefix=NEAREST
// NEAREST: dense<{{\[\[}}127, 2, 10,

//--- short.mlir
func.func @main(%x: tensor<1x4xf32>) -> tensor<1x1xf32> {
  %w = arith.constant dense<[[126.0, 42.0, -18.0, 63.0]]> : tensor<1x4xf32>
  %0 = nn.linear %x, %w : (tensor<1x4xf32>, tensor<1x4xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

//--- chains.mlir
func.func @main(%x: tensor<ROWSx24xf32>) -> tensor<ROWSx1xf32> {
  %w = arith.constant dense<[[127.0, 1.55, 10.0, -77.0, -50.0, -60.0, 91.0, 23.0, -9.0, -7.0, 5.0, -44.0,
                              68.0, -81.0, 33.0, -57.0, 19.0, 28.0, -39.0, 72.0, 11.0, -13.0, 17.0, -29.0]]>
      : tensor<1x24xf32>
  %0 = nn.linear %x, %w : (tensor<ROWSx24xf32>, tensor<1x24xf32>) -> tensor<ROWSx1xf32>
  return %0 : tensor<ROWSx1xf32>
}

//--- plain.yaml
{name: plain, base: xnnpack, fits_chains: false}
