//===- Recompose.cpp - Find layers among primitives -----------------------===//

#include "Recompose.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Import/Passes.h"
#include "qopt/Support/Rewriting.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_NNRECOMPOSE
#include "qopt/Import/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

Value qopt::skipExpand(Value value) {
  auto repeat = value.getDefiningOp<ExpandOp>();
  return repeat ? repeat.getInput() : value;
}

bool qopt::isClose(double x, double y) {
  return std::abs(x - y) <= 1e-6 * std::abs(y);
}

Affine Affine::match(Value value, Value stop) {
  // A longer chain is no layer's, and would be walked from each of its ops.
  constexpr int maxSteps = 4;
  Affine result{value};
  for (int step = 0; step < maxSteps && result.base != stop; ++step) {
    Operation *op = result.base.getDefiningOp();
    if (!isa_and_present<AddOp, DivOp, MulOp, NegOp, SubOp>(op))
      break;
    bool swaps = isa<AddOp, MulOp>(op) && matchNumber(op->getOperand(0));
    Value input = op->getOperand(swaps);
    std::optional<float> number =
        isa<NegOp>(op) ? -1 : matchNumber(op->getOperand(!swaps));
    if (!number || getSizes(input) != getSizes(result.base))
      break;
    if (isa<AddOp, SubOp>(op))
      result.offset += result.factor * (isa<AddOp>(op) ? *number : -*number);
    else
      result.factor *= isa<DivOp>(op) ? 1.0 / *number : *number;
    result.base = input;
  }
  return result;
}

std::optional<Reduction> Reduction::matchSum(Value value) {
  auto sum = skipReshapes(value).getDefiningOp<SumOp>();
  if (!sum)
    return std::nullopt;
  Reduction result{sum.getInput(), llvm::to_vector(sum.getAxes())};
  // TOSA sums along one axis at a time.
  while ((sum = result.input.getDefiningOp<SumOp>()) && sum.getKeepDims() &&
         !llvm::is_contained(result.axes, sum.getAxes().front())) {
    result.input = sum.getInput();
    llvm::append_range(result.axes, sum.getAxes());
  }
  llvm::sort(result.axes);
  result.axes.erase(llvm::unique(result.axes), result.axes.end());
  return result;
}

/// The size that each element of `value` is.
static Size matchSizeTensor(Value value) {
  while (has<DataMovement>(value.getDefiningOp()) ||
         value.getDefiningOp<ConvertOp>()) {
    if (!isa<ConvertOp, ExpandOp, ReshapeOp>(value.getDefiningOp()))
      return ShapedType::kDynamic;
    value = value.getDefiningOp()->getOperand(0);
  }
  auto fill = value.getDefiningOp<FillOp>();
  auto cast =
      fill ? fill.getValue().getDefiningOp<arith::IndexCastOp>() : nullptr;
  return cast ? matchSize(cast.getIn()) : ShapedType::kDynamic;
}

std::optional<Reduction> Reduction::matchMean(Value value) {
  value = skipReshapes(value);
  if (auto mean = value.getDefiningOp<MeanOp>())
    return Reduction{mean.getInput(), llvm::to_vector(mean.getAxes())};
  Affine scaled = Affine::match(value);
  auto quotient = scaled.base == value ? value.getDefiningOp<DivOp>() : nullptr;
  std::optional<Reduction> sum =
      matchSum(quotient ? quotient.getLhs() : scaled.base);
  if (!sum || scaled.offset != 0 || !getElementTypeOrSelf(value).isF32())
    return std::nullopt;
  Size count = 1;
  for (int64_t axis : sum->axes)
    count = count * getSizes(sum->input)[axis];
  bool divides =
      quotient
          ? matchSizeTensor(quotient.getRhs()) == count &&
                getSizes(quotient.getLhs()) == getSizes(value)
          : count.isStatic() &&
                isClose(scaled.factor * static_cast<double>(count.getDim()), 1);
  return divides ? sum : std::nullopt;
}

