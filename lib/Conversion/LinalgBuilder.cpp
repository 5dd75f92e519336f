//===- LinalgBuilder.cpp - Helpers for lowering to linalg -----------------===//

#include "qopt/Conversion/LinalgBuilder.h"

#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qopt;

Value LinalgBuilder::createFloat(float value) {
  return arith::ConstantOp::create(*this, getF32FloatAttr(value));
}

Value LinalgBuilder::createEmpty(RankedTensorType type) {
  return tensor::EmptyOp::create(*this, type.getShape(), type.getElementType());
}

Value LinalgBuilder::createFilled(RankedTensorType type, float value) {
  Value scalar = arith::ConstantOp::create(
      *this, getFloatAttr(type.getElementType(), value));
  return linalg::FillOp::create(*this, scalar, createEmpty(type)).getResult(0);
}

Value LinalgBuilder::createReshape(Value value, ArrayRef<int64_t> shape) {
  auto from = cast<RankedTensorType>(value.getType());
  RankedTensorType to = from.clone(shape);
  if (from == to)
    return value;
  if (to.getNumElements() == 0)
    return createEmpty(to);

  // Going through one dimension, or none, works for any pair of shapes.
  SmallVector<int64_t> flat;
  if (to.getNumElements() != 1)
    flat.push_back(to.getNumElements());
  auto groupAll = [&](int64_t rank) {
    return SmallVector<ReassociationIndices>(
        flat.size(), llvm::to_vector<2>(llvm::seq(rank)));
  };
  if (from.getRank() > static_cast<int64_t>(flat.size()))
    value = tensor::CollapseShapeOp::create(*this, from.clone(flat), value,
                                            groupAll(from.getRank()));
  if (to.getRank() > static_cast<int64_t>(flat.size()))
    value =
        tensor::ExpandShapeOp::create(*this, to, value, groupAll(to.getRank()));
  return value;
}

Value LinalgBuilder::createGeneric(ValueRange inputs, Value init,
                                   ArrayRef<SmallVector<AffineExpr>> indices,
                                   Body body) {
  unsigned numLoops = 0;
  for (ArrayRef<AffineExpr> expressions : indices)
    for (AffineExpr expression : expressions)
      expression.walk([&](AffineExpr part) {
        if (auto loop = dyn_cast<AffineDimExpr>(part))
          numLoops = std::max(numLoops, loop.getPosition() + 1);
      });
  SmallVector<AffineMap> maps;
  for (ArrayRef<AffineExpr> expressions : indices)
    maps.push_back(AffineMap::get(numLoops, 0, expressions, getContext()));
  SmallVector<utils::IteratorType> iterators;
  for (unsigned loop = 0; loop < numLoops; ++loop)
    iterators.push_back(maps.back().isFunctionOfDim(loop)
                            ? utils::IteratorType::parallel
                            : utils::IteratorType::reduction);

  auto buildBody = [&](OpBuilder &nested, Location, ValueRange elements) {
    InsertionGuard guard(*this);
    restoreInsertionPoint(nested.saveInsertionPoint());
    linalg::YieldOp::create(*this, body(elements));
  };
  return linalg::GenericOp::create(*this, init.getType(), inputs, init, maps,
                                   iterators, buildBody)
      .getResult(0);
}

Value LinalgBuilder::createElementwise(RankedTensorType type, ValueRange inputs,
                                       Body body) {
  if (type.getNumElements() == 0)
    return createEmpty(type);
  int64_t rank = type.getRank();
  SmallVector<SmallVector<AffineExpr>> indices;
  for (Value input : inputs) {
    ArrayRef<int64_t> shape = getShape(input);
    SmallVector<AffineExpr> &expressions = indices.emplace_back();
    for (auto [count, size, loop] :
         llvm::zip(shape, type.getShape().take_back(shape.size()),
                   getLoops(rank - static_cast<int64_t>(shape.size()), rank)))
      expressions.push_back(count == 1 && size != 1
                                ? getAffineConstantExpr(0)
                                : loop.floorDiv(size / count));
  }
  indices.push_back(getLoops(0, rank));
  return createGeneric(inputs, createEmpty(type), indices, body);
}

Value LinalgBuilder::createAccumulate(Value sum, Value term) {
  return arith::AddFOp::create(*this, sum, term, arith::FastMathFlags::reassoc);
}

SmallVector<AffineExpr> LinalgBuilder::getLoops(int64_t begin, int64_t end) {
  SmallVector<AffineExpr> loops;
  for (int64_t loop = begin; loop < end; ++loop)
    loops.push_back(getAffineDimExpr(loop));
  return loops;
}

static bool isStatic(Type type) {
  return cast<ShapedType>(type).hasStaticShape();
}

LogicalResult qopt::lowerHostOps(
    ModuleOp module, function_ref<bool(Operation *)> isSource,
    function_ref<SmallVector<Value>(LinalgBuilder &, Operation *)> lower) {
  WalkResult result = module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (xnn::isDelegate(op))
      return WalkResult::skip();
    if (!isSource(op))
      return WalkResult::advance();
    if (!llvm::all_of(op->getOperandTypes(), isStatic) ||
        !llvm::all_of(op->getResultTypes(), isStatic))
      return WalkResult(emitError(op->getLoc())
                        << "cannot lower " << op->getName()
                        << ": dynamic shapes are not supported");
    LinalgBuilder builder(op);
    op->replaceAllUsesWith(lower(builder, op));
    op->erase();
    return WalkResult::skip();
  });
  return failure(result.wasInterrupted());
}
