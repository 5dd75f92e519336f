//===- Fuse.cpp - The --quant-fuse pass -----------------------------------===//
//
// Each entry of the backend's two registries becomes a rewrite pattern:
//
//   %0 = nn.conv %x, %w             %2 = fused pattern "conv" {
//   %1 = nn.batch_norm %0     =>      %0 = nn.conv %x, %folded, %bias
//   %2 = nn.relu %1                   %1 = nn.relu %0 }
//
// An earlier entry has a greater benefit, and fusions come first.
//
//===----------------------------------------------------------------------===//

#include "FoldChannelAffine.h"
#include "Rules.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Rewriting.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTFUSE
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using Level = Rule::Level;

namespace {
/// What the patterns of one run share.
struct Fuser {
  explicit Fuser(const Rules &rules) : rules(rules) {}

  /// The ops of `tree` that end in `last`, if they can be one group.
  SmallVector<Operation *> match(const OpPattern &tree, Operation *last);
  bool haveOneRule(ArrayRef<Operation *> ops);
  FusedOp group(RewriterBase &rewriter, ArrayRef<Operation *> ops,
                const QuantPattern *pattern);

  const Rules &rules;
  DenseMap<Operation *, std::string> whyUnfused;
  /// For a layer that ops were folded into, the name of the last of those.
  DenseMap<Operation *, StringRef> resultNames;
  bool hadError = false;
};
} // namespace

static bool isFused(Operation *op) { return isa<FusedOp>(op->getParentOp()); }

/// To an op without a weight, only the activation matters.
static bool agree(const Rule &first, const Rule &own, Operation *op) {
  return isa<nn::WeightedOpInterface>(op)
             ? first.qconfig == own.qconfig
             : first.qconfig.activation == own.qconfig.activation &&
                   first.qconfig.isNone() == own.qconfig.isNone();
}

bool Fuser::haveOneRule(ArrayRef<Operation *> ops) {
  const Rule &first = rules.config.resolve(ops.front());
  for (Operation *op : ops.drop_front()) {
    const Rule &own = rules.config.resolve(op);
    // The type of a module with more in it marks a place, as a name does.
    bool isByType = own.level == Level::Type && namesOpItself(own, op);
    if (own.level == Level::Global || agree(first, own, op) ||
        (isByType && first.level > Level::Type))
      continue;
    if (!isByType) {
      whyUnfused[op] = llvm::formatv(
          "it is not fused with '{0}', whose rule '{1}' gives another qconfig",
          nn::getLayerName(ops.front()), first.str());
    } else if (!std::exchange(hadError, true)) {
      emitError(op->getLoc())
          << own.place << "the fused ops '"
          << llvm::join(llvm::map_range(ops, nn::getLayerName), "', '")
          << "' need one qconfig, but the type '" << own.type << "' has "
          << own.qconfig.str() << " and '" << first.str() << "' has "
          << first.qconfig.str() << "; make them equal, or drop the rule for '"
          << own.type << "'";
    }
    return false;
  }
  return true;
}

/// A group stands where its last op did, so the others move there.
static bool canMoveToLast(ArrayRef<Operation *> ops) {
  const auto *first = llvm::find_if_not(ops, isMemoryEffectFree);
  if (first == ops.end())
    return true;
  for (Operation *op = *first; op != ops.back(); op = op->getNextNode())
    if (!isMemoryEffectFree(op) && !llvm::is_contained(ops, op))
      return false;
  return true;
}

SmallVector<Operation *> Fuser::match(const OpPattern &tree, Operation *last) {
  if (isFused(last))
    return {};
  SmallVector<Operation *> ops = tree.match(last);
  if (ops.empty() || !canMoveToLast(ops) || !haveOneRule(ops))
    return {};
  return ops;
}

FusedOp Fuser::group(RewriterBase &rewriter, ArrayRef<Operation *> ops,
                     const QuantPattern *pattern) {
  auto note = whyUnfused.find(ops.front());
  StringRef name = resultNames.lookup(ops.back());
  return createGroup<FusedOp, YieldOp>(
      rewriter, ops,
      pattern ? rewriter.getStringAttr(pattern->ops.str()) : nullptr,
      name.empty() ? nullptr : rewriter.getStringAttr(name + ".out"),
      note != whyUnfused.end() ? rewriter.getStringAttr(note->second) : nullptr,
      /*shares=*/nullptr);
}

/// The first pattern that matches just `ops`.
static const QuantPattern *findPatternOf(ArrayRef<Operation *> ops,
                                         const Backend &backend) {
  for (const QuantPattern &pattern : backend.patterns.getPatterns())
    if (llvm::equal(pattern.ops.match(ops.back()), ops))
      return &pattern;
  return nullptr;
}

namespace {
template <typename Entry>
struct EntryPattern : RewritePattern {
  /// `root` is the name of the last op, or `MatchAnyOpTypeTag`.
  template <typename Root>
  EntryPattern(Root root, PatternBenefit benefit, MLIRContext *context,
               const Entry &entry, Fuser &fuser)
      : RewritePattern(root, benefit, context), entry(entry), fuser(fuser) {}

  using Pattern::MatchAnyOpTypeTag;

  const Entry &entry;
  Fuser &fuser;
};

/// Folds what the fusion folds, and groups the ops that remain.
struct ApplyFusion : EntryPattern<FusionPattern> {
  using EntryPattern::EntryPattern;

