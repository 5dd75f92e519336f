// DEFINE: %{run} = qopt-opt %s --remarks-filter=xnn-partition -o %t --xnn-partition
// RUN: %{run}=scope=gemm 2>&1 | FileCheck %s --check-prefixes=BOTH,GEMM
// RUN: FileCheck %s --check-prefix=IR < %t
// RUN: %{run} 2>&1 | FileCheck %s --check-prefixes=BOTH,ALL
// RUN: %{run}=precisions=fp32,dynamic 2>&1 | FileCheck %s --check-prefix=NARROW
// RUN: %{run}=force-fp32-dynamic-linear 2>&1 | FileCheck %s --check-prefix=FORCED
// RUN: FileCheck %s --check-prefix=FORCED-IR < %t
// RUN: not %{run}=precisions=fp23 2>&1 | FileCheck %s --check-prefix=TYPO
// TYPO: unknown precision 'fp23'; {{.*}} did you mean 'fp32'

// G12: whatever is taken also lowers.
// RUN: qopt-opt %s --xnn-partition --convert-nn-to-xnn -o /dev/null
// RUN: qopt-opt %s --xnn-partition='scope=gemm per-op force-fp32-dynamic-linear' --convert-nn-to-xnn -o /dev/null

!x = tensor<2x64xf32>
!xq = tensor<2x64xi8>
!w = tensor<3x64xf32>
!wq = tensor<3x64xi8>
!y = tensor<2x3xf32>
!yq = tensor<2x3xi8>
!s = tensor<f32>

// G1, G6: fp32, with the clamp that is its only user. G3: weight and bias go in.
// BOTH-DAG: Delegated {{.*}}Layer=float, {{.*}}Precision=fp32{{$}}
// BOTH-DAG: Delegated {{.*}}Layer=float.relu,
// GEMM-DAG: OnHost {{.*}}Layer=shared.relu, {{.*}}scope=gemm takes only linear, conv, addmm and mm
// ALL-DAG:  Delegated {{.*}}Layer=shared.relu,
// NARROW-DAG: Delegated {{.*}}Layer=float,
// IR-LABEL: func.func @float
// IR-NEXT:  call @delegate_0(%arg0) :
// G4: the weight stays outside, and the bias still goes in.
// FORCED-IR-LABEL: func.func @float
// FORCED-IR-NEXT:  %[[W:.*]] = arith.constant {{.*}} : tensor<3x64xf32>
// FORCED-IR-NEXT:  call @delegate_0(%arg0, %[[W]]) :
func.func @float(%x: !x) -> (!y, !y, !y) {
  %w = arith.constant dense<1.0> : !w
  %b = arith.constant dense<1.0> : tensor<3xf32>
  %0 = nn.linear %x, %w, %b origin<"float"> : (!x, !w, tensor<3xf32>) -> !y
  %1 = nn.relu %0 origin<"float.relu"> : (!y) -> !y
  %2 = nn.linear %x, %w origin<"shared"> : (!x, !w) -> !y
  %3 = nn.relu %2 origin<"shared.relu"> : (!y) -> !y
  return %1, %2, %3 : !y, !y, !y
}

// G3, G4, G9: what is no constant is refused with its source, and a remedy.
// BOTH-DAG: OnHost {{.*}}Layer=weight, {{.*}}weight depends on input 1; force-fp32-dynamic-linear takes it as an input
// BOTH-DAG: OnHost {{.*}}Layer=bias, {{.*}}the bias depends on input 2"
// GEMM-DAG: OnHost {{.*}}Layer=product, {{.*}}weight depends on input 3"
// ALL-DAG:  Delegated {{.*}}Layer=product,
// FORCED-DAG: Delegated {{.*}}Layer=weight,
// FORCED-DAG: OnHost {{.*}}Layer=bias,
func.func @varying(%x: !x, %w: !w, %b: tensor<3xf32>, %v: tensor<64x3xf32>) -> (!y, !y, !y) {
  %c = arith.constant dense<1.0> : tensor<64x3xf32>
  %0 = nn.linear %x, %w origin<"weight"> : (!x, !w) -> !y
  %1 = nn.addmm %b, %x, %c origin<"bias"> : (tensor<3xf32>, !x, tensor<64x3xf32>) -> !y
  %2 = nn.mm %x, %v origin<"product"> : (!x, tensor<64x3xf32>) -> !y
  return %0, %1, %2 : !y, !y, !y
}

