//===- InlineSlowDelegates.cpp - Give the host what it runs faster --------===//

#include "InlineDelegates.h"

#include "qopt/Dialect/Plan/Convs.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Partition/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNINLINESLOWDELEGATES
#include "qopt/Partition/Passes.h.inc"
} // namespace mlir::qopt::xnn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

/// A smaller tensor stays in the first cache, where a pass over it costs
/// little.
static constexpr int64_t minElements = 1 << 13;
/// A smaller plane would leave the conv's vectors partly empty.
static constexpr int64_t minPixels = 256;
/// With more products for each element, transposing it takes under a twentieth
/// of the time.
static constexpr int64_t maxProductsOfElement = 512;

static int64_t countInExample(Operation *op, ArrayRef<Size> sizes) {
  return nn::getExample(op, countElements(sizes));
}

static bool isFasterUntransposed(nn::ConvOp conv) {
  Sizes sizes = getSizes(conv);
  int64_t moved = countInExample(conv, getSizes(conv.getInput())) +
                  countInExample(conv, sizes);
  // The kernel gathers the columns of any other stride one by one.
  return plan::isPlanarConv(conv) && conv.getStrides().back() == 1 &&
         moved >= 2 * minElements &&
         countInExample(conv, ArrayRef(sizes).drop_front(2).take_back(2)) >=
             minPixels &&
         conv.countMACs() / moved <= maxProductsOfElement;
}

static bool followsNorm(func::CallOp call) {
  return llvm::any_of(call.getOperands(), [&](Value operand) {
    return nn::has<nn::RowNorm>(operand.getDefiningOp()) &&
           operand.hasOneUse() &&
           countInExample(call, getSizes(operand)) >= minElements;
  });
}

static bool isFasterOnHost(func::CallOp call, Block &body) {
  nn::ConvOp conv;
  for (Operation &op : body.without_terminator()) {
    if (isa<nn::ConvOp>(op) && !conv)
      conv = cast<nn::ConvOp>(op);
    else if (!nn::has<nn::Activation>(&op) &&
             !isa<arith::ConstantOp, nn::AddOp, nn::ClampOpInterface, nn::DivOp,
                  nn::MulOp, nn::ReshapeOp, nn::SubOp>(op))
      return false;
  }
  return conv ? isFasterUntransposed(conv) : followsNorm(call);
}

namespace {

struct XNNInlineSlowDelegatesPass
    : xnn::impl::XNNInlineSlowDelegatesBase<XNNInlineSlowDelegatesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    SetVector<Operation *> inlined;
    DenseSet<Operation *> kept;
    module.walk([&](func::CallOp call) {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      if (!isDelegate(callee) || call->getParentOfType<ModuleOp>() != module)
        return;
      if (!isFasterOnHost(call, callee.front())) {
        kept.insert(callee);
        return;
      }
      inlineCall(call, callee.front());
      inlined.insert(callee);
    });

    SmallVector<StringRef> layers;
    for (Operation *delegate : inlined) {
      delegate->walk([&](Operation *op) {
        if (nn::isReported(op))
          layers.push_back(nn::getLayerName(op));
      });
      if (!kept.contains(delegate))
        symbols.erase(delegate);
    }
    if (!layers.empty())
      plan::PlanDialect::InlinedLayersAttrHelper(&getContext())
          .setAttr(module, Builder(&getContext()).getStrArrayAttr(layers));
  }
};

} // namespace
