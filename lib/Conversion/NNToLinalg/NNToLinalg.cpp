//===- NNToLinalg.cpp - The --convert-nn-to-linalg pass -------------------===//

#include "Lowerings.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"
#include "qopt/Dialect/Plan/Convs.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTNNTOLINALG
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

static SmallVector<Value> lower(LinalgBuilder &b, Operation *op) {
  if (auto cell = dyn_cast<CellOp>(op))
    return lowerCell(b, cell);
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (llvm::is_contained(type.getShape(), 0))
    return {b.createEmpty(type)};
  for (auto *family :
       {lowerElementwise, lowerMovement, lowerContraction, lowerReduction,
        lowerTransformerOp, lowerWindowed, lowerMath, lowerIndexing, lowerScan,
        lowerSearch, lowerImageOp})
    if (Value result = family(b, op))
      return {result};
  llvm_unreachable("every nn op has a lowering");
}

namespace {

struct ConvertNNToLinalgPass
    : qopt::impl::ConvertNNToLinalgBase<ConvertNNToLinalgPass> {
  using Base::Base;

  void runOnOperation() override {
    auto isNNOp = [&](Operation *op) {
      return isa_and_present<NNDialect>(op->getDialect()) &&
             (isa<LayerOpInterface>(op) || has<Primitive>(op)) &&
             !isa<RecurrentOp>(op) &&
             !(keepAttention && isa<AttentionOp>(op)) &&
             !(keepConvs && plan::isPlanarConv(op));
    };
    auto lowerOp = [&](LinalgBuilder &b, Operation *op) {
      Value result = keepConvs ? lowerToConv(b, op) : nullptr;
      return result ? SmallVector<Value>{result} : lower(b, op);
    };
    if (failed(lowerHostOps(getOperation(), isNNOp, lowerOp)))
      signalPassFailure();
  }
};

} // namespace
