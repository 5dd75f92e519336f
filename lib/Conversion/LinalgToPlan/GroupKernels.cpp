//===- GroupKernels.cpp - Which ops share a kernel ------------------------===//
//
// Neighbours that work on the same rows take each row through all of them while
// it is in the cache. So a norm or a softmax, with the ops around it, is one
// kernel and one hand-over to the threads.
//
//===----------------------------------------------------------------------===//

#include "Stages.h"

#include "qopt/Dialect/Plan/Buffers.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::plan;
using linalg::LinalgOp;

/// A task of fewer iterations would be spent on finding its place.
static constexpr int64_t minTaskWork = 128;
/// What a dynamic loop is taken for.
static constexpr int64_t typicalSize = 64;
/// A longer kernel is slower to compile, and less likely to have a twin.
static constexpr size_t maxOps = 12;

static int64_t estimateWork(ArrayRef<Size> loops) {
  uint64_t work = 1;
  for (Size size : loops)
    work = llvm::SaturatingMultiply<uint64_t>(
        work, size.isStatic() ? size.getDim() : typicalSize);
  return static_cast<int64_t>(std::min<uint64_t>(work, INT32_MAX));
}

/// How many of its first loops could be tasks.
static size_t countParallelLoops(LinalgOp op, ArrayRef<Size> loops) {
  SmallVector<utils::IteratorType> kinds = op.getIteratorTypesArray();
  size_t count = 0;
  while (count < loops.size() && loops[count].isKnown() &&
         kinds[count] == utils::IteratorType::parallel)
    ++count;
  return count;
}

static size_t chooseDepth(LinalgOp op) {
  Sizes loops = getLoopSizes(op);
  size_t depth = countParallelLoops(op, loops);
  if (loops.size() == 1 &&
      (!loops[0].isStatic() || estimateWork(loops) >= minTaskWork))
    return depth;
  while (depth > 0 &&
         estimateWork(ArrayRef(loops).drop_front(depth)) < minTaskWork)
    --depth;
  return depth;
}

/// Looks through the slices that start at 0 in the first `depth` dimensions.
/// Each task finds its part of such a slice within its part of the source.
static Value findSource(Value view, size_t depth) {
  auto startsWithAll = [&](ArrayRef<int64_t> numbers, int64_t wanted) {
    return llvm::all_of(numbers.take_front(depth),
                        [&](int64_t number) { return number == wanted; });
  };
  while (auto slice = view.getDefiningOp<memref::SubViewOp>()) {
    if (slice.getDroppedDims().any() ||
        !startsWithAll(slice.getStaticOffsets(), 0) ||
        !startsWithAll(slice.getStaticStrides(), 1))
      break;
    view = slice.getSource();
  }
  return view;
}

/// Whether each task of `depth` loops touches only its own part of what any of
/// the ops writes.
static bool tasksAreApart(ArrayRef<Operation *> ops, size_t depth) {
  if (depth == 0)
    return true;
  Sizes common = getLoopSizes(cast<LinalgOp>(ops.front()));
  DenseMap<Value, Value> writtenViews;
  for (Operation *op : ops) {
    Sizes loops = getLoopSizes(cast<LinalgOp>(op));
    if (countParallelLoops(cast<LinalgOp>(op), loops) < depth ||
        ArrayRef(loops).take_front(depth) != ArrayRef(common).take_front(depth))
      return false;
    for (Value view : cast<LinalgOp>(op).getDpsInits())
      writtenViews[getWholeBuffer(view)] = findSource(view, depth);
  }

  for (Operation *op : ops) {
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(op->getRegions(), captured);
    if (llvm::any_of(captured, [&](Value value) {
          return writtenViews.contains(getWholeBuffer(value));
        }))
      return false;
    for (OpOperand &use : op->getOpOperands()) {
      Value written = writtenViews.lookup(getWholeBuffer(use.get()));
      AffineMap map = cast<LinalgOp>(op).getMatchingIndexingMap(&use);
      auto isOwn = [&](size_t dim) {
        return map.getResult(dim) == getAffineDimExpr(dim, op->getContext());
      };
      if (written && (written != findSource(use.get(), depth) ||
                      map.getNumResults() < depth ||
                      !llvm::all_of(llvm::seq(depth), isOwn)))
        return false;
    }
  }
  return true;
}

static bool tryToJoin(KernelGroup &group, LinalgOp op) {
  if (group.ops.size() == maxOps || !isa<LinalgOp>(group.ops.front()))
    return false;
  size_t depth = std::max(group.depth, chooseDepth(op));
  group.ops.push_back(op);
  if (!tasksAreApart(group.ops, depth)) {
    group.ops.pop_back();
    return false;
  }
  group.depth = depth;
  return true;
}

std::vector<KernelGroup> plan::groupIntoKernels(Block &block) {
  std::vector<KernelGroup> groups;
  bool isOpen = false;
  for (Operation &op : block) {
    if (loadsCarriedNumber(&op))
      continue;
    if (isa<PlanDialect>(op.getDialect())) {
      isOpen = false;
    } else if (!isMemoryEffectFree(&op) && !isa<memref::AllocOp>(op)) {
      auto loops = dyn_cast<LinalgOp>(op);
      if (!isOpen || !loops || !tryToJoin(groups.back(), loops))
        groups.push_back({{&op}, loops ? chooseDepth(loops) : 0});
      isOpen = true;
    }
  }
  for (KernelGroup &group : groups)
    for (Operation *op : group.ops)
      if (auto loops = dyn_cast<LinalgOp>(op))
        group.work = std::max(
            group.work,
            estimateWork(
                ArrayRef<Size>(getLoopSizes(loops)).drop_front(group.depth)));
  return groups;
}
