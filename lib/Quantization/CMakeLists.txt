qopt_layer(Qopt QoptQuantization
  Analysis/Channels.cpp
  Analysis/Dependences.cpp
  Analysis/Heads.cpp
  Analysis/Infinities.cpp
  Analysis/LayerWeights.cpp
  Analysis/SharedWeights.cpp
  Annotate/WriteEncodings.cpp
  Config/Backend.cpp
  Config/BuiltinBackends.cpp
  Config/Config.cpp
  Config/ConfigFile.cpp
  Config/Document.cpp
  Config/ObjectType.cpp
  Config/OpPattern.cpp
  Config/ParseDocument.cpp
  Config/PythonRegex.cpp
  Config/QConfig.cpp
  Convert/AddRules.cpp
  Convert/Bind.cpp
  Convert/ChooseQParams.cpp
  Convert/FoldWeights.cpp
  Convert/NarrowConfig.cpp
  Prepare/AdoptQDQ.cpp
  Prepare/ChoosePrecisions.cpp
  Prepare/Configure.cpp
  Prepare/FoldChannelAffine.cpp
  Prepare/Fuse.cpp
  Prepare/InlineFused.cpp
  Prepare/InsertQDQ.cpp
  Prepare/IntegerRegions.cpp
  Prepare/Operands.cpp
  Prepare/PrintQConfigs.cpp
  Prepare/RemoveQDQ.cpp
  Prepare/Rules.cpp
  Prepare/ShareObservers.cpp
  Refine/CorrectBias.cpp
  Refine/Equalize.cpp
  Refine/EqualizeInputs.cpp
  Refine/Guard.cpp
  Refine/Noise.cpp
  Refine/RoundRows.cpp
  Refine/RoundWeights.cpp
  Refine/ScaleSearch.cpp
  Statistics/Calibration.cpp
  Statistics/Fingerprint.cpp
  Statistics/InsertObserve.cpp
  Statistics/LoadStatistics.cpp
  Statistics/RangeSearch.cpp
  Statistics/Statistics.cpp
  Statistics/StatisticsFile.cpp
  Statistics/Summaries.cpp
  Statistics/Summarize.cpp
)

# These read config files: their encoding, their YAML and their regexes.
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/encodedstream.h REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(Parsers REQUIRED IMPORTED_TARGET GLOBAL libfyaml>=0.7.12 oniguruma>=6.9.7)
target_include_directories(QoptQuantization SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
target_link_libraries(QoptQuantization PRIVATE PkgConfig::Parsers)
target_link_libraries(Qopt PRIVATE PkgConfig::Parsers)
