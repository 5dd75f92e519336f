qopt_layer(Qopt QoptImport
  Builder/ModelBuilder.cpp
  Builder/NNBuilder.cpp
  Linalg/MatchQDQ.cpp
  Linalg/RaiseEmbedding.cpp
  Linalg/RaiseLinalg.cpp
  Linalg/RaiseQDQ.cpp
  Linalg/RaiseScalars.cpp
  Linalg/RaiseTensor.cpp
  RaiseToNN.cpp
  Recompose.cpp
  Tosa/RaiseTosa.cpp
)
