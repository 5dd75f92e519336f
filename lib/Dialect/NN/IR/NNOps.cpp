//===- NNOps.cpp - What TableGen writes for the ops -----------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"

#include "qopt/Support/Verification.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

#define GET_OP_CLASSES
#include "qopt/Dialect/NN/IR/NNOps.cpp.inc"
