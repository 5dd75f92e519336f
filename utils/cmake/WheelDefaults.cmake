# pip passes no options, so this finds what utils/setup would name. It runs
# before the project is declared.

# Unless the user has set CXX, scikit-build-core sets it to Python's own compiler.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_config_var('CXX'))"
  OUTPUT_VARIABLE python_compiler OUTPUT_STRIP_TRAILING_WHITESPACE)
find_program(QOPT_CLANG clang-22)
if(QOPT_CLANG AND (NOT DEFINED ENV{CXX} OR "$ENV{CXX}" STREQUAL "${python_compiler}"))
  set(CMAKE_C_COMPILER clang-22 CACHE STRING "")
  set(CMAKE_CXX_COMPILER clang++-22 CACHE STRING "")
endif()

execute_process(COMMAND llvm-config-22 --prefix
  OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
list(APPEND CMAKE_PREFIX_PATH ${llvm_prefix})

if(NOT XNNPACK_ROOT AND NOT DEFINED ENV{XNNPACK_ROOT})
  execute_process(COMMAND bash ${CMAKE_CURRENT_LIST_DIR}/../setup --only-xnnpack
    OUTPUT_VARIABLE XNNPACK_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
