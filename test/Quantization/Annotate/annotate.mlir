// RUN: qopt-opt %s --allow-unregistered-dialect --quant-annotate -o %t \
// RUN:   --remarks-filter=quant-annotate 2>&1 | FileCheck %s --check-prefix=WHY
// RUN: FileCheck %s --check-prefixes=CHECK,KEEP,ALL < %t
// RUN: qopt-opt %s --allow-unregistered-dialect --quant-annotate=skip-advanced-requant \
// RUN:   | FileCheck %s --check-prefixes=CHECK,KEEP,TYPES
// RUN: qopt-opt %s --allow-unregistered-dialect --quant-annotate=remove-casts -o %t.float
// RUN: FileCheck %s --check-prefixes=CHECK,FLOAT,ALL < %t.float

// A5: a second run changes nothing, after bytecode too.
// RUN: qopt-opt %t --allow-unregistered-dialect --emit-bytecode \
// RUN:   | qopt-opt --allow-unregistered-dialect --quant-annotate -o %t.again
// RUN: diff %t %t.again
// RUN: qopt-opt %t --allow-unregistered-dialect --quant-annotate=remove-casts -o %t.again
// RUN: diff %t.float %t.again
// RUN: qopt-opt %t.float --allow-unregistered-dialect --quant-annotate=remove-casts -o %t.again
// RUN: diff %t.float %t.again

!f = tensor<2x2xf32>
!i = tensor<2x2xi8>
!s = tensor<f32>

// A1: an argument, a constant, and each result of an op on its own.
// CHECK-LABEL: @producers
// CHECK-SAME:  %arg0: tensor<2x2xf32> {quant_pattern.encodings = [#quant_pattern.encoding<per_tensor, storage = <i8>, scale = dense<5.000000e-01> : tensor<f32>, zero_point = dense<3> : tensor<i32>>]}
// CHECK:       arith.constant {quant_pattern.encodings = [#quant_pattern.encoding<per_tensor, storage = <i8, -8:7>, {{.*}}>]} dense<1.2
// CHECK:       "my.split"({{.*}}) {quant_pattern.encodings = [unit,
// CHECK-SAME:    #quant_pattern.encoding<per_tensor, storage = <u8>, {{[^#]*}}>,
// CHECK-SAME:    #quant_pattern.encoding<per_channel, storage = <i8>, scale = dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>, zero_point = dense<[0, 1]> : tensor<2xi32>, axis = 1>]}
// A5: only the quantize whose integers are a result stays.
// KEEP:        quant_pattern.dequantize
// FLOAT-NOT:   dequantize
// CHECK:       quant_pattern.quantize {{.*}} storage<i8> : tensor<2x2xf32>, tensor<1x2xf32>
// CHECK-NEXT:  return
func.func @producers(%x: !f) -> (!f, !f, !i) {
  %s = arith.constant dense<0.5> : !s
  %z = arith.constant dense<3> : tensor<i32>
  %ss = arith.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %zz = arith.constant dense<[[0, 1]]> : tensor<1x2xi32>
  %c = arith.constant dense<1.25> : !f
  %cq = quant_pattern.quantize %c, %s, %z storage<i8, -8:7> : !f, !s -> !i
  %cd = quant_pattern.dequantize %cq, %s, %z storage<i8, -8:7> : !i, !s -> !f
  %xq = quant_pattern.quantize %x, %s, %z storage<i8> : !f, !s -> !i
  %xd = quant_pattern.dequantize %xq, %s, %z storage<i8> : !i, !s -> !f
  %y:3 = "my.split"(%xd, %cd) : (!f, !f) -> (!f, !f, !f)
  %aq = quant_pattern.quantize %y#1, %s, %z storage<u8> : !f, !s -> !i
  %ad = quant_pattern.dequantize %aq, %s, %z storage<u8> : !i, !s -> !f
  %bq = quant_pattern.quantize %y#2, %ss, %zz storage<i8> : !f, tensor<1x2xf32> -> !i
  return %y#0, %ad, %bq : !f, !f, !i
}

