#map = affine_map<()[s0] -> (s0, 32)>
#map1 = affine_map<()[s0] -> (s0, 6)>
#map2 = affine_map<()[s0] -> (s0, 3)>
#map3 = affine_map<()[s0] -> (s0, 1)>
module attributes {nn.symbols = [#nn.symbol<"rows", 1, 8, example 3>]} {
  func.func @main(%arg0: tensor<?x32xf32, #map> {nn.name = "x"}) -> (tensor<?x6xf32, #map1> {nn.name = "hidden"}, tensor<?x3xf32, #map2> {nn.name = "scores"}) {
    %0 = call @delegate_0(%arg0) : (tensor<?x32xf32, #map>) -> tensor<?x6xf32, #map1>
    %cst = arith.constant dense<[0.454648703, 7.056000e-02, -0.139707744, -0.499995112, -0.375493616, 0.478187978]> : tensor<6xf32>
    %cst_0 = arith.constant dense<[7.056000e-02, -0.37840125, 0.328493297, -0.268286467, 7.493860e-02, 0.135452896]> : tensor<6xf32>
    %1 = nn.layer_norm %0, %cst, %cst_0 epsilon 9.99999974E-6 origin<"norm", module = "norm", type = "torch.nn.modules.normalization.LayerNorm", call = "layer_norm"> : (tensor<?x6xf32, #map1>, tensor<6xf32>, tensor<6xf32>) -> tensor<?x6xf32, #map1>
    %2 = call @delegate_1(%1) : (tensor<?x6xf32, #map1>) -> tensor<?x3xf32, #map2>
    return %1, %2 : tensor<?x6xf32, #map1>, tensor<?x3xf32, #map2>
  }
  func.func private @delegate_0(%arg0: tensor<?x32xf32, #map>) -> tensor<?x6xf32, #map1> attributes {no_inline, xnn.delegate} {
    %scale, %zero_point = quant_pattern.choose_qparams %arg0 storage<i8> : tensor<?x32xf32, #map> -> tensor<?x1xf32, #map3>
    %0 = quant_pattern.quantize %arg0, %scale, %zero_point storage<i8> : tensor<?x32xf32, #map>, tensor<?x1xf32, #map3> -> tensor<?x32xi8, #map>
    %1 = quant_pattern.dequantize %0, %scale, %zero_point storage<i8> : tensor<?x32xi8, #map>, tensor<?x1xf32, #map3> -> tensor<?x32xf32, #map>
    %cst = arith.constant dense_resource<blob_e44eaa60> : tensor<6x32xi8>
    %cst_0 = arith.constant dense<[[0.0693894476], [0.0675669536], [0.0694281756], [0.0714281723], [0.0693572089], [0.0599549226]]> : tensor<6x1xf32>
    %cst_1 = arith.constant dense<0> : tensor<6x1xi32>
    %2 = quant_pattern.dequantize %cst, %cst_0, %cst_1 storage<i8, -8:7> : tensor<6x32xi8>, tensor<6x1xf32> -> tensor<6x32xf32>
    %cst_2 = arith.constant dense<[0.420735478, 0.454648703, -0.479462147, -0.272010565, -0.480698735, 0.38127923]> : tensor<6xf32>
    %3 = nn.linear %1, %2, %cst_2 origin<"up", module = "up", type = "torch.nn.modules.linear.Linear", call = "linear"> : (tensor<?x32xf32, #map>, tensor<6x32xf32>, tensor<6xf32>) -> tensor<?x6xf32, #map1>
    return %3 : tensor<?x6xf32, #map1>
  }
  func.func private @delegate_1(%arg0: tensor<?x6xf32, #map1>) -> tensor<?x3xf32, #map2> attributes {no_inline, xnn.delegate} {
    %scale, %zero_point = quant_pattern.choose_qparams %arg0 storage<i8> : tensor<?x6xf32, #map1> -> tensor<?x1xf32, #map3>
    %0 = quant_pattern.quantize %arg0, %scale, %zero_point storage<i8> : tensor<?x6xf32, #map1>, tensor<?x1xf32, #map3> -> tensor<?x6xi8, #map1>
    %1 = quant_pattern.dequantize %0, %scale, %zero_point storage<i8> : tensor<?x6xi8, #map1>, tensor<?x1xf32, #map3> -> tensor<?x6xf32, #map1>
    %cst = arith.constant dense<[[-97, -123, 127, 54, 117, -85], [105, 56, -127, -25, -45, -87], [-49, -31, -127, 48, 99, -107]]> : tensor<3x6xi8>
    %cst_0 = arith.constant dense<[[0.00389511115], [0.00353514845], [0.00343817822]]> : tensor<3x1xf32>
    %cst_1 = arith.constant dense<0> : tensor<3x1xi32>
    %2 = quant_pattern.dequantize %cst, %cst_0, %cst_1 storage<i8, -127:127> : tensor<3x6xi8>, tensor<3x1xf32> -> tensor<3x6xf32>
    %cst_2 = arith.constant dense<[-0.479462147, -0.139707744, 0.206059247]> : tensor<3xf32>
    %3 = nn.linear %1, %2, %cst_2 origin<"down", module = "down", type = "torch.nn.modules.linear.Linear", call = "linear", index = 1> : (tensor<?x6xf32, #map1>, tensor<3x6xf32>, tensor<3xf32>) -> tensor<?x3xf32, #map2>
    return %3 : tensor<?x3xf32, #map2>
  }
}

{-#
  dialect_resources: {
    builtin: {
      blob_e44eaa60: "0x080000000006FB03FEFFF9F907FBFC07FCFC07F9F900FD02FA070107FA01FC01F9FA07FEFF07FFFE07FBF903FAFEF9070507F9FDF905FBFE0603040305040401FE07F9F9FC030702FDF9FA070305FF0707FB0707FC07060400FC05FA00FA06FE04FF0705F900FFFBFEFEFA0103FA070605FDF9FE030705FAFCFA03F9FA06FBFA06F9F900FC00F9070507F9FCF907FE01030607FD0707FE070504FFFB05FAFFF9070006FC0602FAFCFA00F9F9FFFAFCF90307FC06FF07F901FA04F9FD0704060107070006"
    }
  }
#-}

