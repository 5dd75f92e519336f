add_library(QoptRuntime SHARED
  ArenaLayout.cpp
  Attention.cpp
  CheckDataFlow.cpp
  CheckShapes.cpp
  CheckValues.cpp
  Context.cpp
  DefineNodes.cpp
  DefineValues.cpp
  ForkDelay.cpp
  Layout.cpp
  LoadedDelegate.cpp
  LongMean.cpp
  MlirCalls.cpp
  Model.cpp
  Observer.cpp
  PackedWeights.cpp
  Processor.cpp
  Products/Product.cpp
  Runtime.cpp
  SavedModel.cpp
  Sizes.cpp
  StartThreads.cpp
  Subgraph.cpp
  ThreadPool.cpp
)
add_dependencies(QoptRuntime qopt-plan-header)
set_target_properties(QoptRuntime PROPERTIES CXX_VISIBILITY_PRESET hidden)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(QoptRuntime SYSTEM
  PUBLIC $<BUILD_INTERFACE:${FlatBuffers_INCLUDE_DIR}> PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(QoptRuntime PRIVATE XNNPACK::XNNPACK ${CMAKE_DL_LIBS})
# Other libraries in the process export their own XNNPACK and pthreadpool.
target_link_options(QoptRuntime PRIVATE
  LINKER:--exclude-libs,ALL LINKER:--no-undefined LINKER:--gc-sections)
# See StartThreads.cpp.
target_link_options(QoptRuntime PRIVATE LINKER:--wrap=pthread_create)

function(qopt_attention_kernel lanes)
  set(target QoptAttention${lanes})
  add_library(${target} OBJECT AttentionKernel.cpp)
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_compile_definitions(${target} PRIVATE
    QOPT_LANES=${lanes} QOPT_KERNEL_NAME=attentionKernel${lanes})
  target_compile_options(${target} PRIVATE -ffp-contract=fast ${ARGN})
  target_link_libraries(QoptRuntime PRIVATE ${target})
endfunction()

qopt_attention_kernel(4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 Products/Avx2Direct.cpp Products/Avx2Winograd.cpp)
  set(vnni Products/VnniDepthwise.cpp Products/VnniDirect.cpp)
  target_sources(QoptRuntime PRIVATE ${avx2} ${vnni})
  # A fused multiply-add that XNNPACK lacks would round otherwise.
  set_source_files_properties(${avx2} PROPERTIES
    COMPILE_OPTIONS "-march=x86-64-v3;-ffp-contract=off")
  set_source_files_properties(${vnni} PROPERTIES
    COMPILE_OPTIONS "-march=x86-64-v4;-mavx512vnni;-mprefer-vector-width=512;-ffp-contract=off")
  qopt_attention_kernel(8 -march=x86-64-v3)
  qopt_attention_kernel(16 -march=x86-64-v4 -mprefer-vector-width=512)
endif()
