# utils/fuzz builds these. In a build without the sanitizer, they only get the
# compile commands that clang-tidy needs.
set(lib ${PROJECT_SOURCE_DIR}/lib)
if(QOPT_SANITIZER STREQUAL address)
  set(coverage -fsanitize=fuzzer-no-link)
  # -fsanitize=fuzzer would put libstdc++ before the sanitizer's library.
  set(libfuzzer ${sanitizer_folder}/libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a)

  # Only the readers tell libFuzzer what they cover: it would slow the rest down.
  file(GLOB readers ${lib}/Quantization/Config/*.cpp
    ${lib}/Quantization/Statistics/Statistics*.cpp ${lib}/Support/Nesting.cpp
    ${lib}/Runtime/Core/*.cpp ${lib}/Runtime/Format/*.cpp ${lib}/Runtime/Xnnpack/*.cpp
    ${lib}/Runtime/Kernels/Generic/*.cpp)
  list(FILTER readers EXCLUDE REGEX "Kernel\\.cpp$")
  set_source_files_properties(${readers}
    TARGET_DIRECTORY QoptQuantization QoptRuntime QoptSupport PROPERTIES
    COMPILE_OPTIONS ${coverage} SKIP_PRECOMPILE_HEADERS ON)
  if(QOPT_ENABLE_ONNX)
    target_compile_options(QoptImportOnnx PRIVATE ${coverage})
    target_compile_options(QoptOnnx PRIVATE ${coverage})
    set_target_properties(QoptImportOnnx PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  endif()
endif()

add_custom_target(qopt-fuzzers)

# qopt_fuzzer(<name> <sources>...)
function(qopt_fuzzer name)
  set(target qopt-fuzz-${name})
  add_executable(${target} ${ARGN})
  target_include_directories(${target} PRIVATE ${lib} ${PROJECT_SOURCE_DIR}/tools)
  target_compile_options(${target} PRIVATE ${coverage})
  target_link_libraries(${target} PRIVATE ${libfuzzer})
  add_dependencies(qopt-fuzzers ${target})
endfunction()

qopt_fuzzer(configs FuzzConfigs.cpp)
qopt_fuzzer(statistics FuzzStatistics.cpp)
qopt_fuzzer(npy FuzzNpy.cpp ${PROJECT_SOURCE_DIR}/tools/qopt-run/Npy.cpp)
foreach(name configs statistics npy)
  target_link_libraries(qopt-fuzz-${name} PRIVATE Qopt QoptRuntime)
endforeach()

if(QOPT_ENABLE_ONNX)
  qopt_fuzzer(onnx FuzzOnnx.cpp MutateOnnx.cpp)
  target_link_libraries(qopt-fuzz-onnx PRIVATE QoptOnnx ONNX::Proto)
endif()

# These call what the runtime's library hides, so they take its objects.
qopt_fuzzer(plans FuzzPlans.cpp)
qopt_fuzzer(weights FuzzWeights.cpp)
get_target_property(libraries QoptRuntime LINK_LIBRARIES)
get_target_property(options QoptRuntime LINK_OPTIONS)
list(FILTER options INCLUDE REGEX --wrap)
foreach(name plans weights)
  target_sources(qopt-fuzz-${name} PRIVATE RunModel.cpp $<TARGET_OBJECTS:QoptRuntime>)
  target_link_libraries(qopt-fuzz-${name} PRIVATE ${libraries})
  target_link_options(qopt-fuzz-${name} PRIVATE ${options})
  add_dependencies(qopt-fuzz-${name} QoptRuntime)
endforeach()
