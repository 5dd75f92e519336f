module {
  ml_program.global private mutable @state.total(dense<1.000000e+00> : tensor<2x4xf32>) : tensor<2x4xf32>
  func.func @main(%arg0: tensor<2x4xf32> {nn.name = "x"}) -> tensor<2x4xf32> {
    %state.total = ml_program.global_load @state.total : tensor<2x4xf32>
    %cst = arith.constant dense<[[0.000000e+00, 0.420735478, -0.37840125, 0.206059247], [-0.143951654, -0.066175878, -0.495889425, -0.476876318], [0.460013032, -3.149440e-01, -0.253182828, 0.499407619], [-0.245510802, -0.300999939, 0.469765037, -0.465047449]]> : tensor<4x4xf32>
    %cst_0 = arith.constant dense<[0.420735478, 0.454648703, -0.479462147, -0.272010565]> : tensor<4xf32>
    %0 = nn.linear %arg0, %cst, %cst_0 origin<"fc", module = "fc", type = "torch.nn.modules.linear.Linear", call = "linear"> : (tensor<2x4xf32>, tensor<4x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
    %1 = nn.add %state.total, %0 origin<"add", type = "stored_models.Accumulator", call = "add"> : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
    %cst_1 = arith.constant dense<2.000000e+00> : tensor<f32>
    %2 = nn.mul %1, %cst_1 origin<"mul", type = "stored_models.Accumulator", call = "mul"> : (tensor<2x4xf32>, tensor<f32>) -> tensor<2x4xf32>
    ml_program.global_store @state.total = %1 : tensor<2x4xf32>
    return %2 : tensor<2x4xf32>
  }
}
