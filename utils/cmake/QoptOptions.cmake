# Build settings for every folder, with or without MLIR.

include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -fvisibility-inlines-hidden)
# Clang would warn inside libstdc++ 12's std::stable_sort. Without this macro,
# libstdc++ marks nothing as deprecated; LLVM and MLIR still do.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-U__DEPRECATED>)
# GCC sees uninitialized values in LLVM's optionals; LLVM turns this off too.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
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

find_path(FP16_INCLUDE_DIR fp16.h REQUIRED)
include_directories(SYSTEM ${FP16_INCLUDE_DIR})
