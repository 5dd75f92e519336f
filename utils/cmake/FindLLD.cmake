# Finds the libraries of the linker that belongs to this LLVM.

find_package(LLD CONFIG QUIET HINTS ${LLVM_LIBRARY_DIR}/cmake/lld NO_DEFAULT_PATH)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LLD CONFIG_MODE)