  LogicalResult matchAndRewrite(Operation *last,
                                PatternRewriter &rewriter) const override {
    SmallVector<Operation *> ops = fuser.match(entry.ops, last);
    if (ops.empty())
      return failure();
    // The result is the same value as before, whichever op then makes it.
    StringRef name = nn::getLayerName(last);
    if (entry.fold && failed(entry.fold(rewriter, ops)))
      return failure();
    if (ops.empty())
      return success();

    if (name != nn::getLayerName(ops.back()))
      fuser.resultNames[ops.back()] = name;
    const Backend &backend = fuser.rules.backend;
    const QuantPattern *pattern = findPatternOf(ops, backend);
    fuser.group(rewriter, ops,
                pattern ? pattern : findPatternOf(ops.front(), backend));
    return success();
  }
};

/// Groups the ops of a quantization pattern.
struct ApplyQuantPattern : EntryPattern<QuantPattern> {
  using EntryPattern::EntryPattern;

  LogicalResult matchAndRewrite(Operation *last,
                                PatternRewriter &rewriter) const override {
    SmallVector<Operation *> ops = fuser.match(entry.ops, last);
    if (ops.empty())
      return failure();
    fuser.group(rewriter, ops, &entry);
    return success();
  }
};

/// conv -> mul(constant) -> add(constant), as in a frozen batch norm or a layer
/// scale
struct FoldChannelAffine : OpInterfaceRewritePattern<nn::WeightedOpInterface> {
  FoldChannelAffine(MLIRContext *context, Fuser &fuser)
      : OpInterfaceRewritePattern(context), fuser(fuser) {}

  LogicalResult matchAndRewrite(nn::WeightedOpInterface layer,
                                PatternRewriter &rewriter) const override {
    const Config &config = fuser.rules.config;
    const Rule &rule = config.resolve(layer);
    // Small factors would make a weight underflow in f16.
    if (!rule.qconfig.isRecipe() || rule.qconfig.weight.type == DType::F16)
      return rewriter.notifyMatchFailure(layer, "keeps its weight as it is");
    SmallVector<Operation *> ops =
        findChannelAffineOps(layer, [&](Operation *op) {
          const Rule &own = config.resolve(op);
          return own.level == Level::Global || &own == &rule;
        });
    // The backend's fusions say what becomes of a last batch norm.
    while (!ops.empty() && isa<nn::BatchNormOp>(ops.back()))
      ops.pop_back();
    if (ops.empty())
      return failure();
    StringRef name = nn::getLayerName(ops.back());
    if (failed(foldChannelAffineOps(rewriter, layer, ops)))
      return failure();
    fuser.resultNames[layer] = name;
    return success();
  }

  Fuser &fuser;
};

/// Gives any other layer a group of its own, so that it gets its remark.
struct KeepAlone : RewritePattern {
  KeepAlone(MLIRContext *context, Fuser &fuser)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/0, context),
        fuser(fuser) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (isFused(op) || !nn::isReported(op))
      return failure();
    fuser.group(rewriter, op, /*pattern=*/nullptr);
    return success();
  }

  Fuser &fuser;
};
} // namespace

/// Earlier entries get greater benefits, counting down from `benefit`.
template <typename PatternT, typename Entry>
static void addPatterns(RewritePatternSet &patterns, ArrayRef<Entry> entries,
                        Fuser &fuser, unsigned &benefit) {
  MLIRContext *context = patterns.getContext();
  for (const Entry &entry : entries) {
    benefit -= benefit > 1;
    std::string root = "nn." + entry.ops.name;
    if (context->isOperationRegistered(root))
      patterns.add<PatternT>(StringRef(root), benefit, context, entry, fuser);
    else
      patterns.add<PatternT>(typename PatternT::MatchAnyOpTypeTag(), benefit,
                             context, entry, fuser);
  }
}

/// From the first op to the last.
static SmallVector<Operation *> findUnfusedOps(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op, const WalkStage &stage) {
    if (nn::isForeignScope(op, module) || isa<FusedOp>(op))
      return WalkResult::skip();
    if (stage.isAfterAllRegions() && op->getNumResults() != 0 &&
        !op->hasTrait<OpTrait::ConstantLike>())
      ops.push_back(op);
    return WalkResult::advance();
  });
  return ops;
}

namespace {
struct QuantFusePass : quant_pattern::impl::QuantFuseBase<QuantFusePass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto &rules = getAnalysis<Rules>();
    if (failed(rules.update()))
      return signalPassFailure();
    if (!rules.exist())
      return markAllAnalysesPreserved();

    Fuser fuser(rules);
    if (foldAffine && rules.backend.guardsAccuracy) {
      RewritePatternSet folds(&getContext());
      folds.add<FoldChannelAffine>(&getContext(), fuser);
      applyPatternsInOrder(
          llvm::filter_to_vector(findUnfusedOps(module),
                                 llvm::IsaPred<nn::WeightedOpInterface>),
          std::move(folds));
    }

    RewritePatternSet patterns(&getContext());
    unsigned benefit = UINT16_MAX;
    addPatterns<ApplyFusion>(patterns, rules.backend.fusions.getPatterns(),
                             fuser, benefit);
    addPatterns<ApplyQuantPattern>(
        patterns, rules.backend.patterns.getPatterns(), fuser, benefit);
    patterns.add<KeepAlone>(&getContext(), fuser);

    SmallVector<Operation *> ops = findUnfusedOps(module);
    std::reverse(ops.begin(), ops.end());
    applyPatternsInOrder(ops, std::move(patterns));
    if (fuser.hadError)
      signalPassFailure();
  }
};
} // namespace
