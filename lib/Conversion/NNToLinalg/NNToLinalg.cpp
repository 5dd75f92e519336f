//===- NNToLinalg.cpp - The --convert-nn-to-linalg pass -------------------===//

#include "Lowerings.h"

#include "qopt/Conversion/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTNNTOLINALG
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

static bool isNNOp(Operation *op) {
  return isa_and_present<NNDialect>(op->getDialect());
}

static SmallVector<Value> lower(LinalgBuilder &b, Operation *op) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (type.getNumElements() == 0)
    return {b.createEmpty(type)};
  return {TypeSwitch<Operation *, Value>(op)
              .Case<AdaptiveAvgPoolOp, AddOp, AvgPoolOp, BatchNormOp,
                    ClampOpInterface, ConvOp, LinearOp, MaxPoolOp, MeanOp,
                    MulOp, PermuteOp, ReshapeOp, SubOp>(
                  [&](auto op) { return lowerToLinalg(b, op); })
              .DefaultUnreachable("every nn op has a lowering")};
}

namespace {

struct ConvertNNToLinalgPass
    : qopt::impl::ConvertNNToLinalgBase<ConvertNNToLinalgPass> {
  void runOnOperation() override {
    if (failed(lowerHostOps(getOperation(), isNNOp, lower)))
      signalPassFailure();
  }
};

} // namespace
