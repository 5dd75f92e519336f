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
  # Checkouts in different folders share their objects.
  set(ccache_settings CCACHE_BASEDIR=${PROJECT_SOURCE_DIR})
  if(QOPT_ENABLE_PCH)
    list(APPEND ccache_settings CCACHE_PCH_EXTSUM=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime)
    if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
      add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
      # CMake would pass the path behind -Xclang, where ccache leaves it absolute.
      set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -include <PCH_HEADER>)
    endif()
  endif()
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env ${ccache_settings} ${QOPT_CCACHE})
endif()

find_path(FP16_INCLUDE_DIR fp16.h REQUIRED)
include_directories(SYSTEM ${FP16_INCLUDE_DIR})
