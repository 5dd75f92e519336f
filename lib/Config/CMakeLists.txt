target_sources(Qopt PRIVATE
  Backend.cpp
  BuiltinBackends.cpp
  Config.cpp
  ConfigFile.cpp
  Document.cpp
  ObjectType.cpp
  OpPattern.cpp
  PythonRegex.cpp
  QConfig.cpp
  Statistics.cpp
  StatisticsFile.cpp
)