// G1, G5: static needs a dequantize before it and one quantize after.
// BOTH-DAG: Delegated {{.*}}Layer=static, {{.*}}Precision=int8-static{{$}}
// BOTH-DAG: Delegated {{.*}}Layer=static.clamp, Precision=int8-static{{$}}
// GEMM-DAG: OnHost {{.*}}Layer=two.users, {{.*}}its result is used in float
// GEMM-DAG: OnHost {{.*}}Layer=float.input, {{.*}}its input is not quantized
// ALL-DAG:  Delegated {{.*}}Layer=float.input, {{.*}}Precision=int8-weight-only{{$}}
// G2
// NARROW-DAG: OnHost {{.*}}Layer=static, {{.*}}its precision is static; add that to the option 'precisions'
// G12: scales that break a limit.
// BOTH-DAG: Delegated {{.*}}Layer=far, {{.*}}Precision=fp32, {{.*}}outside XNNPACK's [2^-32, 2^8)
func.func @static(%q: !xq, %f: !x) -> (!yq, !yq, !y, !y, !yq) {
  %s = arith.constant dense<0.5> : !s
  %tiny = arith.constant dense<1.0e-6> : !s
  %z = arith.constant dense<0> : tensor<i32>
  %wq = arith.constant dense<3> : !wq
  %x = quant_pattern.dequantize %q, %s, %z storage<i8> : !xq, !s -> !x
  %w = quant_pattern.dequantize %wq, %s, %z storage<i8> : !wq, !s -> !w
  %0 = nn.linear %x, %w origin<"static"> : (!x, !w) -> !y
  %1 = nn.hardtanh %0 min 0.0 max 6.0 origin<"static.clamp"> : (!y) -> !y
  %2 = quant_pattern.quantize %1, %s, %z storage<i8> : !y, !s -> !yq
  %3 = nn.linear %x, %w origin<"two.users"> : (!x, !w) -> !y
  %4 = quant_pattern.quantize %3, %s, %z storage<i8> : !y, !s -> !yq
  %5 = nn.linear %f, %w origin<"float.input"> : (!x, !w) -> !y
  %6 = nn.linear %x, %w origin<"far"> : (!x, !w) -> !y
  %7 = quant_pattern.quantize %6, %tiny, %z storage<i8> : !y, !s -> !yq
  return %2, %4, %3, %5, %7 : !yq, !yq, !y, !y, !yq
}

// G12: u8 runs as i8, and the host flips the bytes that it sees.
// BOTH-DAG: Delegated {{.*}}Layer=unsigned, {{.*}}Precision=int8-static{{$}}
// IR-LABEL: func.func @unsigned
// IR:       %[[X:.*]] = arith.xori %arg0
// IR:       %[[Y:.*]] = call @delegate_{{.*}}(%[[X]])
// IR:       arith.xori %[[Y]]
func.func @unsigned(%q: !xq) -> !yq {
  %s = arith.constant dense<0.5> : !s
  %z = arith.constant dense<0> : tensor<i32>
  %wq = arith.constant dense<3> : !wq
  %x = quant_pattern.dequantize %q, %s, %z storage<u8> : !xq, !s -> !x
  %w = quant_pattern.dequantize %wq, %s, %z storage<i8> : !wq, !s -> !w
  %0 = nn.linear %x, %w origin<"unsigned"> : (!x, !w) -> !y
  %1 = quant_pattern.quantize %0, %s, %z storage<u8> : !y, !s -> !yq
  return %1 : !yq
}