// A1: parameters that are chosen in each run, and integers that come in.
// CHECK-LABEL: @dynamic
// CHECK-SAME:  [#quant_pattern.encoding<dynamic, storage = <i8>, blocks = [2, 1]>]
// CHECK-SAME:  %arg1: tensor<2x2xi8> {quant_pattern.encodings = [#quant_pattern.encoding<per_tensor
// KEEP:        choose_qparams
// FLOAT-NOT:   choose_qparams
// FLOAT:       %[[Y:.*]] = quant_pattern.dequantize %arg1
// FLOAT:       return %arg0, %[[Y]]
func.func @dynamic(%x: !f, %i: !i) -> (!f, !f) {
  %s, %z = quant_pattern.choose_qparams %x storage<i8> : !f -> tensor<2x1xf32>
  %q = quant_pattern.quantize %x, %s, %z storage<i8> : !f, tensor<2x1xf32> -> !i
  %d = quant_pattern.dequantize %q, %s, %z storage<i8> : !i, tensor<2x1xf32> -> !f
  %t = arith.constant dense<0.5> : !s
  %u = arith.constant dense<3> : tensor<i32>
  %y = quant_pattern.dequantize %i, %t, %u storage<i8> : !i, !s -> !f
  return %d, %y : !f, !f
}

// A2: each branch is followed to its end; one that ends as it began needs nothing.
// A3: another scale, zero point, range or type counts; with the option, only the type.
// CHECK-LABEL: @branches
// CHECK:       %[[Y:.*]] = nn.tanh %arg0 {quant_pattern.encodings = [#quant_pattern.encoding<per_tensor, storage = <i8>, scale = dense<5.0{{[^#]*}}], quant_pattern.requantize = [
// ALL-SAME:      {{^}}#quant_pattern.requantize<per_tensor, user = "scale", operand = 0, to = <per_channel, storage = <i8>, scale = dense<[1.0{{[^#]*}}
// ALL-SAME:      {{^}}#quant_pattern.requantize<per_tensor, user = "zero", operand = 1, to = <per_tensor, {{[^#]*}} zero_point = dense<4>{{[^#]*}}
// ALL-SAME:      {{^}}#quant_pattern.requantize<per_tensor, user = "range", operand = 0, to = <per_tensor, storage = <i8, -8:7>{{[^#]*}}
// CHECK-SAME:    {{^}}#quant_pattern.requantize<per_tensor, user = "func.return", operand = 4, to = <per_tensor, storage = <u8>{{[^#]*$}}
// ALL:         nn.abs {{.*}} {quant_pattern.user = "scale"}
// TYPES-NOT:   quant_pattern.user
// FLOAT:       nn.add %arg0, %[[Y]] {quant_pattern.user = "zero"}
// CHECK:       return {quant_pattern.user = "func.return"}
func.func @branches(%x: !f) -> (!f, !f, !f, !f, !f) {
  %s = arith.constant dense<0.5> : !s
  %z = arith.constant dense<3> : tensor<i32>
  %z4 = arith.constant dense<4> : tensor<i32>
  %ss = arith.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %zz = arith.constant dense<3> : tensor<1x2xi32>
  %y = nn.tanh %x : (!f) -> !f
  %q = quant_pattern.quantize %y, %s, %z storage<i8> : !f, !s -> !i
  %d = quant_pattern.dequantize %q, %s, %z storage<i8> : !i, !s -> !f
  %aq = quant_pattern.quantize %d, %ss, %zz storage<i8> : !f, tensor<1x2xf32> -> !i
  %ad = quant_pattern.dequantize %aq, %ss, %zz storage<i8> : !i, tensor<1x2xf32> -> !f
  %a = nn.abs %ad : (!f) -> !f loc("scale")
  %bq = quant_pattern.quantize %d, %s, %z4 storage<i8> : !f, !s -> !i
  %bd = quant_pattern.dequantize %bq, %s, %z4 storage<i8> : !i, !s -> !f
  %b = nn.add %x, %bd : (!f, !f) -> !f loc("zero")
  %cq = quant_pattern.quantize %bd, %s, %z storage<i8, -8:7> : !f, !s -> !i
  %cd = quant_pattern.dequantize %cq, %s, %z storage<i8, -8:7> : !i, !s -> !f
  %c = nn.neg %cd : (!f) -> !f loc("range")
  %backq = quant_pattern.quantize %bd, %s, %z storage<i8> : !f, !s -> !i
  %backd = quant_pattern.dequantize %backq, %s, %z storage<i8> : !i, !s -> !f
  %back = nn.neg %backd : (!f) -> !f loc("back")
  %uq = quant_pattern.quantize %d, %s, %z storage<u8> : !f, !s -> !i
  %ud = quant_pattern.dequantize %uq, %s, %z storage<u8> : !i, !s -> !f
  return %a, %b, %c, %back, %ud : !f, !f, !f, !f, !f
}

