// RUN: qopt-opt %s --raise-to-nn --remarks-filter=raise-to-nn 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=WHY < %t

// Once raised, the pairs no longer fold away.
// RUN: qopt-opt %s --raise-to-nn --canonicalize | FileCheck %s --check-prefix=FOLDED

!f = tensor<2x4xf32>
!narrow = tensor<2x4x!quant.uniform<i8<-127:127>:f32, 0.5:3>>
!axis = tensor<2x4x!quant.uniform<u8:f32:0, {0.5:128, 0.25:200}>>
!groups = tensor<2x4x!quant.uniform<i4:f32:{0:1, 1:2}, {{1.0, 2.0}, {3.0:-1, 4.0}}>>

// CHECK-LABEL: @granularities
// CHECK-NOT:   quant.
// CHECK:       quant_pattern.quantize %arg0, {{.*}} storage<i8, -127:127> : tensor<2x4xf32>, tensor<f32>
// CHECK:       arith.constant dense<{{\[\[}}128], [200]]>
// CHECK:       quant_pattern.quantize {{.*}} storage<u8> : tensor<2x4xf32>, tensor<2x1xf32>
// CHECK:       arith.constant dense<{{\[\[}}0, 0], [-1, 0]]>
// CHECK:       quant_pattern.quantize {{.*}} storage<i8, -8:7> : tensor<2x4xf32>, tensor<2x2xf32>
// CHECK-NOT:   quant.
// CHECK:       return
// FOLDED-LABEL:   @granularities
// FOLDED-COUNT-3: quant_pattern.dequantize
func.func @granularities(%x: !f) -> !f {
  %0 = quant.qcast %x : !f to !narrow
  %1 = quant.dcast %0 : !narrow to !f
  %2 = quant.qcast %1 : !f to !axis
  %3 = quant.dcast %2 : !axis to !f
  %4 = quant.qcast %3 : !f to !groups
  %5 = quant.dcast %4 : !groups to !f
  return %5 : !f
}

// A function keeps its type, and stored integers need no quantized one.
// CHECK-LABEL: @boundaries
// CHECK:       %[[BYTES:.*]] = quant.scast %arg0
// CHECK:       quant_pattern.dequantize %[[BYTES]]
// CHECK:       quant_pattern.dequantize %arg1
// CHECK:       %[[Q:.*]] = quant_pattern.quantize
// CHECK-NEXT:  %[[TYPED:.*]] = quant.scast %[[Q]]
// CHECK-NEXT:  return %{{.*}}, %[[TYPED]], %[[Q]]
func.func @boundaries(%q: !narrow, %i: tensor<2x4xi8>) -> (!f, !narrow, tensor<2x4xi8>) {
  %0 = quant.dcast %q : !narrow to !f
  %1 = quant.scast %i : tensor<2x4xi8> to !narrow
  %2 = quant.dcast %1 : !narrow to !f
  %3 = quant.qcast %2 : !f to !narrow
  %4 = quant.scast %3 : !narrow to tensor<2x4xi8>
  return %0, %3, %4 : !f, !narrow, tensor<2x4xi8>
}

// CHECK-LABEL: @dynamic_batch
// CHECK:       quant_pattern.quantize %arg0, {{.*}} -> tensor<?xi8, #{{.*}}>
func.func @dynamic_batch(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = quant.qcast %x : tensor<?xf32> to tensor<?x!quant.uniform<i8:f32, 0.5>>
  %1 = quant.dcast %0 : tensor<?x!quant.uniform<i8:f32, 0.5>> to tensor<?xf32>
  return %1 : tensor<?xf32>
}

// A reshape goes into a weight only where its blocks stay apart.
// CHECK-LABEL: @reshaped
// CHECK:       quant_pattern.dequantize {{.*}} : tensor<2x2x2xi8>, tensor<2x1x1xf32>
// CHECK-NOT:   nn.reshape
// CHECK:       quant_pattern.dequantize {{.*}} : tensor<8xi8>, tensor<2xf32>
// CHECK:       quant_pattern.dequantize {{.*}} : tensor<2x4xi8>, tensor<1x4xf32>
// CHECK-NEXT:  nn.reshape
!columns = tensor<2x4x!quant.uniform<i8:f32:1, {1.0, 2.0, 3.0, 4.0}>>
func.func @reshaped() -> (tensor<2x2x2xf32>, tensor<8xf32>, tensor<8xf32>) {
  %w = arith.constant dense<1.0> : !f
  %0 = quant.qcast %w : !f to !axis
  %rows = quant.dcast %0 : !axis to !f
  %split = tensor.expand_shape %rows [[0], [1, 2]] output_shape [2, 2, 2] : !f into tensor<2x2x2xf32>
  %joined = tensor.collapse_shape %rows [[0, 1]] : !f into tensor<8xf32>
  %1 = quant.qcast %w : !f to !columns
  %columns = quant.dcast %1 : !columns to !f
  %mixed = tensor.collapse_shape %columns [[0, 1]] : !f into tensor<8xf32>
  return %split, %joined, %mixed : tensor<2x2x2xf32>, tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @left_alone
// CHECK-NOT:   quant_pattern
// CHECK:       nn.sub {{.*}} -> tensor<2x4xi8>
// CHECK-NOT:   quant_pattern
// CHECK:       return
// WHY: Op=quant.qcast, {{.*}}its storage is not of 2 to 8 bits
// WHY: Op=quant.qcast, {{.*}}it is not on a plain tensor of known rank
// WHY: Op=quant.qcast, {{.*}}its floats are not in f32
!wide = tensor<2x4x!quant.uniform<i16:f32, 0.5>>
!half = tensor<2x!quant.uniform<i8:f16, 0.5>>
#same = affine_map<(i, j) -> (i, j)>
func.func @left_alone(%x: !f, %n: f32, %h: tensor<2xf16>, %i: tensor<2x4xi8>)
    -> (!wide, !quant.uniform<i8:f32, 0.5>, !half, !f) {
  %0 = quant.qcast %x : !f to !wide
  %1 = quant.qcast %n : f32 to !quant.uniform<i8:f32, 0.5>
  %2 = quant.qcast %h : tensor<2xf16> to !half
  %zero_point = arith.constant 100 : i8
  %scale = arith.constant 0.5 : f32
  %wraps = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%i : tensor<2x4xi8>) outs(%x : !f) {
  ^bb0(%q: i8, %out: f32):
    %steps = arith.subi %q, %zero_point : i8
    %real = arith.sitofp %steps : i8 to f32
    %y = arith.mulf %real, %scale : f32
    linalg.yield %y : f32
  } -> !f
  return %0, %1, %2, %wraps : !wide, !quant.uniform<i8:f32, 0.5>, !half, !f
}
