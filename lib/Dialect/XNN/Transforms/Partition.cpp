//===- Partition.cpp - The --xnn-partition pass ---------------------------===//

#include "Outlining.h"

#include "qopt/Dialect/NN/Transforms/Decisions.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNPARTITION
#include "qopt/Dialect/XNN/Transforms/Passes.h.inc"
} // namespace mlir::qopt::xnn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

static bool computes(const Node *node) {
  return isa<nn::LayerOpInterface>(node->root) &&
         !node->root->hasTrait<nn::DataMovement>();
}

static void explain(const Group &group, std::optional<unsigned> delegate) {
  for (const Node *node : group)
    for (Operation *op : node->getOps())
      if (auto layer = dyn_cast<nn::LayerOpInterface>(op))
        nn::explainPartition(
            layer, delegate, node->runsInInt8(),
            delegate ? StringRef(node->whyFloat)
                     : "it only moves data, and no neighbour is in a delegate");
}

/// Returns how many delegates it made.
static unsigned partition(Block &block, SymbolTable &symbols,
                          unsigned firstNumber) {
  NodeChoice choice = chooseNodes(block);
  for (auto &[op, reason] : choice.refusals)
    if (auto layer = dyn_cast<nn::LayerOpInterface>(op))
      nn::explainPartition(layer, std::nullopt, /*runsInInt8=*/false, reason);
  if (choice.nodes.empty())
    return 0;

  std::vector<Group> delegates;
  for (Group &group : groupNodes(block, choice)) {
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

namespace {

struct XNNPartitionPass : xnn::impl::XNNPartitionBase<XNNPartitionPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<func::FuncOp> hosts(module.getOps<func::FuncOp>());
    unsigned numDelegates = llvm::count_if(hosts, isDelegate);
    llvm::erase_if(hosts, isDelegate);

    SymbolTable symbols(module);
    for (func::FuncOp function : hosts) {
      nn::eraseDeadOps(function);
      function.walk([&](Block *block) {
        numDelegates += partition(*block, symbols, numDelegates);
      });
      nn::eraseDeadOps(function);
    }
  }
};

} // namespace
