// RUN: qopt-opt %s --verify-roundtrip | qopt-opt | FileCheck %s

// CHECK-LABEL: @layers
func.func @layers(%x: tensor<1x4x8x8xf32>, %w: tensor<6x2x3x3xf32>, %b: tensor<6xf32>, %m: tensor<5x4xf32>) {
  // CHECK: nn.conv %{{.*}} strides [2, 1] dilations [1, 2] padding [1, 0] [0, 0] groups 2 origin<"stem.conv", module = "stem.conv", type = "Conv2d", call = "conv2d", index = 1> :
  %0 = nn.conv %x, %w, %b strides [2, 1] dilations [1, 2] padding [1, 0] [0, 0] groups 2
      origin<"stem.conv", module = "stem.conv", type = "Conv2d", call = "conv2d", index = 1>
      : (tensor<1x4x8x8xf32>, tensor<6x2x3x3xf32>, tensor<6xf32>) -> tensor<1x6x4x4xf32>
  // CHECK: nn.batch_norm %{{.*}} epsilon 1.000000e-03 origin<"norm"> :
  %1 = nn.batch_norm %0, %b, %b, %b, %b epsilon 1.0e-3 origin<"norm">
      : (tensor<1x6x4x4xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>) -> tensor<1x6x4x4xf32>
  // CHECK: nn.linear %{{.*}} -> tensor<1x6x4x5xf32>
  %2 = nn.linear %1, %m : (tensor<1x6x4x4xf32>, tensor<5x4xf32>) -> tensor<1x6x4x5xf32>
  return
}

// CHECK-LABEL: @elementwise
func.func @elementwise(%x: tensor<?x3xf32>, %y: tensor<3xf32>, %i: tensor<i64>) {
  // CHECK: nn.relu
  %0 = nn.relu %x : (tensor<?x3xf32>) -> tensor<?x3xf32>
  // CHECK: nn.hardtanh %{{.*}} min 0.000000e+00 max 6.000000e+00 :
  %1 = nn.hardtanh %x min 0.0 max 6.0 : (tensor<?x3xf32>) -> tensor<?x3xf32>
  // CHECK: nn.add
  %2 = nn.add %x, %y : (tensor<?x3xf32>, tensor<3xf32>) -> tensor<?x3xf32>
  // CHECK: nn.sub
  %3 = nn.sub %y, %x : (tensor<3xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
  // CHECK: nn.mul
  %4 = nn.mul %i, %i : (tensor<i64>, tensor<i64>) -> tensor<i64>
  return
}

// CHECK-LABEL: @pools_and_movement
func.func @pools_and_movement(%x: tensor<1x2x7xf32>) {
  // CHECK: nn.max_pool %{{.*}} kernel [2] strides [2] dilations [1] padding [0] ceil_mode :
  %0 = nn.max_pool %x kernel [2] strides [2] dilations [1] padding [0] ceil_mode
      : (tensor<1x2x7xf32>) -> tensor<1x2x4xf32>
  // A fifth window would start in the padding.
  // CHECK: nn.avg_pool %{{.*}} kernel [2] strides [2] padding [1] ceil_mode count_include_pad :
  %1 = nn.avg_pool %x kernel [2] strides [2] padding [1] ceil_mode count_include_pad
      : (tensor<1x2x7xf32>) -> tensor<1x2x4xf32>
  // CHECK: nn.adaptive_avg_pool
  %2 = nn.adaptive_avg_pool %x : (tensor<1x2x7xf32>) -> tensor<1x2x3xf32>
  // CHECK: nn.adaptive_max_pool
  %most = nn.adaptive_max_pool %x : (tensor<1x2x7xf32>) -> tensor<1x2x3xf32>
  // CHECK: nn.mean %{{.*}} axes [0, 2] keep_dims :
  %3 = nn.mean %x axes [0, 2] keep_dims : (tensor<1x2x7xf32>) -> tensor<1x2x1xf32>
  // CHECK: nn.reshape
  %4 = nn.reshape %x : (tensor<1x2x7xf32>) -> tensor<14xf32>
  // CHECK: nn.permute %{{.*}} [2, 0, 1] :
  %5 = nn.permute %x [2, 0, 1] : (tensor<1x2x7xf32>) -> tensor<7x1x2xf32>
  return
}

// CHECK-LABEL: @transformers
func.func @transformers(%q: tensor<1x4x9x16xf32>, %k: tensor<1x2x9x16xf32>, %w: tensor<16xf32>,
                        %t: tensor<1x1x9x16xf32>, %m: tensor<1x1x1x9xi8>) {
  // CHECK: nn.layer_norm %{{.*}}, %{{.*}}, %{{.*}} epsilon 5.000000e-01
  %0 = nn.layer_norm %q, %w, %w epsilon 0.5 : (tensor<1x4x9x16xf32>, tensor<16xf32>, tensor<16xf32>) -> tensor<1x4x9x16xf32>
  // CHECK: nn.rms_norm %{{[^,]*}} epsilon
  %1 = nn.rms_norm %q epsilon 0.5 : (tensor<1x4x9x16xf32>) -> tensor<1x4x9x16xf32>
  // CHECK: nn.rotary
  %2 = nn.rotary %q, %t, %t : (tensor<1x4x9x16xf32>, tensor<1x1x9x16xf32>, tensor<1x1x9x16xf32>) -> tensor<1x4x9x16xf32>
  // CHECK: nn.attention %{{.*}} scale 2.500000e-01 causal tokens_first [3]
  %3 = nn.attention %q, %k, %k, %m scale 0.25 causal tokens_first [3]
      : (tensor<1x4x9x16xf32>, tensor<1x2x9x16xf32>, tensor<1x2x9x16xf32>, tensor<1x1x1x9xi8>) -> tensor<1x9x4x16xf32>
  return
}

// CHECK-LABEL: @checked
// CHECK-SAME: {nn.written_input = 0 : i64}
func.func @checked(%x: tensor<2xf32>) -> (tensor<2xf32> {nn.written_input = 0}) {
  // CHECK: nn.check_range "fc" %{{.*}} min 0.000000e+00 max 1.000000e+00 message "no share"
  nn.check_range "fc" %x min 0.0 max 1.0 message "no share" : tensor<2xf32>
  return %x : tensor<2xf32>
}
