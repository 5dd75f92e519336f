//===- ResolveSizes.cpp - Sizes as expressions of symbols -----------------===//

#include "Stages.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Examples.h"
#include "qopt/Dialect/Plan/Buffers.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IntegerSet.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::plan;

void plan::dropSizesFromTypes(func::FuncOp host) {
  if (nn::getSymbols(host->getParentOfType<ModuleOp>()).empty())
    return;
  PlanDialect::SignatureAttrHelper(host.getContext())
      .setAttr(host, TypeAttr::get(host.getFunctionType()));
  auto drop = [](Value value) {
    if (auto type = dyn_cast<RankedTensorType>(value.getType()))
      value.setType(type.dropEncoding());
  };
  host.walk([&](Block *block) {
    llvm::for_each(block->getArguments(), drop);
    for (Operation &op : *block)
      llvm::for_each(op.getResults(), drop);
  });
}

/// `expression`, of the dimensions and then the symbols of `map`, at
/// `operands`.
static Size substitute(AffineExpr expression, AffineMap map,
                       ArrayRef<Size> operands) {
  if (!llvm::all_of(operands, std::mem_fn(&Size::isKnown)))
    return ShapedType::kDynamic;
  auto values = llvm::map_to_vector(
      operands, [&](Size size) { return size.getExpr(map.getContext()); });
  return Size(expression.replaceDimsAndSymbols(
      ArrayRef(values).take_front(map.getNumDims()),
      ArrayRef(values).drop_front(map.getNumDims())));
}

static Size resolve(Operation *op) {
  Sizes operands;
  for (Value operand : op->getOperands())
    operands.push_back(nn::matchSize(operand));
  return TypeSwitch<Operation *, Size>(op)
      .Case([&](memref::DimOp dim) -> Size {
        Sizes sizes = getBufferSizes(dim.getSource());
        auto index = static_cast<size_t>(operands[1].getDim());
        return index < sizes.size() ? sizes[index] : ShapedType::kDynamic;
      })
      .Case([&](affine::AffineApplyOp apply) {
        return substitute(apply.getMap().getResult(0), apply.getMap(),
                          operands);
      })
      .Case([&](arith::AddIOp) { return operands[0] + operands[1]; })
      .Case([&](arith::SubIOp) { return operands[0] - operands[1]; })
      .Case([&](arith::MulIOp) { return operands[0] * operands[1]; })
      .Default(Size(ShapedType::kDynamic));
}

Sizes plan::getLoopSizes(linalg::LinalgOp op) {
  Sizes loops(op.getNumLoops(), ShapedType::kDynamic);
  for (OpOperand &use : op->getOpOperands()) {
    if (!isa<MemRefType>(use.get().getType()))
      continue;
    for (auto [index, size] :
         llvm::zip(op.getMatchingIndexingMap(&use).getResults(),
                   getBufferSizes(use.get())))
      if (auto loop = dyn_cast<AffineDimExpr>(index);
          loop && !loops[loop.getPosition()].isKnown())
        loops[loop.getPosition()] = size;
  }
  return loops;
}

namespace {
/// What the verifiers check of static sizes, and cannot of dynamic ones.
class Conditions {
public:
  explicit Conditions(ModuleOp module);

  void add(Operation *op);
  void record();

private:
  void require(Size size, bool isEquality) {
    if (size.isKnown() &&
        (!size.isStatic() || size.getDim() < 0 || (isEquality && size != 0)))
      conditions.insert({size.getExpr(module.getContext()), isEquality});
  }
  void requireEqual(Size lhs, Size rhs) {
    if (lhs != rhs)
      require(lhs - rhs, /*isEquality=*/true);
  }
  void requireAtMost(Size lhs, Size rhs) {
    if (lhs != rhs)
      require(rhs - lhs, /*isEquality=*/false);
  }
  void addLoops(linalg::LinalgOp op);

  ModuleOp module;
  SetVector<std::pair<AffineExpr, unsigned>> conditions;
};
} // namespace

Conditions::Conditions(ModuleOp module) : module(module) {
  if (IntegerSetAttr set =
          nn::NNDialect::ConditionsAttrHelper(module.getContext())
              .getAttr(module))
    for (auto [expression, isEquality] : llvm::zip(
             set.getValue().getConstraints(), set.getValue().getEqFlags()))
      require(Size(expression), isEquality);
}

void Conditions::addLoops(linalg::LinalgOp op) {
  if (!op.hasDynamicShape())
    return;
  Sizes loops = getLoopSizes(op);
  auto last = llvm::map_to_vector(loops, [](Size size) { return size - 1; });
  for (OpOperand &use : op->getOpOperands()) {
    if (!isa<MemRefType>(use.get().getType()))
      continue;
    AffineMap map = op.getMatchingIndexingMap(&use);
    for (auto [index, size] :
         llvm::zip(map.getResults(), getBufferSizes(use.get()))) {
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        requireEqual(size, loops[loop.getPosition()]);
      else
        requireAtMost(substitute(index, map, last) + 1, size);
    }
  }
}

void Conditions::add(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case([&](linalg::LinalgOp loops) { addLoops(loops); })
      .Case([&](memref::AllocOp alloc) {
        for (Size size : getBufferSizes(alloc))
          requireAtMost(0, size);
      })
      .Case<memref::CastOp, memref::ExpandShapeOp>([&](auto view) {
        requireEqual(countElements(getBufferSizes(view.getViewSource())),
                     countElements(getBufferSizes(view)));
      })
      .Case([&](memref::SubViewOp view) {
        for (auto [whole, offset, size, stride] :
             llvm::zip(getBufferSizes(view.getSource()), view.getMixedOffsets(),
                       view.getMixedSizes(), view.getMixedStrides()))
          requireAtMost(nn::matchSize(offset) + 1 +
                            (nn::matchSize(size) - 1) * nn::matchSize(stride),
                        whole);
      });
}

void Conditions::record() {
  if (conditions.empty())
    return;
  auto expressions = llvm::to_vector(llvm::make_first_range(conditions));
  auto flags = llvm::to_vector_of<bool>(llvm::make_second_range(conditions));
  nn::NNDialect::ConditionsAttrHelper(module.getContext())
      .setAttr(module, IntegerSetAttr::get(IntegerSet::get(
                           0, countSymbols(expressions), expressions, flags)));
}

void plan::resolveSizes(func::FuncOp host) {
  auto module = host->getParentOfType<ModuleOp>();
  if (nn::getSymbols(module).empty())
    return;
  Conditions conditions(module);
  SmallVector<Operation *> ops;
  for (Block *block : getBlocksOfSteps(host))
    llvm::append_range(ops, llvm::make_pointer_range(*block));
  for (Operation &op : llvm::make_pointee_range(ops)) {
    conditions.add(&op);
    if (op.getNumResults() != 1 || !op.getResult(0).getType().isIndex())
      continue;
    if (Size size = resolve(&op); size.isKnown()) {
      IRRewriter rewriter(&op);
      rewriter.replaceOp(&op, nn::createSize(rewriter, op.getLoc(), size));
    }
  }
  conditions.record();
  nn::fitExamples(module);
}
