# Build settings and helpers for the folders that use MLIR.

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
if(NOT LLVM_ENABLE_RTTI)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()
add_custom_target(qopt-headers)

# qopt_tablegen(<input>.td <output> <flags> [<output> <flags>]...)
#
# An output named *.md is a page of the manual, and goes to docs/reference.
function(qopt_tablegen input)
  set(LLVM_TARGET_DEFINITIONS ${input})
  set(arguments ${ARGN})
  while(arguments)
    list(POP_FRONT arguments output flags)
    separate_arguments(flags)
    if(output MATCHES "\\.md$")
      file(RELATIVE_PATH output ${CMAKE_CURRENT_BINARY_DIR}
        ${PROJECT_BINARY_DIR}/docs/reference/${output})
    endif()
    mlir_tablegen(${output} ${flags})
  endwhile()
  file(RELATIVE_PATH target ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/${input})
  string(MAKE_C_IDENTIFIER ${target} target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(qopt-headers ${target})
endfunction()

# qopt_dialect(<path of the files, less "Ops.td"> <dialect name>)
function(qopt_dialect stem dialect)
  qopt_tablegen(${stem}Ops.td
    ${stem}Dialect.h.inc "-gen-dialect-decls -dialect=${dialect}"
    ${stem}Dialect.cpp.inc "-gen-dialect-defs -dialect=${dialect}"
    ${stem}Ops.h.inc -gen-op-decls
    ${stem}Ops.cpp.inc -gen-op-defs
    ${dialect}.md "-gen-dialect-doc -dialect=${dialect}"
    ${ARGN})
endfunction()

# qopt_passes(<folder of Passes.td> <name of the group> <name of the page>)
function(qopt_passes folder group page)
  qopt_tablegen(${folder}/Passes.td
    ${folder}/Passes.h.inc "-gen-pass-decls -name=${group}"
    ${page}-passes.md -gen-pass-doc)
endfunction()

# qopt_precompile_header(<target> <header>)
#
# The result holds the checkout's path, so ccache hashes a .sum file in its
# place. That covers only LLVM's version and the header itself, which therefore
# includes nothing of qopt's.
function(qopt_precompile_header name header)
  target_precompile_headers(${name} PRIVATE ${header})
  file(SHA256 ${header} digest)
  file(TIMESTAMP ${MLIR_DIR}/MLIRConfig.cmake installed UTC)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.dir/cmake_pch.hxx.pch.sum
    "${digest} ${LLVM_PACKAGE_VERSION} ${installed}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endfunction()

# qopt_layer(<shared library> <name> <source>...)
#
# One layer of the compiler, as an object library. All share the precompiled
# header of the first. .ci/layers.py says what each may include.
function(qopt_layer library name)
  add_library(${name} OBJECT ${ARGN})
  add_dependencies(${name} qopt-headers)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:${name}>)
  if(QOPT_ENABLE_PCH AND name STREQUAL QoptSupport)
    qopt_precompile_header(${name} ${PROJECT_SOURCE_DIR}/lib/PrecompiledHeaders.h)
  elseif(QOPT_ENABLE_PCH)
    target_precompile_headers(${name} REUSE_FROM QoptSupport)
  endif()
endfunction()
