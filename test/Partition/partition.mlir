// RUN: qopt-opt %s --split-input-file --xnn-partition | FileCheck %s
// RUN: qopt-opt %s --split-input-file --xnn-partition --xnn-partition | FileCheck %s
// RUN: qopt-opt %s --split-input-file --xnn-partition --xnn-inline-delegates \
// RUN:   | FileCheck %s --check-prefix=INLINED --implicit-check-not=delegate
// INLINED-LABEL: @cycle
// INLINED-NEXT:  nn.relu
// INLINED-NEXT:  nn.exp
// INLINED-NEXT:  nn.add

// G10: relu and add are neighbours, but merging them would form a cycle.
// CHECK-LABEL: @cycle
// CHECK-NEXT:  %[[A:.*]] = call @delegate_0(%arg0)
// CHECK-NEXT:  %[[B:.*]] = nn.exp %[[A]]
// CHECK-NEXT:  call @delegate_1(%[[A]], %[[B]])
func.func @cycle(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  %1 = nn.exp %0 : (tensor<4xf32>) -> tensor<4xf32>
  %2 = nn.add %0, %1 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// -----

// G10: the mul could run first, but joins the add that waits for the host.
// CHECK-LABEL: @joins_a_later_group
// CHECK-NEXT:  %[[A:.*]] = call @delegate_1(%arg0)
// CHECK-NEXT:  %[[B:.*]] = nn.exp %[[A]]
// CHECK-NEXT:  call @delegate_0(%arg0, %[[B]])
// CHECK-NEXT:  return
func.func @joins_a_later_group(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = nn.mul %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  %2 = nn.exp %1 : (tensor<4xf32>) -> tensor<4xf32>
  %3 = nn.add %0, %2 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %3 : tensor<4xf32>
}

// -----

// Side effects keep their order, so the relu must finish before @source runs.
// CHECK-LABEL: @side_effects
// CHECK-NEXT:  %[[A:.*]] = call @delegate_0(%arg0)
// CHECK-NEXT:  call @sink(%[[A]])
// CHECK-NEXT:  %[[B:.*]] = call @source()
// CHECK-NEXT:  call @delegate_1(%[[A]], %[[B]])
func.func @side_effects(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  call @sink(%0) : (tensor<4xf32>) -> ()
  %1 = call @source() : () -> tensor<4xf32>
  %2 = nn.add %0, %1 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}
func.func private @sink(tensor<4xf32>)
func.func private @source() -> tensor<4xf32>

// -----

// A value that a region captures counts as a use, and regions are partitioned too.
// CHECK-LABEL: @regions
// CHECK-NEXT:  %[[A:.*]] = call @delegate_1(%arg0)
// CHECK-NEXT:  %[[B:.*]] = scf.execute_region
// CHECK-NEXT:    call @delegate_0(%[[A]])
// CHECK:       call @delegate_2(%[[A]], %[[B]])
func.func @regions(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  %1 = scf.execute_region -> tensor<4xf32> {
    %inner = nn.mul %0, %0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    scf.yield %inner : tensor<4xf32>
  }
  %2 = nn.add %0, %1 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// -----

// G11: data movement alone is no delegate.
// CHECK-LABEL: @only_movement
// CHECK-NEXT:  nn.permute
func.func @only_movement(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %0 = nn.permute %x [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// -----

// G3, G5: the weight and its dequantize go in, as do the dequantize before, and
// the relu and quantize after. The host's user of the input keeps a copy.
// CHECK-LABEL: @static
// CHECK:       %[[X:.*]] = quant_pattern.dequantize %arg0
// CHECK:       %[[Y:.*]] = call @delegate_0(%arg0) : (tensor<1x2xi8>) -> tensor<1x3xi8>
// CHECK-NEXT:  return %[[Y]], %[[X]]
// CHECK-LABEL: func.func private @delegate_0
// CHECK:       arith.constant dense<3> : tensor<3x2xi8>
// CHECK:       nn.linear
// CHECK-NEXT:  nn.relu
// CHECK-NEXT:  quant_pattern.quantize
func.func @static(%q: tensor<1x2xi8>) -> (tensor<1x3xi8>, tensor<1x2xf32>) {
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<0> : tensor<i32>
  %wq = arith.constant dense<3> : tensor<3x2xi8>
  %x = quant_pattern.dequantize %q, %s, %z storage<i8> : tensor<1x2xi8>, tensor<f32> -> tensor<1x2xf32>
  %w = quant_pattern.dequantize %wq, %s, %z storage<i8> : tensor<3x2xi8>, tensor<f32> -> tensor<3x2xf32>
  %0 = nn.linear %x, %w : (tensor<1x2xf32>, tensor<3x2xf32>) -> tensor<1x3xf32>
  %1 = nn.relu %0 : (tensor<1x3xf32>) -> tensor<1x3xf32>
  %2 = quant_pattern.quantize %1, %s, %z storage<i8> : tensor<1x3xf32>, tensor<f32> -> tensor<1x3xi8>
  return %2, %x : tensor<1x3xi8>, tensor<1x2xf32>
}
