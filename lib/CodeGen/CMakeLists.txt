# From lowered IR to something that runs: plans, weights and native kernels.
add_library(QoptCodeGen SHARED
  CompileKernels.cpp
  Executable.cpp
  ExpandMath.cpp
  RuntimeCalls.cpp
  SaveFolder.cpp
  SaveModel.cpp
  SizeTable.cpp
  TranslateKernels.cpp
  WeightTable.cpp
  WriteDelegate.cpp
  WritePlan.cpp
)
add_dependencies(QoptCodeGen qopt-plan-header)
target_link_libraries(QoptCodeGen PUBLIC Qopt QoptRuntime)
target_link_options(QoptCodeGen PRIVATE LINKER:--no-undefined)
if(QOPT_ENABLE_PCH)
  target_precompile_headers(QoptCodeGen PRIVATE ../PrecompiledHeaders.h)
endif()
