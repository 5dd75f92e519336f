qopt_layer(Qopt QoptTarget
  Target.cpp
)
