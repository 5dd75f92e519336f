//===- CheckRanges.cpp - The --xnn-check-ranges pass ----------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/Analysis/Extents.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Partition/Passes.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNCHECKRANGES
#include "qopt/Partition/Passes.h.inc"
} // namespace mlir::qopt::xnn

using namespace mlir;
using namespace mlir::qopt;
using quant_pattern::Interval;

/// Users know a q/dq pair by the first layer that reads it.
static StringRef findLayerName(Operation *op) {
  while (!nn::isReported(op) && !op->use_empty() &&
         isa_and_present<quant_pattern::QuantPatternDialect>(op->getDialect()))
    op = *llvm::min_element(op->getUsers(), [](Operation *a, Operation *b) {
      return a->getBlock() == b->getBlock() && a->isBeforeInBlock(b);
    });
  return nn::getLayerName(op);
}

namespace {
struct Check {
  void create(OpBuilder &builder, Location loc, Value checked) const {
    // Else the error would blame the inputs.
    StringAttr message;
    if (matchConstant(checked))
      message = builder.getStringAttr(
          "its weight or another constant holds NaN or infinity");
    nn::CheckRangeOp::create(builder, loc, layer, checked, APFloat(range.min),
                             APFloat(range.max), message);
  }

  Value value;
  StringRef layer;
  Interval range;
};
} // namespace

/// Makes the checks of values within `delegate` around each of its `calls`.
static void checkAround(func::FuncOp delegate, ArrayRef<Check> checks,
                        ArrayRef<func::CallOp> calls) {
  Operation *end = delegate.front().getTerminator();
  for (const Check &check : checks) {
    if (isa<BlockArgument>(check.value) || matchConstant(check.value) ||
        llvm::is_contained(end->getOperands(), check.value))
      continue;
    end->insertOperands(end->getNumOperands(), check.value);
    (void)delegate.insertResult(delegate.getNumResults(), check.value.getType(),
                                {});
  }
  for (func::CallOp old : calls) {
    OpBuilder builder(old);
    auto call = func::CallOp::create(builder, old.getLoc(), delegate,
                                     old.getOperands());
    for (const Check &check : checks) {
      builder.setInsertionPoint(call);
      Value outside;
      if (auto argument = dyn_cast<BlockArgument>(check.value)) {
        outside = call.getOperand(argument.getArgNumber());
      } else if (ElementsAttr constant = matchConstant(check.value)) {
        outside = createConstant(builder, old.getLoc(), constant);
      } else {
        builder.setInsertionPoint(old);
        outside = call.getResult(llvm::find(end->getOperands(), check.value) -
                                 end->getOperands().begin());
      }
      check.create(builder, old.getLoc(), outside);
    }
    old->replaceAllUsesWith(call.getResults().take_front(old.getNumResults()));
    old.erase();
  }
}

namespace {
struct XNNCheckRangesPass : xnn::impl::XNNCheckRangesBase<XNNCheckRangesPass> {
  void runOnOperation() override {
    quant_pattern::Extents extents(getOperation(), xnn::isDelegate);
    llvm::StringMap<SmallVector<func::CallOp, 1>> calls;
    for (auto function : getOperation().getOps<func::FuncOp>())
      function.walk(
          [&](func::CallOp call) { calls[call.getCallee()].push_back(call); });

    llvm::MapVector<Operation *, SmallVector<Check>> inDelegates;
    for (auto [use, range] : extents.checks) {
      Operation *op = use->getOwner();
      Check check{use->get(), findLayerName(op), range};
      if (!xnn::isDelegate(op->getParentOp())) {
        OpBuilder builder(op);
        check.create(builder, op->getLoc(), check.value);
        continue;
      }
      // The same elements may have come in as an argument.
      while (nn::has<nn::Relayout>(check.value.getDefiningOp()))
        check.value = check.value.getDefiningOp()->getOperand(0);
      inDelegates[op->getParentOp()].push_back(check);
    }
    for (auto &[op, checks] : inDelegates) {
      auto delegate = cast<func::FuncOp>(op);
      checkAround(delegate, checks, calls[delegate.getName()]);
    }
  }
};
} // namespace
