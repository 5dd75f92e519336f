// RUN: qopt-opt %s --nn-name-layers --quant-configure --quant-fuse | FileCheck %s
// RUN: qopt-opt %s --nn-name-layers --quant-configure=backend=executorch --quant-fuse \
// RUN:   | FileCheck %s --check-prefix=APART
// APART: nn.mul

// M5: (x w * [2, 4] - 1) goes into the weight and the bias. The result keeps its name.
// CHECK-LABEL: @by_channel
// CHECK-DAG:     %[[W:.*]] = arith.constant dense<{{\[\[}}6.0{{.*}}, 6.0{{.*}}], [1.2{{.*}}, 1.2{{.*}}]]>
// CHECK-DAG:     %[[B:.*]] = arith.constant {{.*}}dense<-1.0
// CHECK:         quant_pattern.fused pattern "{{.*}}linear{{.*}}" result_name "shift.out"
// CHECK-NEXT:      nn.linear %arg0, %[[W]], %[[B]]
// CHECK-NOT:     nn.
!t = tensor<2x2xf32>
func.func @by_channel(%x: !t) -> !t {
  %w = arith.constant dense<3.0> : !t
  %factors = arith.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %0 = nn.linear %x, %w : (!t, !t) -> !t
  %1 = nn.mul %factors, %0 : (tensor<2xf32>, !t) -> !t
  %2 = nn.sub %1, %one origin<"shift"> : (!t, tensor<f32>) -> !t
  return %2 : !t
}

// CHECK-LABEL: @by_row
// CHECK:         nn.mul
func.func @by_row(%x: !t) -> !t {
  %w = arith.constant dense<3.0> : !t
  %factors = arith.constant dense<[[2.0], [4.0]]> : tensor<2x1xf32>
  %0 = nn.linear %x, %w : (!t, !t) -> !t
  %1 = nn.mul %0, %factors : (!t, tensor<2x1xf32>) -> !t
  return %1 : !t
}
