//===- RaiseToNN.cpp - The --raise-to-nn pass -----------------------------===//

#include "Import/Linalg/QDQ.h"
#include "Raising.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/Transforms/MoveQDQ.h"
#include "qopt/Import/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/StringSwitch.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_RAISEQDQ
#define GEN_PASS_DEF_RAISETONN
#include "qopt/Import/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

static auto *getRaiser(Operation *op) {
  return llvm::StringSwitch<decltype(&raiseLinalg)>(
             op->getName().getDialectNamespace())
      .Case("linalg", raiseLinalg)
      .Case("tensor", raiseTensor)
      .Case("tosa", raiseTosa)
      .Default(nullptr);
}

/// The importer gives an origin to the linalg that is to stay on the host.
static bool isCandidate(Operation *op) {
  return getRaiser(op) && op->isRegistered() && !nn::getOrigin(op) &&
         op->getName().getStringRef() != "tensor.empty" &&
         llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
}

static llvm::Expected<Value> raise(NNBuilder &b, Operation *op,
                                   const Repeats &repeats) {
  auto isPlain = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return !isa<ShapedType>(type) ||
           (tensor && tensor.hasStaticShape() && tensor.getNumElements() != 0 &&
            !tensor.getEncoding());
  };
  if (op->getNumResults() != 1)
    return llvm::createStringError("it has more than one result");
  if (!llvm::all_of(op->getOperandTypes(), isPlain) ||
      !isPlain(op->getResult(0).getType()))
    return llvm::createStringError("a shape is dynamic or empty");
  if (!cast<ShapedType>(op->getResult(0).getType()).getElementType().isF32())
    return llvm::createStringError("its result is not in f32");
  return getRaiser(op)(b, op, repeats);
}

namespace {
/// Keeps the nn ops that have been built and are still there.
struct RaisedOps : RewriterBase::Listener {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    ops.insert(op);
  }
  void notifyOperationErased(Operation *op) override { ops.erase(op); }

  DenseSet<Operation *> ops;
};
} // namespace

/// Returns whether there was anything to raise.
static bool raiseLayers(Operation *root) {
  SmallVector<Operation *> candidates;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (nn::isForeignScope(op, root))
      return WalkResult::skip();
    if (!isCandidate(op))
      return WalkResult::advance();
    candidates.push_back(op);
    return op->getName().getStringRef().starts_with("tosa.")
               ? WalkResult::advance()
               : WalkResult::skip();
  });
  if (candidates.empty())
    return false;

  RaisedOps raised;
  IRRewriter rewriter(root->getContext(), &raised);
  Repeats repeats;
  DenseMap<Operation *, std::string> refusals;
  for (Operation *op : candidates) {
    rewriter.setInsertionPoint(op);
    NNBuilder b(op->getLoc(), rewriter);
    llvm::Expected<Value> result = raise(b, op, repeats);
    if (!result)
      refusals[op] = llvm::toString(result.takeError());
    else if (result->getType() == op->getResult(0).getType())
      rewriter.replaceOp(op, *result);
    else
      repeats.setCompact(op->getResult(0), *result);
  }
  nn::eraseDeadOps(root);

  llvm::MapVector<Region *, SmallVector<Operation *>> byRegion;
  root->walk([&](Operation *op) {
    if (isa<nn::LayerOpInterface>(op) && raised.ops.contains(op))
      byRegion[op->getParentRegion()].push_back(op);
    else if (auto found = refusals.find(op);
             found != refusals.end() && isCandidate(op))
      explainNotRaised(op, found->second);
  });

  RewritePatternSet patterns(root->getContext());
  populateRecomposePatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  for (auto &[region, ops] : byRegion) {
    // The driver takes the last op first. Every rewrite keeps the result, so it
    // need not converge.
    std::reverse(ops.begin(), ops.end());
    (void)applyOpPatternsGreedily(
        ops, frozen,
        GreedyRewriteConfig()
            .setScope(region)
            .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
            .enableFolding(false)
            .enableConstantCSE(false));
  }
  nn::eraseDeadOps(root);
  return true;
}

/// Without its data, a weight would not fold and seem to be no constant.
static LogicalResult checkWeightsArePresent(Operation *root) {
  WalkResult result = root->walk([](Operation *op) -> WalkResult {
    if (!isCandidate(op))
      return WalkResult::advance();
    for (Value operand : op->getOperands()) {
      ElementsAttr attr = matchConstant(operand);
      if (isa_and_present<DenseResourceElementsAttr>(attr) &&
          getElementSize(attr.getElementType()) != 0 &&
          failed(
              diagnose(operand.getLoc(), ConstantData::read(attr).takeError())))
        return WalkResult::interrupt();
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult checkIsNoPlan(Operation *root) {
  WalkResult result = root->walk([](Operation *op) -> WalkResult {
    if (op->getName().getDialectNamespace() == "plan")
      return emitError(op->getLoc(), "the model is already lowered to a plan; "
                                     "quantize and partition it before that");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

namespace {
struct RaiseToNNPass : qopt::impl::RaiseToNNBase<RaiseToNNPass> {
  void runOnOperation() override {
    Operation *root = getOperation();
    if (failed(checkIsNoPlan(root)) || failed(checkWeightsArePresent(root)))
      return signalPassFailure();
    bool hasQDQ = raiseQDQ(root), hasLayers = raiseLayers(root);
    if (hasQDQ)
      quant_pattern::bringQDQToLayers(root);
    if (!hasQDQ && !hasLayers)
      markAllAnalysesPreserved();
  }
};

struct RaiseQDQPass : qopt::impl::RaiseQDQBase<RaiseQDQPass> {
  void runOnOperation() override { raiseQDQ(getOperation()); }
};
} // namespace
