# The dialects and passes. They need no runtime, and the tools, the plugin and
# the Python package all share this one copy.
add_library(Qopt SHARED)
target_link_libraries(Qopt PUBLIC MLIR LLVM)
target_link_options(Qopt PRIVATE LINKER:--no-undefined)
foreach(layer Support Dialect Import Quantization Conversion Partition Pipeline CAPI)
  add_subdirectory(${layer})
endforeach()

if(QOPT_ENABLE_ONNX)
  add_subdirectory(Import/Onnx)
endif()

if(QOPT_ENABLE_RUNTIME)
  # From lowered IR to something that runs, and the means to run it.
  add_library(QoptCompiler SHARED)
  target_link_libraries(QoptCompiler PUBLIC Qopt QoptRuntime PRIVATE lldELF)
  target_link_options(QoptCompiler PRIVATE
    LINKER:--no-undefined LINKER:--exclude-libs,ALL LINKER:--gc-sections)
  foreach(layer CodeGen Driver)
    add_subdirectory(${layer})
    add_dependencies(Qopt${layer} qopt-plan-header)
  endforeach()
endif()
