add_executable(qopt-time qopt-time.cpp)
target_link_libraries(qopt-time PRIVATE QoptRuntime)
