//===- Partition.cpp - The --xnn-partition pass ---------------------------===//

#include "Normalize.h"
#include "Outlining.h"
#include "qopt/Conversion/RaiseToNN.h"
#include "qopt/Dialect/NN/Transforms/Decisions.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Suggest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNPARTITION
#include "qopt/Dialect/XNN/Transforms/Passes.h.inc"
} // namespace mlir::qopt::xnn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;
using quant_pattern::MissingValues;

static constexpr std::array<StringRef, 2> scopeNames{"all", "gemm"};

static llvm::Expected<NodeOptions>
readOptions(const XNNPartitionOptions &given) {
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
  return options;
}

llvm::Error xnn::checkOptions(const XNNPartitionOptions &options) {
  return readOptions(options).takeError();
}

/// Those that are not the default, as a command line gives them.
static std::string formatOptions(const XNNPartitionOptions &options) {
  SmallVector<std::string> parts;
  if (options.scope != scopeNames.front())
    parts.push_back("scope=" + options.scope);
  if (!options.precisions.empty())
    parts.push_back("precisions=" + llvm::join(options.precisions, ","));
  if (options.perOp)
    parts.emplace_back("per-op");
  if (options.forceFp32DynamicLinear)
    parts.emplace_back("force-fp32-dynamic-linear");
  return llvm::join(parts, " ");
}

LogicalResult xnn::addRecordedPartition(OpPassManager &pm, ModuleOp module) {
  std::unique_ptr<Pass> pass = createXNNPartition();
  auto recorded = module->getAttrOfType<StringAttr>(
      XNNDialect::OptionsAttrHelper::getNameStr());
  if (recorded &&
      failed(pass->initializeOptions(recorded, [&](const Twine &error) {
        return emitError(module.getLoc(), "cannot use the recorded options: ")
               << error;
      })))
    return failure();
  pm.addPass(std::move(pass));
  return success();
}

static bool computes(const Node *node) {
  return isa<nn::LayerOpInterface>(node->root) &&
         !node->root->hasTrait<nn::DataMovement>();
}

static void explain(const Group &group, std::optional<unsigned> delegate) {
  for (const Node *node : group)
    for (Operation *op : node->getOps())
      nn::explain(
          op, delegate ? nn::Execution{delegate, node->getPrecisionName().str(),
                                       node->remark}
                       : nn::Execution{std::nullopt, nn::floatPrecision.str(),
                                       "it only moves data, and no op that "
                                       "computes shares a delegate with it"});
}

static void explainRefusal(Operation *op, const std::string &reason) {
  // The host dequantizes only the rows that it looks up.
  auto embedding = dyn_cast<nn::EmbeddingOp>(op);
  StringRef precision =
      embedding ? getWeightOnlyName(embedding.getTable()) : nn::floatPrecision;
  nn::explain(op, nn::Execution{std::nullopt, precision.str(), reason});
}

namespace {
struct XNNPartitionPass : xnn::impl::XNNPartitionBase<XNNPartitionPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    XNNPartitionOptions given{scope, llvm::to_vector(*precisions), perOp,
                              forceFp32DynamicLinear};
    NodeOptions options;
    if (failed(diagnose(module.getLoc(), readOptions(given).moveInto(options))))
      return signalPassFailure();
    if (std::string text = formatOptions(given); !text.empty())
      XNNDialect::OptionsAttrHelper(&getContext())
          .setAttr(module, StringAttr::get(&getContext(), text));

    SmallVector<func::FuncOp> hosts(module.getOps<func::FuncOp>());
    unsigned numDelegates = llvm::count_if(hosts, isDelegate);
    llvm::erase_if(hosts, isDelegate);
    SymbolTable symbols(module);
    for (func::FuncOp function : hosts) {
      if (failed(raiseToNN(function)))
        return signalPassFailure();
      nn::simplify(function);
      normalizeCasts(function);
      nn::eraseDeadOps(function);
      MissingValues missing(function);
      function.walk([&](Block *block) {
        if (SymbolTable::getNearestSymbolTable(block->getParentOp()) == module)
          numDelegates +=
              partition(*block, options, missing, symbols, numDelegates);
      });
      nn::eraseDeadOps(function);
    }
  }

  /// Returns how many delegates it made.
  unsigned partition(Block &block, const NodeOptions &options,
                     const MissingValues &missing, SymbolTable &symbols,
                     unsigned firstNumber) {
    NodeChoice choice = chooseNodes(block, options, missing);
    for (auto &[op, reason] : choice.refusals)
      explainRefusal(op, reason);
    if (choice.nodes.empty())
      return 0;

    std::vector<Group> groups, delegates;
    if (perOp)
      for (const Node &node : choice.nodes)
        groups.push_back({&node});
    else
      groups = groupNodes(block, choice, /*joinsSiblings=*/!options.onlyGemms);
    for (Group &group : groups) {
      if (llvm::none_of(group, computes)) {
        explain(group, std::nullopt);
        continue;
      }
      explain(group, firstNumber + delegates.size());
      delegates.push_back(std::move(group));
    }
    outlineGroups(block, delegates, choice, symbols, firstNumber);
    return delegates.size();
  }
};
} // namespace
