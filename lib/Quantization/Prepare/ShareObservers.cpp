//===- ShareObservers.cpp - The --quant-share-observers pass --------------===//
//
//   %a = dequantize(quantize(%x, @x))        %a = dequantize(quantize(%x, @x))
//   %b = dequantize(quantize(%y, @y))   =>   %b = dequantize(quantize(%y, @x))
//   %c = fused shares { cat %a, %b }         %c = fused { cat %a, %b }
//   %d = dequantize(quantize(%c, @c))        %d = dequantize(quantize(%c, @x))
//
// Sharing is an equivalence, so a later merge can change an observer that an
// earlier one chose. Renaming all its uses each time would take quadratic time.
// So merges go into a union-find, and a second pattern renames what is left.
//
//===----------------------------------------------------------------------===//

#include "Operands.h"
#include "Rules.h"

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Rewriting.h"

#include "llvm/ADT/IntEqClasses.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTSHAREOBSERVERS
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static bool haveEqualSettings(ObserverOp a, ObserverOp b) {
  return a.getMethod() == b.getMethod() &&
         a.getArguments() == b.getArguments() &&
         a.getStorage() == b.getStorage() &&
         a.getSymmetric() == b.getSymmetric() &&
         getMinScale(a) == getMinScale(b);
}

namespace {
/// The leader of each class is the observer that comes first in the module.
class ObserverClasses {
public:
  explicit ObserverClasses(ModuleOp module)
      : observers(module.getOps<ObserverOp>()), classes(observers.size()) {
    for (auto [index, observer] : llvm::enumerate(observers))
      indices[observer.getNameAttr()] = index;
  }

  ObserverOp getLeader(QParamsOp op) { return observers[findLeader(op)]; }

  void join(RewriterBase &rewriter, QParamsOp lhs, QParamsOp rhs) {
    auto [first, second] =
        std::minmax<unsigned>({findLeader(lhs), findLeader(rhs)});
    // A fixed range need not cover the other observer's values.
    ObserverOp leader = observers[first];
    if (leader.getMethod() == ObserverMethod::Fixed &&
        !haveEqualSettings(leader, observers[second]))
      rewriter.modifyOpInPlace(leader, [&] {
        leader.setMethod(ObserverMethod::MinMax);
        leader.removeArgumentsAttr();
      });
    classes.join(first, second);
  }

  void eraseFollowers() {
    for (auto [index, observer] : llvm::enumerate(observers))
      if (classes.findLeader(index) != index)
        observer.erase();
  }

private:
  unsigned findLeader(QParamsOp op) {
    // Joining an element with its leader shortens its path.
    unsigned index = indices.lookup(op.getObserverAttr().getAttr());
    return classes.join(index, classes.findLeader(index));
  }

  SmallVector<ObserverOp> observers;
  DenseMap<StringAttr, unsigned> indices;
  llvm::IntEqClasses classes;
};
} // namespace

/// Fails if `op` names `leader` already.
static LogicalResult useObserver(RewriterBase &rewriter, QParamsOp op,
                                 ObserverOp leader) {
  if (op.getObserver() == leader.getName())
    return failure();
  // Statistics still know the value by its own name. A constant has none.
  bool isNamed = llvm::none_of(op.getScale().getUsers(), [](Operation *user) {
    return isa<QuantizeOp>(user) && matchConstant(user->getOperand(0));
  });
  StringRef name = op.getValueName();
  rewriter.modifyOpInPlace(op, [&] {
    op.setObserver(leader.getName());
    op.setKey(isNamed && name != leader.getName() ? std::optional(name)
                                                  : std::nullopt);
  });
  return success();
}

namespace {
struct MergeObservers : OpRewritePattern<FusedOp> {
  MergeObservers(MLIRContext *context, const PatternTable &table,
                 ObserverClasses &classes)
      : OpRewritePattern(context), table(table), classes(classes) {}

  LogicalResult matchAndRewrite(FusedOp fused,
                                PatternRewriter &rewriter) const override {
    const QuantPattern *pattern = table.lookUp(fused);
    if (!fused.getShares() || !pattern)
      return rewriter.notifyMatchFailure(fused, "shares no observer");
    SmallVector<QParamsOp> around;
    auto add = [&](auto op) {
      if (auto params =
              op ? op.getScale().template getDefiningOp<QParamsOp>() : nullptr)
        around.push_back(params);
    };
    Operands operands(fused, *pattern);
    for (OpOperand *use : operands.inputs)
      add(use->get().getDefiningOp<DequantizeOp>());
    for (Operation *user : operands.result.getUsers())
      add(dyn_cast<QuantizeOp>(user));

    for (QParamsOp params : around)
      classes.join(rewriter, around.front(), params);
    for (QParamsOp params : around)
      (void)useObserver(rewriter, params, classes.getLeader(params));
    rewriter.modifyOpInPlace(fused, [&] { fused.setShares(false); });
    return success();
  }

  const PatternTable &table;
  ObserverClasses &classes;
};

struct UseLeader : OpRewritePattern<QParamsOp> {
  UseLeader(MLIRContext *context, ObserverClasses &classes)
      : OpRewritePattern(context), classes(classes) {}

  LogicalResult matchAndRewrite(QParamsOp op,
                                PatternRewriter &rewriter) const override {
    return useObserver(rewriter, op, classes.getLeader(op));
  }

  ObserverClasses &classes;
};

struct QuantShareObserversPass
    : quant_pattern::impl::QuantShareObserversBase<QuantShareObserversPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<Operation *> ops, uses;
    module.walk([&](Operation *op) {
      if (!isa<FusedOp, QParamsOp>(op) ||
          SymbolTable::getNearestSymbolTable(op) != module)
        return;
      if (isa<QParamsOp>(op))
        uses.push_back(op);
      else if (cast<FusedOp>(op).getShares())
        ops.push_back(op);
    });
    if (ops.empty())
      return markAllAnalysesPreserved();
    auto &rules = getAnalysis<Rules>();
    if (failed(rules.update()))
      return signalPassFailure();

    PatternTable table(rules.backend);
    ObserverClasses classes(module);
    RewritePatternSet patterns(&getContext());
    patterns.add<MergeObservers>(&getContext(), table, classes);
    patterns.add<UseLeader>(&getContext(), classes);
    ops.append(uses);
    applyPatternsInOrder(ops, std::move(patterns));
    classes.eraseFollowers();
  }
};
} // namespace
