// RUN: qopt-opt %s --split-input-file --raise-to-nn --remarks-filter=raise-to-nn 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=WHY < %t
// test_forms.py also runs each module, and compares it with stock MLIR.

// Halves are computed in f32, and converted only where they come and go.
// CHECK-LABEL: module
// CHECK:       %[[W:.*]] = arith.constant {{.*}} : tensor<2x2xf32>
// CHECK:       %[[Y:.*]] = nn.linear %arg0, %[[W]]
// CHECK-NEXT:  return %[[Y]]
!t = tensor<2x2xf32>
!h = tensor<2x2xbf16>
func.func @main(%x: !t) -> !t {
  %w = arith.constant dense<[[0.5, 1.0], [-2.0, 0.25]]> : !h
  %z = arith.constant dense<0.0> : !t
  %h = arith.truncf %x : !t to !h
  %0 = linalg.matmul ins(%h, %w : !h, !h) outs(%z : !t) -> !t
  return %0 : !t
}

// -----

// In a model of f32, a cast to half and back is meant to round.
// CHECK-LABEL: module
// CHECK:       nn.round_to_half %arg0 bfloat
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = math.exp %x : tensor<8xf32>
  %1 = arith.truncf %x : tensor<8xf32> to tensor<8xbf16>
  %2 = arith.extf %1 : tensor<8xbf16> to tensor<8xf32>
  %3 = arith.addf %0, %2 : tensor<8xf32>
  return %3 : tensor<8xf32>
}

// -----

// In f32, the large number would swallow the input.
// CHECK-LABEL: module
// CHECK-NOT:   nn.
// CHECK:       return
// WHY: Op=arith.addf, {{.*}}it computes in f64
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %large = arith.constant dense<1.0e8> : tensor<8xf64>
  %0 = arith.extf %x : tensor<8xf32> to tensor<8xf64>
  %1 = arith.addf %0, %large : tensor<8xf64>
  %2 = arith.subf %1, %large : tensor<8xf64>
  %3 = arith.truncf %2 : tensor<8xf64> to tensor<8xf32>
  return %3 : tensor<8xf32>
}

// -----

// CHECK-LABEL: module
// CHECK:       %[[KEEP:.*]] = arith.constant dense<[1, 0, 1, 1]> : tensor<4xi8>
// CHECK:       nn.where %[[KEEP]], %arg0
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %keep = arith.constant dense<[true, false, true, true]> : tensor<4xi1>
  %z = arith.constant dense<0.0> : tensor<4xf32>
  %0 = arith.select %keep, %x, %z : tensor<4xi1>, tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// A sparse weight in a constant global; the global goes with its last reader.
// CHECK-LABEL: module
// CHECK-NOT:   memref
// CHECK:       %[[W:.*]] = arith.constant dense<{{\[\[}}0.{{0*}}e+00, 3.{{0*}}e+00], [2.
// CHECK:       nn.linear %arg0, %[[W]]
!t = tensor<2x2xf32>
memref.global "private" constant @b : memref<2x2xf32> = dense<[[1.0, 2.0], [3.0, 4.0]]>
func.func @main(%x: !t) -> !t {
  %w = arith.constant sparse<[[0, 1], [1, 0]], [2.0, 3.0]> : !t
  %z = arith.constant dense<0.0> : !t
  %m = memref.get_global @b : memref<2x2xf32>
  %v = bufferization.to_tensor %m restrict : memref<2x2xf32> to !t
  %0 = linalg.matmul ins(%x, %w : !t, !t) outs(%z : !t) -> !t
  %1 = linalg.matmul ins(%0, %v : !t, !t) outs(%z : !t) -> !t
  return %1 : !t
}

// -----

// A weight that is flipped, and one with an adapter.
// CHECK-LABEL: module
// CHECK-NOT:   linalg
// CHECK-COUNT-2: nn.linear
// CHECK-NEXT:  return
!t = tensor<2x2xf32>
func.func @main(%x: !t) -> !t {
  %k = arith.constant dense<[[0.5, 1.0], [-2.0, 0.25]]> : !t
  %a = arith.constant dense<[[1.0], [2.0]]> : tensor<2x1xf32>
  %b = arith.constant dense<[[3.0, -1.0]]> : tensor<1x2xf32>
  %z = arith.constant dense<0.0> : !t
  %c1 = arith.constant 1 : index
  %w = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]} outs(%z : !t) {
  ^bb0(%o: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %r = arith.subi %c1, %i : index
    %v = tensor.extract %k[%r, %j] : !t
    linalg.yield %v : f32
  } -> !t
  %adapted = linalg.matmul ins(%a, %b : tensor<2x1xf32>, tensor<1x2xf32>) outs(%k : !t) -> !t
  %0 = linalg.matmul ins(%x, %w : !t, !t) outs(%z : !t) -> !t
  %1 = linalg.matmul ins(%0, %adapted : !t, !t) outs(%z : !t) -> !t
  return %1 : !t
}

// -----

// CHECK-LABEL: module
// CHECK-NEXT:  @main
// CHECK-NEXT:  %[[ONE:.*]] = arith.constant dense<1.{{0*}}e+00> : tensor<f32>
// CHECK-NEXT:  nn.add %arg0, %[[ONE]]
!t = tensor<64x64xf32>
func.func @main(%x: !t) -> !t {
  %one = arith.constant dense<1.0> : !t
  %0 = linalg.add ins(%x, %one : !t, !t) outs(%x : !t) -> !t
  return %0 : !t
}

// -----

