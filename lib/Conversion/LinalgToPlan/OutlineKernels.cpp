//===- OutlineKernels.cpp - One kernel for each op ------------------------===//

#include "Stages.h"

#include "qopt/Dialect/Plan/IR/PlanOps.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::qopt;

/// Waking the other threads costs about as much as this many iterations.
static constexpr int64_t minParallelIterations = 1 << 15;
/// A loop this long balances well enough on a few threads.
static constexpr int64_t enoughTasks = 16;

static bool isWholeBuffer(Value value) {
  return isa<BlockArgument>(value) ||
         isa<memref::AllocOp, memref::GetGlobalOp>(value.getDefiningOp());
}

static SetVector<Value> getUsedValues(Operation *op) {
  SetVector<Value> values(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

/// Copies `root` into `body`, with the views and scalars that it uses. Whole
/// buffers become arguments, and are appended to `buffers`.
static FailureOr<Operation *> copyWithViews(Operation *root, Block &body,
                                            SmallVectorImpl<Value> &buffers) {
  IRMapping mapping;
  auto builder = OpBuilder::atBlockEnd(&body);
  SmallVector<Operation *> stack{root};
  while (!stack.empty()) {
    SetVector<Value> used = getUsedValues(stack.back());
    const auto *missing = llvm::find_if(
        used, [&](Value value) { return !mapping.contains(value); });
    if (missing == used.end()) {
      builder.clone(*stack.pop_back_val(), mapping);
    } else if (Value value = *missing; isWholeBuffer(value)) {
      mapping.map(value, body.addArgument(value.getType(), value.getLoc()));
      buffers.push_back(value);
    } else if (isMemoryEffectFree(value.getDefiningOp())) {
      stack.push_back(value.getDefiningOp());
    } else {
      return emitError(value.getLoc())
             << "cannot compile the host's " << value.getDefiningOp()->getName()
             << ": only tensors can pass from one op to another";
    }
  }
  return &body.back();
}

/// The loop whose iterations become the tasks: the outermost parallel one that
/// is long enough, else the longest.
static std::optional<unsigned> chooseTaskLoop(linalg::LinalgOp op) {
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  if (ShapedType::isDynamicShape(sizes) ||
      llvm::product_of(sizes) < minParallelIterations)
    return std::nullopt;
  SmallVector<unsigned> parallel;
  op.getParallelDims(parallel);
  const auto *best = llvm::max_element(parallel, [&](unsigned a, unsigned b) {
    return std::min(sizes[a], enoughTasks) < std::min(sizes[b], enoughTasks);
  });
  return best == parallel.end() ? std::nullopt : std::optional(*best);
}

/// Lowers the linalg ops in `body` to loops, and returns the number of tasks.
static FailureOr<int64_t> lowerToLoops(Block &body, Operation *root) {
  IRRewriter rewriter(root->getContext());
  Value begin = body.addArgument(rewriter.getIndexType(), root->getLoc());
  Value end = body.addArgument(rewriter.getIndexType(), root->getLoc());

  int64_t tasks = 1;
  WalkResult result = body.walk([&](linalg::LinalgOp op) -> WalkResult {
    rewriter.setInsertionPoint(op);
    FailureOr<linalg::LinalgLoops> loops =
        linalg::linalgOpToLoops(rewriter, op);
    if (failed(loops))
      return emitError(op.getLoc()) << "cannot lower " << op->getName();
    if (auto index = op == root ? chooseTaskLoop(op) : std::nullopt) {
      tasks = op.getStaticLoopRanges()[*index];
      auto loop = cast<scf::ForOp>((*loops)[*index]);
      rewriter.modifyOpInPlace(loop, [&] {
        loop.setLowerBound(begin);
        loop.setUpperBound(end);
      });
    }
    rewriter.eraseOp(op);
    return WalkResult::advance();
  });
  if (result.wasInterrupted())
    return failure();
  return tasks;
}

namespace {

/// The kernels of a module, each of them once.
class KernelTable {
public:
  explicit KernelTable(ModuleOp module) : symbols(module) {}

  /// Takes a finished body, and returns a function that has an equal one.
  func::FuncOp insert(Region &body, Location loc);

private:
  SymbolTable symbols;
  DenseMap<Type, SmallVector<func::FuncOp>> byType;
  unsigned count = 0;
};

} // namespace

func::FuncOp KernelTable::insert(Region &body, Location loc) {
  auto type = FunctionType::get(loc.getContext(), body.getArgumentTypes(), {});
  SmallVector<func::FuncOp> &candidates = byType[type];
  for (func::FuncOp candidate : candidates)
    if (OperationEquivalence::isRegionEquivalentTo(
            &candidate.getBody(), &body, OperationEquivalence::IgnoreLocations))
      return candidate;

  auto kernel =
      func::FuncOp::create(loc, ("kernel_" + Twine(count++)).str(), type);
  kernel.setPrivate();
  kernel.getBody().takeBody(body);
  symbols.insert(kernel);
  return candidates.emplace_back(kernel);
}

static LogicalResult outline(Operation *op, KernelTable &kernels) {
  WalkResult allocates =
      op->walk([](memref::AllocOp) { return WalkResult::interrupt(); });
  if (allocates.wasInterrupted() || !op->use_empty())
    return emitError(op->getLoc())
           << "cannot compile the host's " << op->getName()
           << ": only linalg ops on tensors are supported";

  OpBuilder builder(op);
  OwningOpRef<func::FuncOp> draft = func::FuncOp::create(
      op->getLoc(), "draft", builder.getFunctionType({}, {}));
  Block &body = *draft->addEntryBlock();
  SmallVector<Value> buffers;
  FailureOr<Operation *> copy = copyWithViews(op, body, buffers);
  if (failed(copy))
    return failure();
  FailureOr<int64_t> tasks = lowerToLoops(body, *copy);
  if (failed(tasks))
    return failure();
  auto atEnd = OpBuilder::atBlockEnd(&body);
  func::ReturnOp::create(atEnd, op->getLoc());

  func::FuncOp kernel = kernels.insert(draft->getBody(), op->getLoc());
  plan::KernelOp::create(builder, op->getLoc(), kernel.getName(), buffers,
                         *tasks);
  op->erase();
  return success();
}

LogicalResult plan::outlineKernels(func::FuncOp host) {
  KernelTable kernels(host->getParentOfType<ModuleOp>());
  for (Operation &op : llvm::make_early_inc_range(host.front()))
    if (!isMemoryEffectFree(&op) &&
        !isa<memref::AllocOp, CheckIndicesOp, DelegateOp, ObserveOp>(op) &&
        failed(outline(&op, kernels)))
      return failure();
  return success();
}