// G1, G7: the chain goes in, once for each delegate. G3: weights in groups.
// BOTH-DAG: Delegated {{.*}}Layer=token, {{.*}}Precision=int8-dynamic{{$}}
// BOTH-DAG: Delegated {{.*}}Layer=groups, {{.*}}Precision=int4-dynamic{{$}}
// NARROW-DAG: Delegated {{.*}}Layer=token,
// IR-LABEL: func.func @dynamic
// IR-NEXT:  call @delegate_{{.*}}(%arg0) :
// IR-NEXT:  call @delegate_{{.*}}(%arg0) :
// IR-NEXT:  return
func.func @dynamic(%f: !x) -> (!y, !y) {
  %ws = arith.constant dense<0.5> : tensor<3x1xf32>
  %wz = arith.constant dense<0> : tensor<3x1xi32>
  %gs = arith.constant dense<0.5> : tensor<3x2xf32>
  %gz = arith.constant dense<0> : tensor<3x2xi32>
  %wq = arith.constant dense<3> : !wq
  %w = quant_pattern.dequantize %wq, %ws, %wz storage<i8> : !wq, tensor<3x1xf32> -> !w
  %g = quant_pattern.dequantize %wq, %gs, %gz storage<i8, -8:7> : !wq, tensor<3x2xf32> -> !w
  %s, %z = quant_pattern.choose_qparams %f storage<i8> : !x -> tensor<2x1xf32>
  %q = quant_pattern.quantize %f, %s, %z storage<i8> : !x, tensor<2x1xf32> -> !xq
  %x = quant_pattern.dequantize %q, %s, %z storage<i8> : !xq, tensor<2x1xf32> -> !x
  %0 = nn.linear %x, %w origin<"token"> : (!x, !w) -> !y
  %1 = nn.linear %x, %g origin<"groups"> : (!x, !w) -> !y
  return %0, %1 : !y, !y
}

// G7: a coarser chain runs per token, and a finer one cannot run in int8.
// BOTH-DAG: Delegated {{.*}}Layer=tensor, {{.*}}Precision=int8-dynamic, {{.*}}per token, which is finer than asked
// BOTH-DAG: Delegated {{.*}}Layer=blocks, {{.*}}Precision=fp32, {{.*}}cannot quantize parts of a token
func.func @granularity(%f: !x) -> (!y, !y) {
  %ws = arith.constant dense<0.5> : !s
  %wz = arith.constant dense<0> : tensor<i32>
  %wq = arith.constant dense<3> : !wq
  %w = quant_pattern.dequantize %wq, %ws, %wz storage<i8> : !wq, !s -> !w
  %s, %z = quant_pattern.choose_qparams %f storage<u8> : !x -> !s
  %q = quant_pattern.quantize %f, %s, %z storage<u8> : !x, !s -> !xq
  %x = quant_pattern.dequantize %q, %s, %z storage<u8> : !xq, !s -> !x
  %0 = nn.linear %x, %w origin<"tensor"> : (!x, !w) -> !y
  %bs, %bz = quant_pattern.choose_qparams %f storage<i8> : !x -> tensor<2x2xf32>
  %bq = quant_pattern.quantize %f, %bs, %bz storage<i8> : !x, tensor<2x2xf32> -> !xq
  %b = quant_pattern.dequantize %bq, %bs, %bz storage<i8> : !xq, tensor<2x2xf32> -> !x
  %1 = nn.linear %b, %w origin<"blocks"> : (!x, !w) -> !y
  return %0, %1 : !y, !y
}