// A small function is looked through, unless it asks not to be. The user's
// attributes go to the layer that takes their op in.
// CHECK-LABEL: module
// CHECK-NOT:   @relu
// CHECK:       @main
// CHECK:       nn.linear {{.*}} {acme.bias, acme.tile = [2, 2]}
// CHECK-NEXT:  nn.relu
// CHECK-NEXT:  call @kept
!t = tensor<2x2xf32>
func.func private @relu(%x: !t) -> !t {
  %z = arith.constant dense<0.0> : !t
  %0 = arith.maximumf %x, %z : !t
  return %0 : !t
}
func.func private @kept(%x: !t) -> !t attributes {no_inline} {
  return %x : !t
}
func.func @main(%x: !t) -> !t {
  %w = arith.constant dense<[[0.5, 1.0], [-2.0, 0.25]]> : !t
  %z = arith.constant dense<0.0> : !t
  %one = arith.constant dense<1.0> : !t
  %0 = linalg.matmul {acme.tile = [2, 2]} ins(%x, %w : !t, !t) outs(%z : !t) -> !t
  %1 = arith.addf %0, %one {acme.bias} : !t
  %2 = call @relu(%1) : (!t) -> !t
  %3 = call @kept(%2) : (!t) -> !t
  return %3 : !t
}

// -----

// CHECK-LABEL: module
// CHECK:       nn.resize_bilinear
// CHECK-NOT:   tosa.
func.func @main(%x: tensor<1x3x4x2xf32>) -> tensor<1x6x8x2xf32> {
  %scale = tosa.const_shape {values = dense<[4, 2, 4, 2]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %offset = tosa.const_shape {values = dense<-1> : tensor<2xindex>} : () -> !tosa.shape<2>
  %border = tosa.const_shape {values = dense<1> : tensor<2xindex>} : () -> !tosa.shape<2>
  %0 = tosa.resize %x, %scale, %offset, %border {mode = BILINEAR}
      : (tensor<1x3x4x2xf32>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x6x8x2xf32>
  return %0 : tensor<1x6x8x2xf32>
}

// -----

// These corners are not those of nn's resize.
// CHECK-LABEL: module
// CHECK-NOT:   nn.resize_bilinear
// CHECK:       nn.index
func.func @main(%x: tensor<1x3x4x2xf32>) -> tensor<1x6x8x2xf32> {
  %scale = tosa.const_shape {values = dense<[2, 1, 2, 1]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %offset = tosa.const_shape {values = dense<0> : tensor<2xindex>} : () -> !tosa.shape<2>
  %border = tosa.const_shape {values = dense<1> : tensor<2xindex>} : () -> !tosa.shape<2>
  %0 = tosa.resize %x, %scale, %offset, %border {mode = BILINEAR}
      : (tensor<1x3x4x2xf32>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x6x8x2xf32>
  return %0 : tensor<1x6x8x2xf32>
}

// -----

// An integer layer whose sums become floats.
// CHECK-LABEL: module
// CHECK-DAG:   quant_pattern.dequantize %arg0
// CHECK-DAG:   %[[S:.*]] = arith.constant dense<2.5{{0*}}e-01> : tensor<2x1xf32>
// CHECK:       %[[W:.*]] = quant_pattern.dequantize %{{.*}}, %[[S]]
// CHECK:       %[[Y:.*]] = nn.linear %{{.*}}, %[[W]]
// CHECK-NEXT:  return %[[Y]]
!b = tensor<2x2xi8>
!s = tensor<2x2xi32>
func.func @main(%x: !b) -> tensor<2x2xf32> {
  %w = arith.constant dense<[[5, -100], [20, 7]]> : !b
  %z = arith.constant dense<0> : !s
  %zero_point = arith.constant 3 : i32
  %zero = arith.constant 0 : i32
  %scale = arith.constant dense<0.25> : tensor<2x2xf32>
  %0 = linalg.quantized_matmul ins(%x, %w, %zero_point, %zero : !b, !b, i32, i32) outs(%z : !s) -> !s
  %1 = arith.sitofp %0 : !s to tensor<2x2xf32>
  %2 = arith.mulf %1, %scale : tensor<2x2xf32>
  return %2 : tensor<2x2xf32>
}

// -----

// Sums that stay integers must be exact, and so stay as they are.
// CHECK-LABEL: module
// CHECK-NOT:   nn.
// CHECK:       return
// WHY: Op=linalg.matmul, {{.*}}its sums are not rescaled
!b = tensor<2x2xi8>
!s = tensor<2x2xi32>
func.func @main(%x: !b) -> !s {
  %w = arith.constant dense<[[5, -100], [20, 7]]> : !b
  %z = arith.constant dense<1> : !s
  %0 = linalg.matmul ins(%x, %w : !b, !b) outs(%z : !s) -> !s
  %1 = arith.xori %0, %z : !s
  return %1 : !s
}

// -----

// What is not raised still runs.
// CHECK-LABEL: module
// CHECK:       linalg.pack
// CHECK:       linalg.unpack
// WHY: Op=linalg.pack, {{.*}}nn has nothing like it
!t = tensor<4x2xf32>
!p = tensor<2x2x2x1xf32>
func.func @main(%x: !t) -> (!p, !t) {
  %e = tensor.empty() : !p
  %0 = linalg.pack %x inner_dims_pos = [0, 1] inner_tiles = [2, 1] into %e : !t -> !p
  %1 = math.tanh %0 : !p
  %2 = linalg.unpack %1 inner_dims_pos = [0, 1] inner_tiles = [2, 1] into %x : !p -> !t
  return %0, %2 : !p, !t
}
