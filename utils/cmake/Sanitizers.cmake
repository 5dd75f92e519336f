# QOPT_SANITIZER builds everything of qopt's own for a sanitizer, with the
# assertions in MLIR's and libstdc++'s headers on. It needs Clang.

set(QOPT_SANITIZER "" CACHE STRING "address (with UBSan and the fuzzers), thread, or nothing")
if(NOT QOPT_SANITIZER)
  return()
endif()

if(QOPT_SANITIZER STREQUAL address)
  set(sanitizer_flags -fsanitize=address,undefined -fno-sanitize-recover=all)
  set(sanitizer_library libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so)
elseif(QOPT_SANITIZER STREQUAL thread)
  set(sanitizer_flags -fsanitize=thread)
  set(sanitizer_library libclang_rt.tsan-${CMAKE_SYSTEM_PROCESSOR}.so)
else()
  message(FATAL_ERROR "QOPT_SANITIZER is '${QOPT_SANITIZER}', but must be address or thread")
endif()

# Python and mlir-opt have to preload this library, so all share it.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${sanitizer_library}
  OUTPUT_VARIABLE QOPT_SANITIZER_RUNTIME OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT EXISTS "${QOPT_SANITIZER_RUNTIME}")
  message(FATAL_ERROR "QOPT_SANITIZER needs Clang and its ${sanitizer_library}")
endif()
cmake_path(GET QOPT_SANITIZER_RUNTIME PARENT_PATH sanitizer_folder)

add_compile_options(${sanitizer_flags} -O1 -gline-tables-only -fno-omit-frame-pointer
  -UNDEBUG -D_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizer_flags} -shared-libsan LINKER:-rpath,${sanitizer_folder})
