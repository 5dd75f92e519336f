#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0, 0)>
module {
  func.func @main(%arg0: tensor<4x6xf32> {nn.name = "x"}) -> tensor<4x3xf32> {
    %cst = arith.constant dense<[[0.000000e+00, 0.420735478, -0.37840125, 0.206059247, -0.143951654, -0.066175878], [-0.495889425, -0.476876318, 0.460013032, -3.149440e-01, -0.253182828, 0.499407619], [-0.245510802, -0.300999939, 0.469765037, -0.465047449, -0.499604017, -0.0132605098], [-0.202032611, 0.139693275, -0.425459683, 4.617350e-01, 0.0967514812, 0.468236268], [-0.442976385, 0.0880081355, -0.264566928, 0.0749684051, -0.492567956, -0.40578407], [0.498901635, -0.16076839, -0.0792666897, 4.527700e-01, -0.0529487953, -0.109668516]]> : tensor<6x6xf32>
    %cst_0 = arith.constant dense<[0.420735478, 0.454648703, -0.479462147, -0.272010565, -0.480698735, 0.38127923]> : tensor<6xf32>
    %0 = nn.linear %arg0, %cst, %cst_0 origin<"first", module = "first", type = "torch.nn.modules.linear.Linear", call = "linear"> : (tensor<4x6xf32>, tensor<6x6xf32>, tensor<6xf32>) -> tensor<4x6xf32>
    %c0_i64 = arith.constant 0 : i64
    %1 = arith.index_cast %c0_i64 : i64 to index
    %c4_i64 = arith.constant 4 : i64
    %2 = arith.index_cast %c4_i64 : i64 to index
    %c1_i64 = arith.constant 1 : i64
    %3 = arith.index_cast %c1_i64 : i64 to index
    %4 = scf.for %arg1 = %1 to %2 step %3 iter_args(%arg2 = %0) -> (tensor<4x6xf32>) {
      %18 = arith.index_cast %arg1 : index to i64
      %c0_i64_4 = arith.constant 0 : i64
      %19 = arith.index_cast %c0_i64_4 : i64 to index
      %c5_i64 = arith.constant 5 : i64
      %20 = arith.index_cast %c5_i64 : i64 to index
      %c1_i64_5 = arith.constant 1 : i64
      %21 = arith.index_cast %c1_i64_5 : i64 to index
      %22 = scf.for %arg3 = %19 to %20 step %21 iter_args(%arg4 = %arg2) -> (tensor<4x6xf32>) {
        %23 = arith.index_cast %arg3 : index to i64
        %c1_i64_6 = arith.constant 1 : i64
        %24 = arith.addi %23, %c1_i64_6 : i64
        %c3_i64 = arith.constant 3 : i64
        %25 = arith.minsi %18, %c3_i64 : i64
        %c0_i64_7 = arith.constant 0 : i64
        %26 = arith.maxsi %25, %c0_i64_7 : i64
        %27 = arith.index_cast %26 : i64 to index
        %c5_i64_8 = arith.constant 5 : i64
        %28 = arith.minsi %23, %c5_i64_8 : i64
        %c0_i64_9 = arith.constant 0 : i64
        %29 = arith.maxsi %28, %c0_i64_9 : i64
        %30 = arith.index_cast %29 : i64 to index
        %extracted = tensor.extract %arg4[%27, %30] : tensor<4x6xf32>
        %c3_i64_10 = arith.constant 3 : i64
        %31 = arith.minsi %18, %c3_i64_10 : i64
        %c0_i64_11 = arith.constant 0 : i64
        %32 = arith.maxsi %31, %c0_i64_11 : i64
        %33 = arith.index_cast %32 : i64 to index
        %c5_i64_12 = arith.constant 5 : i64
        %34 = arith.minsi %24, %c5_i64_12 : i64
        %c0_i64_13 = arith.constant 0 : i64
        %35 = arith.maxsi %34, %c0_i64_13 : i64
        %36 = arith.index_cast %35 : i64 to index
        %extracted_14 = tensor.extract %arg4[%33, %36] : tensor<4x6xf32>
        %37 = arith.addf %extracted, %extracted_14 : f32
        %c3_i64_15 = arith.constant 3 : i64
        %38 = arith.minsi %18, %c3_i64_15 : i64
        %c0_i64_16 = arith.constant 0 : i64
        %39 = arith.maxsi %38, %c0_i64_16 : i64
        %40 = arith.index_cast %39 : i64 to index
        %c5_i64_17 = arith.constant 5 : i64
        %41 = arith.minsi %24, %c5_i64_17 : i64
        %c0_i64_18 = arith.constant 0 : i64
        %42 = arith.maxsi %41, %c0_i64_18 : i64
        %43 = arith.index_cast %42 : i64 to index
        %inserted = tensor.insert %37 into %arg4[%40, %43] : tensor<4x6xf32>
        scf.yield %inserted : tensor<4x6xf32>
      }
      scf.yield %22 : tensor<4x6xf32>
    } {nn.origin = #nn.origin<"cumsum", type = "stored_models.Primitives", call = "cumsum">}
    %5 = tensor.empty() : tensor<4x6xf32>
    %6 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%5 : tensor<4x6xf32>) attrs =  {nn.origin = #nn.origin<"flip", type = "stored_models.Primitives", call = "flip">} {
    ^bb0(%out: f32):
      %18 = linalg.index 0 : index
      %19 = arith.index_cast %18 : index to i64
      %c3_i64 = arith.constant 3 : i64
      %20 = arith.subi %c3_i64, %19 : i64
      %21 = linalg.index 1 : index
      %22 = arith.index_cast %21 : index to i64
      %c3_i64_4 = arith.constant 3 : i64
      %23 = arith.minsi %20, %c3_i64_4 : i64
      %c0_i64_5 = arith.constant 0 : i64
      %24 = arith.maxsi %23, %c0_i64_5 : i64
      %25 = arith.index_cast %24 : i64 to index
      %c5_i64 = arith.constant 5 : i64
      %26 = arith.minsi %22, %c5_i64 : i64
      %c0_i64_6 = arith.constant 0 : i64
      %27 = arith.maxsi %26, %c0_i64_6 : i64
      %28 = arith.index_cast %27 : i64 to index
      %extracted = tensor.extract %4[%25, %28] : tensor<4x6xf32>
      linalg.yield %extracted : f32
    } -> tensor<4x6xf32>
    %7 = tensor.empty() : tensor<4x6xi8>
    %8 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<4x6xf32>) outs(%7 : tensor<4x6xi8>) attrs =  {nn.origin = #nn.origin<"gt", type = "stored_models.Primitives", call = "gt">} {
    ^bb0(%in: f32, %out: i8):
      %cst_4 = arith.constant 0.000000e+00 : f32
      %18 = arith.cmpf ogt, %in, %cst_4 : f32
      %19 = arith.extui %18 : i1 to i8
      linalg.yield %19 : i8
    } -> tensor<4x6xi8>
    %9 = tensor.empty() : tensor<4x6xf32>
    %10 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%6 : tensor<4x6xf32>) outs(%9 : tensor<4x6xf32>) attrs =  {nn.origin = #nn.origin<"sin", type = "stored_models.Primitives", call = "sin">} {
    ^bb0(%in: f32, %out: f32):
      %18 = math.sin %in : f32
      linalg.yield %18 : f32
    } -> tensor<4x6xf32>
    %cst_1 = arith.constant 0xFF800000 : f32
    %11 = tensor.empty() : tensor<4x1xf32>
    %12 = linalg.fill ins(%cst_1 : f32) outs(%11 : tensor<4x1xf32>) -> tensor<4x1xf32>
    %13 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%6 : tensor<4x6xf32>) outs(%12 : tensor<4x1xf32>) attrs =  {nn.origin = #nn.origin<"amax", type = "stored_models.Primitives", call = "amax">} {
    ^bb0(%in: f32, %out: f32):
      %18 = arith.maximumf %in, %out : f32
      linalg.yield %18 : f32
    } -> tensor<4x1xf32>
    %14 = tensor.empty() : tensor<4x6xf32>
    %15 = linalg.generic {indexing_maps = [#map, #map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%8, %10, %13 : tensor<4x6xi8>, tensor<4x6xf32>, tensor<4x1xf32>) outs(%14 : tensor<4x6xf32>) attrs =  {nn.origin = #nn.origin<"where", type = "stored_models.Primitives", call = "where">} {
    ^bb0(%in: i8, %in_4: f32, %in_5: f32, %out: f32):
      %c0_i8 = arith.constant 0 : i8
      %18 = arith.cmpi ne, %in, %c0_i8 : i8
      %19 = arith.select %18, %in_4, %in_5 : f32
      linalg.yield %19 : f32
    } -> tensor<4x6xf32>
    %16 = nn.add %15, %arg0 origin<"add", type = "stored_models.Primitives", call = "add"> : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4x6xf32>
    %cst_2 = arith.constant dense<[[0.454648703, 7.056000e-02, -0.139707744, -0.499995112, -0.375493616, 0.478187978], [0.148184285, 0.335114598, -0.0132755768, 0.484182239, 0.497413397, -0.229951739], [0.4982346, 0.488295436, -0.0397892967, 0.360529304, 0.189817816, 0.460007101]]> : tensor<3x6xf32>
    %cst_3 = arith.constant dense<[7.056000e-02, -0.37840125, 0.328493297]> : tensor<3xf32>
    %17 = nn.linear %16, %cst_2, %cst_3 origin<"second", module = "second", type = "torch.nn.modules.linear.Linear", call = "linear", index = 1> : (tensor<4x6xf32>, tensor<3x6xf32>, tensor<3xf32>) -> tensor<4x3xf32>
    return %17 : tensor<4x3xf32>
  }
}