bool Reduction::isAlignedWith(Value statistic) const {
  Sizes wanted = reduceSizes(getSizes(input), axes, /*keepDims=*/true);
  Sizes own = getSizes(statistic);
  if (own.size() > wanted.size())
    return false;
  own.insert(own.begin(), wanted.size() - own.size(), 1);
  return own == wanted;
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

Operation *qopt::findMainOp(ArrayRef<Operation *> ops) {
  auto weigh = [](Operation *op) {
    if (op->getName().getDialectNamespace() != "nn" || op->getNumResults() == 0)
      return 0;
    return isa<WeightedOpInterface>(op) || has<Contraction, Normalizing>(op) ? 3
           : has<DataMovement>(op) ? 1
                                   : 2;
  };
  auto last = llvm::reverse(ops);
  auto main = llvm::max_element(
      last, [&](Operation *x, Operation *y) { return weigh(x) < weigh(y); });
  return main == last.end() || weigh(*main) == 0 ? nullptr : *main;
}

/// Erases `op` and what only it has read, and leaves their attributes to
/// `heir`.
static void eraseParts(RewriterBase &rewriter, Operation *op, Operation *heir) {
  SetVector<Operation *> open;
  open.insert(op);
  while (!open.empty()) {
    Operation *part = open.pop_back_val();
    if (!isOpTriviallyDead(part))
      continue;
    for (Value operand : part->getOperands())
      if (Operation *source = operand.getDefiningOp())
        open.insert(source);
    if (heir && !part->hasTrait<OpTrait::ConstantLike>())
      rewriter.modifyOpInPlace(heir, [&] { inheritAttributes(heir, part); });
    rewriter.eraseOp(part);
  }
}

OriginAttr qopt::deriveOrigin(Operation *part, StringRef kind) {
  OriginAttr old = getOrigin(part);
  if (!old)
    return nullptr;
  Builder b(part);
  StringAttr module = old.getModule();
  return OriginAttr::get(
      b.getContext(),
      b.getStringAttr(module ? module.getValue() + "." + kind : kind), module,
      old.getType(), b.getStringAttr(kind), 0);
}

/// Rules and statistics know a layer by the name of the op that ends it.
static void nameAfter(Operation *last, ArrayRef<Operation *> made,
                      Value result) {
  OriginAttr origin = getOrigin(last);
  if (!origin || isFiniteClamp(last))
    return;
  Builder b(last);
  Operation *main = findMainOp(made);
  for (Operation *op : made) {
    if (!isa<LayerOpInterface>(op) || getOrigin(op))
      continue;
    StringAttr kind = b.getStringAttr(getKind(op));
    StringAttr name = op == result.getDefiningOp()
                          ? origin.getName()
                          : b.getStringAttr(origin.getName().getValue() + "." +
                                            kind.getValue());
    setOrigin(op, OriginAttr::get(b.getContext(), name, origin.getModule(),
                                  origin.getType(),
                                  op == main ? kind : origin.getCall(), 0));
  }
}

namespace {
struct RecomposePattern : RewritePattern {
  RecomposePattern(MLIRContext *context, ArrayRef<Recomposer> recomposers)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context),
        recomposers(recomposers) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isa<LayerOpInterface>(op) || op->getNumOperands() == 0 ||
        !getElementTypeOrSelf(op->getResult(0)).isF32() ||
        !hasKnownSizes(op->getResult(0).getType()) ||
        !llvm::all_of(op->getOperandTypes(), hasKnownSizes))
      return failure();
    Operation *before = op->getPrevNode();
    for (Recomposer recompose : recomposers) {
      NNBuilder b(op->getLoc(), rewriter);
      Value result = recompose(b, op);
      if (!result)
        continue;
      // Equal sizes may be written in different ways.
      if (Type type = op->getResult(0).getType(); result.getType() != type)
        result = ReshapeOp::create(b, type, result, OriginAttr());
      SmallVector<Operation *> made;
      for (Operation *next = before ? before->getNextNode()
                                    : &op->getBlock()->front();
           next != op; next = next->getNextNode())
        if (!next->use_empty() || next == result.getDefiningOp())
          made.push_back(next);
      nameAfter(op, made, result);
      rewriter.replaceAllOpUsesWith(op, result);
      eraseParts(rewriter, op, findMainOp(made));
      return success();
    }
    return failure();
  }

  ArrayRef<Recomposer> recomposers;
};
} // namespace

