# Defines XNNPACK::XNNPACK. Set XNNPACK_ROOT to the prefix that holds XNNPACK,
# cpuinfo and pthreadpool's header. The runtime defines that header's functions.
#
# Only a static XNNPACK will do: PyTorch and ExecuTorch export the same
# symbols from other versions, which would capture a shared library's.

find_path(XNNPACK_INCLUDE_DIR xnnpack.h)
find_library(XNNPACK_LIBRARY libXNNPACK.a)
find_library(XNNPACK_KERNELS_LIBRARY libmicrokernels-prod.a)
find_library(XNNPACK_CPUINFO_LIBRARY NAMES libcpuinfo.a cpuinfo)
find_package(Threads)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(XNNPACK REQUIRED_VARS
  XNNPACK_LIBRARY XNNPACK_KERNELS_LIBRARY
  XNNPACK_CPUINFO_LIBRARY XNNPACK_INCLUDE_DIR Threads_FOUND)

if(XNNPACK_FOUND AND NOT TARGET XNNPACK::XNNPACK)
  add_library(XNNPACK::XNNPACK INTERFACE IMPORTED)
  target_include_directories(XNNPACK::XNNPACK INTERFACE ${XNNPACK_INCLUDE_DIR})
  target_link_libraries(XNNPACK::XNNPACK INTERFACE
    "$<LINK_GROUP:RESCAN,${XNNPACK_LIBRARY},${XNNPACK_KERNELS_LIBRARY}>"
    ${XNNPACK_CPUINFO_LIBRARY} Threads::Threads)
endif()
