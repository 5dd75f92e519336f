add_executable(qopt-run Npy.cpp qopt-run.cpp)
target_link_libraries(qopt-run PRIVATE QoptCodeGen)
