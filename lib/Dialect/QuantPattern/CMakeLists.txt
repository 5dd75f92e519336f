target_sources(Qopt PRIVATE
  IR/Numerics.cpp
  IR/QuantPatternDialect.cpp
  IR/QuantPatternOps.cpp
  Transforms/Binding.cpp
  Transforms/Convert.cpp
  Transforms/Instrument.cpp
  Transforms/Matching.cpp
  Transforms/Operands.cpp
  Transforms/Pairs.cpp
  Transforms/Placement.cpp
  Transforms/Prepare.cpp
  Transforms/PrintConfig.cpp
  Transforms/RangeSearch.cpp
)
