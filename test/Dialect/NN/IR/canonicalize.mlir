// RUN: qopt-opt %s --canonicalize | FileCheck %s

!t = tensor<2x3x4xf32>

// CHECK-LABEL: @nothing_changes
// CHECK-NEXT:    return %arg0
func.func @nothing_changes(%x: !t) -> !t {
  %0 = nn.reshape %x : (!t) -> !t
  %1 = nn.expand %0 : (!t) -> !t
  %2 = nn.cat %1 axis 1 : (!t) -> !t
  %3 = nn.permute %2 [0, 1, 2] : (!t) -> !t
  %4 = nn.adaptive_avg_pool %3 : (!t) -> !t
  %5 = nn.convert %4 : (!t) -> !t
  return %5 : !t
}

// CHECK-LABEL: @chains
// CHECK-NEXT:    %[[P:.*]] = nn.permute %arg0 [1, 2, 0]
// CHECK-NEXT:    %[[R:.*]] = nn.reshape %[[P]] : (tensor<3x4x2xf32>) -> tensor<24xf32>
// CHECK-NEXT:    return %[[R]]
func.func @chains(%x: !t) -> tensor<24xf32> {
  %0 = nn.permute %x [1, 0, 2] : (!t) -> tensor<3x2x4xf32>
  %1 = nn.permute %0 [0, 2, 1] : (tensor<3x2x4xf32>) -> tensor<3x4x2xf32>
  %2 = nn.reshape %1 : (tensor<3x4x2xf32>) -> tensor<12x2xf32>
  %3 = nn.reshape %2 : (tensor<12x2xf32>) -> tensor<24xf32>
  return %3 : tensor<24xf32>
}

// These keep their type, and yet change the elements.
// CHECK-LABEL: @same_type
// CHECK-NEXT:    nn.permute
// CHECK-NEXT:    nn.convert
func.func @same_type(%x: tensor<2x2xi8>) -> tensor<2x2xi8> {
  %0 = nn.permute %x [1, 0] : (tensor<2x2xi8>) -> tensor<2x2xi8>
  %1 = nn.convert %0 boolean : (tensor<2x2xi8>) -> tensor<2x2xi8>
  return %1 : tensor<2x2xi8>
}
