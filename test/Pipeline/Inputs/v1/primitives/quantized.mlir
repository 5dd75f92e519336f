#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0, 0)>
module {
  func.func @main(%arg0: tensor<4x6xf32> {nn.name = "x"}) -> tensor<4x3xf32> {
    %0:2 = call @delegate_0(%arg0) : (tensor<4x6xf32>) -> (tensor<4x6xi8>, tensor<4x6xf32>)
    %c0_i64 = arith.constant 0 : i64
    %1 = arith.index_cast %c0_i64 : i64 to index
    %c4_i64 = arith.constant 4 : i64
    %2 = arith.index_cast %c4_i64 : i64 to index
    %c1_i64 = arith.constant 1 : i64
    %3 = arith.index_cast %c1_i64 : i64 to index
    %4 = scf.for %arg1 = %1 to %2 step %3 iter_args(%arg2 = %0#1) -> (tensor<4x6xf32>) {
      %17 = arith.index_cast %arg1 : index to i64
      %c0_i64_0 = arith.constant 0 : i64
      %18 = arith.index_cast %c0_i64_0 : i64 to index
      %c5_i64 = arith.constant 5 : i64
      %19 = arith.index_cast %c5_i64 : i64 to index
      %c1_i64_1 = arith.constant 1 : i64
      %20 = arith.index_cast %c1_i64_1 : i64 to index
      %21 = scf.for %arg3 = %18 to %19 step %20 iter_args(%arg4 = %arg2) -> (tensor<4x6xf32>) {
        %22 = arith.index_cast %arg3 : index to i64
        %c1_i64_2 = arith.constant 1 : i64
        %23 = arith.addi %22, %c1_i64_2 : i64
        %c3_i64 = arith.constant 3 : i64
        %24 = arith.minsi %17, %c3_i64 : i64
        %c0_i64_3 = arith.constant 0 : i64
        %25 = arith.maxsi %24, %c0_i64_3 : i64
        %26 = arith.index_cast %25 : i64 to index
        %c5_i64_4 = arith.constant 5 : i64
        %27 = arith.minsi %22, %c5_i64_4 : i64
        %c0_i64_5 = arith.constant 0 : i64
        %28 = arith.maxsi %27, %c0_i64_5 : i64
        %29 = arith.index_cast %28 : i64 to index
        %extracted = tensor.extract %arg4[%26, %29] : tensor<4x6xf32>
        %c3_i64_6 = arith.constant 3 : i64
        %30 = arith.minsi %17, %c3_i64_6 : i64
        %c0_i64_7 = arith.constant 0 : i64
        %31 = arith.maxsi %30, %c0_i64_7 : i64
        %32 = arith.index_cast %31 : i64 to index
        %c5_i64_8 = arith.constant 5 : i64
        %33 = arith.minsi %23, %c5_i64_8 : i64
        %c0_i64_9 = arith.constant 0 : i64
        %34 = arith.maxsi %33, %c0_i64_9 : i64
        %35 = arith.index_cast %34 : i64 to index
        %extracted_10 = tensor.extract %arg4[%32, %35] : tensor<4x6xf32>
        %36 = arith.addf %extracted, %extracted_10 : f32
        %c3_i64_11 = arith.constant 3 : i64
        %37 = arith.minsi %17, %c3_i64_11 : i64
        %c0_i64_12 = arith.constant 0 : i64
        %38 = arith.maxsi %37, %c0_i64_12 : i64
        %39 = arith.index_cast %38 : i64 to index
        %c5_i64_13 = arith.constant 5 : i64
        %40 = arith.minsi %23, %c5_i64_13 : i64
        %c0_i64_14 = arith.constant 0 : i64
        %41 = arith.maxsi %40, %c0_i64_14 : i64
        %42 = arith.index_cast %41 : i64 to index
        %inserted = tensor.insert %36 into %arg4[%39, %42] : tensor<4x6xf32>
        scf.yield %inserted : tensor<4x6xf32>
      }
      scf.yield %21 : tensor<4x6xf32>
    } {nn.origin = #nn.origin<"cumsum", type = "stored_models.Primitives", call = "cumsum">}
    %5 = tensor.empty() : tensor<4x6xf32>
    %6 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%5 : tensor<4x6xf32>) attrs =  {nn.origin = #nn.origin<"flip", type = "stored_models.Primitives", call = "flip">} {
    ^bb0(%out: f32):
      %17 = linalg.index 0 : index
      %18 = arith.index_cast %17 : index to i64
      %c3_i64 = arith.constant 3 : i64
      %19 = arith.subi %c3_i64, %18 : i64
      %20 = linalg.index 1 : index
      %21 = arith.index_cast %20 : index to i64
      %c3_i64_0 = arith.constant 3 : i64
      %22 = arith.minsi %19, %c3_i64_0 : i64
      %c0_i64_1 = arith.constant 0 : i64
      %23 = arith.maxsi %22, %c0_i64_1 : i64
      %24 = arith.index_cast %23 : i64 to index
      %c5_i64 = arith.constant 5 : i64
      %25 = arith.minsi %21, %c5_i64 : i64
      %c0_i64_2 = arith.constant 0 : i64
      %26 = arith.maxsi %25, %c0_i64_2 : i64
      %27 = arith.index_cast %26 : i64 to index
      %extracted = tensor.extract %4[%24, %27] : tensor<4x6xf32>
      linalg.yield %extracted : f32
    } -> tensor<4x6xf32>
    %7 = tensor.empty() : tensor<4x6xi8>
    %8 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<4x6xf32>) outs(%7 : tensor<4x6xi8>) attrs =  {nn.origin = #nn.origin<"gt", type = "stored_models.Primitives", call = "gt">} {
    ^bb0(%in: f32, %out: i8):
      %cst_0 = arith.constant 0.000000e+00 : f32
      %17 = arith.cmpf ogt, %in, %cst_0 : f32
      %18 = arith.extui %17 : i1 to i8
      linalg.yield %18 : i8
    } -> tensor<4x6xi8>
    %9 = tensor.empty() : tensor<4x6xf32>
    %10 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%6 : tensor<4x6xf32>) outs(%9 : tensor<4x6xf32>) attrs =  {nn.origin = #nn.origin<"sin", type = "stored_models.Primitives", call = "sin">} {
    ^bb0(%in: f32, %out: f32):
      %17 = math.sin %in : f32
      linalg.yield %17 : f32
    } -> tensor<4x6xf32>
    %cst = arith.constant 0xFF800000 : f32
    %11 = tensor.empty() : tensor<4x1xf32>
    %12 = linalg.fill ins(%cst : f32) outs(%11 : tensor<4x1xf32>) -> tensor<4x1xf32>
    %13 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%6 : tensor<4x6xf32>) outs(%12 : tensor<4x1xf32>) attrs =  {nn.origin = #nn.origin<"amax", type = "stored_models.Primitives", call = "amax">} {
    ^bb0(%in: f32, %out: f32):
      %17 = arith.maximumf %in, %out : f32
      linalg.yield %17 : f32
    } -> tensor<4x1xf32>
    %14 = tensor.empty() : tensor<4x6xf32>
    %15 = linalg.generic {indexing_maps = [#map, #map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%8, %10, %13 : tensor<4x6xi8>, tensor<4x6xf32>, tensor<4x1xf32>) outs(%14 : tensor<4x6xf32>) attrs =  {nn.origin = #nn.origin<"where", type = "stored_models.Primitives", call = "where">} {
    ^bb0(%in: i8, %in_0: f32, %in_1: f32, %out: f32):
      %c0_i8 = arith.constant 0 : i8
      %17 = arith.cmpi ne, %in, %c0_i8 : i8
      %18 = arith.select %17, %in_0, %in_1 : f32
      linalg.yield %18 : f32
    } -> tensor<4x6xf32>
    %16 = call @delegate_1(%15, %0#0) : (tensor<4x6xf32>, tensor<4x6xi8>) -> tensor<4x3xf32>
    return %16 : tensor<4x3xf32>
  }
  func.func private @delegate_0(%arg0: tensor<4x6xf32>) -> (tensor<4x6xi8>, tensor<4x6xf32>) attributes {no_inline, xnn.delegate} {
    %cst = arith.constant dense<0.00782471243> : tensor<f32>
    %cst_0 = arith.constant dense<0> : tensor<i32>
    %0 = quant_pattern.quantize %arg0, %cst, %cst_0 storage<i8> : tensor<4x6xf32>, tensor<f32> -> tensor<4x6xi8>
    %1 = quant_pattern.dequantize %0, %cst, %cst_0 storage<i8> : tensor<4x6xi8>, tensor<f32> -> tensor<4x6xf32>
    %cst_1 = arith.constant dense<[[0, 127, -114, 62, -43, -20], [-126, -121, 117, -80, -64, 127], [-62, -77, 119, -118, -127, -3], [-55, 38, -115, 125, 26, 127], [-114, 23, -68, 19, -127, -105], [127, -41, -20, 115, -13, -28]]> : tensor<6x6xi8>
    %cst_2 = arith.constant dense<[[0.00331287785], [0.00393234333], [3.933890e-03], [0.00368689978], [0.00387848774], [0.00392835913]]> : tensor<6x1xf32>
    %cst_3 = arith.constant dense<0> : tensor<6x1xi32>
    %2 = quant_pattern.dequantize %cst_1, %cst_2, %cst_3 storage<i8, -127:127> : tensor<6x6xi8>, tensor<6x1xf32> -> tensor<6x6xf32>
    %cst_4 = arith.constant dense<[0.421124309, 0.455099732, -0.479907483, -0.272390872, -0.479579121, 3.818980e-01]> : tensor<6xf32>
    %3 = nn.linear %1, %2, %cst_4 origin<"first", module = "first", type = "torch.nn.modules.linear.Linear", call = "linear"> : (tensor<4x6xf32>, tensor<6x6xf32>, tensor<6xf32>) -> tensor<4x6xf32>
    %cst_5 = arith.constant dense<0.0158758555> : tensor<f32>
    %cst_6 = arith.constant dense<-40> : tensor<i32>
    %4 = quant_pattern.quantize %3, %cst_5, %cst_6 storage<i8> : tensor<4x6xf32>, tensor<f32> -> tensor<4x6xi8>
    %5 = quant_pattern.dequantize %4, %cst_5, %cst_6 storage<i8> : tensor<4x6xi8>, tensor<f32> -> tensor<4x6xf32>
    return %0, %5 : tensor<4x6xi8>, tensor<4x6xf32>
  }
  func.func private @delegate_1(%arg0: tensor<4x6xf32>, %arg1: tensor<4x6xi8>) -> tensor<4x3xf32> attributes {no_inline, xnn.delegate} {
    %cst = arith.constant dense<0.0129486956> : tensor<f32>
    %cst_0 = arith.constant dense<-121> : tensor<i32>
    %0 = quant_pattern.quantize %arg0, %cst, %cst_0 storage<i8> : tensor<4x6xf32>, tensor<f32> -> tensor<4x6xi8>
    %1 = quant_pattern.dequantize %0, %cst, %cst_0 storage<i8> : tensor<4x6xi8>, tensor<f32> -> tensor<4x6xf32>
    %cst_1 = arith.constant dense<0.00782471243> : tensor<f32>
    %cst_2 = arith.constant dense<0> : tensor<i32>
    %2 = quant_pattern.dequantize %arg1, %cst_1, %cst_2 storage<i8> : tensor<4x6xi8>, tensor<f32> -> tensor<4x6xf32>
    %3 = nn.add %1, %2 origin<"add", type = "stored_models.Primitives", call = "add"> : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4x6xf32>
    %cst_3 = arith.constant dense<0.0124999993> : tensor<f32>
    %cst_4 = arith.constant dense<-128> : tensor<i32>
    %4 = quant_pattern.quantize %3, %cst_3, %cst_4 storage<i8> : tensor<4x6xf32>, tensor<f32> -> tensor<4x6xi8>
    %5 = quant_pattern.dequantize %4, %cst_3, %cst_4 storage<i8> : tensor<4x6xi8>, tensor<f32> -> tensor<4x6xf32>
    %cst_5 = arith.constant dense<[[115, 18, -35, -127, -95, 121], [38, 86, -3, 124, 127, -59], [127, 124, -10, 92, 48, 117]]> : tensor<3x6xi8>
    %cst_6 = arith.constant dense<[[0.00393696921], [0.00391664077], [0.00392310694]]> : tensor<3x1xf32>
    %cst_7 = arith.constant dense<0> : tensor<3x1xi32>
    %6 = quant_pattern.dequantize %cst_5, %cst_6, %cst_7 storage<i8, -127:127> : tensor<3x6xi8>, tensor<3x1xf32> -> tensor<3x6xf32>
    %cst_8 = arith.constant dense<[0.071931161, -0.383298039, 0.333305866]> : tensor<3xf32>
    %7 = nn.linear %5, %6, %cst_8 origin<"second", module = "second", type = "torch.nn.modules.linear.Linear", call = "linear", index = 1> : (tensor<4x6xf32>, tensor<3x6xf32>, tensor<3xf32>) -> tensor<4x3xf32>
    %cst_9 = arith.constant dense<0.0231628157> : tensor<f32>
    %cst_10 = arith.constant dense<-116> : tensor<i32>
    %8 = quant_pattern.quantize %7, %cst_9, %cst_10 storage<i8> : tensor<4x3xf32>, tensor<f32> -> tensor<4x3xi8>
    %9 = quant_pattern.dequantize %8, %cst_9, %cst_10 storage<i8> : tensor<4x3xi8>, tensor<f32> -> tensor<4x3xf32>
    return %9 : tensor<4x3xf32>
  }
}

