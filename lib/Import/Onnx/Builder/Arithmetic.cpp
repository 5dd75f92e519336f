//===- Arithmetic.cpp - Arithmetic on tensors -----------------------------===//

#include "GraphBuilder.h"

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

Tensor Operand::like(const Tensor &other) const {
  GraphBuilder &b = other.getBuilder();
  if (!tensor)
    return size ? b.size(*size)
                      .to(other.isFloat() ? DataType::Float : other.getType())
                      .as(other.getType())
                : b.number(number, other.getType());
  bool fits = tensor.getType() == other.getType() ||
              (tensor.isFloat() && other.isFloat());
  return b.check(fits, "it cannot combine {0} with {1}",
                 getTypeName(other.getType()), getTypeName(tensor.getType()))
             ? tensor
             : other;
}

Tensor Tensor::to(DataType other) const {
  if (other == type)
    return *this;
  if (hasFailed() || count() == 0)
    return builder->zeros(sizes(), other);
  if (other == DataType::Bool)
    return unequal(*this, 0);
  NNBuilder &b = builder->nn;
  // Floats reach the narrow integers by wrapping around.
  Value wide = isFloat() && !onnx::isFloat(other) && countBits(other) < 32
                   ? b.convert(value, b.getI32Type())
                   : value;
  Tensor result(*builder,
                b.convert(wide, getStorage(other, b.getContext()),
                          /*isUnsigned=*/type == DataType::UInt8),
                other);
  if (other == DataType::Float16 || other == DataType::BFloat16) {
    if (type == DataType::Bool)
      return result;
    return builder->map<RoundToHalfOp>(result, other == DataType::BFloat16);
  }
  if (other == DataType::UInt16 || other == DataType::UInt4)
    return result.like(b.binary<AndOp>(
        result.value, builder->number(INFINITY, other).getValue()));
  if (other == DataType::Int4)
    return (((result.as(DataType::Int8) & 15) ^ 8) - 8).as(other);
  return result;
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

Sizes qopt::onnx::align(MutableArrayRef<Tensor> tensors) {
  Sizes whole;
  for (const Tensor &x : tensors) {
    Sizes own = x.sizes();
    if (own.size() > whole.size())
      whole.insert(whole.begin(), own.size() - whole.size(), 1);
    Sizes before = whole;
    for (auto [size, other] :
         llvm::zip(llvm::reverse(whole), llvm::reverse(own))) {
      std::optional<Size> both = x.getBuilder().solver.broadcast(size, other);
      x.getBuilder().check(both.has_value(),
                           "the shapes {0} and {1} do not broadcast",
                           describe(before), describe(own));
      size = both.value_or(size);
    }
  }
  for (Tensor &x : tensors) {
    SizeSolver &solver = x.getBuilder().solver;
    Sizes own = x.sizes();
    for (auto [size, wanted] :
         llvm::zip(llvm::reverse(own), llvm::reverse(whole)))
      if (size != 1)
        size = solver.getExample(size) == 1 &&
                       solver.getExample(wanted).value_or(1) != 1
                   ? 1
                   : wanted;
    x = x.fit(own);
  }
  return whole;
}

using Combine = function_ref<Value(NNBuilder &, Value, Value)>;

/// The result has the operands' type, or with `compares` is boolean.
static Tensor zip(const Tensor &x, const Operand &y, Combine combine,
                  bool compares = false) {
  GraphBuilder &b = x.getBuilder();
  Tensor operands[] = {x.widen(), y.like(x).widen()};
  Sizes sizes = align(operands);
  DataType type = compares ? DataType::Bool : x.getType();
  if (!b.checkSizes(sizes) || countElements(sizes) == 0)
    return b.zeros(sizes, type);
  Value result = combine(b.nn, operands[0].getValue(), operands[1].getValue());
  if (type == DataType::UInt8 || type == DataType::UInt16)
    return Tensor(b, result, DataType::Int32).to(type);
  return {b, result, type};
}

template <typename OpT, auto... attributes>
static Value apply(NNBuilder &b, Value x, Value y) {
  return b.binary<OpT>(x, y, attributes...);
}

template <typename OpT>
static Tensor compare(const Tensor &x, const Operand &y) {
  return zip(
      x, y, [](NNBuilder &b, Value p, Value q) { return b.compare<OpT>(p, q); },
      /*compares=*/true);
}

template <typename OpT>
static Tensor combineBits(const Tensor &x, const Operand &y) {
  x.getBuilder().check(!x.isFloat(), "it cannot take floats");
  return zip(x, y, apply<OpT>);
}

static Tensor choose(const Tensor &x, const Operand &y, bool isMaximum) {
  return zip(x, y, [&](NNBuilder &b, Value p, Value q) {
    return b.extremum(p, q, isMaximum);
  });
}

namespace mlir::qopt::onnx {

Tensor operator+(const Tensor &x, const Operand &y) {
  return zip(x, y, apply<AddOp>);
}
Tensor operator-(const Tensor &x, const Operand &y) {
  return zip(x, y, apply<SubOp>);
}
Tensor operator*(const Tensor &x, const Operand &y) {
  return zip(x, y, apply<MulOp>);
}
Tensor operator/(const Tensor &x, const Operand &y) {
  return zip(x, y, x.isFloat() ? apply<DivOp> : apply<QuotientOp, false>);
}
Tensor floorDivide(const Tensor &x, const Operand &y) {
  return zip(x, y, apply<QuotientOp, true>);
}
Tensor remainder(const Tensor &x, const Operand &y, bool floors) {
  return zip(x, y,
             floors ? apply<RemainderOp, true> : apply<RemainderOp, false>);
}
Tensor power(const Tensor &x, const Operand &y) {
  return zip(x, y, [](NNBuilder &b, Value p, Value q) {
    return matchNumber(q) == 0.5F
               ? b.expand(b.unary<SqrtOp>(p), broadcastSizes({p, q}))
               : b.power(p, q);
  });
}

Tensor operator&(const Tensor &x, const Operand &y) {
  return combineBits<AndOp>(x, y);
}
Tensor operator|(const Tensor &x, const Operand &y) {
  return combineBits<OrOp>(x, y);
}
Tensor operator^(const Tensor &x, const Operand &y) {
  return combineBits<XorOp>(x, y);
}
Tensor shift(const Tensor &x, const Operand &y, bool toLeft) {
  return toLeft ? combineBits<ShiftLeftOp>(x, y)
                : combineBits<ShiftRightOp>(x, y);
}

Tensor operator<(const Tensor &x, const Operand &y) {
  return compare<LtOp>(x, y);
}
Tensor operator<=(const Tensor &x, const Operand &y) {
  return compare<LeOp>(x, y);
}
Tensor operator>(const Tensor &x, const Operand &y) {
  return compare<GtOp>(x, y);
}
Tensor operator>=(const Tensor &x, const Operand &y) {
  return compare<GeOp>(x, y);
}
Tensor equal(const Tensor &x, const Operand &y) { return compare<EqOp>(x, y); }

Tensor maximum(const Tensor &x, const Operand &y) { return choose(x, y, true); }
Tensor minimum(const Tensor &x, const Operand &y) {
  return choose(x, y, false);
}
Tensor clamp(const Tensor &x, const Operand &min, const Operand &max) {
  return minimum(maximum(x, min), max);
}

Tensor operator-(const Tensor &x) {
  GraphBuilder &b = x.getBuilder();
  return x.isFloat() ? b.map<NegOp>(x) : b.number(0, x.getType()) - x;
}
Tensor unequal(const Tensor &x, const Operand &y) {
  return compare<NeOp>(x, y);
}
Tensor abs(const Tensor &x) {
  if (x.isFloat())
    return x.getBuilder().map<AbsOp>(x);
  return getLimits(x.getType()).first == 0 ? x : maximum(x, -x);
}

Tensor where(const Tensor &condition, const Operand &yes, const Operand &no) {
  GraphBuilder &b = condition.getBuilder();
  Tensor typical = yes.getTensor()  ? yes.getTensor()
                   : no.getTensor() ? no.getTensor()
                                    : b.number(0);
  Tensor operands[] = {condition.to(DataType::Bool), yes.like(typical),
                       no.like(typical)};
  Sizes sizes = align(operands);
  if (!b.checkSizes(sizes) || countElements(sizes) == 0)
    return b.zeros(sizes, typical.getType());
  return {b,
          b.nn.where(operands[0].getValue(), operands[1].getValue(),
                     operands[2].getValue()),
          typical.getType()};
}

} // namespace mlir::qopt::onnx

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// `none` is the result for no elements.
template <typename OpT, typename... Args>
static Tensor reduce(const Tensor &x, ArrayRef<int64_t> given, double none,
                     Args... args) {
  GraphBuilder &b = x.getBuilder();
  Axes axes = x.findAxes(given);
  Sizes sizes = reduceSizes(x.sizes(), axes, /*keepDims=*/true);
  if (sizes == x.sizes())
    return x;
  if (x.count() == 0)
    return b.number(none, x.getType()).expand(sizes);
  Tensor wide = x.widen();
  return b.make<OpT>(wide.getType(), sizes, wide, ArrayRef(axes), args...)
      .to(x.getType());
}

Tensor Tensor::sum(ArrayRef<int64_t> axes) const {
  return reduce<SumOp>(*this, axes, 0, /*keep_dims=*/true);
}

Tensor Tensor::mean(ArrayRef<int64_t> axes) const {
  if (isFloat())
    return reduce<MeanOp>(*this, axes, NAN, /*keep_dims=*/true);
  Size count = 1;
  for (int64_t axis : findAxes(axes))
    count = count * size(axis);
  return (to(DataType::Int64).sum(axes) / count).to(type);
}

Tensor Tensor::product(ArrayRef<int64_t> axes) const {
  return reduce<ProdOp>(*this, axes, 1);
}

Tensor Tensor::greatest(ArrayRef<int64_t> axes) const {
  return type == DataType::Bool ? reduce<AnyOp>(*this, axes, 0)
                                : reduce<AmaxOp>(*this, axes, -INFINITY);
}

Tensor Tensor::least(ArrayRef<int64_t> axes) const {
  return type == DataType::Bool ? reduce<AllOp>(*this, axes, 1)
                                : reduce<AminOp>(*this, axes, INFINITY);
}

Tensor Tensor::softmax(int64_t axis) const {
  checkFloat();
  return builder->make<SoftmaxOp>(type, sizes(), value, findAxis(axis));
}

Tensor Tensor::argsort(int64_t axis, Size length, bool descending) const {
  return builder->make<ArgsortOp>(DataType::Int64, sizesWith(axis, length),
                                  widen(), findAxis(axis), descending);
}

//===----------------------------------------------------------------------===//
// Matrix products
//===----------------------------------------------------------------------===//

static bool fitDepth(Tensor &x, Tensor &y, int64_t axis) {
  GraphBuilder &b = x.getBuilder();
  if (!x.checkFloat() || !y.checkFloat() ||
      !b.check(b.solver.requireEqual(x.size(-1), y.size(axis)),
               "it cannot multiply the shapes {0} and {1}", describe(x.sizes()),
               describe(y.sizes())))
    return false;
  Size depth = x.size(-1).isStatic() ? x.size(-1) : y.size(axis);
  x = x.restate(x.sizesWith(-1, depth));
  y = y.restate(y.sizesWith(axis, depth));
  return !b.hasFailed();
}

Tensor qopt::onnx::linear(const Tensor &input, const Tensor &given) {
  Tensor x = input, weight = given;
  if (!weight.checkRank(2, 2) || !fitDepth(x, weight, 1))
    return x;
  Sizes sizes = x.sizesWith(-1, weight.size(0));
  if (x.count() == 0)
    return x.getBuilder().zeros(sizes, x.getType());
  return x.getBuilder().make<LinearOp>(x.getType(), sizes, x, weight, Value());
}

Tensor qopt::onnx::matmul(Tensor x, Tensor y, bool isExact) {
  GraphBuilder &b = x.getBuilder();
  if (b.hasFailed())
    return x;
  if (y.rank() == 1)
    return matmul(x, y.unsqueeze(1), isExact).squeeze(-1);
  if (x.rank() == 1)
    return matmul(x.unsqueeze(0), y, isExact).squeeze(-2);
  if (!fitDepth(x, y, -2))
    return x;

  Tensor batches[2], *operands[] = {&x, &y};
  for (auto [batch, operand] : llvm::zip(batches, operands))
    batch = b.zeros(Sizes(ArrayRef<Size>(operand->sizes()).drop_back(2)),
                    DataType::Float);
  Sizes sizes = align(batches);
  for (auto [batch, operand] : llvm::zip(batches, operands)) {
    Sizes own = batch.sizes();
    own.append({operand->size(-2), operand->size(-1)});
    *operand = operand->restate(own);
  }
  sizes.append({x.size(-2), y.size(-1)});
  if (!b.checkSizes(sizes) || x.count() == 0 || y.count() == 0)
    return b.zeros(sizes, x.getType());
  if (isExact)
    return b.make<MatmulOp>(x.getType(), sizes, x, y, isExact);
  // A linear layer would need a transposed copy of the weight.
  if (y.rank() == 2 && y.isConstant())
    return b.make<MmOp>(x.getType(), sizes, x, y);
  return {b, b.nn.matmul(x.getValue(), y.getValue()), x.getType()};
}
