#map = affine_map<()[s0] -> (s0, 3, 6, 6)>
#map1 = affine_map<()[s0] -> (s0, 5)>
#map2 = affine_map<()[s0] -> (s0, 4, 6, 6)>
#map3 = affine_map<()[s0] -> (s0, 4)>
module attributes {nn.symbols = [#nn.symbol<"rows", 1, 8, example 2>]} {
  func.func @main(%arg0: tensor<?x3x6x6xf32, #map> {nn.name = "x"}) -> tensor<?x5xf32, #map1> {
    %0 = call @delegate_0(%arg0) : (tensor<?x3x6x6xf32, #map>) -> tensor<?x5xf32, #map1>
    return %0 : tensor<?x5xf32, #map1>
  }
  func.func private @delegate_0(%arg0: tensor<?x3x6x6xf32, #map>) -> tensor<?x5xf32, #map1> attributes {no_inline, xnn.delegate} {
    %cst = arith.constant dense<0.007827783> : tensor<f32>
    %cst_0 = arith.constant dense<0> : tensor<i32>
    %0 = quant_pattern.quantize %arg0, %cst, %cst_0 storage<i8> : tensor<?x3x6x6xf32, #map>, tensor<f32> -> tensor<?x3x6x6xi8, #map>
    %1 = quant_pattern.dequantize %0, %cst, %cst_0 storage<i8> : tensor<?x3x6x6xi8, #map>, tensor<f32> -> tensor<?x3x6x6xf32, #map>
    %cst_1 = arith.constant dense_resource<blob_b5dee70f> : tensor<4x3x3x3xi8>
    %cst_2 = arith.constant dense<[[[[0.00178852899]]], [[[2.77791347E-4]]], [[[5.4989889E-4]]], [[[0.00195980771]]]]> : tensor<4x1x1x1xf32>
    %cst_3 = arith.constant dense<0> : tensor<4x1x1x1xi32>
    %2 = quant_pattern.dequantize %cst_1, %cst_2, %cst_3 storage<i8, -127:127> : tensor<4x3x3x3xi8>, tensor<4x1x1x1xf32> -> tensor<4x3x3x3xf32>
    %cst_4 = arith.constant {nn.origin = #nn.origin<"stem.1", module = "stem.1", type = "torch.nn.modules.batchnorm.BatchNorm2d", call = "batch_norm">} dense<[0.261900514, -0.346338689, 0.395473421, -0.132285789]> : tensor<4xf32>
    %3 = nn.conv %1, %2, %cst_4 strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1] origin<"stem.0", module = "stem.0", type = "torch.nn.modules.conv.Conv2d", call = "conv2d"> : (tensor<?x3x6x6xf32, #map>, tensor<4x3x3x3xf32>, tensor<4xf32>) -> tensor<?x4x6x6xf32, #map2>
    %4 = nn.relu %3 origin<"stem.2", module = "stem.2", type = "torch.nn.modules.activation.ReLU", call = "relu"> : (tensor<?x4x6x6xf32, #map2>) -> tensor<?x4x6x6xf32, #map2>
    %cst_5 = arith.constant dense<0.00784313678> : tensor<f32>
    %cst_6 = arith.constant dense<-128> : tensor<i32>
    %5 = quant_pattern.quantize %4, %cst_5, %cst_6 storage<i8> : tensor<?x4x6x6xf32, #map2>, tensor<f32> -> tensor<?x4x6x6xi8, #map2>
    %6 = quant_pattern.dequantize %5, %cst_5, %cst_6 storage<i8> : tensor<?x4x6x6xi8, #map2>, tensor<f32> -> tensor<?x4x6x6xf32, #map2>
    %cst_7 = arith.constant dense<[[[[-97, -123, 127], [54, 117, -85], [96, 51, -115]]], [[[-26, -47, -90], [-49, -31, -127], [48, 99, -107]]], [[[123, 70, 123], [-115, -112, -113], [120, 81, 127]]], [[[-127, 77, 13], [-105, -76, -97], [-41, -103, -89]]]]> : tensor<4x1x3x3xi8>
    %cst_8 = arith.constant dense<[[[[0.00389511115]]], [[[0.00343817822]]], [[[0.00388992485]]], [[[0.00333170267]]]]> : tensor<4x1x1x1xf32>
    %cst_9 = arith.constant dense<0> : tensor<4x1x1x1xi32>
    %7 = quant_pattern.dequantize %cst_7, %cst_8, %cst_9 storage<i8, -127:127> : tensor<4x1x3x3xi8>, tensor<4x1x1x1xf32> -> tensor<4x1x3x3xf32>
    %cst_10 = arith.constant dense<[-0.480558276, -0.139707744, 0.205776826, 4.957200e-01]> : tensor<4xf32>
    %8 = nn.conv %6, %7, %cst_10 strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1] groups 4 origin<"depthwise", module = "depthwise", type = "torch.nn.modules.conv.Conv2d", call = "conv2d"> : (tensor<?x4x6x6xf32, #map2>, tensor<4x1x3x3xf32>, tensor<4xf32>) -> tensor<?x4x6x6xf32, #map2>
    %cst_11 = arith.constant dense<0.011917891> : tensor<f32>
    %cst_12 = arith.constant dense<22> : tensor<i32>
    %9 = quant_pattern.quantize %8, %cst_11, %cst_12 storage<i8> : tensor<?x4x6x6xf32, #map2>, tensor<f32> -> tensor<?x4x6x6xi8, #map2>
    %10 = quant_pattern.dequantize %9, %cst_11, %cst_12 storage<i8> : tensor<?x4x6x6xi8, #map2>, tensor<f32> -> tensor<?x4x6x6xf32, #map2>
    %11 = nn.add %6, %10 origin<"add", type = "stored_models.Residual", call = "add"> : (tensor<?x4x6x6xf32, #map2>, tensor<?x4x6x6xf32, #map2>) -> tensor<?x4x6x6xf32, #map2>
    %cst_13 = arith.constant dense<0.0142769599> : tensor<f32>
    %cst_14 = arith.constant dense<-3> : tensor<i32>
    %12 = quant_pattern.quantize %11, %cst_13, %cst_14 storage<i8> : tensor<?x4x6x6xf32, #map2>, tensor<f32> -> tensor<?x4x6x6xi8, #map2>
    %13 = quant_pattern.dequantize %12, %cst_13, %cst_14 storage<i8> : tensor<?x4x6x6xi8, #map2>, tensor<f32> -> tensor<?x4x6x6xf32, #map2>
    %14 = nn.mean %13 axes [2, 3] origin<"mean", type = "stored_models.Residual", call = "mean"> : (tensor<?x4x6x6xf32, #map2>) -> tensor<?x4xf32, #map3>
    %cst_15 = arith.constant dense<0.00439910404> : tensor<f32>
    %cst_16 = arith.constant dense<-87> : tensor<i32>
    %15 = quant_pattern.quantize %14, %cst_15, %cst_16 storage<i8> : tensor<?x4xf32, #map3>, tensor<f32> -> tensor<?x4xi8, #map3>
    %16 = quant_pattern.dequantize %15, %cst_15, %cst_16 storage<i8> : tensor<?x4xi8, #map3>, tensor<f32> -> tensor<?x4xf32, #map3>
    %cst_17 = arith.constant dense<[[-54, 127, -105, 126], [-1, -51, -116, -127], [101, -107, -95, 127], [-91, -102, 103, -127], [-127, -41, -18, 72]]> : tensor<5x4xi8>
    %cst_18 = arith.constant dense<[[0.00258656149], [0.00393604394], [0.00382925221], [0.00392001634], [0.00373343192]]> : tensor<5x1xf32>
    %cst_19 = arith.constant dense<0> : tensor<5x1xi32>
    %17 = quant_pattern.dequantize %cst_17, %cst_18, %cst_19 storage<i8, -127:127> : tensor<5x4xi8>, tensor<5x1xf32> -> tensor<5x4xf32>
    %cst_20 = arith.constant dense<[0.327821165, 0.493426442, -0.499662846, -0.144280896, -0.422536373]> : tensor<5xf32>
    %18 = nn.linear %16, %17, %cst_20 origin<"head", module = "head", type = "torch.nn.modules.linear.Linear", call = "linear"> : (tensor<?x4xf32, #map3>, tensor<5x4xf32>, tensor<5xf32>) -> tensor<?x5xf32, #map1>
    %cst_21 = arith.constant dense<0.00330358255> : tensor<f32>
    %cst_22 = arith.constant dense<62> : tensor<i32>
    %19 = quant_pattern.quantize %18, %cst_21, %cst_22 storage<i8> : tensor<?x5xf32, #map1>, tensor<f32> -> tensor<?x5xi8, #map1>
    %20 = quant_pattern.dequantize %19, %cst_21, %cst_22 storage<i8> : tensor<?x5xi8, #map1>, tensor<f32> -> tensor<?x5xf32, #map1>
    return %20 : tensor<?x5xf32, #map1>
  }
}

{-#
  dialect_resources: {
    builtin: {
      blob_b5dee70f: "0x08000000006BA034DBEF828775B0C07FC2B3778A81FDCD24947519778F16BD1383997FD7EC73F3E47EAB8D399AE1817D597B82C8895DADE26433B8D4AFB9B4F121847B754CCA83D6347F6287D2A01A81835C8784458395C1024FAF64FD6E961EBD1985A57EF71359271F68ECC2758192"
    }
  }
#-}

