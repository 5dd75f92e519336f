// RUN: qopt-opt %s --split-input-file --verify-diagnostics

func.func @conv_rank(%x: tensor<1x4xf32>, %y: tensor<2x4xf32>) {
  // expected-error @below {{input must have a batch, channels and 1 to 3 spatial dimensions, but has rank 2}}
  %0 = nn.conv %x, %y strides [1] dilations [1] padding [0] [0] : (tensor<1x4xf32>, tensor<2x4xf32>) -> tensor<1x2xf32>
  return
}

// -----

func.func @conv_weight_rank(%x: tensor<1x4x8xf32>, %y: tensor<2x4xf32>) {
  // expected-error @below {{weight must have the input's rank, 3, but has 2}}
  %0 = nn.conv %x, %y strides [1] dilations [1] padding [0] [0] : (tensor<1x4x8xf32>, tensor<2x4xf32>) -> tensor<1x2x8xf32>
  return
}

// -----

func.func @conv_channels(%x: tensor<1x4x8xf32>, %y: tensor<2x3x1xf32>) {
  // expected-error @below {{input must have 3 channels, but has 4}}
  %0 = nn.conv %x, %y strides [1] dilations [1] padding [0] [0] : (tensor<1x4x8xf32>, tensor<2x3x1xf32>) -> tensor<1x2x8xf32>
  return
}

// -----

func.func @conv_groups(%x: tensor<1x4x8xf32>, %y: tensor<3x2x1xf32>) {
  // expected-error @below {{cannot split 3 channels into 2 groups}}
  %0 = nn.conv %x, %y strides [1] dilations [1] padding [0] [0] groups 2 : (tensor<1x4x8xf32>, tensor<3x2x1xf32>) -> tensor<1x3x8xf32>
  return
}

// -----

func.func @conv_no_groups(%x: tensor<1x4x8xf32>, %y: tensor<3x2x1xf32>) {
  // expected-error @below {{groups must be from 1 to 2^31 - 1, but has 0}}
  %0 = nn.conv %x, %y strides [1] dilations [1] padding [0] [0] groups 0 : (tensor<1x4x8xf32>, tensor<3x2x1xf32>) -> tensor<1x3x8xf32>
  return
}

// -----

func.func @conv_stride(%x: tensor<1x4x8xf32>, %y: tensor<2x4x1xf32>) {
  // expected-error @below {{strides must be from 1 to 2^31 - 1, but has 0}}
  %0 = nn.conv %x, %y strides [0] dilations [1] padding [0] [0] : (tensor<1x4x8xf32>, tensor<2x4x1xf32>) -> tensor<1x2x8xf32>
  return
}

// -----

func.func @conv_padding(%x: tensor<1x4x8xf32>, %y: tensor<2x4x1xf32>) {
  // expected-error @below {{padding must have 1 values, but has 2}}
  %0 = nn.conv %x, %y strides [1] dilations [1] padding [0, 0] [0] : (tensor<1x4x8xf32>, tensor<2x4x1xf32>) -> tensor<1x2x8xf32>
  return
}

// -----

func.func @conv_window(%x: tensor<1x4x8xf32>, %y: tensor<2x4x9xf32>) {
  // expected-error @below {{window of size 9 and dilation 1 does not fit an input of size 8}}
  %0 = nn.conv %x, %y strides [1] dilations [1] padding [0] [0] : (tensor<1x4x8xf32>, tensor<2x4x9xf32>) -> tensor<1x2x0xf32>
  return
}

// -----

func.func @conv_result(%x: tensor<1x4x8xf32>, %y: tensor<2x4x3xf32>) {
  // expected-error @below {{result must have shape [1, 2, 6], but has [1, 2, 8]}}
  %0 = nn.conv %x, %y strides [1] dilations [1] padding [0] [0] : (tensor<1x4x8xf32>, tensor<2x4x3xf32>) -> tensor<1x2x8xf32>
  return
}

// -----

func.func @linear_weight(%x: tensor<1x4xf32>, %y: tensor<4x2xf32>) {
  // expected-error @below {{weight must have shape [?, 4], but has [4, 2]}}
  %0 = nn.linear %x, %y : (tensor<1x4xf32>, tensor<4x2xf32>) -> tensor<1x2xf32>
  return
}

// -----

func.func @linear_bias(%x: tensor<1x4xf32>, %y: tensor<2x4xf32>, %z: tensor<4xf32>) {
  // expected-error @below {{bias must have shape [2], but has [4]}}
  %0 = nn.linear %x, %y, %z : (tensor<1x4xf32>, tensor<2x4xf32>, tensor<4xf32>) -> tensor<1x2xf32>
  return
}

// -----

