qopt_layer(Qopt QoptPartition
  CheckRanges.cpp
  GemmPatterns.cpp
  Grouping.cpp
  InlineDelegates.cpp
  InlineSlowDelegates.cpp
  Match.cpp
  NodePatterns.cpp
  NodeSet.cpp
  NormalizeQDQ.cpp
  Outline.cpp
  Outlining.cpp
  Segments.cpp
  SelectKernels.cpp
)
