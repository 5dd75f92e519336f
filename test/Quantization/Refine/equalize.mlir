// RUN: split-file %s %t && cd %t
// RUN: qopt-opt model.mlir --quant-prepare --quant-load-statistics=statistics=seen.json \
// RUN:   --quant-summarize -o summarized.mlir
// RUN: FileCheck %s --check-prefix=BEFORE < summarized.mlir
// RUN: qopt-opt summarized.mlir --quant-equalize | FileCheck %s

// The second channel of the hidden value is 64 times smaller than the first.
// BEFORE:      dense<{{\[\[}}1.0{{.*}}, 0.0{{.*}}], [0.0{{.*}}, 1.562500e-02]]>
// BEFORE:      summary "act.out" {{.*}} channels [0.0{{.*}}, 1.562500e-02,
// BEFORE:      dense<{{\[\[}}1.0{{.*}}, 6.400000e+01]]>

// It is scaled up by 64 / 1.5 across the relu, which leaves a margin for other data.
// The weight that reads it is scaled down, and the summary follows.
// CHECK: dense<{{\[\[}}1.0{{.*}}, 0.0{{.*}}], [0.0{{.*}}, {{0.66666[0-9]*}}]]>
// CHECK: summary "act.out" {{.*}} channels [{{.*}}, {{6.6666..e-01|0.66666[0-9]*}},
// CHECK: dense<{{\[\[}}1.0{{.*}}, 1.50000{{.*}}]]>

//--- model.mlir
!row = tensor<1x2xf32>
func.func @main(%x: !row) -> tensor<1x1xf32> {
  %first = arith.constant dense<[[1.0, 0.0], [0.0, 0.015625]]> : tensor<2x2xf32>
  %0 = nn.linear %x, %first origin<"fc1"> : (!row, tensor<2x2xf32>) -> !row
  %1 = nn.relu %0 origin<"act"> : (!row) -> !row
  %second = arith.constant dense<[[1.0, 64.0]]> : !row
  %2 = nn.linear %1, %second origin<"fc2"> : (!row, !row) -> tensor<1x1xf32>
  return %2 : tensor<1x1xf32>
}

//--- seen.json
{"format": "qopt-statistics", "version": 1, "model": "", "batches": 1, "values": {
  "input0": {"min": 0, "max": 1, "bins": [16256], "counts": [2]},
  "act.out": {"min": 0, "max": 1, "bins": [15488, 16256], "counts": [1, 1], "channel_count": 1,
              "channels": [[0, 1, 1, 1], [0, 0.015625, 0.015625, 0.000244140625]]},
  "fc2.out": {"min": 0, "max": 2, "bins": [16384], "counts": [1]}}}