func.func @batch_norm_parameter(%x: tensor<1x4xf32>, %y: tensor<4xf32>, %z: tensor<3xf32>, %u: tensor<4xf32>, %v: tensor<4xf32>) {
  // expected-error @below {{variance must have shape [4], but has [3]}}
  %0 = nn.batch_norm %x, %y, %z, %u, %v epsilon 0.0 : (tensor<1x4xf32>, tensor<4xf32>, tensor<3xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4xf32>
  return
}

// -----

func.func @relu_type(%x: tensor<4xi32>) {
  // expected-error @below {{must be ranked tensor of 32-bit float values}}
  %0 = nn.relu %x : (tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @hardtanh_range(%x: tensor<4xf32>) {
  // expected-error @below {{min must not exceed max}}
  %0 = nn.hardtanh %x min 1.0 max 0.0 : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @add_shapes(%x: tensor<4xf32>, %y: tensor<3xf32>) {
  // expected-error @below {{shapes [4] and [3] do not broadcast}}
  %0 = nn.add %x, %y : (tensor<4xf32>, tensor<3xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @add_types(%x: tensor<4xf32>, %y: tensor<4xi32>) {
  // expected-error @below {{requires the same element type}}
  %0 = nn.add %x, %y : (tensor<4xf32>, tensor<4xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @pool_padding(%x: tensor<1x1x4xf32>) {
  // expected-error @below {{padding 2 exceeds half of the kernel, 3}}
  %0 = nn.max_pool %x kernel [3] strides [1] dilations [1] padding [2] : (tensor<1x1x4xf32>) -> tensor<1x1x6xf32>
  return
}

// -----

func.func @pool_result(%x: tensor<1x1x5xf32>) {
  // expected-error @below {{result must have shape [1, 1, 3], but has [1, 1, 2]}}
  %0 = nn.avg_pool %x kernel [2] strides [2] padding [0] ceil_mode : (tensor<1x1x5xf32>) -> tensor<1x1x2xf32>
  return
}

// -----

func.func @adaptive_pool_of_nothing(%x: tensor<1x2x0xf32>) {
  // expected-error @below {{spatial sizes must not be 0}}
  %0 = nn.adaptive_max_pool %x : (tensor<1x2x0xf32>) -> tensor<1x2x1xf32>
  return
}

// -----

func.func @adaptive_pool_channels(%x: tensor<1x2x5xf32>) {
  // expected-error @below {{result must have shape [1, 2, ?], but has [1, 3, 1]}}
  %0 = nn.adaptive_avg_pool %x : (tensor<1x2x5xf32>) -> tensor<1x3x1xf32>
  return
}

// -----

func.func @mean_axes(%x: tensor<2x2xf32>) {
  // expected-error @below {{axes must be one or more ascending dimensions below 2, but are [1, 0]}}
  %0 = nn.mean %x axes [1, 0] : (tensor<2x2xf32>) -> tensor<f32>
  return
}

// -----

func.func @reshape_count(%x: tensor<4xf32>) {
  // expected-error @below {{cannot turn 4 elements into 5}}
  %0 = nn.reshape %x : (tensor<4xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @permutation(%x: tensor<2x2xf32>) {
  // expected-error @below {{[0, 0] is no permutation of 2 dimensions}}
  %0 = nn.permute %x [0, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

// expected-error @below {{must be inside a function}}
%cycle = nn.reshape %cycle : (tensor<2xf32>) -> tensor<2xf32>

// -----

func.func @matmul(%x: tensor<2x3x4xf32>) {
  // expected-error @below {{cannot multiply matrices of shapes [2, 3, 4] and [2, 3, 4]}}
  %0 = nn.matmul %x, %x : (tensor<2x3x4xf32>, tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  return
}

// -----

func.func @cat(%x: tensor<2x3xf32>, %y: tensor<3x3xf32>) {
  // expected-error @below {{each operand must have shape [2, ?], but has [3, 3]}}
  %0 = nn.cat %x, %y axis 1 : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x6xf32>
  return
}

// -----

func.func @slice(%x: tensor<6xf32>) {
  // expected-error @below {{3 elements from offset 2 do not fit a dimension of size 6}}
  %0 = nn.slice %x offsets [2] strides [2] : (tensor<6xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @pad(%x: tensor<6xf32>) {
  // expected-error @below {{result must have shape [9], but has [8]}}
  %0 = nn.pad %x [1] [2] value 0.0 : (tensor<6xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @softmax(%x: tensor<6xf32>) {
  // expected-error @below {{axis must be a dimension below 1, but is -1}}
  %0 = nn.softmax %x axis -1 : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @embedding(%table: tensor<0x4xf32>, %ids: tensor<2xi64>) {
  // expected-error @below {{table must have a row}}
  %0 = nn.embedding %table, %ids : (tensor<0x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
  return
}

// -----

func.func @norm_parameters(%x: tensor<2x4xf32>, %w: tensor<4xf32>) {
  // expected-error @below {{at most 2 parameters}}
  %0 = nn.layer_norm %x, %w, %w, %w epsilon 0.5 : (tensor<2x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @rotary_halves(%x: tensor<2x3xf32>) {
  // expected-error @below {{input must end in a static, even dimension}}
  %0 = nn.rotary %x, %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @attention_heads(%q: tensor<1x3x9x8xf32>, %k: tensor<1x2x9x8xf32>) {
  // expected-error @below {{the query's heads must be a static multiple of the key's}}
  %0 = nn.attention %q, %k, %k scale 1.0 : (tensor<1x3x9x8xf32>, tensor<1x2x9x8xf32>, tensor<1x2x9x8xf32>) -> tensor<1x3x9x8xf32>
  return
}

// -----

func.func @nan_as_elsewhere(%x: tensor<2xf32>) {
  // expected-error @below {{an f32 on a relu, a hardtanh or a max_pool}}
  %0 = nn.tanh %x {nn.nan_as = 0.0 : f32} : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @skips_no_operand(%x: tensor<2xf32>) {
  // expected-error @below {{a list of operands of a maximum or a minimum}}
  %0 = nn.maximum %x, %x {nn.skips_nan = array<i64: 2>} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

// expected-error @below {{must number an argument of the result's type}}
func.func @writes_no_input(%x: tensor<2xf32>) -> (tensor<2xf32> {nn.written_input = 1}) {
  return %x : tensor<2xf32>
}
