// RUN: split-file %s %t && cd %t
// DEFINE: %{passes} = --quant-prepare --quant-load-statistics=statistics=seen.json \
// DEFINE:   --qopt-place-again --quant-summarize --quant-equalize-inputs

// No factor passes through a silu, so the small channel gets a mul after it.
// RUN: qopt-opt model.mlir %{passes} | FileCheck %s
// CHECK:      %[[ACT:.*]] = nn.silu
// CHECK:      %[[FACTORS:.*]] = arith.constant dense<{{\[\[}}1.0{{.*}}], [42.666{{.*}}]]>
// CHECK-NEXT: %[[EVEN:.*]] = nn.mul %[[ACT]], %[[FACTORS]] origin<"second.equalize">
// CHECK:      quant_pattern.quantize %[[EVEN]]

// The layer before a ReLU6 takes the factors itself.
// RUN: sed 's/nn.silu %0/nn.hardtanh %0 min 0.0 max 6.0/' model.mlir | qopt-opt %{passes} \
// RUN:   | FileCheck %s --check-prefix=CLAMP --implicit-check-not=nn.mul
// CLAMP: arith.constant dense<{{.*}}1.0{{.*}}0.66666

// With the guard, a depthwise conv after a silu is not rounded at all.
// RUN: qopt-opt model.mlir --quant-prepare --quant-convert=statistics=seen.json | FileCheck %s --check-prefix=GUARDED
// GUARDED: %[[ACT:.*]] = nn.silu
// GUARDED: nn.conv %[[ACT]],

//--- model.mlir
!signal = tensor<1x2x4xf32>
!taps = tensor<2x1x1xf32>
func.func @main(%x: !signal) -> !signal {
  %first = arith.constant dense<[[[1.0]], [[0.015625]]]> : !taps
  %0 = nn.conv %x, %first strides [1] dilations [1] padding [0] [0] groups 2 origin<"first">
      : (!signal, !taps) -> !signal
  %1 = nn.silu %0 origin<"act"> : (!signal) -> !signal
  %second = arith.constant dense<[[[1.0]], [[64.0]]]> : !taps
  %2 = nn.conv %1, %second strides [1] dilations [1] padding [0] [0] groups 2 origin<"second">
      : (!signal, !taps) -> !signal
  return %2 : !signal
}

//--- seen.json
{"format": "qopt-statistics", "version": 1, "model": "", "batches": 1, "values": {
  "input0": {"min": 0, "max": 1, "bins": [16256], "counts": [2]},
  "act.out": {"min": 0, "max": 1, "bins": [15488, 16256], "counts": [1, 1], "channel_count": 1,
              "channels": [[0, 1, 1, 1], [0, 0.015625, 0.015625, 0.000244140625]]}}}
