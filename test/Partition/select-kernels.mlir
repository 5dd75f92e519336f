// RUN: qopt-opt %s --split-input-file --xnn-select-kernels -o %t
// RUN: FileCheck %s < %t
// RUN: qopt-opt %t --split-input-file --xnn-select-kernels | diff - %t
// RUN: qopt-opt %s --split-input-file --xnn-select-kernels --remarks-filter=xnn-select-kernels \
// RUN:   -o /dev/null 2>&1 | FileCheck %s --check-prefix=REMARK

// The linear becomes a step of its own, and a buffer carries each value across a cut.
// CHECK-LABEL: func.func @cut
// CHECK-NEXT:    %[[A:.*]] = memref.alloc() : memref<1x2xi8>
// CHECK-NEXT:    plan.delegate @whole.0(%arg0 : {{.*}}) -> (%[[A]] :
// CHECK-NEXT:    %[[B:.*]] = memref.alloc() : memref<1x2xi8>
// CHECK-NEXT:    plan.gemm @whole.1(%[[A]] : {{.*}}) -> (%[[B]] : {{.*}}) chains [6]
// CHECK-NEXT:    plan.delegate @whole.2(%[[B]], %[[A]] : {{.*}}) -> (%arg1 :
// CHECK:       func.func private @whole.1
// CHECK:         xnn.constant
// CHECK:         xnn.fully_connected {{.*}} min 0.0
// CHECK-NOT:   @whole(

// REMARK: [Passed] Gemm {{.*}}Fallback=xnnpack, Layer=fc
!floats = tensor<1x2xf32>
!bytes = tensor<1x2x!quant.uniform<i8:f32, 0.5>>
!filter = tensor<2x2x!quant.uniform<i8<-127:127>:f32:0, {0.25, 0.5}>>
module {
  func.func @cut(%x: memref<1x2xf32>, %y: memref<1x2xf32>) {
    plan.delegate @whole(%x : memref<1x2xf32>) -> (%y : memref<1x2xf32>)
    return
  }
  func.func private @whole(%x: !floats) -> !floats attributes {no_inline, xnn.delegate} {
    %w = xnn.constant dense<1> : tensor<2x2xi8> -> !filter
    %0 = xnn.convert %x : (!floats) -> !bytes
    %1 = xnn.fully_connected %0, %w min 0.0 max 6.0 : (!bytes, !filter) -> !bytes loc("fc")
    %2 = xnn.add %1, %0 : (!bytes, !bytes) -> !bytes
    %3 = xnn.convert %2 : (!bytes) -> !floats
    return %3 : !floats
  }
}

// -----

// XNNPACK keeps a float layer. It is no fallback for a mean that it could get wrong.
// CHECK-LABEL: func.func @means
// CHECK-NEXT:    plan.delegate @float(
// CHECK-NEXT:    plan.mean @short.0({{.*}}memref<1xi8>){{$}}
// CHECK-NEXT:    plan.mean @long.0({{.*}}) required

// REMARK: [Passed] Mean {{.*}}Fallback=xnnpack
// REMARK: [Passed] Mean {{.*}}Fallback=none
!q = !quant.uniform<i8:f32, 0.5>
module {
  func.func @means(%x: memref<1x2xf32>, %y: memref<1x2xf32>, %short: memref<4096xi8>,
                   %long: memref<4097xi8>, %mean: memref<1xi8>) {
    plan.delegate @float(%x : memref<1x2xf32>) -> (%y : memref<1x2xf32>)
    plan.delegate @short(%short : memref<4096xi8>) -> (%mean : memref<1xi8>)
    plan.delegate @long(%long : memref<4097xi8>) -> (%mean : memref<1xi8>)
    return
  }
  func.func private @float(%x: tensor<1x2xf32>) -> tensor<1x2xf32> attributes {no_inline, xnn.delegate} {
    %w = xnn.constant dense<1.0> : tensor<2x2xf32> -> tensor<2x2xf32>
    %0 = xnn.fully_connected %x, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
    return %0 : tensor<1x2xf32>
  }
  func.func private @short(%x: tensor<4096xi8>) -> tensor<1xi8> attributes {no_inline, xnn.delegate} {
    %0 = quant.scast %x : tensor<4096xi8> to tensor<4096x!q>
    %1 = xnn.mean %0 axes [0] : (tensor<4096x!q>) -> tensor<1x!q>
    %2 = quant.scast %1 : tensor<1x!q> to tensor<1xi8>
    return %2 : tensor<1xi8>
  }
  func.func private @long(%x: tensor<4097xi8>) -> tensor<1xi8> attributes {no_inline, xnn.delegate} {
    %0 = quant.scast %x : tensor<4097xi8> to tensor<4097x!q>
    %1 = xnn.mean %0 axes [0] : (tensor<4097x!q>) -> tensor<1x!q>
    %2 = quant.scast %1 : tensor<1x!q> to tensor<1xi8>
    return %2 : tensor<1xi8>
  }
}

