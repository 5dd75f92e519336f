//===- LinalgBuilder.cpp - Helpers for lowering to linalg -----------------===//

#include "qopt/Conversion/LinalgBuilder.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Rewriting.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qopt;

Value LinalgBuilder::createFloat(float value) {
  return arith::ConstantOp::create(*this, getF32FloatAttr(value));
}

Value LinalgBuilder::createIndex(Size size) {
  return nn::createSize(*this, getLoc(), size);
}

Value LinalgBuilder::convertIndex(Value index, Type type) {
  return arith::SIToFPOp::create(
      *this, type, arith::IndexCastOp::create(*this, getI64Type(), index));
}

static SmallVector<OpFoldResult> getIndices(LinalgBuilder &b,
                                            ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [&](Size size) -> OpFoldResult {
    if (size.isStatic())
      return b.getIndexAttr(size.getDim());
    return b.createIndex(size);
  });
}

Value LinalgBuilder::createEmpty(RankedTensorType type) {
  return tensor::EmptyOp::create(*this, getIndices(*this, getSizes(type)),
                                 type.getElementType(), type.getEncoding());
}

Value LinalgBuilder::createFilled(RankedTensorType type, float value) {
  Value scalar = arith::ConstantOp::create(
      *this, getFloatAttr(type.getElementType(), value));
  return linalg::FillOp::create(*this, scalar, createEmpty(type)).getResult(0);
}

Value LinalgBuilder::createFilled(const Sizes &sizes, TypedAttr value) {
  Value scalar = arith::ConstantOp::create(*this, value);
  Value empty = createEmpty(getTensorType(sizes, value.getType()));
  return linalg::FillOp::create(*this, scalar, empty).getResult(0);
}

Value LinalgBuilder::createReshape(Value value, const Sizes &sizes) {
  auto from = cast<RankedTensorType>(value.getType());
  RankedTensorType to = withSizes(from, sizes);
  if (from == to)
    return value;
  if (llvm::is_contained(sizes, Size(0)))
    return createEmpty(to);
  // Ops fuse only if no reshape lies between them.
  for (Value source = value;
       isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
           source.getDefiningOp());)
    if (source = source.getDefiningOp()->getOperand(0); source.getType() == to)
      return source;

  // Going through one dimension, or none, works for any pair of shapes.
  size_t flatRank = countElements(sizes) == 1 && from.hasStaticShape() ? 0 : 1;
  auto flatten = [&](Type type) {
    return withSizes(type, Sizes(flatRank, countElements(getSizes(type))));
  };
  auto groupAll = [&](int64_t rank) {
    return SmallVector<ReassociationIndices>(
        flatRank, llvm::to_vector<2>(llvm::seq(rank)));
  };
  if (from.getShape().size() > flatRank)
    value = tensor::CollapseShapeOp::create(*this, flatten(from), value,
                                            groupAll(from.getRank()));
  if (value.getType() != flatten(to))
    value = tensor::CastOp::create(*this, flatten(to), value);
  if (sizes.size() > flatRank)
    value = tensor::ExpandShapeOp::create(
        *this, to, value, groupAll(to.getRank()), getIndices(*this, sizes));
  return value;
}

Value LinalgBuilder::createPad(Value value, ArrayRef<int64_t> before,
                               ArrayRef<int64_t> after, float padding) {
  if (llvm::sum_of(before) + llvm::sum_of(after) == 0)
    return value;
  Sizes sizes = getSizes(value);
  for (auto [size, low, high] : llvm::zip(sizes, before, after))
    size = size + (low + high);
  return createInsert(value,
                      createFilled(withSizes(value.getType(), sizes), padding),
                      getSizes(before));
}

static SmallVector<OpFoldResult>
getStrides(LinalgBuilder &b, ArrayRef<int64_t> strides, size_t rank) {
  return getIndices(b, strides.empty() ? Sizes(rank, 1) : getSizes(strides));
}

