# The install component `runtime`, which is all that a saved model needs. The
# component `compiler` holds the library too.

include(GNUInstallDirs)

set_target_properties(QoptRuntime PROPERTIES INSTALL_RPATH "$ORIGIN")
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(qopt-time PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS qopt-time RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT runtime)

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
