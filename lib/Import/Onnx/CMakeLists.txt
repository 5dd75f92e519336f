# A library of its own, so that a pipeline with the plugin needs no protobuf.
add_library(QoptOnnx SHARED)
target_link_libraries(QoptOnnx PUBLIC Qopt PRIVATE ONNX::Proto)
target_link_options(QoptOnnx PRIVATE LINKER:--no-undefined)
qopt_layer(QoptOnnx QoptImportOnnx
  Builder/Arithmetic.cpp
  Builder/GraphBuilder.cpp
  Builder/Movement.cpp
  Builder/Regions.cpp
  Builder/SizeSolver.cpp
  Builder/SizeValues.cpp
  Format/DataType.cpp
  Format/FuseDynamicLayers.cpp
  Format/SortNodes.cpp
  Model.cpp
  Node.cpp
  Ops/Attention.cpp
  Ops/ControlFlow.cpp
  Ops/Converters.cpp
  Ops/Elementwise.cpp
  Ops/FusedAttention.cpp
  Ops/Images.cpp
  Ops/Indexing.cpp
  Ops/Norms.cpp
  Ops/Products.cpp
  Ops/Recurrent.cpp
  Ops/Reductions.cpp
  Ops/Resize.cpp
  Ops/Shapes.cpp
  Ops/Signals.cpp
  Ops/Windows.cpp
  Quantized/Blocks.cpp
  Quantized/DynamicLayers.cpp
  Quantized/Rounding.cpp
  Quantized/StaticLayers.cpp
  Reading.cpp
)

# These alone see protobuf, whose macros the precompiled header lacks.
target_sources(QoptOnnx PRIVATE Format/ReadGraph.cpp Format/TensorReader.cpp)