// -----

// G7: dynamic linears that read one input share a step, whatever lies between them.
// CHECK-LABEL: func.func @siblings
// CHECK:         plan.gemm @whole.0(%arg0 : {{.*}}) -> (%[[A:.*]], %arg2 :
// CHECK-NEXT:    plan.delegate @whole.1(%[[A]] : {{.*}}) -> (%arg1 :
// CHECK-NEXT:    return
!floats = tensor<1x2xf32>
!buffer = memref<1x2xf32>
!filter = tensor<2x2x!quant.uniform<i8<-127:127>:f32:0, {0.25, 0.5}>>
module {
  func.func @siblings(%x: !buffer, %y: !buffer, %z: !buffer) {
    plan.delegate @whole(%x : !buffer) -> (%y, %z : !buffer, !buffer)
    return
  }
  func.func private @whole(%x: !floats) -> (!floats, !floats) attributes {no_inline, xnn.delegate} {
    %w = xnn.constant dense<1> : tensor<2x2xi8> -> !filter
    %0 = xnn.fully_connected %x, %w {dynamic} : (!floats, !filter) -> !floats
    %1 = xnn.add %0, %0 : (!floats, !floats) -> !floats
    %2 = xnn.fully_connected %x, %w {dynamic} : (!floats, !filter) -> !floats
    return %1, %2 : !floats, !floats
  }
}

// -----

// The nodes after a layer become its epilogue, across a reshape. Equal epilogues
// share their code, since their numbers come in a buffer.
// CHECK-LABEL: func.func @epilogues
// CHECK:         plan.gemm @whole.0({{.*}}) -> (%[[Y:.*]] : {{.*}}) epilogue
// CHECK-NEXT:    %[[FIRST:.*]] = memref.reinterpret_cast %[[Y]]
// CHECK:         plan.kernel @fused_0(%[[FIRST]], {{.*}}) tasks %c2048
// CHECK:         plan.gemm @whole.2({{.*}}) epilogue
// CHECK:         plan.kernel @fused_0(
// CHECK-NEXT:    return
// CHECK:       func.func private @fused_0
// CHECK:         vector.load {{.*}} vector<2xf32>
// CHECK:         vector.store {{.*}} vector<2xi8>
// CHECK-NOT:   func.func

// REMARK: [Passed] Kernel {{.*}}Fallback=none, Layer=gelu
!floats = tensor<2048x2xf32>
!wide = tensor<2x1024x2xf32>
!bytes = tensor<2048x2x!quant.uniform<i8:f32, 0.5>>
!other = tensor<2048x2x!quant.uniform<i8:f32, 0.25:3>>
!filter = tensor<2x2x!quant.uniform<i8<-127:127>:f32:0, {0.25, 0.5}>>
module {
  func.func @epilogues(%x: memref<2048x2xi8>, %y: memref<2048x2xi8>) {
    plan.delegate @whole(%x : memref<2048x2xi8>) -> (%y : memref<2048x2xi8>)
    return
  }
  func.func private @whole(%x: tensor<2048x2xi8>) -> tensor<2048x2xi8> attributes {no_inline, xnn.delegate} {
    // 127 + 2 does not fit, and is no multiple of 2, so there are no chains.
    %w = xnn.constant dense<[[127, 2], [1, 1]]> : tensor<2x2xi8> -> !filter
    %0 = quant.scast %x : tensor<2048x2xi8> to !bytes
    %1 = xnn.fully_connected %0, %w : (!bytes, !filter) -> !floats
    %2 = xnn.reshape %1 : (!floats) -> !wide
    %3 = xnn.unary gelu %2 : (!wide) -> !wide loc("gelu")
    %4 = xnn.reshape %3 : (!wide) -> !floats
    %5 = xnn.convert %4 : (!floats) -> !other
    %6 = xnn.fully_connected %5, %w : (!other, !filter) -> !floats
    %7 = xnn.unary gelu %6 : (!floats) -> !floats
    %8 = xnn.convert %7 : (!floats) -> !bytes
    %9 = quant.scast %8 : !bytes to tensor<2048x2xi8>
    return %9 : tensor<2048x2xi8>
  }
}

