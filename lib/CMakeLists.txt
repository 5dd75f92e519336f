# The dialects and passes. They depend on MLIR alone, and the tools, the plugin
# and the Python package all share this one copy.
add_library(Qopt SHARED
  Conversion/LinalgBuilder.cpp
  Conversion/LinalgToPlan/Bufferize.cpp
  Conversion/LinalgToPlan/Fuse.cpp
  Conversion/LinalgToPlan/GroupKernels.cpp
  Conversion/LinalgToPlan/LinalgToPlan.cpp
  Conversion/LinalgToPlan/OutlineKernels.cpp
  Conversion/LinalgToPlan/ResolveSizes.cpp
  Conversion/NNToLinalg/Elementwise.cpp
  Conversion/NNToLinalg/Movement.cpp
  Conversion/NNToLinalg/NNToLinalg.cpp
  Conversion/NNToLinalg/Products.cpp
  Conversion/NNToLinalg/Reductions.cpp
  Conversion/NNToLinalg/Transformers.cpp
  Conversion/NNToLinalg/Windows.cpp
  Conversion/NNToXNN/EmitActivations.cpp
  Conversion/NNToXNN/EmitOps.cpp
  Conversion/NNToXNN/GemmPatterns.cpp
  Conversion/NNToXNN/NNToXNN.cpp
  Conversion/NNToXNN/NodeLowering.cpp
  Conversion/NNToXNN/NodePatterns.cpp
  Conversion/NNToXNN/Nodes.cpp
  Conversion/NNToXNN/WeightLowering.cpp
  Conversion/QuantPatternToLinalg/QuantPatternToLinalg.cpp
  Conversion/QuantPatternToLinalg/Tables.cpp
  Conversion/RestToUpstream/RestToUpstream.cpp
  Dialect/NN/IR/Layers.cpp
  Dialect/NN/IR/NNDialect.cpp
  Dialect/NN/IR/NNElementwiseOps.cpp
  Dialect/NN/IR/NNLayerOps.cpp
  Dialect/NN/IR/NNMovementOps.cpp
  Dialect/NN/IR/NNOps.cpp
  Dialect/NN/IR/NNReductionOps.cpp
  Dialect/NN/IR/NNTransformerOps.cpp
  Dialect/NN/IR/Symbols.cpp
  Dialect/NN/Transforms/Decisions.cpp
  Dialect/NN/Transforms/Linears.cpp
  Dialect/NN/Transforms/Simplify.cpp
  Dialect/NN/Transforms/Transformers.cpp
  Dialect/Plan/Buffers.cpp
  Dialect/Plan/IR/PlanOps.cpp
  Dialect/XNN/IR/WeightedLimits.cpp
  Dialect/XNN/IR/XNNLimits.cpp
  Dialect/XNN/IR/XNNOps.cpp
  Dialect/XNN/Transforms/CheckRanges.cpp
  Dialect/XNN/Transforms/Grouping.cpp
  Dialect/XNN/Transforms/InlineDelegates.cpp
  Dialect/XNN/Transforms/Normalize.cpp
  Dialect/XNN/Transforms/OptimizeLayout.cpp
  Dialect/XNN/Transforms/Outlining.cpp
  Dialect/XNN/Transforms/Partition.cpp
  Dialect/XNN/Transforms/WidenChannels.cpp
  InitAll.cpp
  Pipeline/Pipelines.cpp
  Pipeline/Report.cpp
  Support/Constants.cpp
  Support/Error.cpp
  Support/Files.cpp
  Support/Interrupt.cpp
  Support/Nesting.cpp
  Support/Parallel.cpp
  Support/Permute.cpp
  Support/Sizes.cpp
  Support/Suggest.cpp
  Support/Verification.cpp
)
add_subdirectory(Config)
add_subdirectory(Conversion/RaiseToNN)
add_subdirectory(Dialect/QuantPattern)
add_dependencies(Qopt qopt-headers)
target_link_libraries(Qopt PUBLIC MLIR LLVM)
target_link_options(Qopt PRIVATE LINKER:--no-undefined)
if(QOPT_ENABLE_PCH)
  target_precompile_headers(Qopt PRIVATE PrecompiledHeaders.h)
endif()

if(QOPT_ENABLE_RUNTIME)
  add_subdirectory(Runtime)
  add_subdirectory(CodeGen)
endif()
