//===- NNBuilder.cpp - Build nn ops by their operands ---------------------===//

#include "qopt/Import/NNBuilder.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Dialect/QuantPattern/Transforms/MoveQDQ.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Traits.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

std::optional<float> qopt::matchNumber(Value value) {
  if (auto narrowed = value.getDefiningOp<arith::TruncFOp>();
      narrowed && value.getType().isF32())
    value = narrowed.getIn();
  if (APFloat number(0.0); matchPattern(value, m_ConstantFloat(&number)))
    return static_cast<float>(number.convertToDouble());
  ElementsAttr attr = matchConstant(value);
  if (!attr || attr.getNumElements() != 1)
    return std::nullopt;
  auto numbers = readFloats(value, getShape(value));
  return numbers ? std::optional(numbers->front()) : std::nullopt;
}

static SmallVector<int64_t> getBroadcastShape(ArrayRef<int64_t> lhs,
                                              ArrayRef<int64_t> rhs) {
  return llvm::map_to_vector(broadcastSizes(getSizes(lhs), getSizes(rhs)),
                             std::mem_fn(&Size::getDim));
}

Value NNBuilder::fold(Operation *op) {
  ElementsAttr value = evaluate(op);
  Value folded = value ? createConstant(*this, getLoc(), value)
                       : quant_pattern::moveBeforeDequantize(*this, op);
  if (!folded)
    return op->getResult(0);
  IRRewriter(*this).eraseOp(op);
  return folded;
}

Value NNBuilder::number(float value) {
  return createConstant(
      *this, getLoc(),
      DenseElementsAttr::get(RankedTensorType::get({}, getF32Type()), value));
}

Value NNBuilder::mapConstant(Value value, float (*function)(float)) {
  auto numbers = readFloats(value, getShape(value));
  if (!numbers)
    return nullptr;
  llvm::transform(*numbers, numbers->begin(), function);
  return createConstant(
      *this, getLoc(),
      createElements(cast<RankedTensorType>(value.getType()), *numbers));
}

Value NNBuilder::reshape(Value value, ArrayRef<int64_t> shape) {
  if (auto before = value.getDefiningOp<ReshapeOp>();
      before && getShape(value) != shape)
    value = before.getInput();
  return getShape(value) == shape ? value : make<ReshapeOp>(shape, value);
}

Value NNBuilder::permute(Value value, ArrayRef<int64_t> order) {
  SmallVector<int64_t> whole(order);
  if (auto before = value.getDefiningOp<PermuteOp>();
      before && !isIdentityPermutation(order)) {
    whole = applyPermutation(before.getPermutation(), order);
    value = before.getInput();
  }
  if (isIdentityPermutation(whole))
    return value;
  return make<PermuteOp>(applyPermutation(getShape(value), whole), value,
                         ArrayRef(whole));
}

Value NNBuilder::slice(Value value, ArrayRef<int64_t> offsets,
                       ArrayRef<int64_t> shape, ArrayRef<int64_t> strides) {
  if (getShape(value) == shape)
    return value;
  SmallVector<int64_t> steps(strides);
  steps.resize(shape.size(), 1);
  return make<SliceOp>(shape, value, offsets, ArrayRef(steps));
}

Value NNBuilder::pad(Value value, ArrayRef<int64_t> before,
                     ArrayRef<int64_t> after, float padding) {
  SmallVector<int64_t> shape(getShape(value));
  for (auto [size, low, high] : llvm::zip(shape, before, after))
    size += low + high;
  if (getShape(value) == ArrayRef(shape))
    return value;
  return make<PadOp>(shape, value, before, after, APFloat(padding));
}

Value NNBuilder::foldWithNaNAs(Operation *op, std::optional<float> nanAs) {
  if (nanAs)
    NNDialect::NanAsAttrHelper(context).setAttr(op, getF32FloatAttr(*nanAs));
  return fold(op);
}

Value NNBuilder::clamp(Value value, float min, float max,
                       std::optional<float> nanAs) {
  if (min == -INFINITY && max == INFINITY && !nanAs)
    return value;
  // TOSA writes a relu with the greatest float as its bound.
  if (min == 0 && max >= FLT_MAX) {
    auto relu = ReluOp::create(*this, value.getType(), value, OriginAttr());
    if (max == FLT_MAX)
      NNDialect::FiniteAttrHelper(context).setAttr(relu, getUnitAttr());
    return foldWithNaNAs(relu, nanAs);
  }
  OriginAttr origin;
  if (min <= -FLT_MAX && max >= FLT_MAX)
    origin = renameOrigin(nullptr, getStringAttr(finiteClampName));
  return foldWithNaNAs(HardtanhOp::create(*this, value.getType(), value,
                                          APFloat(min), APFloat(max), origin),
                       nanAs);
}

