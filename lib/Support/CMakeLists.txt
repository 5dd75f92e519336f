qopt_layer(Qopt QoptSupport
  Chains.cpp
  Constants.cpp
  Error.cpp
  Files.cpp
  Groups.cpp
  Interrupt.cpp
  Nesting.cpp
  Parallel.cpp
  Permute.cpp
  Rewriting.cpp
  RunPasses.cpp
  SizeAlgebra.cpp
  Sizes.cpp
  Suggest.cpp
  Verification.cpp
)
