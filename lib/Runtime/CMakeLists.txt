add_library(QoptRuntime SHARED
  Context.cpp
  DefineNodes.cpp
  DefineValues.cpp
  Model.cpp
  Observer.cpp
  Runtime.cpp
  Subgraph.cpp
  ThreadPool.cpp
)
add_dependencies(QoptRuntime qopt-plan-header)
set_target_properties(QoptRuntime PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_include_directories(QoptRuntime SYSTEM PUBLIC ${FlatBuffers_INCLUDE_DIR})
target_link_libraries(QoptRuntime PRIVATE XNNPACK::XNNPACK)
# Other libraries in the process export their own XNNPACK and pthreadpool.
target_link_options(QoptRuntime PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
