//===- PlanOps.cpp - The plan dialect -------------------------------------===//

#include "qopt/Dialect/Plan/IR/PlanOps.h"

#include "qopt/Dialect/Plan/Buffers.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Chains.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::qopt::plan;

#include "qopt/Dialect/Plan/IR/PlanDialect.cpp.inc"

template <typename OpT>
static LogicalResult verifyCallOfDelegate(OpT op,
                                          SymbolTableCollection &symbols) {
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(op, op.getCalleeAttr());
  if (!qopt::xnn::isDelegate(callee))
    return op.emitOpError() << op.getCalleeAttr() << " is no delegate";
  auto holds = [](Type buffer, Type tensor) {
    auto type = cast<MemRefType>(buffer);
    auto held = dyn_cast<RankedTensorType>(tensor);
    return held && held.getShape() == type.getShape() &&
           held.getElementType() == type.getElementType();
  };
  if (!llvm::all_of_zip(op.getInputs().getTypes(), callee.getArgumentTypes(),
                        holds) ||
      !llvm::all_of_zip(op.getOutputs().getTypes(), callee.getResultTypes(),
                        holds))
    return op.emitOpError() << "buffers must match the delegate's type, "
                            << callee.getFunctionType();
  return success();
}

#define GET_OP_CLASSES
#include "qopt/Dialect/Plan/IR/PlanOps.cpp.inc"

void PlanDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "qopt/Dialect/Plan/IR/PlanOps.cpp.inc"
      >();
}

LogicalResult KernelOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getCalleeAttr());
  SmallVector<Type> arguments(getBuffers().getTypes());
  arguments.append(2, IndexType::get(getContext()));
  auto type = FunctionType::get(getContext(), arguments, {});
  if (!callee || callee.isExternal() || callee.getFunctionType() != type)
    return emitOpError() << getCalleeAttr() << " must be a function of type "
                         << type;
  return success();
}

LogicalResult GemmOp::verify() {
  if (std::optional<ArrayRef<int64_t>> chains = getChains();
      chains && (chains->size() != getOutputs().size() ||
                 !llvm::all_of(*chains, qopt::isChainLength)))
    return emitOpError("needs a chain of 0, 2, 4 or 6 for each output");
  if (!getEpilogue())
    return success();
  Operation *next = (*this)->getNextNode();
  while (next && !isa_and_present<PlanDialect>(next->getDialect()))
    next = next->getNextNode();
  auto kernel = dyn_cast_if_present<KernelOp>(next);
  if (getOutputs().size() != 1 || !kernel || kernel.getBuffers().empty() ||
      getWholeBuffer(kernel.getBuffers()[0]) != getWholeBuffer(getOutputs()[0]))
    return emitOpError("with an epilogue needs one output, and the next step "
                       "must be a kernel that takes it first");
  return success();
}

LogicalResult ConvOp::verify() {
  size_t count = getStrides().size();
  auto fits = [&](MemRefType type) {
    return type.getShape().size() == 2 + count;
  };
  if (count == 0 || count > 3 ||
      !llvm::all_equal({count, getDilations().size(), getPadBegin().size(),
                        getPadEnd().size()}) ||
      !fits(getInput().getType()) || !fits(getWeight().getType()) ||
      !fits(getOutput().getType()) || !getWeight().getType().hasStaticShape())
    return emitOpError("needs a static weight, and a window for each of its 1 "
                       "to 3 spatial dimensions");
  return success();
}

LogicalResult ObserveOp::verify() {
  return verifyChannelAxis(*this, getBuffer().getType(), getAxis());
}
