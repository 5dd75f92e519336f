// RUN: qopt-opt %s --xnn-normalize-qdq | FileCheck %s

// CHECK-LABEL: @unsigned
// CHECK: %[[ZERO:.*]] = arith.constant dense<-28>
// CHECK: quant_pattern.quantize %arg0, %{{.*}}, %[[ZERO]] storage<i8>
func.func @unsigned(%x: tensor<4xf32>) -> tensor<4xi8> {
  %scale = arith.constant dense<0.5> : tensor<f32>
  %zero = arith.constant dense<100> : tensor<i32>
  %q = quant_pattern.quantize %x, %scale, %zero storage<u8> : tensor<4xf32>, tensor<f32> -> tensor<4xi8>
  return %q : tensor<4xi8>
}

// CHECK-LABEL: @in_a_region
// CHECK:      %[[Q:.*]] = quant_pattern.quantize
// CHECK-NEXT: scf.if
// CHECK-NEXT:   %[[X:.*]] = quant_pattern.dequantize %[[Q]]
// CHECK-NEXT:   nn.relu %[[X]]
func.func @in_a_region(%x: tensor<4xf32>, %holds: i1) -> tensor<4xf32> {
  %scale = arith.constant dense<0.5> : tensor<f32>
  %zero = arith.constant dense<0> : tensor<i32>
  %q = quant_pattern.quantize %x, %scale, %zero storage<i8> : tensor<4xf32>, tensor<f32> -> tensor<4xi8>
  %rounded = quant_pattern.dequantize %q, %scale, %zero storage<i8> : tensor<4xi8>, tensor<f32> -> tensor<4xf32>
  %y = scf.if %holds -> tensor<4xf32> {
    %0 = nn.relu %rounded : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %0 : tensor<4xf32>
  } else {
    scf.yield %x : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}
