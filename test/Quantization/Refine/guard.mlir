// RUN: split-file %s %t && cd %t
// DEFINE: %{backend} = xnnpack
// DEFINE: %{options} =
// DEFINE: %{convert} = qopt-opt model.mlir --quant-prepare=backend=%{backend} --remarks-filter-missed='.*' \
// DEFINE:   --quant-convert='statistics=seen.json %{options}' 2>&1

// S6: the sum has the range of the large term, in which the small one would
// vanish. So the layers before it give floats, and the one after rounds them.
// RUN: %{convert} | FileCheck %s
// CHECK:      [Missed] Float {{.*}}Reason="the range of 'sum.out' would flatten 'small.out'
// CHECK:      %[[SMALL:.*]] = nn.linear {{.*}} origin<"small"> {quant_pattern.float_result}
// CHECK:      %[[LARGE:.*]] = nn.linear {{.*}} origin<"large"> {quant_pattern.float_result}
// CHECK-NEXT: %[[SUM:.*]] = nn.add %[[SMALL]], %[[LARGE]]
// CHECK-NEXT: quant_pattern.choose_qparams %[[SUM]]

// REDEFINE: %{options} = guard=false
// RUN: %{convert} | FileCheck %s --check-prefix=PLAIN --implicit-check-not=flatten
// REDEFINE: %{options} =
// REDEFINE: %{backend} = plain.yaml
// RUN: %{convert} | FileCheck %s --check-prefix=PLAIN --implicit-check-not=flatten
// PLAIN-COUNT-5: quant_pattern.quantize

//--- model.mlir
!one = tensor<1x1xf32>
func.func @main(%x: !one) -> !one {
  %a = arith.constant dense<1.0> : !one
  %b = arith.constant dense<65536.0> : !one
  %0 = nn.linear %x, %a origin<"small"> : (!one, !one) -> !one
  %1 = nn.linear %x, %b origin<"large"> : (!one, !one) -> !one
  %2 = nn.add %0, %1 origin<"sum"> : (!one, !one) -> !one
  %3 = nn.linear %2, %a origin<"last"> : (!one, !one) -> !one
  return %3 : !one
}

//--- plain.yaml
{name: plain, base: xnnpack, guards_accuracy: false}

//--- seen.json
{"format": "qopt-statistics", "version": 1, "model": "", "batches": 1, "values": {
  "input0": {"min": 0, "max": 1, "bins": [16256], "counts": [4]},
  "small.out": {"min": 0, "max": 1, "bins": [16256], "counts": [4]},
  "large.out": {"min": 0, "max": 65536, "bins": [18304], "counts": [4]},
  "sum.out": {"min": 0, "max": 65537, "bins": [18304], "counts": [4]},
  "last.out": {"min": 0, "max": 65537, "bins": [18304], "counts": [4]}}}
