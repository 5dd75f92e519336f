# Finds Python, and the nanobind that is installed in it.

find_package(Python 3.11 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()

# nanobind has the stable ABI from Python 3.12 on, and else ignores the option.
set(QOPT_NANOBIND_OPTIONS NB_SUPPRESS_WARNINGS NOSTRIP STABLE_ABI)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Nanobind REQUIRED_VARS nanobind_DIR Python_FOUND)
