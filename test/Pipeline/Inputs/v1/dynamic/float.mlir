#map = affine_map<()[s0] -> (s0, 3, 6, 6)>
#map1 = affine_map<()[s0] -> (s0, 5)>
#map2 = affine_map<()[s0] -> (s0, 4, 6, 6)>
#map3 = affine_map<()[s0] -> (s0, 4)>
module attributes {nn.symbols = [#nn.symbol<"rows", 1, 8, example 2>]} {
  func.func @main(%arg0: tensor<?x3x6x6xf32, #map> {nn.name = "x"}) -> tensor<?x5xf32, #map1> {
    %cst = arith.constant dense_resource<blob_60e217ee> : tensor<4x3x3x3xf32>
    %cst_0 = arith.constant dense<[0.420735478, 0.454648703, -0.479462147, -0.272010565]> : tensor<4xf32>
    %0 = nn.conv %arg0, %cst, %cst_0 strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1] origin<"stem.0", module = "stem.0", type = "torch.nn.modules.conv.Conv2d", call = "conv2d"> : (tensor<?x3x6x6xf32, #map>, tensor<4x3x3x3xf32>, tensor<4xf32>) -> tensor<?x4x6x6xf32, #map2>
    %cst_1 = arith.constant dense<[0.454648703, 7.056000e-02, -0.139707744, -0.499995112]> : tensor<4xf32>
    %cst_2 = arith.constant dense<[7.056000e-02, -0.37840125, 0.328493297, -0.268286467]> : tensor<4xf32>
    %cst_3 = arith.constant dense<0.000000e+00> : tensor<4xf32>
    %cst_4 = arith.constant dense<1.000000e+00> : tensor<4xf32>
    %1 = nn.batch_norm %0, %cst_3, %cst_4, %cst_1, %cst_2 epsilon 9.99999974E-6 origin<"stem.1", module = "stem.1", type = "torch.nn.modules.batchnorm.BatchNorm2d", call = "batch_norm"> : (tensor<?x4x6x6xf32, #map2>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<?x4x6x6xf32, #map2>
    %2 = nn.relu %1 origin<"stem.2", module = "stem.2", type = "torch.nn.modules.activation.ReLU", call = "relu"> : (tensor<?x4x6x6xf32, #map2>) -> tensor<?x4x6x6xf32, #map2>
    %cst_5 = arith.constant dense<[[[[-0.37840125, -0.479462147, 0.494679123], [0.210083514, 0.456472635, -0.331816941], [0.372556567, 0.197962582, -0.448963851]]], [[[-0.0880378112, -0.160811201, -0.308020234], [-0.169166699, -0.105405264, -0.436648637], [0.164981186, 0.341619849, -0.369600505]]], [[[0.478192359, 0.272023201, 0.476871789], [-0.446991593, -0.434490323, -0.438780427], [0.465041906, 0.314967424, 0.494020462]]], [[[-0.423126251, 0.256963372, 0.0441543162], [-0.351171702, -0.25322181, -0.321803689], [-0.13540937, -0.341663867, -0.297502726]]]]> : tensor<4x1x3x3xf32>
    %cst_6 = arith.constant dense<[-0.479462147, -0.139707744, 0.206059247, 0.49530369]> : tensor<4xf32>
    %3 = nn.conv %2, %cst_5, %cst_6 strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1] groups 4 origin<"depthwise", module = "depthwise", type = "torch.nn.modules.conv.Conv2d", call = "conv2d"> : (tensor<?x4x6x6xf32, #map2>, tensor<4x1x3x3xf32>, tensor<4xf32>) -> tensor<?x4x6x6xf32, #map2>
    %4 = nn.add %2, %3 origin<"add", type = "stored_models.Residual", call = "add"> : (tensor<?x4x6x6xf32, #map2>, tensor<?x4x6x6xf32, #map2>) -> tensor<?x4x6x6xf32, #map2>
    %5 = nn.mean %4 axes [2, 3] origin<"mean", type = "stored_models.Residual", call = "mean"> : (tensor<?x4x6x6xf32, #map2>) -> tensor<?x4xf32, #map3>
    %cst_7 = arith.constant dense<[[-0.139707744, 0.328493297, -0.272010565, 0.325143933], [-0.00442565465, -0.202018827, -0.458260775, -0.499877572], [0.386945337, -0.410908908, -0.363571256, 0.486315042], [-0.357438207, -0.400567293, 0.403209209, -0.497842103], [-0.474145859, -0.152390957, -0.0661908165, 0.268273741]]> : tensor<5x4xf32>
    %cst_8 = arith.constant dense<[0.328493297, 0.494679123, -0.499995112, -0.143951654, -0.423110217]> : tensor<5xf32>
    %6 = nn.linear %5, %cst_7, %cst_8 origin<"head", module = "head", type = "torch.nn.modules.linear.Linear", call = "linear"> : (tensor<?x4xf32, #map3>, tensor<5x4xf32>, tensor<5xf32>) -> tensor<?x5xf32, #map1>
    return %6 : tensor<?x5xf32, #map1>
  }
}

{-#
  dialect_resources: {
    builtin: {
      blob_60e217ee: "0x0800000000000000A46AD73ECFBDC1BE3201533E106813BE388787BD38E5FDBE2229F4BED486EB3E5740A1BE2EA181BE5BB2FF3E2F677BBEAA1C9ABE0B85F03EB31AEEBE19CCFFBE9C4259BCA3E14EBEC10B0F3EDAD5D9BE8868EC3EA425C63DAABCEF3ECDCDE2BE9C3DB43D517587BE0989993DDE31FCBEEEC2CFBE0970FF3E78A024BE9356A2BD78D1E73ED6E058BDE399E0BD9CE4FE3E468EABBEA2D0E7BE057E673E111DCDBEA449FBBD67FFFFBED930FC3E07D8B33E2572F83ED296FDBEFA7763BE21C0EFBEC3BBBB3EC26EA6BE9F21F2BD2650CA3EEFFA4E3E75F9903EAE5A313EF80EA33E8B1B8F3E770E9A3E4CB16B3DDE2F06BE1B06FA3EE24DF7BE578FEBBE753A98BEE90F5B3E20C8FB3E11C4283E64D252BEC11AFFBE2E0CC6BEC46FF33ED0283A3E2CD1C13E7574CFBDA6F0FF3EB2C6FB3E0F3DBABE081FF43E9C7AF93ECD628BBE8009FA3E9D43D63EC6257B3E79130CBCB2959DBE3E21A33E2B0EC9BE8113543C1369DDBE96C4D33EC3A6F1BDD0AC853EF2D7C6BD1BAEF63E98DFB63E6691FDBEE43C0F3D594C9ABD940AB2BE7D791CBE7A01FCBDF7F4D0BEE783A13D320A773EBFCFE9BE72DFFE3EBC4DDC3E"
    }
  }
#-}
