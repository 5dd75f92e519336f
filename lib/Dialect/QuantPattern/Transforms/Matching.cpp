//===- Matching.cpp - Fuse ops and find their patterns --------------------===//

#include "Matching.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"

#include "mlir/Rewrite/PatternApplicator.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using Level = Rule::Level;

namespace {
/// What the patterns of one walk share.
struct Matcher {
  Matcher(const Config &config, const Backend &backend, ValueNames &names)
      : config(config), backend(backend), names(names) {}
  /// The rule of the group `ops`; null if their rules keep them apart.
  const Rule *agreeOnRule(ArrayRef<Operation *> ops);
  void accept(Match match);

  const Config &config;
  const Backend &backend;
  ValueNames &names;
  std::vector<Match> matches;
  DenseSet<Operation *> taken;
  DenseMap<Operation *, std::string> whyUnfused;
  bool hadError = false;
};

/// Matches a tree whose ops are all free and agree on a qconfig.
class TreePattern : public RewritePattern {
public:
  using Pattern::MatchAnyOpTypeTag;

  /// `root` is the name of the last op, or `MatchAnyOpTypeTag`.
  template <typename Root>
  TreePattern(Root root, PatternBenefit benefit, MLIRContext *context,
              Matcher &matcher)
      : RewritePattern(root, benefit, context), matcher(matcher) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const final {
    Match match;
    match.ops = getTree().match(op);
    if (match.ops.empty() || llvm::any_of(match.ops, [&](Operation *member) {
          return matcher.taken.contains(member);
        }))
      return failure();
    match.rule = matcher.agreeOnRule(match.ops);
    if (!match.rule || failed(rewrite(match, rewriter)))
      return failure();
    matcher.accept(std::move(match));
    return success();
  }

protected:
  virtual const OpPattern &getTree() const = 0;
  virtual LogicalResult rewrite(Match &match,
                                PatternRewriter &rewriter) const = 0;

  Matcher &matcher;
};

/// The rewrite pattern for an entry of one of the backend's registries.
template <typename Entry>
class EntryPattern : public TreePattern {
public:
  template <typename... Args>
  explicit EntryPattern(const Entry &entry, Args &&...args)
      : TreePattern(std::forward<Args>(args)...), entry(entry) {}

private:
  const OpPattern &getTree() const override { return entry.ops; }
  LogicalResult rewrite(Match &match, PatternRewriter &rewriter) const override;

  const Entry &entry;
};
} // namespace

//===----------------------------------------------------------------------===//
// The rule of a group
//===----------------------------------------------------------------------===//

/// To an op without a weight, only the activation matters.
static bool agree(const Rule &first, const Rule &own, Operation *op) {
  return isa<nn::WeightedOpInterface>(op)
             ? first.qconfig == own.qconfig
             : first.qconfig.activation == own.qconfig.activation &&
                   first.qconfig.isNone() == own.qconfig.isNone();
}

const Rule *Matcher::agreeOnRule(ArrayRef<Operation *> ops) {
  const Rule &first = config.resolve(ops.front());
  for (Operation *op : ops.drop_front()) {
    const Rule &own = config.resolve(op);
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
    return nullptr;
  }
  return &first;
}

void Matcher::accept(Match match) {
  if (match.ops.empty())
    return;
  taken.insert_range(match.ops);
  match.whyUnfused = whyUnfused.lookup(match.ops.front());
  matches.push_back(std::move(match));
}

//===----------------------------------------------------------------------===//
// Patterns
//===----------------------------------------------------------------------===//

/// The first pattern that matches just `ops`.
static const QuantPattern *findPatternOf(ArrayRef<Operation *> ops,
                                         const Backend &backend) {
  for (const QuantPattern &pattern : backend.patterns.getPatterns())
    if (llvm::equal(pattern.ops.match(ops.back()), ops))
      return &pattern;
  return nullptr;
}

template <>
LogicalResult
EntryPattern<FusionPattern>::rewrite(Match &match,
                                     PatternRewriter &rewriter) const {
  if (entry.fold) {
    SmallVector<Operation *> before = match.ops;
    std::string name = (nn::getLayerName(before.back()) + ".out").str();
    if (failed(entry.fold(rewriter, match.ops)))
      return failure();
    matcher.taken.insert_range(before);
    if (match.ops.empty())
      return success();
    // The result is the same value as before, whichever op now makes it.
    matcher.names.try_emplace(match.ops.back()->getResult(0), name);
  }
  match.pattern = findPatternOf(match.ops, matcher.backend);
  if (!match.pattern)
    match.pattern = findPatternOf(match.ops.front(), matcher.backend);
  return success();
}

/// Observers can only be placed going forwards, once all matches are known.
template <>
LogicalResult EntryPattern<QuantPattern>::rewrite(Match &match,
                                                  PatternRewriter &) const {
  match.pattern = &entry;
  return success();
}

/// Earlier entries get greater benefits, counting down from `benefit`.
template <typename Entry>
static void addPatterns(RewritePatternSet &patterns, ArrayRef<Entry> entries,
                        Matcher &matcher, unsigned &benefit) {
  MLIRContext *context = patterns.getContext();
  for (const Entry &entry : entries) {
    benefit -= benefit > 1;
    std::string root = "nn." + entry.ops.name;
    if (context->isOperationRegistered(root))
      patterns.add<EntryPattern<Entry>>(entry, StringRef(root), benefit,
                                        context, matcher);
    else
      patterns.add<EntryPattern<Entry>>(entry, TreePattern::MatchAnyOpTypeTag(),
                                        benefit, context, matcher);
  }
}

FailureOr<std::vector<Match>> quant_pattern::findMatches(Operation *root,
                                                         const Config &config,
                                                         const Backend &backend,
                                                         ValueNames &names) {
  Matcher matcher(config, backend, names);
  RewritePatternSet patterns(root->getContext());
  unsigned benefit = UINT16_MAX;
  addPatterns(patterns, backend.fusions.getPatterns(), matcher, benefit);
  addPatterns(patterns, backend.patterns.getPatterns(), matcher, benefit);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();

  // A fold may erase ops that the walk has yet to reach.
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op, const WalkStage &stage) {
    if (nn::isForeignScope(op, root))
      return WalkResult::skip();
    if (stage.isAfterAllRegions() && op->getNumResults() != 0 &&
        !op->hasTrait<OpTrait::ConstantLike>())
      ops.push_back(op);
    return WalkResult::advance();
  });
  PatternRewriter rewriter(root->getContext());
  for (Operation *op : llvm::reverse(ops))
    if (!matcher.taken.contains(op) &&
        failed(applicator.matchAndRewrite(op, rewriter)) && nn::isReported(op))
      matcher.accept({{op}, nullptr, &config.resolve(op), ""});
  if (matcher.hadError)
    return failure();

  std::reverse(matcher.matches.begin(), matcher.matches.end());
  return std::move(matcher.matches);
}
