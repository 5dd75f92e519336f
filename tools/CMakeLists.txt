add_executable(qopt-opt qopt-opt/qopt-opt.cpp)
target_link_libraries(qopt-opt PRIVATE Qopt)

add_library(QoptPlugin MODULE qopt-plugin/QoptPlugin.cpp)
set_target_properties(QoptPlugin PROPERTIES PREFIX "")
target_compile_definitions(QoptPlugin PRIVATE QOPT_VERSION="${PROJECT_VERSION}")
target_link_libraries(QoptPlugin PRIVATE Qopt)

if(QOPT_ENABLE_RUNTIME)
  add_subdirectory(qopt-run)
endif()
if(QOPT_ENABLE_PYTHON)
  add_subdirectory(qopt-python)
endif()
