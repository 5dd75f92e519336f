#map = affine_map<()[s0] -> (s0, 3, 6, 6)>
#map1 = affine_map<()[s0] -> (s0, 5)>
#map2 = affine_map<()[s0] -> (s0, 4, 6, 6)>
#map3 = affine_map<()[s0] -> (s0, 4)>
module attributes {nn.symbols = [#nn.symbol<"rows", 1, 8, example 2>], quant_pattern.backend = "xnnpack", quant_pattern.config = "int8-static", quant_pattern.model = "beda567dc7361085"} {
  quant_pattern.observer @input0  histogram storage<i8>
  quant_pattern.observer @stem.0.weight  min_max storage<i8, -127:127> symmetric
  quant_pattern.observer @stem.0.out  histogram storage<i8>
  quant_pattern.observer @depthwise.weight  min_max storage<i8, -127:127> symmetric
  quant_pattern.observer @depthwise.out  histogram storage<i8>
  quant_pattern.observer @add.out  histogram storage<i8>
  quant_pattern.observer @mean.out  histogram storage<i8>
  quant_pattern.observer @head.weight  min_max storage<i8, -127:127> symmetric
  quant_pattern.observer @head.out  histogram storage<i8>
  func.func @main(%arg0: tensor<?x3x6x6xf32, #map> {nn.name = "x"}) -> tensor<?x5xf32, #map1> {
    %0 = call @delegate_0(%arg0) : (tensor<?x3x6x6xf32, #map>) -> tensor<?x5xf32, #map1>
    return %0 : tensor<?x5xf32, #map1>
  }
  func.func private @delegate_0(%arg0: tensor<?x3x6x6xf32, #map>) -> tensor<?x5xf32, #map1> attributes {no_inline, xnn.delegate} {
    %scale, %zero_point = quant_pattern.qparams @input0 : tensor<f32>
    %0 = quant_pattern.quantize %arg0, %scale, %zero_point storage<i8> : tensor<?x3x6x6xf32, #map>, tensor<f32> -> tensor<?x3x6x6xi8, #map>
    %1 = quant_pattern.dequantize %0, %scale, %zero_point storage<i8> : tensor<?x3x6x6xi8, #map>, tensor<f32> -> tensor<?x3x6x6xf32, #map>
    %cst = arith.constant dense_resource<blob_79189fa5> : tensor<4x3x3x3xf32>
    %scale_0, %zero_point_1 = quant_pattern.qparams @stem.0.weight : tensor<4x1x1x1xf32>
    %2 = quant_pattern.quantize %cst, %scale_0, %zero_point_1 storage<i8, -127:127> : tensor<4x3x3x3xf32>, tensor<4x1x1x1xf32> -> tensor<4x3x3x3xi8>
    %3 = quant_pattern.dequantize %2, %scale_0, %zero_point_1 storage<i8, -127:127> : tensor<4x3x3x3xi8>, tensor<4x1x1x1xf32> -> tensor<4x3x3x3xf32>
    %cst_2 = arith.constant {nn.origin = #nn.origin<"stem.1", module = "stem.1", type = "torch.nn.modules.batchnorm.BatchNorm2d", call = "batch_norm">} dense<[0.261845887, -0.346321404, 0.395477533, -0.132283196]> : tensor<4xf32>
    %4 = nn.conv %1, %3, %cst_2 strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1] origin<"stem.0", module = "stem.0", type = "torch.nn.modules.conv.Conv2d", call = "conv2d"> : (tensor<?x3x6x6xf32, #map>, tensor<4x3x3x3xf32>, tensor<4xf32>) -> tensor<?x4x6x6xf32, #map2>
    %5 = nn.relu %4 origin<"stem.2", module = "stem.2", type = "torch.nn.modules.activation.ReLU", call = "relu"> : (tensor<?x4x6x6xf32, #map2>) -> tensor<?x4x6x6xf32, #map2>
    %scale_3, %zero_point_4 = quant_pattern.qparams @stem.0.out for "stem.2.out" : tensor<f32>
    %6 = quant_pattern.quantize %5, %scale_3, %zero_point_4 storage<i8> : tensor<?x4x6x6xf32, #map2>, tensor<f32> -> tensor<?x4x6x6xi8, #map2>
    %7 = quant_pattern.dequantize %6, %scale_3, %zero_point_4 storage<i8> : tensor<?x4x6x6xi8, #map2>, tensor<f32> -> tensor<?x4x6x6xf32, #map2>
    %cst_5 = arith.constant dense<[[[[-0.37840125, -0.479462147, 0.494679123], [0.210083514, 0.456472635, -0.331816941], [0.372556567, 0.197962582, -0.448963851]]], [[[-0.0880378112, -0.160811201, -0.308020234], [-0.169166699, -0.105405264, -0.436648637], [0.164981186, 0.341619849, -0.369600505]]], [[[0.478192359, 0.272023201, 0.476871789], [-0.446991593, -0.434490323, -0.438780427], [0.465041906, 0.314967424, 0.494020462]]], [[[-0.423126251, 0.256963372, 0.0441543162], [-0.351171702, -0.25322181, -0.321803689], [-0.13540937, -0.341663867, -0.297502726]]]]> : tensor<4x1x3x3xf32>
    %scale_6, %zero_point_7 = quant_pattern.qparams @depthwise.weight : tensor<4x1x1x1xf32>
    %8 = quant_pattern.quantize %cst_5, %scale_6, %zero_point_7 storage<i8, -127:127> : tensor<4x1x3x3xf32>, tensor<4x1x1x1xf32> -> tensor<4x1x3x3xi8>
    %9 = quant_pattern.dequantize %8, %scale_6, %zero_point_7 storage<i8, -127:127> : tensor<4x1x3x3xi8>, tensor<4x1x1x1xf32> -> tensor<4x1x3x3xf32>
    %cst_8 = arith.constant dense<[-0.479462147, -0.139707744, 0.206059247, 0.49530369]> : tensor<4xf32>
    %10 = nn.conv %7, %9, %cst_8 strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1] groups 4 origin<"depthwise", module = "depthwise", type = "torch.nn.modules.conv.Conv2d", call = "conv2d"> : (tensor<?x4x6x6xf32, #map2>, tensor<4x1x3x3xf32>, tensor<4xf32>) -> tensor<?x4x6x6xf32, #map2>
    %scale_9, %zero_point_10 = quant_pattern.qparams @depthwise.out : tensor<f32>
    %11 = quant_pattern.quantize %10, %scale_9, %zero_point_10 storage<i8> : tensor<?x4x6x6xf32, #map2>, tensor<f32> -> tensor<?x4x6x6xi8, #map2>
    %12 = quant_pattern.dequantize %11, %scale_9, %zero_point_10 storage<i8> : tensor<?x4x6x6xi8, #map2>, tensor<f32> -> tensor<?x4x6x6xf32, #map2>
    %13 = nn.add %7, %12 origin<"add", type = "stored_models.Residual", call = "add"> : (tensor<?x4x6x6xf32, #map2>, tensor<?x4x6x6xf32, #map2>) -> tensor<?x4x6x6xf32, #map2>
    %scale_11, %zero_point_12 = quant_pattern.qparams @add.out : tensor<f32>
    %14 = quant_pattern.quantize %13, %scale_11, %zero_point_12 storage<i8> : tensor<?x4x6x6xf32, #map2>, tensor<f32> -> tensor<?x4x6x6xi8, #map2>
    %15 = quant_pattern.dequantize %14, %scale_11, %zero_point_12 storage<i8> : tensor<?x4x6x6xi8, #map2>, tensor<f32> -> tensor<?x4x6x6xf32, #map2>
    %16 = nn.mean %15 axes [2, 3] origin<"mean", type = "stored_models.Residual", call = "mean"> : (tensor<?x4x6x6xf32, #map2>) -> tensor<?x4xf32, #map3>
    %scale_13, %zero_point_14 = quant_pattern.qparams @mean.out : tensor<f32>
    %17 = quant_pattern.quantize %16, %scale_13, %zero_point_14 storage<i8> : tensor<?x4xf32, #map3>, tensor<f32> -> tensor<?x4xi8, #map3>
    %18 = quant_pattern.dequantize %17, %scale_13, %zero_point_14 storage<i8> : tensor<?x4xi8, #map3>, tensor<f32> -> tensor<?x4xf32, #map3>
    %cst_15 = arith.constant dense<[[-0.139707744, 0.328493297, -0.272010565, 0.325143933], [-0.00442565465, -0.202018827, -0.458260775, -0.499877572], [0.386945337, -0.410908908, -0.363571256, 0.486315042], [-0.357438207, -0.400567293, 0.403209209, -0.497842103], [-0.474145859, -0.152390957, -0.0661908165, 0.268273741]]> : tensor<5x4xf32>
    %scale_16, %zero_point_17 = quant_pattern.qparams @head.weight : tensor<5x1xf32>
    %19 = quant_pattern.quantize %cst_15, %scale_16, %zero_point_17 storage<i8, -127:127> : tensor<5x4xf32>, tensor<5x1xf32> -> tensor<5x4xi8>
    %20 = quant_pattern.dequantize %19, %scale_16, %zero_point_17 storage<i8, -127:127> : tensor<5x4xi8>, tensor<5x1xf32> -> tensor<5x4xf32>
    %cst_18 = arith.constant dense<[0.328493297, 0.494679123, -0.499995112, -0.143951654, -0.423110217]> : tensor<5xf32>
    %21 = nn.linear %18, %20, %cst_18 origin<"head", module = "head", type = "torch.nn.modules.linear.Linear", call = "linear"> : (tensor<?x4xf32, #map3>, tensor<5x4xf32>, tensor<5xf32>) -> tensor<?x5xf32, #map1>
    %scale_19, %zero_point_20 = quant_pattern.qparams @head.out : tensor<f32>
    %22 = quant_pattern.quantize %21, %scale_19, %zero_point_20 storage<i8> : tensor<?x5xf32, #map1>, tensor<f32> -> tensor<?x5xi8, #map1>
    %23 = quant_pattern.dequantize %22, %scale_19, %zero_point_20 storage<i8> : tensor<?x5xi8, #map1>, tensor<f32> -> tensor<?x5xf32, #map1>
    return %23 : tensor<?x5xf32, #map1>
  }
}

{-#
  dialect_resources: {
    builtin: {
      blob_79189fa5: "0x080000000000000072E0433EEF2A30BE73DDBF3D220986BD3B78F6BC82DD66BE79035EBEA829563EEB9F12BE18BEEBBDD180683E5999E4BD07220CBEEEB35A3EAC8158BE399868BE9B8DC5BBA31DBCBD1512823D7E1346BEE3F6563E762C343DBAFD593E2E3B4EBE3CE4233DAC57F6BD9755AD3BB35B0EBD9E8DEABC5030103D2FDB39BCBC45B7BB2ADB023D7ED874BB7E90FDBB9CE10F3DBAADC1BCB1DA02BD0FAC823C5790E7BC9DD80DBC3D8110BD205B0E3D1709CB3CF63D0C3D31250FBD9F6680BC6D5507BD47F1D33C16E5BBBC78AD08BCF966E43CD5AB693C170822BD9838C6BC4B3E36BDF3F11FBDA72E2CBD2FB603BC95F9953C6AB88BBD59338A3D35A3833D94232A3D12D6F4BCE6B38CBD4D9FBCBC5AA0EB3C418F8E3D61595D3D0B0A88BDF10FD0BCF39E58BD01DD673CC9068FBD1AB38CBD9126503DFC6B88BD766A8BBD1CC91B3D8E087ABECE4256BED324FBBDF1128C3B19951D3EA02023BE680D493EB412D4BB3D685D3EC9C353BED9A5713D4FAC05BE31D7463D2CAD76BEE7DE36BE70907D3E593C8FBCC44B1A3DE809323EE5789C3D86007C3D2DF4503E4B8321BD4309F7BDDDCE693E7BDE7EBEE74C5CBE"
    }
  }
#-}

