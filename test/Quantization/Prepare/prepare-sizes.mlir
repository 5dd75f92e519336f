// RUN: qopt-opt %s --quant-prepare --remarks-filter=quant-prepare 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t

// Positions outgrow any range that calibration saw, so what reads them is float.
// REMARK: Layer=shift, {{.*}}it reads a value that follows from the inputs' sizes alone
// CHECK-LABEL: func.func @main
// CHECK:       %[[PLACES:.*]] = linalg.generic
// CHECK-NOT:   quant_pattern.quantize %[[PLACES]]
// CHECK:       nn.add %{{.*}}, %[[PLACES]]
// CHECK:       quant_pattern.qparams @shift.out
// CHECK:       nn.tanh
!row = tensor<?xf32, affine_map<()[s0] -> (s0)>>
module attributes {nn.symbols = [#nn.symbol<"length", 1, 99, example 5>]} {
  func.func @main(%x: !row) -> !row {
    %length = nn.size affine_map<()[s0] -> (s0)>
    %empty = tensor.empty(%length) : !row
    %places = linalg.generic
        {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        outs(%empty : !row) {
    ^bb0(%unused: f32):
      %index = linalg.index 0 : index
      %integer = arith.index_cast %index : index to i64
      %place = arith.sitofp %integer : i64 to f32
      linalg.yield %place : f32
    } -> !row
    %0 = nn.add %x, %places origin<"shift"> : (!row, !row) -> !row
    %1 = nn.tanh %0 origin<"squash"> : (!row) -> !row
    return %1 : !row
  }
}
