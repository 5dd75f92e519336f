// RUN: split-file %s %t && cd %t
// DEFINE: %{backend} = xnnpack
// DEFINE: %{options} =
// DEFINE: %{convert} = qopt-opt model.mlir --quant-prepare=backend=%{backend} --remarks-filter-missed='.*' \
// DEFINE:   --quant-convert='statistics=seen.json %{options}' 2>&1

// S6: the sum has the range of the mask, in which the scores would vanish.
// RUN: %{convert} | FileCheck %s
// CHECK:     [Missed] Float {{.*}}Reason="the range of 'sum.out' would flatten 'input0'
// CHECK-NOT: quant_pattern.quantize

// REDEFINE: %{options} = guard=false
// RUN: %{convert} | FileCheck %s --check-prefix=PLAIN --implicit-check-not=flatten
// REDEFINE: %{options} =
// REDEFINE: %{backend} = plain.yaml
// RUN: %{convert} | FileCheck %s --check-prefix=PLAIN --implicit-check-not=flatten
// PLAIN-COUNT-3: quant_pattern.quantize

// One bin of the divisor is 1.0, which is far less than a step.
// RUN: qopt-opt singularity.mlir --quant-prepare --remarks-filter-missed='.*' \
// RUN:   --quant-convert=statistics=seen.json 2>&1 | FileCheck %s --check-prefix=SINGULARITY
// SINGULARITY:     Reason="rounding 'square.out' could give a zero
// SINGULARITY-NOT: quant_pattern.quantize

// RUN: qopt-opt index.mlir --quant-prepare --remarks-filter-missed='.*' \
// RUN:   --quant-convert=statistics=seen.json 2>&1 | FileCheck %s --check-prefix=INDEX
// INDEX:     Reason="rounding 'square.out' could change an index
// INDEX-NOT: quant_pattern.quantize

// Bytes are data, not indices.
// RUN: sed s/i64/i8/ index.mlir | qopt-opt --quant-prepare \
// RUN:   --quant-convert=statistics=seen.json | FileCheck %s --check-prefix=BYTES
// BYTES-COUNT-2: quant_pattern.quantize

//--- index.mlir
func.func @main(%x: tensor<4xf32>) -> tensor<4xi64> {
  %0 = nn.mul %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("square")
  %1 = arith.fptosi %0 : tensor<4xf32> to tensor<4xi64>
  return %1 : tensor<4xi64>
}

//--- singularity.mlir
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = nn.mul %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("square")
  %1 = nn.div %x, %0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

//--- model.mlir
func.func @main(%scores: tensor<4xf32>, %mask: tensor<4xf32>) -> tensor<4xf32> {
  %0 = nn.add %scores, %mask : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("sum")
  return %0 : tensor<4xf32>
}

//--- plain.yaml
{name: plain, base: xnnpack, guards_accuracy: false}

//--- seen.json
{"format": "qopt-statistics", "version": 1, "model": "", "batches": 1, "values": {
  "input0": {"min": 0, "max": 1, "bins": [16256], "counts": [4]},
  "input1": {"min": -65536, "max": 0, "bins": [0, 51072], "counts": [1, 3]},
  "square.out": {"min": 0, "max": 1024, "bins": [16256, 17536], "counts": [1, 3]},
  "sum.out": {"min": -65535, "max": 1, "bins": [16256, 51071], "counts": [1, 3]}}}
