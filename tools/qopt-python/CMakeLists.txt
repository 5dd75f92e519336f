set(package ${PROJECT_BINARY_DIR}/python/qopt)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOSTRIP
  BindBuilder.cpp BindExecutable.cpp Bindings.cpp BindProbes.cpp Graph.cpp Probes.cpp Sites.cpp)
target_compile_definitions(_native PRIVATE QOPT_VERSION="${PROJECT_VERSION}")
target_link_libraries(_native PRIVATE QoptCodeGen)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

# Links, so that an edit to the Python source needs no build.
file(GLOB sources CONFIGURE_DEPENDS qopt/*.py qopt/*.pyi qopt/*.css qopt/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source ${sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