Value LinalgBuilder::createSlice(Value whole, ArrayRef<int64_t> offsets,
                                 const Sizes &sizes,
                                 ArrayRef<int64_t> strides) {
  if (getSizes(whole) == sizes)
    return whole;
  return tensor::ExtractSliceOp::create(
      *this, withSizes(whole.getType(), sizes), whole,
      getIndices(*this, getSizes(offsets)), getIndices(*this, sizes),
      getStrides(*this, strides, sizes.size()));
}

Value LinalgBuilder::createInsert(Value slice, Value whole,
                                  ArrayRef<Size> offsets,
                                  ArrayRef<int64_t> strides) {
  if (llvm::is_contained(getShape(slice), 0))
    return whole;
  return tensor::InsertSliceOp::create(
      *this, slice, whole, getIndices(*this, offsets),
      getIndices(*this, getSizes(slice)),
      getStrides(*this, strides, offsets.size()));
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
  if (llvm::is_contained(type.getShape(), 0))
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
                      : count > 0 && size > 0 ? loop.floorDiv(size / count)
                                              : loop);
  return indices;
}

Value LinalgBuilder::createReduction(ValueRange inputs, ArrayRef<int64_t> axes,
                                     Type element, float identity, Body body) {
  return createReduction(inputs, axes, getFloatAttr(element, identity), body);
}

Value LinalgBuilder::createReduction(ValueRange inputs, ArrayRef<int64_t> axes,
                                     TypedAttr identity, Body body) {
  Value init = createFilled(
      reduceSizes(getSizes(inputs.front()), axes, /*keepDims=*/true), identity);
  SmallVector<SmallVector<AffineExpr>> indices;
  for (Value operand : llvm::concat<Value>(inputs, ValueRange(init)))
    indices.push_back(
        getBroadcastIndices(getShape(operand), getShape(inputs.front())));
  return createGeneric(inputs, init, indices, body);
}

Value LinalgBuilder::createSum(ValueRange inputs, ArrayRef<int64_t> axes,
                               Body term) {
  return createReduction(inputs, axes, getF64Type(), 0, [&](ValueRange x) {
    return createAccumulate(
        x.back(), arith::ExtFOp::create(*this, getF64Type(), term(x)));
  });
}

Value LinalgBuilder::createQuotient(Value sum, Size count) {
  Value divisor = convertIndex(createIndex(count), getF64Type());
  return arith::TruncFOp::create(*this, getF32Type(),
                                 arith::DivFOp::create(*this, sum, divisor));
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

LogicalResult qopt::lowerHostOps(
    ModuleOp module, function_ref<bool(Operation *)> isSource,
    function_ref<SmallVector<Value>(LinalgBuilder &, Operation *)> lower) {
  WalkResult result = module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (xnn::isDelegate(op))
      return WalkResult::skip();
    if (!isSource(op))
      return WalkResult::advance();
    auto isSized = [](Type type) {
      return type.isIntOrIndexOrFloat() || hasKnownSizes(type);
    };
    if (!llvm::all_of(op->getOperandTypes(), isSized) ||
        !llvm::all_of(op->getResultTypes(), isSized))
      return WalkResult(emitError(op->getLoc())
                        << "cannot lower " << op->getName()
                        << ": a dynamic shape needs its sizes in its type");
    LinalgBuilder builder(op);
    Operation *before = op->getPrevNode();
    SmallVector<Value> values = lower(builder, op);
    for (Operation *made = op->getPrevNode(); made != before;
         made = made->getPrevNode())
      if (isa<linalg::LinalgOp>(made) || made->getPrevNode() == before) {
        inheritAttributes(made, op);
        break;
      }
    // Equal sizes may be written in different ways.
    for (auto [value, type] : llvm::zip(values, op->getResultTypes()))
      if (value.getType() != type)
        value = tensor::CastOp::create(builder, type, value);
    op->replaceAllUsesWith(values);
    op->erase();
    return WalkResult::skip();
  });
  return failure(result.wasInterrupted());
}