// G2, G11: the convs that each scope takes, and the ranks that XNNPACK has.
// BOTH-DAG: Delegated {{.*}}Layer=conv1d,
// GEMM-DAG: OnHost {{.*}}Layer=transposed, {{.*}}scope=gemm takes no transposed conv; scope=all does
// ALL-DAG:  Delegated {{.*}}Layer=transposed,
// GEMM-DAG: OnHost {{.*}}Layer=dynamic.conv, {{.*}}takes no dynamically quantized conv
// ALL-DAG:  Delegated {{.*}}Layer=dynamic.conv, {{.*}}Precision=int8-dynamic{{$}}
// GEMM-DAG: OnHost {{.*}}Layer=half, {{.*}}scope=gemm takes no fp16 weights
// ALL-DAG:  Delegated {{.*}}Layer=half, {{.*}}Precision=fp16-dynamic{{$}}
// GEMM-DAG: OnHost {{.*}}Layer=conv3d, {{.*}}scope=gemm takes no conv in 3 dimensions
// ALL-DAG:  Delegated {{.*}}Layer=conv3d
!row = tensor<1x1x4xf32>
!tap = tensor<1x1x1xf32>
!cube = tensor<1x1x1x1x1xf32>
func.func @convs(%f: !row, %cube: !cube) -> (!row, !row, !row, !row, !cube) {
  %one = arith.constant dense<1.0> : !s
  %zero = arith.constant dense<0> : tensor<i32>
  %w = arith.constant dense<1.0> : !tap
  %wq = arith.constant dense<1> : tensor<1x1x1xi8>
  %wh = arith.constant dense<1.0> : tensor<1x1x1xf16>
  %w3 = arith.constant dense<1.0> : !cube
  %wd = quant_pattern.dequantize %wq, %one, %zero storage<i8> : tensor<1x1x1xi8>, !s -> !tap
  %wf = quant_pattern.dequantize %wh, %one, %zero storage<f16> : tensor<1x1x1xf16>, !s -> !tap
  %s, %z = quant_pattern.choose_qparams %f storage<i8> : !row -> !tap
  %q = quant_pattern.quantize %f, %s, %z storage<i8> : !row, !tap -> tensor<1x1x4xi8>
  %x = quant_pattern.dequantize %q, %s, %z storage<i8> : tensor<1x1x4xi8>, !tap -> !row
  %0 = nn.conv %f, %w strides [1] dilations [1] padding [0] [0] origin<"conv1d"> : (!row, !tap) -> !row
  %1 = nn.conv %f, %w strides [1] dilations [1] padding [0] [0] transposed origin<"transposed"> : (!row, !tap) -> !row
  %2 = nn.conv %x, %wd strides [1] dilations [1] padding [0] [0] origin<"dynamic.conv"> : (!row, !tap) -> !row
  %3 = nn.conv %f, %wf strides [1] dilations [1] padding [0] [0] origin<"half"> : (!row, !tap) -> !row
  %4 = nn.conv %cube, %w3 strides [1, 1, 1] dilations [1, 1, 1] padding [0, 0, 0] [0, 0, 0] origin<"conv3d">
      : (!cube, !cube) -> !cube
  return %0, %1, %2, %3, %4 : !row, !row, !row, !row, !cube
}

// G8: a decomposed linear is taken whole, unless its product has another use.
// Factors keep it an addmm.
// BOTH-DAG: Delegated {{.*}}Kind=linear, Layer=whole, {{.*}}Precision=int8-static{{$}}
// BOTH-DAG: Delegated {{.*}}Kind=addmm, Layer=scaled,
// GEMM-DAG: OnHost {{.*}}Layer=kept,
// IR-LABEL: func.func @decomposed
// IR-NOT:   nn.permute
// IR:       call @delegate_{{.*}}(%arg0) : (tensor<1x2x64xi8>) -> tensor<1x2x3xi8>
func.func @decomposed(%q: tensor<1x2x64xi8>, %f: tensor<1x2x64xf32>) -> (tensor<1x2x3xi8>, !y, tensor<1x2x3xf32>) {
  %s = arith.constant dense<0.5> : !s
  %z = arith.constant dense<0> : tensor<i32>
  %wq = arith.constant dense<3> : !wq
  %b = arith.constant dense<1.0> : tensor<3xf32>
  %w = quant_pattern.dequantize %wq, %s, %z storage<i8> : !wq, !s -> !w
  %t = nn.permute %w [1, 0] : (!w) -> tensor<64x3xf32>
  %x = quant_pattern.dequantize %q, %s, %z storage<i8> : tensor<1x2x64xi8>, !s -> tensor<1x2x64xf32>
  %0 = nn.reshape %x : (tensor<1x2x64xf32>) -> !x
  %1 = nn.addmm %b, %0, %t origin<"whole"> : (tensor<3xf32>, !x, tensor<64x3xf32>) -> !y
  %2 = nn.reshape %1 : (!y) -> tensor<1x2x3xf32>
  %3 = quant_pattern.quantize %2, %s, %z storage<i8> : tensor<1x2x3xf32>, !s -> tensor<1x2x3xi8>

  %c = arith.constant dense<3.0> : !w
  %u = nn.permute %c [1, 0] : (!w) -> tensor<64x3xf32>
  %4 = nn.reshape %f : (tensor<1x2x64xf32>) -> !x
  %5 = nn.addmm %b, %4, %u alpha 2.0 beta 0.5 origin<"scaled"> : (tensor<3xf32>, !x, tensor<64x3xf32>) -> !y
  %6 = nn.reshape %5 origin<"kept"> : (!y) -> tensor<1x2x3xf32>
  return %3, %5, %6 : tensor<1x2x3xi8>, !y, tensor<1x2x3xf32>
}
