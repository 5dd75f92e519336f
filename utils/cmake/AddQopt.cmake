# Build settings and helpers for every folder.

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -fvisibility-inlines-hidden)
# Clang would warn inside libstdc++ 12's std::stable_sort. Without this macro,
# libstdc++ marks nothing as deprecated; LLVM and MLIR still do.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-U__DEPRECATED>)
# GCC sees uninitialized values in LLVM's optionals; LLVM turns this off too.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
if(NOT LLVM_ENABLE_RTTI)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()
if(LLVM_USE_LINKER)
  add_link_options(-fuse-ld=${LLVM_USE_LINKER})
endif()

find_program(QOPT_CCACHE ccache)
if(QOPT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  if(QOPT_ENABLE_PCH)
    set(ccache_setting
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime)
    add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  else()
    # A precompiled header holds absolute paths. Without one, checkouts in
    # different folders can share their objects.
    set(ccache_setting CCACHE_BASEDIR=${PROJECT_SOURCE_DIR})
  endif()
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env ${ccache_setting} ${QOPT_CCACHE})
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

# qopt_layer(<shared library> <name> <source>...)
#
# One layer of the compiler, as an object library. All share the precompiled
# header of the first. utils/check-layers says what each may include.
function(qopt_layer library name)
  add_library(${name} OBJECT ${ARGN})
  add_dependencies(${name} qopt-headers)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:${name}>)
  if(QOPT_ENABLE_PCH AND name STREQUAL QoptSupport)
    target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib/PrecompiledHeaders.h)
  elseif(QOPT_ENABLE_PCH)
    target_precompile_headers(${name} REUSE_FROM QoptSupport)
  endif()
endfunction()
