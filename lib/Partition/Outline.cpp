//===- Outline.cpp - The --xnn-outline pass -------------------------------===//

#include "Outlining.h"

#include "qopt/Dialect/NN/Transforms/Decisions.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Partition/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNOUTLINE
#include "qopt/Partition/Passes.h.inc"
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
      nn::explain(
          op, delegate ? nn::Execution{delegate, node->getPrecisionName().str(),
                                       node->remark,
                                       op == node->root
                                           ? ""
                                           : nn::getLayerName(node->root).str()}
                       : nn::Execution{std::nullopt, nn::floatPrecision.str(),
                                       "it only moves data, and no op that "
                                       "computes shares a delegate with it"});
}

namespace {
struct XNNOutlinePass : xnn::impl::XNNOutlineBase<XNNOutlinePass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<func::FuncOp> hosts(module.getOps<func::FuncOp>());
    unsigned numDelegates = llvm::count_if(hosts, isDelegate);
    llvm::erase_if(hosts, isDelegate);
    SymbolTable symbols(module);
    for (func::FuncOp function : hosts) {
      SetVector<Block *> blocks;
      function.walk([&](Block *block) {
        if (!block->getOps<MatchOp>().empty())
          blocks.insert(block);
      });
      for (Block *block : blocks)
        if (failed(outline(*block, symbols, numDelegates)))
          return signalPassFailure();
      nn::eraseDeadOps(function);
    }
  }

  /// Counts the new delegates into `numDelegates`.
  LogicalResult outline(Block &block, SymbolTable &symbols,
                        unsigned &numDelegates) {
    FailureOr<std::vector<Node>> nodes = inlineMatches(block);
    if (failed(nodes))
      return failure();
    NodeSet all;
    for (const Node &node : *nodes)
      all.add(node);
    all.absorbQDQ(block, [](Operation *) {});

    std::vector<Group> groups, delegates;
    if (perOp)
      for (const Node &node : all.nodes)
        groups.push_back({&node});
    else
      groups = groupNodes(block, all, joinsSiblings);
    for (Group &group : groups) {
      if (llvm::none_of(group, computes)) {
        explain(group, std::nullopt);
        continue;
      }
      explain(group, numDelegates + delegates.size());
      delegates.push_back(std::move(group));
    }
    outlineGroups(block, delegates, all, symbols, numDelegates);
    numDelegates += delegates.size();
    return success();
  }
};
} // namespace
