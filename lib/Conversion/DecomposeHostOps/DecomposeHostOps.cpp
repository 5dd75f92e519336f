//===- DecomposeHostOps.cpp - The --decompose-host-ops pass ---------------===//

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_DECOMPOSEHOSTOPS
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// The assertion would end the process.
static void replaceByCheck(RewriterBase &rewriter, cf::AssertOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value truth = nn::FillOp::create(
      b, RankedTensorType::get({}, b.getF32Type()),
      arith::UIToFPOp::create(b, b.getF32Type(), op.getArg()),
      /*origin=*/nullptr);
  rewriter.replaceOpWithNewOp<nn::CheckRangeOp>(op, nn::getLayerName(op), truth,
                                                APFloat(1.0f), APFloat(1.0f),
                                                op.getMsgAttr());
}

/// What fails here is named once it cannot be bufferized.
static void decompose(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (auto pack = dyn_cast<linalg::PackOp>(op)) {
    (void)linalg::lowerPack(rewriter, pack);
  } else if (auto unpack = dyn_cast<linalg::UnPackOp>(op)) {
    (void)linalg::lowerUnPack(rewriter, unpack);
  } else if (auto assertion = dyn_cast<cf::AssertOp>(op)) {
    if (!op->getParentOfType<linalg::LinalgOp>())
      replaceByCheck(rewriter, assertion);
  } else if (auto whole = dyn_cast<linalg::AggregatedOpInterface>(op)) {
    if (FailureOr<SmallVector<Value>> parts =
            whole.decomposeOperation(rewriter);
        succeeded(parts))
      rewriter.replaceOp(op, *parts);
  }
}

namespace {
struct DecomposeHostOpsPass
    : qopt::impl::DecomposeHostOpsBase<DecomposeHostOpsPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    SmallVector<Operation *> convolutions;
    getOperation().walk([&](Operation *op) {
      if (isa<tosa::TransposeConv2DOp>(op))
        convolutions.push_back(op);
      else
        decompose(rewriter, op);
    });
    if (convolutions.empty())
      return;
    RewritePatternSet patterns(&getContext());
    tosa::populateTosaDecomposeTransposeConv(&getContext(), patterns);
    (void)applyOpPatternsGreedily(
        convolutions, std::move(patterns),
        GreedyRewriteConfig()
            .setStrictness(GreedyRewriteStrictness::ExistingOps)
            .enableFolding(false));
  }
};
} // namespace
