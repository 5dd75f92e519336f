cmake_minimum_required(VERSION 3.25)
if(SKBUILD)
  include(utils/cmake/WheelDefaults.cmake)
endif()
project(qopt VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/utils/cmake)

find_package(MLIR REQUIRED CONFIG)
if(NOT LLVM_VERSION_MAJOR EQUAL 22 OR NOT TARGET MLIR)
  message(FATAL_ERROR "qopt needs MLIR 22 with its shared library, and found "
                      "${LLVM_VERSION} in ${MLIR_DIR}. Set MLIR_DIR.")
endif()

# Each optional part is on by default when what it needs is there, and an error
# when it is asked for and that is missing.
include(QoptComponents)
qopt_component(QOPT_ENABLE_RUNTIME "the runtime, code generation and qopt-run"
  PACKAGES XNNPACK FlatBuffers)
qopt_component(QOPT_ENABLE_PYTHON "the Python package"
  NEEDS QOPT_ENABLE_RUNTIME PACKAGES Nanobind)
option(QOPT_ENABLE_PCH "Precompile MLIR's headers" ON)

include(AddQopt)
include(Sanitizers)
add_subdirectory(include/qopt)
add_subdirectory(lib)
add_subdirectory(tools)
if(NOT SKBUILD)
  add_subdirectory(test)
endif()
include(InstallQopt)
if(QOPT_ENABLE_RUNTIME)
  include(InstallRuntime)
endif()
