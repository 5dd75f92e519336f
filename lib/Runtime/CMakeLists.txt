set(schema ${PROJECT_SOURCE_DIR}/include/qopt/Runtime/Format/Plan.fbs)
set(generated ${PROJECT_BINARY_DIR}/include/qopt/Runtime/Format)
add_custom_command(OUTPUT ${generated}/Plan_generated.h DEPENDS ${schema}
  COMMAND ${FlatBuffers_COMPILER} --cpp --scoped-enums --gen-object-api -o ${generated} ${schema})
add_custom_target(qopt-plan-header DEPENDS ${generated}/Plan_generated.h)

add_library(QoptRuntime SHARED
  Core/ArenaLayout.cpp
  Core/CheckValues.cpp
  Core/Context.cpp
  Core/CountProcessors.cpp
  Core/ForkDelay.cpp
  Core/Layout.cpp
  Core/LoadedDelegate.cpp
  Core/MlirCalls.cpp
  Core/Model.cpp
  Core/Observer.cpp
  Core/PackedWeights.cpp
  Core/Processor.cpp
  Core/Runtime.cpp
  Core/Session.cpp
  Core/Sizes.cpp
  Core/ThreadPool.cpp
  Files/SavedModel.cpp
  Files/SharedFolder.cpp
  Format/CheckDataFlow.cpp
  Format/CheckShapes.cpp
  Format/Migrate.cpp
  Format/Verify.cpp
  Kernels/Generic/Attention.cpp
  Kernels/Generic/Gemm.cpp
  Kernels/Generic/GemmLayer.cpp
  Kernels/Generic/Mean.cpp
  Kernels/Planar/Conv.cpp
  Xnnpack/DefineNodes.cpp
  Xnnpack/DefineValues.cpp
  Xnnpack/FloatResult.cpp
  Xnnpack/Pthreadpool.cpp
  Xnnpack/Quirks.cpp
  Xnnpack/Subgraph.cpp
  Xnnpack/WeightsCache.cpp
)
add_dependencies(QoptRuntime qopt-plan-header)
set_target_properties(QoptRuntime PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_include_directories(QoptRuntime PRIVATE ${PROJECT_SOURCE_DIR}/lib)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(QoptRuntime SYSTEM
  PUBLIC $<BUILD_INTERFACE:${FlatBuffers_INCLUDE_DIR}> PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(QoptRuntime PRIVATE XNNPACK::XNNPACK ${CMAKE_DL_LIBS})
# Other libraries in the process export their own XNNPACK and pthreadpool.
target_link_options(QoptRuntime PRIVATE
  LINKER:--exclude-libs,ALL LINKER:--no-undefined LINKER:--gc-sections)
# cpuinfo never frees its tables, so unloading a plugin that uses them would leak them.
target_link_options(QoptRuntime PRIVATE LINKER:-z,nodelete)

# Compiles sources in Kernels for vectors of so many floats.
function(qopt_vector_kernels lanes)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;OPTIONS")
  set(target QoptKernels${lanes})
  list(TRANSFORM arg_SOURCES PREPEND Kernels/)
  add_library(${target} OBJECT ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_compile_definitions(${target} PRIVATE QOPT_LANES=${lanes})
  target_compile_options(${target} PRIVATE -ffp-contract=fast ${arg_OPTIONS})
  target_link_libraries(QoptRuntime PRIVATE ${target})
endfunction()

# XNNPACK has nothing to take the place of these.
set(required Generic/AttentionKernel.cpp Planar/ConvKernel.cpp)
set(portable ${required} Generic/DepthwiseKernel.cpp Generic/WeightOnlyKernel.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  qopt_vector_kernels(4 SOURCES ${required})
  set(avx2 Avx2Chains.cpp Avx2Direct.cpp Avx2Winograd.cpp)
  set(vnni VnniDepthwise.cpp VnniDirect.cpp VnniWinograd.cpp)
  list(TRANSFORM avx2 PREPEND Kernels/X86/)
  list(TRANSFORM vnni PREPEND Kernels/X86/)
  target_sources(QoptRuntime PRIVATE ${avx2} ${vnni})
  set(avx512 -march=x86-64-v4 -mprefer-vector-width=512)
  # A fused multiply-add that XNNPACK lacks would round otherwise.
  set_source_files_properties(${avx2} PROPERTIES
    COMPILE_OPTIONS "-march=x86-64-v3;-ffp-contract=off")
  set_source_files_properties(${vnni} PROPERTIES
    COMPILE_OPTIONS "${avx512};-mavx512vnni;-ffp-contract=off")
  list(APPEND portable
    Generic/FourBitKernel.cpp Generic/NarrowConvKernel.cpp Generic/QuantizeImage.cpp)
  qopt_vector_kernels(8 SOURCES ${portable} OPTIONS -march=x86-64-v3)
  qopt_vector_kernels(16 SOURCES ${portable} OPTIONS ${avx512} -mavx512vnni)
else()
  qopt_vector_kernels(8 SOURCES ${portable})
endif()
