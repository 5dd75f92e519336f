//===- Buffers.cpp - The buffers of a lowered function --------------------===//

#include "qopt/Dialect/Plan/Buffers.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;

Value plan::getWholeBuffer(Value memref) {
  while (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
    memref = view.getViewSource();
  return memref;
}

FunctionType plan::getSignature(func::FuncOp entry) {
  auto recorded = entry->getAttrOfType<TypeAttr>(
      PlanDialect::SignatureAttrHelper::getNameStr());
  return recorded ? cast<FunctionType>(recorded.getValue())
                  : entry.getFunctionType();
}

static Sizes matchSizes(ArrayRef<OpFoldResult> indices) {
  return llvm::map_to_vector<4>(indices, nn::matchSize);
}

Sizes plan::getBufferSizes(Value memref) {
  if (cast<MemRefType>(memref.getType()).hasStaticShape())
    return getSizes(memref);
  if (auto argument = dyn_cast<BlockArgument>(memref)) {
    auto entry = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
    return getSizes(entry
                        ? getSignature(entry).getInput(argument.getArgNumber())
                        : memref.getType());
  }
  return TypeSwitch<Operation *, Sizes>(memref.getDefiningOp())
      .Case([](memref::AllocOp op) { return matchSizes(op.getMixedSizes()); })
      .Case([](memref::ReinterpretCastOp op) {
        return matchSizes(op.getMixedSizes());
      })
      .Case([](memref::CastOp op) { return getBufferSizes(op.getSource()); })
      .Case([](memref::ExpandShapeOp op) {
        return matchSizes(op.getMixedOutputShape());
      })
      .Case([](memref::CollapseShapeOp op) {
        Sizes source = getBufferSizes(op.getSrc()), sizes;
        for (const ReassociationIndices &group : op.getReassociationIndices())
          sizes.push_back(countElements(
              ArrayRef(source).slice(group.front(), group.size())));
        return sizes;
      })
      .Case([](memref::SubViewOp op) {
        Sizes sizes;
        llvm::SmallBitVector dropped = op.getDroppedDims();
        for (auto [dim, size] : llvm::enumerate(op.getMixedSizes()))
          if (!dropped[dim])
            sizes.push_back(nn::matchSize(size));
        return sizes;
      })
      .Default([&](Operation *) { return getSizes(memref); });
}

SmallVector<Block *> plan::getBlocksOfSteps(func::FuncOp entry) {
  SmallVector<Block *> blocks{&entry.front()};
  for (size_t next = 0; next != blocks.size(); ++next)
    for (Operation &op : *blocks[next])
      if (isa<IfOp, WhileOp>(op))
        for (Region &region : op.getRegions())
          blocks.push_back(&region.front());
  return blocks;
}
