module {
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
    %cst = arith.constant dense<[[0, 127, -114, 62], [-37, -17, -127, -122], [117, -80, -64, 127], [-66, -81, 127, -126]]> : tensor<4x4xi8>
    %cst_0 = arith.constant dense<[[0.00331287785], [0.00390464114], [0.00393234333], [0.00369893736]]> : tensor<4x1xf32>
    %cst_1 = arith.constant dense<0> : tensor<4x1xi32>
    %2 = quant_pattern.dequantize %cst, %cst_0, %cst_1 storage<i8, -127:127> : tensor<4x4xi8>, tensor<4x1xf32> -> tensor<4x4xf32>
    %cst_2 = arith.constant dense<[0.420735478, 0.454648703, -0.479462147, -0.272010565]> : tensor<4xf32>
    %3 = nn.linear %1, %2, %cst_2 origin<"fc", module = "fc", type = "torch.nn.modules.linear.Linear", call = "linear"> : (tensor<2x4xf32>, tensor<4x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
    %4 = nn.add %arg1, %3 origin<"add", type = "stored_models.Accumulator", call = "add"> : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
    %cst_3 = arith.constant dense<2.000000e+00> : tensor<f32>
    %5 = nn.mul %4, %cst_3 origin<"mul", type = "stored_models.Accumulator", call = "mul"> : (tensor<2x4xf32>, tensor<f32>) -> tensor<2x4xf32>
    return %4, %5 : tensor<2x4xf32>, tensor<2x4xf32>
  }
}

