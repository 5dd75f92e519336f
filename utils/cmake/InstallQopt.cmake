# The install component `compiler`: libQopt, the tools, the plugin, the headers
# that extending qopt needs, and the package for find_package(Qopt). Whatever is
# listed here is public, and later versions must keep it working.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET qopt-opt qopt-lsp-server APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
set_property(TARGET QoptPlugin APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
set_property(TARGET Qopt qopt-opt qopt-lsp-server QoptPlugin
  APPEND PROPERTY INSTALL_RPATH ${LLVM_LIBRARY_DIR})
target_compile_features(Qopt INTERFACE cxx_std_17)
install(TARGETS Qopt qopt-opt qopt-lsp-server QoptPlugin EXPORT QoptTargets
  RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT compiler
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT compiler
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/qopt)
foreach(header
    InitAll.h
    Config/Backend.h Config/OpPattern.h Config/QConfig.h
    Dialect/NN/IR/NNOps.h Dialect/NN/IR/NNPrimitiveOps.h Dialect/NN/IR/NNTraits.h
    Dialect/QuantPattern/IR/QuantPatternOps.h Support/Groups.h Support/Groups.td
    Support/NamedProperties.h Support/NamedProperties.td Support/Sizes.h
    Support/Windows.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES include/qopt/${header} DESTINATION ${headers}/${folder} COMPONENT compiler)
endforeach()
install(DIRECTORY include/qopt-c DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT compiler)
foreach(folder Dialect/NN/IR Dialect/QuantPattern/IR)
  install(DIRECTORY include/qopt/${folder}/ ${PROJECT_BINARY_DIR}/include/qopt/${folder}/
    DESTINATION ${headers}/${folder} COMPONENT compiler
    FILES_MATCHING PATTERN *.td PATTERN *.h.inc)
endforeach()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Qopt)
install(EXPORT QoptTargets NAMESPACE Qopt:: DESTINATION ${package} COMPONENT compiler)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/QoptConfig.cmake.in
  package/QoptConfig.cmake INSTALL_DESTINATION ${package} PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(package/QoptConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package} COMPONENT compiler)

if(QOPT_ENABLE_ONNX)
  set_target_properties(QoptOnnx PROPERTIES INSTALL_RPATH "$ORIGIN;${LLVM_LIBRARY_DIR}")
  set_target_properties(qopt-import-onnx PROPERTIES
    INSTALL_RPATH "$ORIGIN/${bin_to_lib};${LLVM_LIBRARY_DIR}")
  install(TARGETS QoptOnnx qopt-import-onnx
    RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT compiler
    LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT compiler)
endif()

# The rest needs the runtime. A wheel takes both components, and the package.
if(NOT QOPT_ENABLE_RUNTIME)
  return()
endif()
set_target_properties(QoptCompiler PROPERTIES INSTALL_RPATH "$ORIGIN;${LLVM_LIBRARY_DIR}")
set_target_properties(qopt-run qopt-compile PROPERTIES
  INSTALL_RPATH "$ORIGIN/${bin_to_lib};${LLVM_LIBRARY_DIR}")
install(TARGETS QoptCompiler qopt-run qopt-compile
  RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT compiler
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT compiler)

if(SKBUILD)
  set_target_properties(qopt-python PROPERTIES
    INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR};${LLVM_LIBRARY_DIR}")
  install(TARGETS qopt-python LIBRARY DESTINATION . COMPONENT python)
endif()
