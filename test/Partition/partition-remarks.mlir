// RUN: qopt-opt %s --quant-prepare --xnn-partition --remarks-filter='.*' -o /dev/null 2>&1 | FileCheck %s

// G9: each pass says what it did with each layer, and why.
// CHECK-DAG: [Passed] Quantized | Category:quant-prepare {{.*}}Layer=taken, MACs=6, Rule=global
// CHECK-DAG: [Passed] Delegated | Category:xnn-partition {{.*}}Delegate=0, Kind=linear, Layer=taken, {{.*}}Precision=int8-static
// CHECK-DAG: [Missed] Float {{.*}}Layer=varying, {{.*}}weight depends on input 1
// CHECK-DAG: [Missed] OnHost {{.*}}Layer=varying, {{.*}}but the weight depends on input 1; force-fp32-dynamic-linear takes it
// CHECK-DAG: [Missed] OnHost {{.*}}Layer=deep, {{.*}}rank 7 exceeds XNNPACK's 6
// CHECK-DAG: [Missed] OnHost {{.*}}Layer=dynamic, {{.*}}shape [?] has sizes of unknown origin
// CHECK-DAG: [Missed] Float {{.*}}Layer=integer, {{.*}}it computes in i32, not in float
// CHECK-DAG: [Missed] OnHost {{.*}}Layer=integer, {{.*}}XNNPACK does not compute in i32
func.func @main(%x: tensor<1x2xf32>, %v: tensor<3x2xf32>, %d: tensor<?xf32>, %i: tensor<i32>)
    -> (tensor<1x3xf32>, tensor<1x1x1x1x1x1x3xf32>, tensor<?xf32>, tensor<i32>) {
  %w = arith.constant dense<1.0> : tensor<3x2xf32>
  %0 = nn.linear %x, %w origin<"taken"> : (tensor<1x2xf32>, tensor<3x2xf32>) -> tensor<1x3xf32>
  %u = math.absf %v : tensor<3x2xf32>
  %1 = nn.linear %x, %u origin<"varying"> : (tensor<1x2xf32>, tensor<3x2xf32>) -> tensor<1x3xf32>
  %2 = nn.reshape %1 origin<"deep"> : (tensor<1x3xf32>) -> tensor<1x1x1x1x1x1x3xf32>
  %3 = nn.relu %d origin<"dynamic"> : (tensor<?xf32>) -> tensor<?xf32>
  %4 = nn.add %i, %i origin<"integer"> : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return %0, %2, %3, %4 : tensor<1x3xf32>, tensor<1x1x1x1x1x1x3xf32>, tensor<?xf32>, tensor<i32>
}
