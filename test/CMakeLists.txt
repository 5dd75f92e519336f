# `check-qopt` runs the tests of every part that is built: lit for the passes
# and tools, GoogleTest for the runtime, and pytest for the numbers.
find_program(QOPT_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR})
if(NOT QOPT_LIT)
  message(STATUS "No check-qopt target, for lack of lit")
  return()
endif()

# A test builds this example against the installed package. Here it only gets
# the compile command and the generated headers that clang-tidy needs.
set(LLVM_TARGET_DEFINITIONS Install/Inputs/Downstream/Acme.td)
mlir_tablegen(AcmeDialect.h.inc -gen-dialect-decls -dialect=acme)
mlir_tablegen(AcmeDialect.cpp.inc -gen-dialect-defs -dialect=acme)
mlir_tablegen(AcmeOps.h.inc -gen-op-decls)
mlir_tablegen(AcmeOps.cpp.inc -gen-op-defs)
add_custom_target(qopt-example-headers ALL DEPENDS ${TABLEGEN_OUTPUT})
add_library(qopt-example OBJECT EXCLUDE_FROM_ALL
  Install/Inputs/Downstream/Acme.cpp Install/Inputs/Downstream/embed.c)
target_include_directories(qopt-example SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(qopt-example qopt-headers qopt-example-headers)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
set(commands COMMAND ${QOPT_LIT} -sv --no-progress-bar ${CMAKE_CURRENT_BINARY_DIR})
set(tested qopt-opt qopt-lsp-server QoptPlugin)

if(QOPT_ENABLE_RUNTIME)
  list(APPEND tested qopt-run qopt-compile qopt-time)
  add_subdirectory(Fuzz EXCLUDE_FROM_ALL)
  find_package(GTest)
  if(GTest_FOUND)
    add_executable(qopt-compiler-tests
      Quantization/Config/BackendTest.cpp Dialect/QuantPattern/IR/AnnotationsTest.cpp)
    target_link_libraries(qopt-compiler-tests PRIVATE Qopt GTest::gtest_main)
    list(APPEND commands COMMAND qopt-compiler-tests --gtest_brief=1)
    list(APPEND tested check-qopt-runtime)
  else()
    message(WARNING "check-qopt leaves out the unit tests, for lack of GoogleTest")
  endif()
endif()

if(QOPT_ENABLE_PYTHON)
  list(APPEND tested qopt-python qopt-import-onnx)
  # PyTorch's idle threads would spin on the core of another test.
  set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python OMP_WAIT_POLICY=PASSIVE)
  set(pytest ${Python_EXECUTABLE} -m pytest --numprocesses=auto)
  if(QOPT_SANITIZER)
    # Python never frees what it holds at its exit.
    list(APPEND environment LD_PRELOAD=${QOPT_SANITIZER_RUNTIME} LSAN_OPTIONS=detect_leaks=0)
    list(APPEND pytest --capture=sys -m "not unsanitized")
  endif()
  list(APPEND commands COMMAND ${CMAKE_COMMAND} -E env ${environment} ${pytest})
endif()

add_custom_target(check-qopt ${commands} DEPENDS ${tested}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} USES_TERMINAL VERBATIM)
