# A project that extends an installed qopt, as a plugin for qopt-opt or mlir-opt.
cmake_minimum_required(VERSION 3.25)
project(acme LANGUAGES C CXX)

find_package(Qopt 0.1 REQUIRED)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

include_directories(SYSTEM ${QOPT_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR})
set(LLVM_TARGET_DEFINITIONS Acme.td)
mlir_tablegen(AcmeDialect.h.inc -gen-dialect-decls -dialect=acme)
mlir_tablegen(AcmeDialect.cpp.inc -gen-dialect-defs -dialect=acme)
mlir_tablegen(AcmeOps.h.inc -gen-op-decls)
mlir_tablegen(AcmeOps.cpp.inc -gen-op-defs)

add_library(Acme MODULE Acme.cpp ${TABLEGEN_OUTPUT})
target_link_libraries(Acme PRIVATE Qopt::Qopt)

# A program that embeds qopt. MLIR's target for its C API would bring a second,
# static copy of MLIR.
add_executable(embed embed.c)
set_target_properties(embed PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(embed PRIVATE $<TARGET_FILE:MLIRCAPIIR> Qopt::Qopt)
