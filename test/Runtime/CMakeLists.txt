# `check-qopt-runtime` runs the runtime's tests, under the emulator of a cross build.

# The Python tests run models on other processors through this.
add_executable(qopt-serve Inputs/serve.c)
target_link_libraries(qopt-serve PRIVATE QoptRuntime)

if(NOT CMAKE_CROSSCOMPILING)
  find_package(GTest)
elseif(EXISTS /usr/src/googletest)
  # Debian has the sources too, which serve any architecture.
  set(INSTALL_GTEST OFF)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
endif()
if(NOT TARGET GTest::gtest_main)
  message(STATUS "No check-qopt-runtime target, for lack of GoogleTest")
  return()
endif()

add_executable(qopt-runtime-tests EXCLUDE_FROM_ALL RuntimeTest.cpp
  ArenaLayoutTest.cpp ${PROJECT_SOURCE_DIR}/lib/Runtime/Core/ArenaLayout.cpp
  ThreadPoolTest.cpp ${PROJECT_SOURCE_DIR}/lib/Runtime/Core/ThreadPool.cpp)
target_include_directories(qopt-runtime-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(qopt-runtime-tests PRIVATE QoptRuntime GTest::gtest_main)
add_custom_target(check-qopt-runtime COMMAND qopt-runtime-tests --gtest_brief=1 USES_TERMINAL)
