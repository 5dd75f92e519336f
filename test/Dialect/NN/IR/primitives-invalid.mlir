// RUN: qopt-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{operand of shape [4] does not broadcast to [3]}}
  %0 = nn.lt %x, %y : (tensor<4xf32>, tensor<3xf32>) -> tensor<4xi8>
  return
}

// -----

func.func @f(%x: tensor<2x4xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{result must have shape [2, 3], but has [3, 4]}}
  %0 = nn.index %x[%i] axes [1] : (tensor<2x4xf32>, tensor<3xi64>) -> tensor<3x4xf32>
  return
}

// -----

func.func @f(%x: tensor<2x4xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{axes must ascend from 0 to 1}}
  %0 = nn.index %x[%i, %i] axes [1, 0] : (tensor<2x4xf32>, tensor<3xi64>, tensor<3xi64>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x4xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{needs an axis for each tensor of indices}}
  %0 = nn.index %x[%i] axes [0, 1] : (tensor<2x4xf32>, tensor<3xi64>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x4xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{input must have shape [?], but has [2, 4]}}
  %0 = nn.gather %x, %i axis 0 : (tensor<2x4xf32>, tensor<3xi64>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{axis must be a dimension below 1, but is 1}}
  %0 = nn.cumsum %x axis 1 : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<2x4xf32>, %n: index) {
  // expected-error @+1 {{needs an index for each of 2 dimensions, but has 1}}
  %0 = nn.pad_reflect %x[%n] : (tensor<2x4xf32>, index) -> tensor<2x6xf32>
  return
}

// -----

func.func @f(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{result must have shape [2, ?], but has [3, 4]}}
  %0 = nn.argsort %x axis 1 : (tensor<2x4xf32>) -> tensor<3x4xi64>
  return
}
