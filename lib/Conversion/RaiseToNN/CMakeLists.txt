target_sources(Qopt PRIVATE
  MatchCasts.cpp
  NNBuilder.cpp
  RaiseCasts.cpp
  RaiseEmbedding.cpp
  RaiseLinalg.cpp
  RaiseScalars.cpp
  RaiseTensor.cpp
  RaiseToNN.cpp
  RaiseTosa.cpp
  Recompose.cpp
)
