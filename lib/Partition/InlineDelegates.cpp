//===- InlineDelegates.cpp - Undo the partitioning ------------------------===//

#include "InlineDelegates.h"

#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Partition/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNINLINEDELEGATES
#include "qopt/Partition/Passes.h.inc"
} // namespace mlir::qopt::xnn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

void xnn::inlineCall(func::CallOp call, Block &body) {
  IRRewriter rewriter(call);
  IRMapping mapping;
  mapping.map(body.getArguments(), call.getOperands());
  for (Operation &op : body.without_terminator())
    rewriter.clone(op, mapping);
  rewriter.replaceOp(
      call, llvm::map_to_vector(body.getTerminator()->getOperands(),
                                [&](Value v) { return mapping.lookup(v); }));
}

static LogicalResult inlineDelegates(ModuleOp module) {
  auto delegates =
      llvm::filter_to_vector(module.getOps<func::FuncOp>(), isDelegate);
  for (func::FuncOp delegate : delegates) {
    if (!delegate.getOps<NodeOpInterface>().empty())
      return emitError(delegate.getLoc())
             << "cannot inline @" << delegate.getName()
             << ", which --convert-nn-to-xnn has already lowered";
    if (delegate.walk([](func::CallOp) { return WalkResult::interrupt(); })
            .wasInterrupted())
      return emitError(delegate.getLoc(), "a delegate cannot hold calls");
  }

  SymbolTable symbols(module);
  module.walk([&](func::CallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (isDelegate(callee) && call->getParentOfType<ModuleOp>() == module)
      inlineCall(call, callee.front());
  });
  for (func::FuncOp delegate : delegates)
    symbols.erase(delegate);
  return success();
}

namespace {
struct XNNInlineDelegatesPass
    : xnn::impl::XNNInlineDelegatesBase<XNNInlineDelegatesPass> {
  void runOnOperation() override {
    if (failed(inlineDelegates(getOperation())))
      signalPassFailure();
  }
};
} // namespace
