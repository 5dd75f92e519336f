qopt_layer(QoptCompiler QoptDriver
  Compile.cpp
  Executable.cpp
  Graph.cpp
  Jit.cpp
  Judge.cpp
  Outcome.cpp
  Padding.cpp
  Repair.cpp
  RuntimeCalls.cpp
  Samples.cpp
  Scores.cpp
  Search.cpp
  Selections.cpp
  Steps.cpp
  Trials.cpp
)
