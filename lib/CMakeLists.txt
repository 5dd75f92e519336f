# The dialects and passes. They need no runtime, and the tools, the plugin and
# the Python package all share this one copy.
add_library(Qopt SHARED)
target_link_libraries(Qopt PUBLIC MLIR LLVM)
target_link_options(Qopt PRIVATE LINKER:--no-undefined)
foreach(layer Support Dialect Import Quantization Conversion Partition Pipeline)
  add_subdirectory(${layer})
endforeach()

if(QOPT_ENABLE_RUNTIME)
  add_subdirectory(Runtime)
  add_subdirectory(CodeGen)
endif()
