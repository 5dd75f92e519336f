set(package ${PROJECT_BINARY_DIR}/python/qopt)

nanobind_add_module(qopt-python ${QOPT_NANOBIND_OPTIONS}
  Compiler/BindBuilder.cpp
  Compiler/Bindings.cpp
  Compiler/BindOnnx.cpp
  Compiler/BindProbes.cpp
  Compiler/BindTrials.cpp
  Compiler/InsertionPoints.cpp
  Compiler/Probes.cpp
)
target_link_libraries(qopt-python PRIVATE QoptCompiler QoptOnnx)
set_target_properties(qopt-python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(qopt-python qopt-python-runtime)

# Links, so that an edit to the Python source needs no build.
file(GLOB_RECURSE stale ${package}/*.py ${package}/*.pyi ${package}/*.css)
file(REMOVE ${stale} ${package}/py.typed)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/qopt
  qopt/*.py qopt/*.pyi qopt/*.css qopt/py.typed)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/qopt/${source} ${package}/${source} SYMBOLIC)
endforeach()
