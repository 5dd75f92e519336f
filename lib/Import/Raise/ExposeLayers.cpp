//===- ExposeLayers.cpp - Look through globals and calls ------------------===//

#include "Raising.h"

#include "qopt/Support/Constants.h"

#include "mlir/Analysis/CallGraph.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/SCCIterator.h"

using namespace mlir;
using namespace mlir::qopt;

/// An activation or a norm in primitives has fewer ops than this.
static constexpr size_t maxSmallOps = 128;
/// Calls within calls could otherwise double the module again and again.
static constexpr size_t maxInlinedOps = 1 << 20;

/// Null unless `op` reads a global that never changes.
static ElementsAttr findImmutable(Operation *op,
                                  SymbolTableCollection &tables) {
  Attribute value;
  if (isa<ml_program::GlobalLoadConstOp, ml_program::GlobalLoadOp>(op)) {
    auto global = tables.lookupNearestSymbolFrom<ml_program::GlobalOp>(
        op, op->getAttrOfType<SymbolRefAttr>("global"));
    if (global && !global.getIsMutable())
      value = global.getValueAttr();
  } else if (auto wrap = dyn_cast<bufferization::ToTensorOp>(op)) {
    if (auto get = wrap.getBuffer().getDefiningOp<memref::GetGlobalOp>())
      if (auto global = tables.lookupNearestSymbolFrom<memref::GlobalOp>(
              op, get.getNameAttr()))
        value = global.getConstantInitValue() ? global.getConstantInitValue()
                : global.getConstant()        ? global.getInitialValueAttr()
                                              : nullptr;
  }
  auto elements = dyn_cast_if_present<ElementsAttr>(value);
  return elements && elements.getType() == op->getResult(0).getType() ? elements
                                                                      : nullptr;
}

/// A function with a weight of its own is quantized where it stands.
static bool hidesLayer(func::CallOp call, func::FuncOp callee) {
  auto isWeight = [](Value value) {
    ElementsAttr attr = matchConstant(value);
    return attr && attr.getShapedType().getRank() > 1 &&
           !isa<SplatElementsAttr>(attr);
  };
  auto isDynamic = [](Type type) {
    return isa<RankedTensorType>(type) && !hasKnownSizes(type);
  };
  if (llvm::any_of(call.getOperandTypes(), isDynamic) ||
      llvm::any_of(call.getOperands(), isWeight))
    return true;
  Block &body = callee.front();
  return callee.isPrivate() && llvm::hasNItemsOrLess(body, maxSmallOps) &&
         llvm::any_of(call.getResultTypes(), llvm::IsaPred<TensorType>) &&
         (call.getNumOperands() == 0 || llvm::none_of(body, [&](Operation &op) {
            return llvm::any_of(op.getResults(), isWeight);
          }));
}

/// Callees go first, and those that are recursive stay.
static void inlineCalls(ModuleOp module, SymbolTableCollection &tables,
                        SetVector<Operation *> &bypassed) {
  const CallGraph graph(module);
  InlinerInterface interface(module.getContext());
  InlinerConfig config;
  DenseMap<Operation *, size_t> counts;
  size_t total = 0;
  for (auto scc = llvm::scc_begin(&graph); !scc.isAtEnd(); ++scc) {
    for (const CallGraphNode *node : *scc) {
      if (node->isExternal())
        continue;
      Operation *caller = node->getCallableRegion()->getParentOp();
      caller->walk([&](func::CallOp call) {
        auto callee = tables.lookupNearestSymbolFrom<func::FuncOp>(
            call, call.getCalleeAttr());
        size_t count = counts.lookup(callee);
        if (count == 0 || total + count > maxInlinedOps || call.getNoInline() ||
            !hidesLayer(call, callee) ||
            failed(inlineCall(interface, config.getCloneCallback(), call,
                              callee, &callee.getBody())))
          return;
        total += count;
        call.erase();
        bypassed.insert(callee);
      });
      if (auto function = dyn_cast<func::FuncOp>(caller);
          function && !scc.hasCycle() && !function.getNoInline() &&
          function.getBody().hasOneBlock() && caller->getParentOp() == module)
        caller->walk([&](Operation *) { ++counts[caller]; });
    }
  }
}

bool qopt::exposeLayers(ModuleOp module) {
  SymbolTableCollection tables;
  SetVector<Operation *> bypassed;
  bool hasCalls = false, hasChanged = false;
  module.walk([&](Operation *op) {
    hasCalls |= isa<func::CallOp>(op);
    if (ElementsAttr value = findImmutable(op, tables)) {
      IRRewriter rewriter(op);
      rewriter.replaceOp(op, createConstant(rewriter, op->getLoc(), value));
      hasChanged = true;
    }
  });
  if (hasCalls)
    inlineCalls(module, tables, bypassed);
  if (!hasChanged && bypassed.empty())
    return false;

  // The float weights of a global would otherwise stay beside the quantized.
  module.walk([](memref::GetGlobalOp op) {
    if (op.use_empty())
      op.erase();
  });
  for (Operation &op : module)
    if (hasChanged && isa<memref::GlobalOp, ml_program::GlobalOp>(op))
      bypassed.insert(&op);
  SymbolUserMap users(tables, module);
  for (Operation *symbol : bypassed)
    if (cast<SymbolOpInterface>(symbol).isPrivate() && users.useEmpty(symbol))
      symbol->erase();
  return true;
}
