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

/// Without `values`, gives `count` ones.
static SmallVector<OpFoldResult>
getIndices(Builder &b, ArrayRef<int64_t> values, size_t count = 0) {
  if (values.empty())
    return SmallVector<OpFoldResult>(count, b.getIndexAttr(1));
  return getAsIndexOpFoldResult(b.getContext(), values);
}

Value LinalgBuilder::createPad(Value value, ArrayRef<int64_t> before,
                               ArrayRef<int64_t> after, float padding) {
  if (llvm::sum_of(before) + llvm::sum_of(after) == 0)
    return value;
  return tensor::PadOp::create(*this, /*resultType=*/Type(), value,
                               getIndices(*this, before),
                               getIndices(*this, after), createFloat(padding));
}

Value LinalgBuilder::createSlice(Value whole, ArrayRef<int64_t> offsets,
                                 ArrayRef<int64_t> shape,
                                 ArrayRef<int64_t> strides) {
  if (getShape(whole) == shape)
    return whole;
  return tensor::ExtractSliceOp::create(
      *this, whole, getIndices(*this, offsets), getIndices(*this, shape),
      getIndices(*this, strides, shape.size()));
}

Value LinalgBuilder::createInsert(Value part, Value whole,
                                  ArrayRef<int64_t> offsets,
                                  ArrayRef<int64_t> strides) {
  if (llvm::is_contained(getShape(part), 0))
    return whole;
  return tensor::InsertSliceOp::create(
      *this, part, whole, getIndices(*this, offsets),
      getIndices(*this, getShape(part)),
      getIndices(*this, strides, offsets.size()));
}

Value LinalgBuilder::createGeneric(ValueRange inputs, Value init,
                                   ArrayRef<SmallVector<AffineExpr>> indices,
                                   Body body) {
  // A loop of length 0 leaves the result as it starts.
  if (llvm::any_of(inputs, [](Value input) {
        return llvm::is_contained(getShape(input), 0);
      }))
    return init;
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
  SmallVector<SmallVector<AffineExpr>> indices;
  for (Value input : inputs)
    indices.push_back(getBroadcastIndices(getShape(input), type.getShape()));
  indices.push_back(getLoops(0, type.getRank()));
  return createGeneric(inputs, createEmpty(type), indices, body);
}

SmallVector<AffineExpr>
LinalgBuilder::getBroadcastIndices(ArrayRef<int64_t> from,
                                   ArrayRef<int64_t> to) {
  SmallVector<AffineExpr> indices;
  for (auto [count, size, loop] :
       llvm::zip(from, to.take_back(from.size()),
                 getLoops(to.size() - from.size(), to.size())))
    indices.push_back(count == 1 && size != 1 ? getAffineConstantExpr(0)
                                              : loop.floorDiv(size / count));
  return indices;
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