// -----

// Attention may work in 16 bits only if all that reads its result rounds it.
// CHECK-LABEL: func.func @attentions
// CHECK:         plan.attention {{.*}}in_int16
// CHECK-NOT:     in_int16
!heads = memref<1x1x1x2xf32>
!floats = tensor<1x1x1x2xf32>
!filter = tensor<2x2x!quant.uniform<i8<-127:127>:f32:0, {0.25, 0.5}>>
module {
  func.func @attentions(%x: !heads, %y: !heads) -> !heads {
    %rounded = memref.alloc() : !heads
    plan.attention %x, %x, %x, %rounded {scale = 1.0 : f32, tokens_first = array<i64>} : !heads, !heads, !heads, !heads
    plan.delegate @linear(%rounded : !heads) -> (%y : !heads)
    %returned = memref.alloc() : !heads
    plan.attention %y, %y, %y, %returned {scale = 1.0 : f32, tokens_first = array<i64>} : !heads, !heads, !heads, !heads
    plan.delegate @linear(%returned : !heads) -> (%y : !heads)
    return %returned : !heads
  }
  func.func private @linear(%x: !floats) -> !floats attributes {no_inline, xnn.delegate} {
    %w = xnn.constant dense<1> : tensor<2x2xi8> -> !filter
    %0 = xnn.fully_connected %x, %w {dynamic} : (!floats, !filter) -> !floats
    return %0 : !floats
  }
}

// -----

// A large float linear leaves XNNPACK for a few rows, but not for one or for many.
// CHECK-LABEL: func.func @rows
// CHECK-NEXT:    plan.delegate @one(
// CHECK-NEXT:    plan.gemm @few.0(
// CHECK-NEXT:    plan.delegate @many(
!filter = tensor<256x256xf32>
module {
  func.func @rows(%one: memref<1x256xf32>, %few: memref<20x256xf32>, %many: memref<21x256xf32>,
                  %a: memref<1x256xf32>, %b: memref<20x256xf32>, %c: memref<21x256xf32>) {
    plan.delegate @one(%one : memref<1x256xf32>) -> (%a : memref<1x256xf32>)
    plan.delegate @few(%few : memref<20x256xf32>) -> (%b : memref<20x256xf32>)
    plan.delegate @many(%many : memref<21x256xf32>) -> (%c : memref<21x256xf32>)
    return
  }
  func.func private @one(%x: tensor<1x256xf32>) -> tensor<1x256xf32> attributes {no_inline, xnn.delegate} {
    %w = xnn.constant dense<1.0> : !filter -> !filter
    %0 = xnn.fully_connected %x, %w : (tensor<1x256xf32>, !filter) -> tensor<1x256xf32>
    return %0 : tensor<1x256xf32>
  }
  func.func private @few(%x: tensor<20x256xf32>) -> tensor<20x256xf32> attributes {no_inline, xnn.delegate} {
    %w = xnn.constant dense<1.0> : !filter -> !filter
    %0 = xnn.fully_connected %x, %w : (tensor<20x256xf32>, !filter) -> tensor<20x256xf32>
    return %0 : tensor<20x256xf32>
  }
  func.func private @many(%x: tensor<21x256xf32>) -> tensor<21x256xf32> attributes {no_inline, xnn.delegate} {
    %w = xnn.constant dense<1.0> : !filter -> !filter
    %0 = xnn.fully_connected %x, %w : (tensor<21x256xf32>, !filter) -> tensor<21x256xf32>
    return %0 : tensor<21x256xf32>
  }
}
