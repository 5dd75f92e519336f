nanobind_add_module(qopt-python-runtime ${QOPT_NANOBIND_OPTIONS} BindSession.cpp)
target_compile_definitions(qopt-python-runtime PRIVATE QOPT_VERSION="${PROJECT_VERSION}")
target_link_libraries(qopt-python-runtime PRIVATE QoptRuntime)
set_target_properties(qopt-python-runtime PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/qopt/runtime)

if(SKBUILD)
  set_target_properties(qopt-python-runtime PROPERTIES
    INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS qopt-python-runtime LIBRARY DESTINATION runtime COMPONENT python)
endif()

# The wheel qopt-runtime has only these sources.
if(SKBUILD AND NOT QOPT_ENABLE_COMPILER)
  install(DIRECTORY ../qopt/runtime DESTINATION . COMPONENT python PATTERN __pycache__ EXCLUDE)
  install(FILES ../qopt/__init__.py ../qopt/__main__.py ../qopt/py.typed
    DESTINATION . COMPONENT python)
  install(FILES ../qopt/cli/__init__.py ../qopt/cli/array_files.py ../qopt/cli/commands.py
    ../qopt/cli/saved.py DESTINATION cli COMPONENT python)
endif()
