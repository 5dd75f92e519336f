qopt_layer(QoptCompiler QoptCodeGen
  CompileKernels.cpp
  ExpandMath.cpp
  LinkKernels.cpp
  SaveFolder.cpp
  SaveModel.cpp
  SizeTable.cpp
  TranslateKernels.cpp
  WeightTable.cpp
  WriteDelegate.cpp
  WritePlan.cpp
)
