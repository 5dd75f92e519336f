module attributes {quant_pattern.backend = "xnnpack", quant_pattern.config = "int8-dynamic", quant_pattern.model = "51c55586e37652b3"} {
  quant_pattern.observer @fc.weight  min_max storage<i8, -127:127> symmetric
  ml_program.global private mutable @state.total(dense<1.000000e+00> : tensor<2x4xf32>) : tensor<2x4xf32>
  func.func @main(%arg0: tensor<2x4xf32> {nn.name = "x"}) -> tensor<2x4xf32> {
    %state.total = ml_program.global_load @state.total : tensor<2x4xf32>
    %0:2 = call @delegate_0(%arg0, %state.total) : (tensor<2x4xf32>, tensor<2x4xf32>) -> (tensor<2x4xf32>, tensor<2x4xf32>)
    ml_program.global_store @state.total = %0#0 : tensor<2x4xf32>
    return %0#1 : tensor<2x4xf32>
  }
  func.func private @delegate_0(%arg0: tensor<2x4xf32>, %arg1: tensor<2x4xf32>) -> (tensor<2x4xf32>, tensor<2x4xf32>) attributes {no_inline, xnn.delegate} {
    %scale, %zero_point = quant_pattern.choose_qparams %arg0 storage<i8> : tensor<2x4xf32> -> tensor<2x1xf32>
    %0 = quant_pattern.quantize %arg0, %scale, %zero_point storage<i8> : tensor<2x4xf32>, tensor<2x1xf32> -> tensor<2x4xi8>
    %1 = quant_pattern.dequantize %0, %scale, %zero_point storage<i8> : tensor<2x4xi8>, tensor<2x1xf32> -> tensor<2x4xf32>
    %cst = arith.constant dense<[[0.000000e+00, 0.420735478, -0.37840125, 0.206059247], [-0.143951654, -0.066175878, -0.495889425, -0.476876318], [0.460013032, -3.149440e-01, -0.253182828, 0.499407619], [-0.245510802, -0.300999939, 0.469765037, -0.465047449]]> : tensor<4x4xf32>
    %scale_0, %zero_point_1 = quant_pattern.qparams @fc.weight : tensor<4x1xf32>
    %2 = quant_pattern.quantize %cst, %scale_0, %zero_point_1 storage<i8, -127:127> : tensor<4x4xf32>, tensor<4x1xf32> -> tensor<4x4xi8>
    %3 = quant_pattern.dequantize %2, %scale_0, %zero_point_1 storage<i8, -127:127> : tensor<4x4xi8>, tensor<4x1xf32> -> tensor<4x4xf32>
    %cst_2 = arith.constant dense<[0.420735478, 0.454648703, -0.479462147, -0.272010565]> : tensor<4xf32>
    %4 = nn.linear %1, %3, %cst_2 origin<"fc", module = "fc", type = "torch.nn.modules.linear.Linear", call = "linear"> : (tensor<2x4xf32>, tensor<4x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
    %5 = nn.add %arg1, %4 origin<"add", type = "stored_models.Accumulator", call = "add"> : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
    %cst_3 = arith.constant dense<2.000000e+00> : tensor<f32>
    %6 = nn.mul %5, %cst_3 origin<"mul", type = "stored_models.Accumulator", call = "mul"> : (tensor<2x4xf32>, tensor<f32>) -> tensor<2x4xf32>
    return %5, %6 : tensor<2x4xf32>, tensor<2x4xf32>
  }
}

