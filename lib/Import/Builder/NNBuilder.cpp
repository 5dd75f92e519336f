//===- NNBuilder.cpp - Build layers by their operands ---------------------===//

#include "qopt/Import/NNBuilder.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Dialect/QuantPattern/Transforms/MoveQDQ.h"
#include "qopt/Support/Constants.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

RankedTensorType NNBuilder::getTensor(Sizes sizes, Type element) {
  for (Size &size : sizes)
    size = size.normalize();
  return getTensorType(sizes, element);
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

Value NNBuilder::sum(Value value, ArrayRef<int64_t> axes) {
  return make<SumOp>(reduceSizes(getSizes(value), axes, /*keepDims=*/true),
                     value, axes, /*keep_dims=*/true);
}

static Sizes inferProduct(Value lhs, Value rhs) {
  return MatmulOp::inferSizes(MatmulOp::Adaptor(ArrayRef{lhs, rhs}));
}

Value NNBuilder::matmul(Value lhs, Value rhs) {
  Sizes whole = inferProduct(lhs, rhs);
  // A matrix that is repeated for each of a batch is one matrix.
  for (Value *operand : {&lhs, &rhs}) {
    Sizes sizes = getSizes(*operand);
    Value compact = withRank(getCompact(*operand), sizes.size());
    llvm::copy(ArrayRef<Size>(getSizes(compact)).drop_back(2), sizes.begin());
    if (sizes != getSizes(*operand))
      *operand = expand(compact, sizes);
    *operand = computeConstant(*operand);
  }
  auto isOneMatrix = [](Value value) {
    return countElements(ArrayRef<Size>(getSizes(value)).drop_back(2)) == 1;
  };

  using quant_pattern::isConstantData;
  if (isOneMatrix(lhs) && isConstantData(lhs) && !isConstantData(rhs)) {
    Value rows = transpose(rhs);
    return expand(transpose(matmul(rows, transpose(lhs))), whole);
  }
  Sizes sizes = inferProduct(lhs, rhs);
  if (!isOneMatrix(rhs))
    return expand(make<MatmulOp>(sizes, lhs, rhs, /*exact=*/UnitAttr()), whole);
  lhs = withRank(lhs, sizes.size());
  Value matrix =
      reshape(rhs, Sizes(ArrayRef<Size>(getSizes(rhs)).take_back(2)));
  return expand(isConstantData(matrix)
                    ? make<LinearOp>(sizes, lhs, transpose(matrix), Value())
                    : make<MmOp>(sizes, lhs, matrix),
                whole);
}

/// Creates an op that infers its type, with the sizes in their normal form.
template <typename OpT, typename... Args>
static Operation *createInferred(NNBuilder &b, const Args &...args) {
  Value result = OpT::create(b, args..., OriginAttr());
  result.setType(NNBuilder::getTensor(getSizes(result), b.getF32Type()));
  return result.getDefiningOp();
}

Value NNBuilder::conv(Value input, Value weight, ArrayRef<Window> windows,
                      int64_t groups, bool transposed) {
  WindowLists lists(windows);
  return fold(createInferred<ConvOp>(
      *this, input, computeConstant(weight), Value(), lists.strides,
      lists.dilations, lists.padBegin, lists.padEnd, groups, transposed));
}

/// An nn pool pads both ends alike. That gives the same windows as any other
/// padding at the end, if it gives as many.
Value NNBuilder::pool(Value input, ArrayRef<Window> windows, Pool kind,
                      std::optional<float> nanAs) {
  for (bool ceilMode : {false, true}) {
    bool fits = kind != Pool::AverageWithPadding || !ceilMode;
    for (auto [size, window] :
         llvm::zip(getShape(input).drop_front(2), windows)) {
      Window own = window;
      own.padEnd = own.padBegin;
      if (ceilMode)
        own = own.roundedUp(size);
      fits &= own.padBegin <= own.size / 2 &&
              (kind == Pool::Max || own.dilation == 1) &&
              (ShapedType::isDynamic(size)
                   ? own.padEnd == window.padEnd
                   : own.getOutputSize(size) == window.getOutputSize(size));
    }
    if (!fits)
      continue;
    WindowLists lists(windows);
    if (kind == Pool::Max)
      return foldWithNaNAs(
          createInferred<MaxPoolOp>(*this, input, lists.kernel, lists.strides,
                                    lists.dilations, lists.padBegin, ceilMode),
          nanAs);
    if (ArrayRef(lists.kernel) == getShape(input).drop_front(2) &&
        llvm::sum_of(lists.padBegin) + llvm::sum_of(lists.padEnd) == 0) {
      Sizes sizes = getSizes(input);
      std::fill(sizes.begin() + 2, sizes.end(), 1);
      return make<AdaptiveAvgPoolOp>(sizes, input);
    }
    return fold(createInferred<AvgPoolOp>(
        *this, input, lists.kernel, lists.strides, lists.padBegin, ceilMode,
        kind == Pool::AverageWithPadding));
  }
  return nullptr;
}
