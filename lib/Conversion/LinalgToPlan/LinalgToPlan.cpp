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

static FailureOr<func::FuncOp> findHostFunction(ModuleOp module) {
  SmallVector<func::FuncOp> hosts(module.getOps<func::FuncOp>());
  if (!llvm::all_of(hosts, [](auto f) { return succeeded(checkSignature(f)); }))
    return failure();
  llvm::erase_if(hosts, xnn::isDelegate);
  if (hosts.size() != 1)
    return emitError(module.getLoc())
           << "expected one function besides the delegates, but found "
           << hosts.size();

  func::FuncOp host = hosts.front();
  if (!host.getBody().hasOneBlock())
    return emitError(host.getLoc())
           << "@" << host.getName() << " must have one block";
  WalkResult calls = host.walk([&](func::CallOp call) -> WalkResult {
    if (call->getParentOp() == host && call.getCallee() != host.getName())
      return WalkResult::advance();
    return emitError(call.getLoc(),
                     "cannot compile a nested or recursive call");
  });
  if (calls.wasInterrupted())
    return failure();
  return host;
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
    FailureOr<func::FuncOp> host = findHostFunction(getOperation());
    if (failed(host) || failed(checkHasNoUpstreamQDQ(*host)))
      return signalPassFailure();
    plan::dropSizesFromTypes(*host);
    if (failed(plan::fuseElementwiseOps(*host)) ||
        failed(plan::bufferize(*host)))
      return signalPassFailure();
    plan::resolveSizes(*host);
    if (failed(plan::outlineKernels(*host)))
      return signalPassFailure();
    nn::eraseDeadOps(getOperation());
  }
};

} // namespace
