qopt_layer(Qopt QoptPipeline
  Flags.cpp
  InitAll.cpp
  Passes.cpp
  Pipelines.cpp
  Report.cpp
)
