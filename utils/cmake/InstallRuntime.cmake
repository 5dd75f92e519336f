# The install component `runtime`, which is all that a saved model needs, and the
# parts of `compiler` that depend on it. A wheel takes both, and the package.

set_target_properties(QoptRuntime PROPERTIES INSTALL_RPATH "$ORIGIN")

install(FILES include/qopt/Runtime/Runtime.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/qopt/Runtime COMPONENT runtime)
foreach(component runtime compiler)
  install(TARGETS QoptRuntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${component})
  if(NOT XNNPACK_CPUINFO_LIBRARY MATCHES "\\.a$")
    file(REAL_PATH ${XNNPACK_CPUINFO_LIBRARY} cpuinfo)
    install(PROGRAMS ${cpuinfo} DESTINATION ${CMAKE_INSTALL_LIBDIR}
      RENAME libcpuinfo.so.0 COMPONENT ${component})
  endif()
endforeach()

set_target_properties(QoptCodeGen PROPERTIES INSTALL_RPATH "$ORIGIN;${LLVM_LIBRARY_DIR}")
set_target_properties(qopt-run qopt-compile PROPERTIES
  INSTALL_RPATH "$ORIGIN/${bin_to_lib};${LLVM_LIBRARY_DIR}")
install(TARGETS QoptCodeGen qopt-run qopt-compile
  RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT compiler
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT compiler)

if(SKBUILD)
  set_target_properties(_native PROPERTIES
    INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR};${LLVM_LIBRARY_DIR}")
  install(TARGETS _native LIBRARY DESTINATION .)
endif()
