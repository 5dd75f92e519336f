#map = affine_map<()[s0] -> (s0, 32)>
#map1 = affine_map<()[s0] -> (s0, 6)>
#map2 = affine_map<()[s0] -> (s0, 3)>
#map3 = affine_map<()[s0] -> (s0, 1)>
module attributes {nn.symbols = [#nn.symbol<"rows", 1, 8, example 3>], quant_pattern.backend = "xnnpack", quant_pattern.config = "int4-dynamic", quant_pattern.model = "75628f880cc94e6f"} {
  quant_pattern.observer @up.weight  min_max storage<i8, -8:7> symmetric
  quant_pattern.observer @down.weight  min_max storage<i8, -127:127> symmetric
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
    %cst = arith.constant dense_resource<blob_d6896d6e> : tensor<6x32xf32>
    %scale_0, %zero_point_1 = quant_pattern.qparams @up.weight : tensor<6x1xf32>
    %2 = quant_pattern.quantize %cst, %scale_0, %zero_point_1 storage<i8, -8:7> : tensor<6x32xf32>, tensor<6x1xf32> -> tensor<6x32xi8>
    %3 = quant_pattern.dequantize %2, %scale_0, %zero_point_1 storage<i8, -8:7> : tensor<6x32xi8>, tensor<6x1xf32> -> tensor<6x32xf32>
    %cst_2 = arith.constant dense<[0.420735478, 0.454648703, -0.479462147, -0.272010565, -0.480698735, 0.38127923]> : tensor<6xf32>
    %4 = nn.linear %1, %3, %cst_2 origin<"up", module = "up", type = "torch.nn.modules.linear.Linear", call = "linear"> : (tensor<?x32xf32, #map>, tensor<6x32xf32>, tensor<6xf32>) -> tensor<?x6xf32, #map1>
    return %4 : tensor<?x6xf32, #map1>
  }
  func.func private @delegate_1(%arg0: tensor<?x6xf32, #map1>) -> tensor<?x3xf32, #map2> attributes {no_inline, xnn.delegate} {
    %scale, %zero_point = quant_pattern.choose_qparams %arg0 storage<i8> : tensor<?x6xf32, #map1> -> tensor<?x1xf32, #map3>
    %0 = quant_pattern.quantize %arg0, %scale, %zero_point storage<i8> : tensor<?x6xf32, #map1>, tensor<?x1xf32, #map3> -> tensor<?x6xi8, #map1>
    %1 = quant_pattern.dequantize %0, %scale, %zero_point storage<i8> : tensor<?x6xi8, #map1>, tensor<?x1xf32, #map3> -> tensor<?x6xf32, #map1>
    %cst = arith.constant dense<[[-0.37840125, -0.479462147, 0.494679123, 0.210083514, 0.456472635, -0.331816941], [0.372556567, 0.197962582, -0.448963851, -0.0880378112, -0.160811201, -0.308020234], [-0.169166699, -0.105405264, -0.436648637, 0.164981186, 0.341619849, -0.369600505]]> : tensor<3x6xf32>
    %scale_0, %zero_point_1 = quant_pattern.qparams @down.weight : tensor<3x1xf32>
    %2 = quant_pattern.quantize %cst, %scale_0, %zero_point_1 storage<i8, -127:127> : tensor<3x6xf32>, tensor<3x1xf32> -> tensor<3x6xi8>
    %3 = quant_pattern.dequantize %2, %scale_0, %zero_point_1 storage<i8, -127:127> : tensor<3x6xi8>, tensor<3x1xf32> -> tensor<3x6xf32>
    %cst_2 = arith.constant dense<[-0.479462147, -0.139707744, 0.206059247]> : tensor<3xf32>
    %4 = nn.linear %1, %3, %cst_2 origin<"down", module = "down", type = "torch.nn.modules.linear.Linear", call = "linear", index = 1> : (tensor<?x6xf32, #map1>, tensor<3x6xf32>, tensor<3xf32>) -> tensor<?x3xf32, #map2>
    return %4 : tensor<?x3xf32, #map2>
  }
}

{-#
  dialect_resources: {
    builtin: {
      blob_d6896d6e: "0x0800000000000000A46AD73ECFBDC1BE3201533E106813BE388787BD38E5FDBE2229F4BED486EB3E5740A1BE2EA181BE5BB2FF3E2F677BBEAA1C9ABE0B85F03EB31AEEBE19CCFFBE9C4259BCA3E14EBEC10B0F3EDAD5D9BE8868EC3EA425C63DAABCEF3ECDCDE2BE9C3DB43D517587BE0989993DDE31FCBEEEC2CFBE0970FF3E78A024BE9356A2BD78D1E73ED6E058BDE399E0BD9CE4FE3E468EABBEA2D0E7BE057E673E111DCDBEA449FBBD67FFFFBED930FC3E07D8B33E2572F83ED296FDBEFA7763BE21C0EFBEC3BBBB3EC26EA6BE9F21F2BD2650CA3EEFFA4E3E75F9903EAE5A313EF80EA33E8B1B8F3E770E9A3E4CB16B3DDE2F06BE1B06FA3EE24DF7BE578FEBBE753A98BEE90F5B3E20C8FB3E11C4283E64D252BEC11AFFBE2E0CC6BEC46FF33ED0283A3E2CD1C13E7574CFBDA6F0FF3EB2C6FB3E0F3DBABE081FF43E9C7AF93ECD628BBE8009FA3E9D43D63EC6257B3E79130CBCB2959DBE3E21A33E2B0EC9BE8113543C1369DDBE96C4D33EC3A6F1BDD0AC853EF2D7C6BD1BAEF63E98DFB63E6691FDBEE43C0F3D594C9ABD940AB2BE7D791CBE7A01FCBDF7F4D0BEE783A13D320A773EBFCFE9BE72DFFE3EBC4DDC3EBC63AB3ED0FF76BE3FE5FCBEBA2824BE41A83D3EA2FFFF3ECDFDB13E2DBCE4BEA5B187BEF0E0E1BEC2EC633E2EA6F6BEDF69DFBECE86EC3E5001C3BEC125CABEE37DDD3E5963F5BE80CFFFBEE495013D21588FBED868053CAD03FBBEACADFF3E472CAA3EEE39F73EF56BF9BEECF494BE49F2FDBEC708E73E182B28BE37A2D03DF1C2453E56A6D73E069BF33E0AC73ABE2022FF3E407CFE3E074B14BE950FE73E037ABA3E68E9973EC81A31BD10DEA0BEE343AA3E5F76D6BE11306FBDB033F2BEEBB2F03E6D10033D084AC93EF85F91BEC260BE3E85FA0D3E55D8C2BEB20286BE5618BCBE35B8ABBC4813E3BE1506E2BE44F90BBD5B41B4BEFB9670BE7066CFBE0BF83C3E1FB6D03E4D9B68BE2566AF3E8FB853BD0186DC3E0287DCBE6789533D566DAFBEF0B3683ED3ABD0BEA6CF3CBE6157CF3E4ACB703E3259B43EAECD0A3D8D19E23E3F28E33EACA2A83C803CBC3E"
    }
  }
#-}

