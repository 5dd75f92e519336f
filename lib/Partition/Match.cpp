//===- Match.cpp - The --xnn-match pass -----------------------------------===//

#include "NodePatterns.h"
#include "NodeSet.h"

#include "qopt/Dialect/NN/Transforms/Decisions.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Partition/Passes.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Rewriting.h"
#include "qopt/Support/Suggest.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNMATCH
#include "qopt/Partition/Passes.h.inc"
} // namespace mlir::qopt::xnn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

static constexpr std::array<StringRef, 2> scopeNames{"all", "gemm"};

static llvm::Expected<NodeOptions> readOptions(const XNNMatchOptions &given) {
  NodeOptions options;
  std::optional<size_t> scope = findChoice(given.scope, scopeNames);
  if (!scope)
    return makeError("{0}", describeUnknown("scope", given.scope, scopeNames));
  options.onlyGemms = scopeNames[*scope] == "gemm";
  if (!given.precisions.empty())
    options.precisions.reset();
  for (StringRef name : given.precisions) {
    std::optional<size_t> precision = findChoice(name, precisionNames);
    if (!precision)
      return makeError("{0}",
                       describeUnknown("precision", name, precisionNames));
    options.precisions.set(*precision);
  }
  if (given.forceFp32DynamicLinear)
    options.weights = NodeOptions::Weights::OutsideForLinear;
  if (given.inDelegates)
    options.weights = NodeOptions::Weights::AsTheyCome;
  return options;
}

llvm::Error xnn::checkOptions(const XNNMatchOptions &options) {
  return readOptions(options).takeError();
}

static void explainRefusal(Operation *op, const std::string &reason) {
  // The host dequantizes only the rows that it looks up.
  auto embedding = dyn_cast<nn::EmbeddingOp>(op);
  StringRef precision =
      embedding ? getWeightOnlyName(embedding.getTable()) : nn::floatPrecision;
  nn::explain(op, nn::Execution{std::nullopt, precision.str(), reason});
}

/// The layers go first, and take in the q/dq ops around them. Those that are
/// still needed then stand alone.
static void matchBlock(Block &block, const FrozenRewritePatternSet &patterns) {
  applyPatternsInOrder(
      llvm::filter_to_vector(llvm::make_pointer_range(block), nn::isReported),
      patterns);
  NodeSet found;
  for (MatchOp match : block.getOps<MatchOp>())
    if (Node node(match); node.isWellFormed())
      found.add(node);
  found.absorbQDQ(block, [&](Operation *op) {
    // The driver would erase it.
    if (op->use_empty())
      return;
    applyPatternsInOrder(op, patterns);
    if (auto match = dyn_cast<MatchOp>(op->getParentOp()))
      found.add(Node(match));
  });
}

/// The blocks with layers whose ops can move into a delegate of `module`.
static SmallVector<Block *> findBlocks(func::FuncOp function, ModuleOp module) {
  SmallVector<Block *> blocks;
  function.walk([&](Block *block) {
    Operation *parent = block->getParentOp();
    if (!parent->hasTrait<OpGroup>() &&
        (isDelegate(parent) ||
         llvm::any_of(llvm::make_pointer_range(*block), nn::isReported)) &&
        SymbolTable::getNearestSymbolTable(parent) == module)
      blocks.push_back(block);
  });
  return blocks;
}

namespace {
struct XNNMatchPass : xnn::impl::XNNMatchBase<XNNMatchPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Matcher matcher;
    XNNMatchOptions given{scope, llvm::to_vector(*precisions),
                          forceFp32DynamicLinear, inDelegates};
    if (failed(diagnose(module.getLoc(),
                        readOptions(given).moveInto(matcher.options))))
      return signalPassFailure();
    RewritePatternSet set(&getContext());
    populateGemmPatterns(set, matcher);
    populatePlainPatterns(set, matcher);
    FrozenRewritePatternSet patterns(std::move(set));

    for (auto function : module.getOps<func::FuncOp>()) {
      if (isDelegate(function) != inDelegates)
        continue;
      // The driver would erase these, to which refusals may point.
      nn::eraseDeadOps(function);
      std::optional<quant_pattern::MissingValues> missing;
      matcher.missing = inDelegates ? nullptr : &missing.emplace(function);
      for (Block *block : findBlocks(function, module))
        matchBlock(*block, patterns);
    }

    for (const auto &[op, reason] : matcher.refusals) {
      if (isa<MatchOp>(op->getParentOp()))
        continue;
      if (inDelegates) {
        emitError(op->getLoc()) << "cannot lower '" << nn::getLayerName(op)
                                << "' to XNNPACK: " << reason;
        return signalPassFailure();
      }
      explainRefusal(op, reason);
    }
  }
};
} // namespace
