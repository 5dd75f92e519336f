// RUN: qopt-opt %s --verify-roundtrip | FileCheck %s
// RUN: qopt-opt %s --convert-nn-to-linalg | FileCheck %s --check-prefix=LOWERED --implicit-check-not=nn.

// The numbers are checked in test/python/frontends/torch/test_inference_ops.py.

!f = tensor<2x4xf32>
!b = tensor<2x4xi8>
!i = tensor<2x4xi64>

// CHECK-LABEL: @elementwise
// CHECK:         nn.remainder %{{.*}}, %{{.*}} floor
// CHECK:         nn.round_to_half %{{.*}} bfloat origin<"half">
// LOWERED-LABEL: @elementwise
// LOWERED:         math.exp
// LOWERED:         arith.cmpf olt
// LOWERED:         arith.select
func.func @elementwise(%x: !f, %row: tensor<4xf32>, %start: f32) -> (!f, !i) {
  %0 = nn.exp %x : (!f) -> !f
  %1 = nn.lt %0, %row : (!f, tensor<4xf32>) -> !b
  %2 = nn.iota %start, %start axis 1 : (f32, f32) -> !f
  %3 = nn.where %1, %2, %row : (!b, !f, tensor<4xf32>) -> !f
  %4 = nn.remainder %3, %x floor : (!f, !f) -> !f
  %5 = nn.round_to_half %4 bfloat origin<"half"> : (!f) -> !f
  %6 = nn.convert %5 : (!f) -> !i
  return %5, %6 : !f, !i
}

// CHECK-LABEL: @indexing
// CHECK:         nn.index %arg0[%arg1] axes [1]
// CHECK:         nn.scatter {{.*}} axis 1 accumulate
// LOWERED-LABEL: @indexing
// LOWERED:         tensor.extract
func.func @indexing(%x: !f, %i: !i, %n: index) -> (tensor<2x2x4xf32>, tensor<4x6xf32>) {
  %0 = nn.index %x[%i] axes [1] : (!f, !i) -> tensor<2x2x4xf32>
  %1 = nn.gather %x, %i axis 1 : (!f, !i) -> !f
  %2 = nn.scatter %x, %1, %i axis 1 accumulate : (!f, !f, !i) -> !f
  %3 = nn.reverse %2 axes [0] : (!f) -> !f
  %4 = nn.pad_reflect %3[%n, %n] : (!f, index, index) -> tensor<4x6xf32>
  return %0, %4 : tensor<2x2x4xf32>, tensor<4x6xf32>
}

// CHECK-LABEL: @scans
// CHECK:         nn.argsort %{{.*}} axis 1 descending
// LOWERED-LABEL: @scans
// LOWERED:         arith.extf {{.*}} : f32 to f64
func.func @scans(%x: !f) -> (tensor<2x1xf32>, tensor<2x2xi64>, tensor<1x4xi64>) {
  %0 = nn.cumsum %x axis 1 : (!f) -> !f
  %1 = nn.amax %0 axes [1] : (!f) -> tensor<2x1xf32>
  %2 = nn.argsort %x axis 1 descending : (!f) -> tensor<2x2xi64>
  %3 = nn.argmax %x axis 0 : (!f) -> tensor<1x4xi64>
  return %1, %2, %3 : tensor<2x1xf32>, tensor<2x2xi64>, tensor<1x4xi64>
}
