// A residual block with a head, in small.
func.func @main(%x: tensor<1x2x4x4xf32>) -> tensor<1x3xf32> {
  %w = arith.constant dense<[[[[0.5]], [[-1.0]]], [[[2.0]], [[0.25]]]]> : tensor<2x2x1x1xf32>
  %mean = arith.constant dense<[1.0, -1.0]> : tensor<2xf32>
  %variance = arith.constant dense<[4.0, 0.25]> : tensor<2xf32>
  %gain = arith.constant dense<[1.0, 3.0]> : tensor<2xf32>
  %shift = arith.constant dense<[0.0, 0.5]> : tensor<2xf32>
  %head = arith.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %0 = nn.conv %x, %w strides [1, 1] dilations [1, 1] padding [0, 0] [0, 0] origin<"conv">
      : (tensor<1x2x4x4xf32>, tensor<2x2x1x1xf32>) -> tensor<1x2x4x4xf32>
  %1 = nn.batch_norm %0, %mean, %variance, %gain, %shift epsilon 0.0 origin<"norm">
      : (tensor<1x2x4x4xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2x4x4xf32>
  %2 = nn.relu %1 origin<"act"> : (tensor<1x2x4x4xf32>) -> tensor<1x2x4x4xf32>
  %3 = nn.add %2, %x origin<"add"> : (tensor<1x2x4x4xf32>, tensor<1x2x4x4xf32>) -> tensor<1x2x4x4xf32>
  %4 = nn.adaptive_avg_pool %3 origin<"pool"> : (tensor<1x2x4x4xf32>) -> tensor<1x2x1x1xf32>
  %5 = nn.reshape %4 origin<"flatten"> : (tensor<1x2x1x1xf32>) -> tensor<1x2xf32>
  %6 = nn.linear %5, %head origin<"head"> : (tensor<1x2xf32>, tensor<3x2xf32>) -> tensor<1x3xf32>
  return %6 : tensor<1x3xf32>
}
