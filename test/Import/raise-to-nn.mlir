// RUN: qopt-opt %s --raise-to-nn --remarks-filter=raise-to-nn 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=WHY < %t
// RUN: qopt-opt %s --quant-prepare --remarks-filter=quant-prepare -o /dev/null 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NAMED

#same = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
!t = tensor<2x2xf32>

// A product, a bias and a relu become a linear layer with its clamp, under the
// name of the location. The shared fill stays for the op that is not raised.
// CHECK-LABEL: @layer
// CHECK:       %[[ZEROS:.*]] = linalg.fill
// CHECK:       %[[W:.*]] = arith.constant dense<{{\[\[}}1.{{0*}}e+00, 3.{{0*}}e+00], [2.
// CHECK:       %[[Y:.*]] = nn.linear %arg0, %[[W]], %{{.*}} :
// CHECK-NEXT:  %[[Z:.*]] = nn.relu %[[Y]]
// CHECK-NEXT:  linalg.round ins(%[[Z]] : {{.*}}) outs(%[[ZEROS]]
// WHY:   NotRaised {{.*}}Op=linalg.round, {{.*}}nn has nothing for the math.round in its body
// NAMED: Quantized {{.*}}Kind=linear, Layer=block.fc,
func.func @layer(%x: !t) -> !t {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !t
  %b = arith.constant dense<[5.0, 6.0]> : tensor<2xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !t
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !t) -> !t
  %0 = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t loc("block.fc")
  %1 = linalg.generic {indexing_maps = [#same, #column, #same], iterator_types = ["parallel", "parallel"]}
      ins(%0, %b : !t, tensor<2xf32>) outs(%empty : !t) {
  ^bb0(%y: f32, %bias: f32, %out: f32):
    %sum = arith.addf %bias, %y : f32
    %negative = arith.cmpf olt, %sum, %zero : f32
    %relu = arith.select %negative, %zero, %sum : f32
    linalg.yield %relu : f32
  } -> !t
  %2 = linalg.round ins(%1 : !t) outs(%zeros : !t) -> !t
  return %2 : !t
}

// A product with another use keeps its own bias. Regions are raised too.
// CHECK-LABEL: @shared
// CHECK:       scf.execute_region
// CHECK:         %[[Y:.*]] = nn.linear %arg0, %{{[^,]*}} :
// CHECK:         %[[Z:.*]] = nn.add %[[Y]]
// CHECK:         scf.yield %[[Y]], %[[Z]]
func.func @shared(%x: tensor<1x2x2xf32>) -> (tensor<1x2x2xf32>, tensor<1x2x2xf32>) {
  %0:2 = scf.execute_region -> (tensor<1x2x2xf32>, tensor<1x2x2xf32>) {
    %w = "tosa.const"() <{values = dense<2.0> : tensor<1x2x2xf32>}> : () -> tensor<1x2x2xf32>
    %b = "tosa.const"() <{values = dense<3.0> : tensor<1x1x2xf32>}> : () -> tensor<1x1x2xf32>
    %z = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
    %y = tosa.matmul %x, %w, %z, %z : (tensor<1x2x2xf32>, tensor<1x2x2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x2x2xf32>
    %sum = tosa.add %y, %b : (tensor<1x2x2xf32>, tensor<1x1x2xf32>) -> tensor<1x2x2xf32>
    scf.yield %y, %sum : tensor<1x2x2xf32>, tensor<1x2x2xf32>
  }
  return %0#0, %0#1 : tensor<1x2x2xf32>, tensor<1x2x2xf32>
}

// CHECK-LABEL: @left_alone
// CHECK-NOT:   nn.
// CHECK:       return
// WHY: Op=linalg.add, {{.*}}a tensor is empty
// WHY: Op=linalg.add, {{.*}}nn has no tensors of complex<f32>
// WHY: Op=linalg.generic, {{.*}}it indexes operand 0 in a way that no layer does
func.func @left_alone(%d: tensor<0xf32>, %i: tensor<2xcomplex<f32>>, %x: !t, %v: tensor<2xf32>)
    -> (tensor<0xf32>, tensor<2xcomplex<f32>>, tensor<2xf32>) {
  %0 = linalg.add ins(%d, %d : tensor<0xf32>, tensor<0xf32>) outs(%d : tensor<0xf32>) -> tensor<0xf32>
  %1 = linalg.add ins(%i, %i : tensor<2xcomplex<f32>>, tensor<2xcomplex<f32>>) outs(%i : tensor<2xcomplex<f32>>) -> tensor<2xcomplex<f32>>
  %diagonal = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i)>],
                              iterator_types = ["parallel"]} ins(%x : !t) outs(%v : tensor<2xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<2xf32>
  return %0, %1, %diagonal : tensor<0xf32>, tensor<2xcomplex<f32>>, tensor<2xf32>
}
