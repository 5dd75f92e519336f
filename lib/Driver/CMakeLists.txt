qopt_layer(QoptCompiler QoptDriver
  Compile.cpp
  Executable.cpp
  Jit.cpp
  RuntimeCalls.cpp
)