/// Returns whether anything has changed.
static bool apply(ArrayRef<Operation *> ops, ArrayRef<Recomposer> recomposers,
                  RewriterBase::Listener *listener) {
  if (ops.empty())
    return false;
  // The driver takes the last op first.
  llvm::MapVector<Region *, SmallVector<Operation *>> byRegion;
  for (Operation *op : llvm::reverse(ops))
    if (isa<LayerOpInterface>(op))
      byRegion[op->getParentRegion()].push_back(op);
  MLIRContext *context = ops.front()->getContext();
  RewritePatternSet patterns(context);
  patterns.add<RecomposePattern>(context, recomposers);
  FrozenRewritePatternSet frozen(std::move(patterns));
  bool hasChanged = false;
  for (auto &[region, own] : byRegion) {
    bool hasChangedHere = false;
    // Every rewrite keeps the result, so it need not converge.
    (void)applyOpPatternsGreedily(
        own, frozen,
        GreedyRewriteConfig()
            .setScope(region)
            .setListener(listener)
            .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
            .enableFolding(false)
            .enableConstantCSE(false),
        &hasChangedHere);
    hasChanged |= hasChangedHere;
  }
  return hasChanged;
}

static SmallVector<Recomposer> listIdioms(SmallVector<Recomposer> others) {
  others.append({recomposeNorm, recomposeScaledNorm, absorbNormParameter,
                 recomposeSoftmax, recomposeAttention, recomposeRotary,
                 recomposeGelu, recomposeResize, recomposeTransposedConv});
  return others;
}

/// Whole layers go first, since merging would take their parts away.
void qopt::recomposeLayers(ArrayRef<Operation *> ops) {
  struct : RewriterBase::Listener {
    void notifyOperationInserted(Operation *op,
                                 OpBuilder::InsertPoint) override {
      ops.insert(op);
    }
    void notifyOperationErased(Operation *op) override { ops.erase(op); }
    DenseSet<Operation *> ops;
  } alive;
  if (ops.empty())
    return;
  alive.ops.insert_range(ops);
  auto module = ops.front()->getParentOfType<ModuleOp>();
  apply(ops, listIdioms({recomposeSigmoids, recomposeDynamicQDQ}), &alive);
  SmallVector<Operation *> left;
  module.walk([&](Operation *op) {
    if (alive.ops.contains(op))
      left.push_back(op);
  });
  // One form of a dynamic layer shows only once its bias is merged.
  SmallVector<Recomposer> mergers{recomposeDynamicQDQ};
  llvm::append_range(mergers, getLayerMergers());
  apply(left, mergers, nullptr);
}

namespace {
struct NNRecomposePass : qopt::impl::NNRecomposeBase<NNRecomposePass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](LayerOpInterface op) { ops.push_back(op); });
    bool hasChanged = apply(ops, listIdioms({dropUnreadCrop}), nullptr);
    SmallVector<AttentionOp> attentions;
    getOperation().walk([&](AttentionOp op) { attentions.push_back(op); });
    IRRewriter rewriter(&getContext());
    for (AttentionOp attention : attentions)
      absorbDataMovement(rewriter, attention);
    if (hasChanged || !attentions.empty())
      eraseDeadOps(getOperation());
    else
      markAllAnalysesPreserved();
  }
};
} // namespace