Value NNBuilder::extremum(Value lhs, Value rhs, bool isMaximum,
                          SkipsNaN skips) {
  if (matchNumber(lhs)) {
    std::swap(lhs, rhs);
    std::swap(skips.lhs, skips.rhs);
  }
  std::optional<float> bound = matchNumber(rhs);
  if (bound && !std::isnan(*bound) &&
      getShape(lhs) ==
          ArrayRef(getBroadcastShape(getShape(lhs), getShape(rhs))))
    return clamp(lhs, isMaximum ? *bound : -INFINITY,
                 isMaximum ? INFINITY : *bound,
                 skips.lhs ? bound : std::nullopt);

  Value result =
      isMaximum ? binary<MaximumOp>(lhs, rhs) : binary<MinimumOp>(lhs, rhs);
  SmallVector<int64_t> skipping;
  if (skips.lhs)
    skipping.push_back(0);
  if (skips.rhs)
    skipping.push_back(1);
  if (!skipping.empty())
    NNDialect::SkipsNanAttrHelper(context).setAttr(
        result.getDefiningOp(), getDenseI64ArrayAttr(skipping));
  return result;
}

Value NNBuilder::sum(Value value, ArrayRef<int64_t> axes) {
  SmallVector<int64_t> shape(getShape(value));
  for (int64_t axis : axes)
    shape[axis] = 1;
  return make<SumOp>(shape, value, axes, /*keep_dims=*/true);
}

Value NNBuilder::matmul(Value lhs, Value rhs) {
  ArrayRef<int64_t> left = getShape(lhs), right = getShape(rhs);
  SmallVector<int64_t> shape =
      getBroadcastShape(left.drop_back(2), right.drop_back(2));
  shape.append({left.drop_back().back(), right.back()});
  auto isOneMatrix = [](Value value) {
    return llvm::product_of(getShape(value).drop_back(2)) == 1;
  };

  using quant_pattern::isConstantData;
  if (isOneMatrix(lhs) && isConstantData(lhs) && !isConstantData(rhs)) {
    SmallVector<int64_t> swapped =
        llvm::to_vector(llvm::seq<int64_t>(shape.size()));
    std::swap(swapped.back(), swapped[swapped.size() - 2]);
    Value rows = permute(rhs, swapped);
    return permute(matmul(rows, permute(lhs, swapped)), swapped);
  }
  if (!isOneMatrix(rhs))
    return make<MatmulOp>(shape, lhs, rhs, /*exact=*/UnitAttr());
  Value matrix = reshape(rhs, right.take_back(2));
  if (!isConstantData(matrix))
    return make<MmOp>(shape, lhs, matrix);
  return make<LinearOp>(shape, lhs, permute(matrix, {1, 0}), Value());
}

Value NNBuilder::conv(Value input, Value weight, ArrayRef<Window> windows,
                      int64_t groups, bool transposed) {
  SmallVector<int64_t> shape(getShape(input));
  shape[1] = transposed ? getShape(weight)[1] * groups : getShape(weight)[0];
  for (auto [size, window] : llvm::zip(llvm::drop_begin(shape, 2), windows))
    size = transposed ? window.getTransposedSize(size)
                      : window.getOutputSize(size);
  WindowLists lists(windows);
  return make<ConvOp>(shape, input, weight, Value(), lists.strides,
                      lists.dilations, lists.padBegin, lists.padEnd, groups,
                      transposed);
}

/// An nn pool pads both ends alike. That gives the same windows as any other
/// padding at the end, if it gives as many.
Value NNBuilder::pool(Value input, ArrayRef<Window> windows, Pool kind,
                      std::optional<float> nanAs) {
  for (bool ceilMode : {false, true}) {
    SmallVector<int64_t> shape(getShape(input));
    bool fits = true;
    for (auto [size, window] : llvm::zip(llvm::drop_begin(shape, 2), windows)) {
      Window own = window;
      own.padEnd = own.padBegin;
      int64_t count = window.getOutputSize(size);
      fits &=
          own.padBegin <= own.size / 2 &&
          (kind == Pool::Max || own.dilation == 1) &&
          (ceilMode ? own.roundedUp(size) : own).getOutputSize(size) == count &&
          (kind != Pool::AverageWithPadding || !ceilMode);
      size = count;
    }
    if (!fits)
      continue;
    WindowLists lists(windows);
    if (kind == Pool::Max)
      return foldWithNaNAs(
          MaxPoolOp::create(*this, RankedTensorType::get(shape, getF32Type()),
                            input, lists.kernel, lists.strides, lists.dilations,
                            lists.padBegin, ceilMode, OriginAttr()),
          nanAs);
    if (ArrayRef(lists.kernel) == getShape(input).drop_front(2) &&
        llvm::sum_of(lists.padBegin) + llvm::sum_of(lists.padEnd) == 0)
      return make<AdaptiveAvgPoolOp>(shape, input);
    return make<AvgPoolOp>(shape, input, lists.kernel, lists.strides,
                           lists.padBegin, ceilMode,
                           kind == Pool::AverageWithPadding);
  }
  return nullptr;
}
