//===- OutlineKernels.cpp - One kernel for each group ---------------------===//

#include "Stages.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/Plan/Buffers.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/Plan/KernelTable.h"
#include "qopt/Support/Interrupt.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::qopt;
using plan::KernelTable;

/// Waking the other threads costs about as much as this many iterations.
static constexpr int64_t minParallelIterations = 1 << 13;

static bool isWholeBuffer(Value value) {
  return isa<BlockArgument>(value) ||
         isa<memref::AllocOp, memref::GetGlobalOp>(value.getDefiningOp());
}

static SetVector<Value> getUsedValues(Operation *op) {
  SetVector<Value> values(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

namespace {
/// Copies ops into the body of a kernel, with the views and scalars that they
/// use. Whole buffers become arguments.
class BodyCopier {
public:
  explicit BodyCopier(Block &body) : builder(OpBuilder::atBlockEnd(&body)) {}

  FailureOr<Operation *> copy(Operation *root);

  /// What the arguments stand for.
  SmallVector<Value> buffers;

private:
  Value getArgument(Value whole);
  Value createContiguousView(Value memref);

  OpBuilder builder;
  IRMapping copies, arguments;
};
} // namespace

Value BodyCopier::getArgument(Value whole) {
  if (!arguments.contains(whole)) {
    arguments.map(whole, builder.getBlock()->addArgument(whole.getType(),
                                                         whole.getLoc()));
    buffers.push_back(whole);
  }
  return arguments.lookup(whole);
}

/// A kernel gets only addresses, so it states each dynamic shape itself. Gives
/// null for any other value.
Value BodyCopier::createContiguousView(Value memref) {
  auto type = dyn_cast<MemRefType>(memref.getType());
  Value whole = plan::getWholeBuffer(memref);
  if (!type || type.hasStaticShape() || !type.getLayout().isIdentity() ||
      !isWholeBuffer(whole))
    return nullptr;
  Sizes sizes = plan::getBufferSizes(memref);
  if (!countElements(sizes).isKnown())
    return nullptr;
  auto createIndex = [&](Size size) -> OpFoldResult {
    if (size.isStatic())
      return builder.getIndexAttr(size.getDim());
    return nn::createSize(builder, memref.getLoc(), size);
  };
  SmallVector<OpFoldResult> shape, strides;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    shape.push_back(createIndex(sizes[dim]));
    strides.push_back(
        createIndex(countElements(ArrayRef(sizes).drop_front(dim + 1))));
  }
  Value view = memref::ReinterpretCastOp::create(
      builder, memref.getLoc(),
      MemRefType::get(llvm::map_to_vector(sizes, std::mem_fn(&Size::getDim)),
                      type.getElementType()),
      getArgument(whole), createIndex(0), shape, strides);
  return builder.createOrFold<memref::CastOp>(memref.getLoc(), type, view);
}

FailureOr<Operation *> BodyCopier::copy(Operation *root) {
  SmallVector<Operation *> stack{root};
  while (!stack.empty()) {
    SetVector<Value> used = getUsedValues(stack.back());
    const auto *missing = llvm::find_if(
        used, [&](Value value) { return !copies.contains(value); });
    if (missing == used.end()) {
      builder.clone(*stack.pop_back_val(), copies);
    } else if (Value value = *missing, view = createContiguousView(value);
               view) {
      copies.map(value, view);
    } else if (isWholeBuffer(value)) {
      copies.map(value, getArgument(value));
    } else if (isMemoryEffectFree(value.getDefiningOp()) ||
               plan::loadsCarriedNumber(value.getDefiningOp())) {
      stack.push_back(value.getDefiningOp());
    } else {
      return emitError(value.getLoc())
             << "cannot compile the host's " << value.getDefiningOp()->getName()
             << ": only tensors can pass from one op to another";
    }
  }
  return &builder.getBlock()->back();
}

/// Appends the loop over the tasks to `body`, and leaves `b` within it. Returns
/// each task's place in the loops of `sizes`.
static SmallVector<Value> createTaskLoop(ImplicitLocOpBuilder &b, Block &body,
                                         ArrayRef<Size> sizes) {
  Value begin = body.addArgument(b.getIndexType(), b.getLoc());
  Value end = body.addArgument(b.getIndexType(), b.getLoc());
  b.setInsertionPointToEnd(&body);
  if (sizes.empty())
    return {};
  auto loop =
      scf::ForOp::create(b, begin, end, arith::ConstantIndexOp::create(b, 1));
  b.setInsertionPoint(loop.getBody()->getTerminator());
  SmallVector<Value> place(sizes.size(), loop.getInductionVar());
  for (size_t dim = sizes.size() - 1; dim > 0; --dim) {
    Value size = nn::createSize(b, b.getLoc(), sizes[dim]);
    place[dim - 1] = arith::DivUIOp::create(b, place[dim], size);
    place[dim] = arith::RemUIOp::create(b, place[dim], size);
  }
  return place;
}

/// Lowers the linalg ops within `root` to loops. The first loops of `root`
/// itself run only the iteration `place`.
static LogicalResult lowerToLoops(Operation *root, ValueRange place) {
  IRRewriter rewriter(root->getContext());
  WalkResult result = root->walk([&](linalg::LinalgOp op) -> WalkResult {
    rewriter.setInsertionPoint(op);
    FailureOr<linalg::LinalgLoops> loops =
        linalg::linalgOpToLoops(rewriter, op);
    if (failed(loops))
      return emitError(op.getLoc()) << "cannot lower " << op->getName();
    rewriter.eraseOp(op);
    for (auto [loop, index] : llvm::zip(*loops, place)) {
      Block *iteration = cast<scf::ForOp>(loop).getBody();
      rewriter.eraseOp(iteration->getTerminator());
      rewriter.inlineBlockBefore(iteration, loop, index);
      rewriter.eraseOp(loop);
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult checkCanOutline(Operation *op) {
  WalkResult allocates =
      op->walk([](memref::AllocOp) { return WalkResult::interrupt(); });
  if (allocates.wasInterrupted() || !op->use_empty())
    return emitError(op->getLoc())
           << "cannot compile the host's " << op->getName()
           << ": only linalg ops and loops on tensors are supported";
  return success();
}

static LogicalResult outline(const plan::KernelGroup &group,
                             KernelTable &kernels) {
  Operation *last = group.ops.back();
  ImplicitLocOpBuilder b(last->getLoc(), last->getContext());
  OwningOpRef<func::FuncOp> draft =
      func::FuncOp::create(b.getLoc(), "draft", b.getFunctionType({}, {}));
  Block &body = *draft->addEntryBlock();
  BodyCopier copier(body);
  SmallVector<Operation *> copies;
  for (Operation *op : group.ops) {
    if (failed(checkCanOutline(op)))
      return failure();
    FailureOr<Operation *> copy = copier.copy(op);
    if (failed(copy))
      return failure();
    copies.push_back(*copy);
  }

  Sizes tasks =
      group.depth ? plan::getLoopSizes(cast<linalg::LinalgOp>(last)) : Sizes();
  tasks.truncate(group.depth);
  SmallVector<Value> place = createTaskLoop(b, body, tasks);
  for (Operation *copy : copies) {
    if (!place.empty())
      copy->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
    if (failed(lowerToLoops(copy, place)))
      return failure();
  }
  b.setInsertionPointToEnd(&body);
  func::ReturnOp::create(b);

  func::FuncOp kernel = kernels.insert(draft->getBody(), b.getLoc());
  b.setInsertionPoint(last);
  plan::KernelOp::create(b, kernel.getName(), copier.buffers,
                         nn::createSize(b, b.getLoc(), countElements(tasks)),
                         llvm::divideCeil(minParallelIterations, group.work),
                         /*layers=*/nullptr);
  return success();
}

static LogicalResult outlineBlock(Block &block, KernelTable &kernels) {
  DenseSet<Operation *> outlined;
  for (const plan::KernelGroup &group : plan::groupIntoKernels(block)) {
    if (isInterrupted() || failed(outline(group, kernels)))
      return failure();
    outlined.insert_range(group.ops);
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (isa<memref::LoadOp>(op) && !op.use_empty())
      return emitError(
          op.getLoc(),
          "only tensors can pass from the host to a delegate or a result");
    if (outlined.contains(&op) || isOpTriviallyDead(&op))
      op.erase();
  }
  return success();
}

LogicalResult plan::outlineKernels(ArrayRef<func::FuncOp> hosts) {
  KernelTable kernels(hosts.front()->getParentOfType<ModuleOp>(), "kernel_");
  for (func::FuncOp host : hosts) {
    SmallVector<Block *> blocks = getBlocksOfSteps(host);
    for (Block *block : blocks)
      carryLoadedNumbers(*block);
    // The inner blocks go first, and so stop using the outer ones' scalars.
    for (Block *block : llvm::reverse(blocks))
      if (failed(outlineBlock(*block, kernels)))
        return failure();
  }
  return success();
}
