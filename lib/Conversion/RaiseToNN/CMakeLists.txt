target_sources(Qopt PRIVATE
  NNBuilder.cpp
  RaiseLinalg.cpp
  RaiseScalars.cpp
  RaiseTensor.cpp
  RaiseToNN.cpp
  RaiseTosa.cpp
  Recompose.cpp
)