// A4: one float constant for each set of parameters, without wrapping around.
// CHECK-LABEL: @weights
// CHECK-DAG:   %[[A:.*]] = arith.constant {{.*}}per_tensor, storage = <i8>{{.*}} dense<{{\[\[}}-2.550000e+02, 0.000000e+00], [-1.270000e+02, -1.280000e+02]]>
// CHECK-DAG:   %[[B:.*]] = arith.constant {{.*}}per_channel{{.*}}axis = 1{{.*}} dense<{{\[\[}}-1.280000e+02, 5.100000e+02], [0.000000e+00, 2.540000e+02]]>
// CHECK-DAG:   %[[C:.*]] = arith.constant {{.*}}storage = <u8>{{.*}} dense<{{\[\[}}1.000000e+00, 0.000000e+00], [-1.270000e+02, 1.280000e+02]]>
// CHECK-NOT:   arith.constant
// CHECK:       return %[[A]], %[[A]], %[[B]], %[[C]]
func.func @weights() -> (!f, !f, !f, !f) {
  %w = arith.constant dense<[[-128, 127], [0, -1]]> : !i
  %s = arith.constant dense<1.0> : !s
  %z = arith.constant dense<127> : tensor<i32>
  %ss = arith.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %zz = arith.constant dense<[[0, -128]]> : tensor<1x2xi32>
  %0 = quant_pattern.dequantize %w, %s, %z storage<i8> : !i, !s -> !f
  %1 = quant_pattern.dequantize %w, %s, %z storage<i8> : !i, !s -> !f
  %2 = quant_pattern.dequantize %w, %ss, %zz storage<i8> : !i, tensor<1x2xf32> -> !f
  %3 = quant_pattern.dequantize %w, %s, %z storage<u8> : !i, !s -> !f
  return %0, %1, %2, %3 : !f, !f, !f, !f
}

// A5: casts that no annotation can stand for are never removed.
// CHECK-LABEL: @left_alone
// CHECK:       quant_pattern.quantize %arg0, %arg1
// CHECK-NEXT:  quant_pattern.dequantize
// CHECK-NEXT:  quant_pattern.quantize
// CHECK-NEXT:  quant_pattern.dequantize
// CHECK:       ^bb1({{.*}}):
// CHECK-NEXT:  quant_pattern.quantize
// CHECK-NEXT:  quant_pattern.dequantize
// WHY: Op=quant_pattern.quantize, {{.*}}its parameters are computed as the model runs
// WHY: Op=quant_pattern.quantize, {{.*}}it reads an argument of a block
func.func @left_alone(%x: !f, %given: !s) -> !f {
  %s = arith.constant dense<0.5> : !s
  %other = arith.constant dense<4.0> : !s
  %z = arith.constant dense<3> : tensor<i32>
  %0 = quant_pattern.quantize %x, %given, %z storage<i8> : !f, !s -> !i
  %1 = quant_pattern.dequantize %0, %given, %z storage<i8> : !i, !s -> !f
  %2 = quant_pattern.quantize %1, %s, %z storage<i8> : !f, !s -> !i
  %3 = quant_pattern.dequantize %2, %other, %z storage<i8> : !i, !s -> !f
  cf.br ^next(%3 : !f)
^next(%y: !f):
  %4 = quant_pattern.quantize %y, %s, %z storage<i8> : !f, !s -> !i
  %5 = quant_pattern.dequantize %4, %s, %z storage<i8> : !i, !s -> !f
  return %5 : !f
}

// A1: upstream's casts, around an op that stays in linalg.
// CHECK-LABEL: @upstream
// CHECK:       linalg.exp {quant_pattern.encodings = [#quant_pattern.encoding<per_tensor, storage = <i8>, scale = dense<2.500000e-01>
func.func @upstream(%x: !f) -> !f {
  %0 = linalg.exp ins(%x : !f) outs(%x : !f) -> !f
  %1 = quant.qcast %0 : !f to tensor<2x2x!quant.uniform<i8:f32, 0.25>>
  %2 = quant.dcast %1 : tensor<2x2x!quant.uniform<i8:f32, 0.25>> to !f
  return %2 : !f
}
