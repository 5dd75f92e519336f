//===- LinalgToPlan.cpp - The --convert-linalg-to-plan pass ---------------===//

#include "Stages.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTLINALGTOPLAN
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

static LogicalResult checkSignature(func::FuncOp function) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes())) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || !hasKnownSizes(tensor) ||
        !getElementSize(tensor.getElementType()))
      return emitError(function.getLoc())
             << "@" << function.getName()
             << " must take and return tensors of numbers with known sizes, "
                "but has "
             << type;
  }
  return success();
}

static FailureOr<SmallVector<func::FuncOp>> findEntries(ModuleOp module) {
  SmallVector<func::FuncOp> entries(module.getOps<func::FuncOp>());
  if (!llvm::all_of(entries,
                    [](auto f) { return succeeded(checkSignature(f)); }))
    return failure();
  llvm::erase_if(entries, xnn::isDelegate);
  if (entries.empty())
    return emitError(module.getLoc(),
                     "expected a function besides the delegates");

  SymbolTable symbols(module);
  for (func::FuncOp entry : entries) {
    if (!entry.getBody().hasOneBlock())
      return emitError(entry.getLoc())
             << "@" << entry.getName() << " must have one block";
    WalkResult calls = entry.walk([&](func::CallOp call) -> WalkResult {
      if (xnn::isDelegate(symbols.lookup(call.getCallee())))
        return WalkResult::advance();
      return emitError(call.getLoc(), "cannot compile a call that is recursive "
                                      "or cannot be inlined");
    });
    if (calls.wasInterrupted())
      return failure();
  }
  return entries;
}

/// Fusing would fold a pair of them away, and its rounding with it.
static LogicalResult checkHasNoUpstreamQDQ(func::FuncOp host) {
  WalkResult result = host.walk([](quant::QuantizeCastOp op) -> WalkResult {
    return emitError(op.getLoc())
           << "cannot run a quant.qcast to " << op.getType()
           << "; qopt takes 2 to 8 bits from f32, and --raise-to-nn "
              "--remarks-filter=raise-to-nn says why it leaves this one";
  });
  return failure(result.wasInterrupted());
}

namespace {

struct ConvertLinalgToPlanPass
    : qopt::impl::ConvertLinalgToPlanBase<ConvertLinalgToPlanPass> {
  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> entries = findEntries(getOperation());
    if (failed(entries))
      return signalPassFailure();
    for (func::FuncOp entry : *entries) {
      if (failed(checkHasNoUpstreamQDQ(entry)) ||
          failed(plan::carryInBuffers(entry)))
        return signalPassFailure();
      plan::dropSizesFromTypes(entry);
      if (failed(plan::fuseElementwiseOps(entry)))
        return signalPassFailure();
    }
    if (failed(plan::bufferize(*entries)))
      return signalPassFailure();
    for (func::FuncOp entry : *entries) {
      plan::convertControlFlow(entry);
      plan::resolveSizes(entry);
    }
    if (failed(plan::outlineKernels(*entries)))
      return signalPassFailure();
    nn::eraseDeadOps(getOperation());
  }
};

} // namespace
