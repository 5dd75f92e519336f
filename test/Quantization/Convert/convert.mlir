// RUN: split-file %s %t
// RUN: qopt-opt %t/model.mlir --quant-convert=statistics={%t/good.json} \
// RUN:   | FileCheck %s --implicit-check-not=observer --implicit-check-not=qparams

// S4: activations take their ranges from the statistics, and weights from their data.
// CHECK-DAG: arith.constant dense<1.000000e+00> : tensor<f32>
// CHECK-DAG: arith.constant dense<-73> : tensor<i32>
// S5: the second channel's scale is raised until its bias is 2^30, and the
// third, all zeros, has a scale that is normal.
// CHECK-DAG: arith.constant dense<{{\[\[}}2.000000e+00], [1.000000e+00], [1.1920929E-7]]> : tensor<3x1xf32>
// CHECK-DAG: arith.constant dense<{{\[\[}}127, -2], [0, 0], [0, 0]]> : tensor<3x2xi8>

// G12: this order checks the limits again. An add whose scales are too far
// apart runs in float.
// RUN: qopt-opt %t/add.mlir --quant-prepare --xnn-partition \
// RUN:   --quant-convert=statistics={%t/far.json}" guard=false" \
// RUN:   --remarks-filter=xnn-partition -o /dev/null 2>&1 | FileCheck %s --check-prefix=AGAIN
// AGAIN: [Passed] Delegated {{.*}} Precision=int8-static
// AGAIN: [Missed] Delegated {{.*}} Precision=fp32, {{.*}} outside XNNPACK's [2^-10, 2^8)

// DEFINE: %{fails} = not qopt-opt %t/model.mlir --quant-convert
// RUN: %{fails} 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: cannot choose the parameters of 'x': it needs calibration
// RUN: %{fails}=statistics={%t/far.json} 2>&1 | FileCheck %s --check-prefix=UNSEEN
// UNSEEN: cannot choose the parameters of 'x': 'x' saw no data during calibration
// RUN: %{fails}=statistics={%t/missing.json} 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: cannot read '{{.*}}missing.json': No such file
// RUN: %{fails}=statistics={%t/model.mlir} 2>&1 | FileCheck %s --check-prefix=SYNTAX
// SYNTAX: cannot use '{{.*}}model.mlir' as statistics: it is not JSON
// RUN: %{fails}=statistics={%t/newer.json} 2>&1 | FileCheck %s --check-prefix=NEWER
// NEWER: it has format version 3, and this qopt reads up to version 2
// RUN: %{fails}=statistics={%t/nan.json} 2>&1 | FileCheck %s --check-prefix=BINS
// BINS: expected bins of finite values at statistics.values.x.bins
// RUN: %{fails}=statistics={%t/deep.json} 2>&1 | FileCheck %s --check-prefix=DEEP
// DEEP: it nests more than 32 levels deep
// RUN: sed 's/254.0/0x7FC00000/' %t/model.mlir \
// RUN:   | not qopt-opt --quant-convert=statistics={%t/good.json} 2>&1 | FileCheck %s --check-prefix=WEIGHT
// WEIGHT: cannot choose the parameters of 'w': it holds NaN or infinity

//--- model.mlir
quant_pattern.observer @x min_max storage<i8>
quant_pattern.observer @w min_max storage<i8, -127:127> symmetric
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x3xi8> {
  %w = arith.constant dense<[[254.0, -5.0], [1.0e-9, 0.0], [0.0, 0.0]]> : tensor<3x2xf32>
  %b = arith.constant dense<[1.0, 1073741824.0, 0.0]> : tensor<3xf32>
  %s, %z = quant_pattern.qparams @x : tensor<f32>
  %ws, %wz = quant_pattern.qparams @w : tensor<3x1xf32>
  %xq = quant_pattern.quantize %x, %s, %z storage<i8> : tensor<1x2xf32>, tensor<f32> -> tensor<1x2xi8>
  %xf = quant_pattern.dequantize %xq, %s, %z storage<i8> : tensor<1x2xi8>, tensor<f32> -> tensor<1x2xf32>
  %wq = quant_pattern.quantize %w, %ws, %wz storage<i8, -127:127> : tensor<3x2xf32>, tensor<3x1xf32> -> tensor<3x2xi8>
  %wf = quant_pattern.dequantize %wq, %ws, %wz storage<i8, -127:127> : tensor<3x2xi8>, tensor<3x1xf32> -> tensor<3x2xf32>
  %y = nn.linear %xf, %wf, %b : (tensor<1x2xf32>, tensor<3x2xf32>, tensor<3xf32>) -> tensor<1x3xf32>
  %yq = quant_pattern.quantize %y, %s, %z storage<i8> : tensor<1x3xf32>, tensor<f32> -> tensor<1x3xi8>
  return %yq : tensor<1x3xi8>
}

//--- add.mlir
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = nn.add %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

//--- good.json
{"format": "qopt-statistics", "version": 1, "model": "", "batches": 1,
 "values": {"x": {"min": -55, "max": 200, "bins": [], "counts": []}}}

//--- far.json
{"format": "qopt-statistics", "version": 1, "model": "", "batches": 1, "values": {
  "input0": {"min": 0, "max": 1, "bins": [], "counts": []},
  "input1": {"min": 0, "max": 1e5, "bins": [], "counts": []},
  "add.out": {"min": 0, "max": 1e5, "bins": [], "counts": []}}}

//--- newer.json
{"format": "qopt-statistics", "version": 3}

//--- nan.json
{"format": "qopt-statistics", "version": 1, "model": "", "batches": 1,
 "values": {"x": {"min": 0, "max": 1, "bins": [32704], "counts": [1]}}}

//--- deep.json
[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[
