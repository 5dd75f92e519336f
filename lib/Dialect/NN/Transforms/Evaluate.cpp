//===- Evaluate.cpp - Compute ops on constants ----------------------------===//

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// A product of two thin matrices, as of an adapter, gives a whole weight.
static constexpr int64_t maxMACs = int64_t(1) << 32, maxProduct = 1 << 26;

static ElementsAttr matchStored(Value value) {
  auto repeat = value.getDefiningOp<ExpandOp>();
  return matchConstant(repeat ? repeat.getInput() : value);
}

/// Calls `visit` with a number of the C type of `element`.
template <typename Visit>
static auto withType(Type element, Visit visit) {
  return element.isF32()         ? visit(0.0F)
         : element.isInteger(8)  ? visit(int8_t{0})
         : element.isInteger(16) ? visit(int16_t{0})
         : element.isInteger(32) ? visit(int32_t{0})
                                 : visit(int64_t{0});
}

/// The elements of a constant that is known to have data, repeated to `shape`.
template <typename T>
static std::vector<T> read(Value value, ArrayRef<int64_t> shape) {
  ElementsAttr attr = matchStored(value);
  ConstantData data = llvm::cantFail(ConstantData::read(attr));
  ArrayRef<int64_t> own = attr.getShapedType().getShape();
  return withType(attr.getElementType(), [&](auto stored) {
    using Stored = decltype(stored);
    if (own == shape)
      return std::vector<T>(data.getValues<Stored>().begin(),
                            data.getValues<Stored>().end());
    std::vector<char> bytes =
        broadcastBytes(data.getBytes(), sizeof(Stored), own, shape);
    const auto *first = reinterpret_cast<const Stored *>(bytes.data());
    return std::vector<T>(first, first + llvm::product_of(shape));
  });
}

template <typename T>
static ElementsAttr write(RankedTensorType type, const std::vector<T> &values) {
  return withType(type.getElementType(), [&](auto stored) {
    using Stored = decltype(stored);
    return generateElements<Stored>(type, [&](Stored *to) {
      llvm::transform(values, to, [](T x) { return static_cast<Stored>(x); });
    });
  });
}

namespace {
/// `T` is `float` or `int64_t`, as the op's operands are.
template <typename T>
class Evaluator {
public:
  explicit Evaluator(Operation *op)
      : op(op), type(cast<RankedTensorType>(op->getResult(0).getType())),
        shape(type.getShape()) {}

  ElementsAttr evaluate();

private:
  /// Integers wrap around.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

  std::vector<T> readOwn(Value value) {
    return read<T>(value, getShape(value));
  }
  ElementsAttr zip(function_ref<T(T, T)> compute);
  ElementsAttr evaluateOnFloats();
  ElementsAttr evaluateOnIntegers();
  ElementsAttr convert(ConvertOp conversion);
  ElementsAttr choose(WhereOp where);
  ElementsAttr concatenate(CatOp cat);
  ElementsAttr index(Value input, ValueRange indices, ArrayRef<int64_t> axes);
  ElementsAttr reverse(ArrayRef<int64_t> axes);
  ElementsAttr reduce(ArrayRef<int64_t> axes,
                      function_ref<T(T, T)> combine = nullptr);
  ElementsAttr multiply(Value rhs, bool byRows);

  Operation *op;
  RankedTensorType type;
  ArrayRef<int64_t> shape;
};
} // namespace

template <typename T>
ElementsAttr Evaluator<T>::zip(function_ref<T(T, T)> compute) {
  std::vector<T> lhs = read<T>(op->getOperand(0), shape), rhs;
  if (op->getNumOperands() == 2)
    rhs = read<T>(op->getOperand(1), shape);
  for (auto [x, y] : llvm::zip(lhs, rhs.empty() ? lhs : rhs))
    x = compute(x, y);
  return write(type, lhs);
}

template <typename T>
ElementsAttr Evaluator<T>::convert(ConvertOp conversion) {
  std::vector<T> values = read<T>(conversion.getInput(), shape);
  unsigned from =
      getElementTypeOrSelf(op->getOperand(0)).getIntOrFloatBitWidth();
  for (T &x : values) {
    if (conversion.getBoolean())
      x = x != 0;
    else if constexpr (std::is_integral_v<T>)
      x &= conversion.getIsUnsigned() ? llvm::maskTrailingOnes<uint64_t>(from)
                                      : UINT64_MAX;
  }
  if (!std::is_floating_point_v<T> || type.getElementType().isF32())
    return write(type, values);
  if (!llvm::all_of(values, [](T x) { return std::abs(x) < 0x1p63; }))
    return nullptr;
  return write(type, std::vector<int64_t>(values.begin(), values.end()));
}

template <typename T>
ElementsAttr Evaluator<T>::choose(WhereOp where) {
  std::vector<T> values = read<T>(where.getNo(), shape);
  for (auto [x, yes, holds] :
       llvm::zip(values, read<T>(where.getYes(), shape),
                 read<int64_t>(where.getCondition(), shape)))
    x = holds ? yes : x;
  return write(type, values);
}

template <typename T>
ElementsAttr Evaluator<T>::concatenate(CatOp cat) {
  auto parts =
      llvm::map_to_vector(cat.getInputs(), [&](Value v) { return readOwn(v); });
  size_t rows = llvm::product_of(shape.take_front(cat.getAxis()));
  std::vector<T> values;
  for (size_t row = 0; row < rows; ++row)
    for (ArrayRef<T> part : parts)
      llvm::append_range(
          values, part.slice(row * (part.size() / rows), part.size() / rows));
  return write(type, values);
}

/// For each element of `shape`, its place along `dim`.
static std::vector<int64_t> getPlaces(ArrayRef<int64_t> shape, size_t dim) {
  std::vector<int64_t> places(llvm::product_of(shape));
  int64_t run = llvm::product_of(shape.drop_front(dim + 1));
  for (auto [i, place] : llvm::enumerate(places))
    place = static_cast<int64_t>(i) / run % shape[dim];
  return places;
}

template <typename T>
ElementsAttr Evaluator<T>::index(Value input, ValueRange indices,
                                 ArrayRef<int64_t> axes) {
  IndexedElements elements(input, indices, axes);
  size_t first = elements.firstOfIndices, rank = elements.rankOfIndices;
  int64_t run = llvm::product_of(shape.drop_front(first + rank));
  std::vector<int64_t> offsets(type.getNumElements());
  size_t next = 0;
  for (auto [dim, size] : llvm::enumerate(getShape(input))) {
    const int64_t *axis = llvm::find(axes, dim);
    bool isIndexed = axis != axes.end();
    next += !isIndexed && next == first ? rank : 0;
    std::vector<int64_t> places =
        isIndexed ? read<int64_t>(indices[axis - axes.begin()],
                                  shape.slice(first, rank))
                  : getPlaces(shape, next++);
    for (auto [i, offset] : llvm::enumerate(offsets)) {
      int64_t place = places[isIndexed ? i / run % places.size() : i];
      if (place < (isa<IndexOp>(op) ? -size : 0) || place >= size)
        return nullptr;
      offset = offset * size + (place < 0 ? place + size : place);
    }
  }
  std::vector<T> table = readOwn(input), values;
  for (int64_t offset : offsets)
    values.push_back(table[offset]);
  return write(type, values);
}

template <typename T>
ElementsAttr Evaluator<T>::reverse(ArrayRef<int64_t> axes) {
  std::vector<T> values = readOwn(op->getOperand(0));
  for (int64_t axis : axes) {
    int64_t run = llvm::product_of(shape.drop_front(axis + 1));
    for (auto at = values.begin(); at != values.end();) {
      std::reverse(at, at + run * shape[axis]);
      for (int64_t i = 0; i < shape[axis]; ++i, at += run)
        std::reverse(at, at + run);
    }
  }
  return write(type, values);
}

/// Without `combine`, it is a sum or a mean.
template <typename T>
ElementsAttr Evaluator<T>::reduce(ArrayRef<int64_t> axes,
                                  function_ref<T(T, T)> combine) {
  ArrayRef<int64_t> from = getShape(op->getOperand(0));
  std::vector<T> input = readOwn(op->getOperand(0));
  auto order = llvm::to_vector(llvm::seq<int64_t>(from.size()));
  std::stable_partition(order.begin(), order.end(), [&](int64_t dim) {
    return !llvm::is_contained(axes, dim);
  });
  std::vector<T> rows(input.size()), values(type.getNumElements());
  permuteBytes(
      {reinterpret_cast<const char *>(input.data()), input.size() * sizeof(T)},
      sizeof(T), from, order, reinterpret_cast<char *>(rows.data()));
  size_t count = rows.size() / values.size();
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  for (auto [i, value] : llvm::enumerate(values)) {
    ArrayRef<T> row = ArrayRef(rows).slice(i * count, count);
    value = combine ? llvm::accumulate(row.drop_front(), row[0], combine)
                    : static_cast<T>(llvm::accumulate(row, Sum()) /
                                     (isa<MeanOp>(op) ? count : 1));
  }
  return write(type, values);
}

template <typename T>
ElementsAttr Evaluator<T>::multiply(Value rhs, bool byRows) {
  std::vector<T> left = readOwn(op->getOperand(0)), right = readOwn(rhs);
  size_t depth = getShape(op->getOperand(0)).back(), width = shape.back();
  std::vector<T> values(type.getNumElements());
  for (size_t row = 0; row < left.size() / depth; ++row)
    for (size_t k = 0; k < depth; ++k)
      for (size_t column = 0; column < width; ++column)
        values[row * width + column] +=
            left[row * depth + k] *
            right[byRows ? column * depth + k : k * width + column];
  return write(type, values);
}

static float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
static float hardSigmoid(float x) { return std::clamp(x + 3, 0.0f, 6.0f) / 6; }

template <typename T>
ElementsAttr Evaluator<T>::evaluateOnFloats() {
  if (auto clamp = dyn_cast<ClampOpInterface>(op))
    return zip([bounds = clamp.getBounds(), nan = getNaNAs(op)](T x, T) {
      return std::clamp(std::isnan(x) ? nan.value_or(x) : x, bounds.first,
                        bounds.second);
    });
  if (auto layer = dyn_cast<WeightedOpInterface>(op);
      isa<LinearOp, MmOp>(op) && !layer.getBias())
    return multiply(layer.getWeight(), isa<LinearOp>(op));
  if (auto leaky = dyn_cast<LeakyReluOp>(op))
    return zip([slope = leaky.getSlope().convertToFloat()](T x, T) {
      return x > 0 ? x : slope * x;
    });
  if (auto elu = dyn_cast<EluOp>(op))
    return zip([alpha = elu.getAlpha().convertToFloat()](T x, T) {
      return x > 0 ? x : alpha * std::expm1(x);
    });
  if (auto gelu = dyn_cast<GeluOp>(op))
    return zip([isApproximate = gelu.getApproximate()](T x, T) {
      return x * (isApproximate
                      ? sigmoid(x * (GeluOp::linear + GeluOp::cubic * x * x))
                      : std::erfc(-x * llvm::numbers::inv_sqrt2f) / 2);
    });
  using Function = float (*)(float, float);
  Function function =
      TypeSwitch<Operation *, Function>(op)
          .Case([](AbsOp) { return [](T x, T) { return std::abs(x); }; })
          .Case([](CeilOp) { return [](T x, T) { return std::ceil(x); }; })
          .Case([](CosOp) { return [](T x, T) { return std::cos(x); }; })
          .Case([](DivOp) { return [](T x, T y) { return x / y; }; })
          .Case([](ExpOp) { return [](T x, T) { return std::exp(x); }; })
          .Case([](FloorOp) { return [](T x, T) { return std::floor(x); }; })
          .Case([](LogOp) { return [](T x, T) { return std::log(x); }; })
          .Case([](NegOp) { return [](T x, T) { return -x; }; })
          .Case([](PowOp) { return [](T x, T y) { return std::pow(x, y); }; })
          .Case([](RoundOp) { return [](T x, T) { return std::rint(x); }; })
          .Case([](RsqrtOp) { return [](T x, T) { return 1 / std::sqrt(x); }; })
          .Case([](SigmoidOp) { return [](T x, T) { return sigmoid(x); }; })
          .Case([](SiluOp) { return [](T x, T) { return x * sigmoid(x); }; })
          .Case([](HardsigmoidOp) {
            return [](T x, T) { return hardSigmoid(x); };
          })
          .Case([](HardswishOp) {
            return [](T x, T) { return x * hardSigmoid(x); };
          })
          .Case([](SinOp) { return [](T x, T) { return std::sin(x); }; })
          .Case([](SqrtOp) { return [](T x, T) { return std::sqrt(x); }; })
          .Case([](TanhOp) { return [](T x, T) { return std::tanh(x); }; })
          .Default(Function());
  return function ? zip(function) : nullptr;
}

template <typename T>
ElementsAttr Evaluator<T>::evaluateOnIntegers() {
  uint64_t width = type.getElementTypeBitWidth();
  return TypeSwitch<Operation *, ElementsAttr>(op)
      .Case([&](AndOp) { return zip(std::bit_and<T>()); })
      .Case([&](OrOp) { return zip(std::bit_or<T>()); })
      .Case([&](XorOp) { return zip(std::bit_xor<T>()); })
      .Case([&](ShiftLeftOp) {
        return zip(
            [&](uint64_t x, uint64_t n) { return n < width ? x << n : 0; });
      })
      .Case([&](ShiftRightOp) {
        return zip(
            [&](T x, uint64_t n) { return x >> std::min(n, width - 1); });
      })
      .template Case<QuotientOp, RemainderOp>([&](auto division) {
        return zip([&](T x, T y) -> T {
          y = y == 0 ? 1 : y;
          Wrapping quotient = y == -1 ? -Wrapping(x)
                              : division.getFloor()
                                  ? llvm::divideFloorSigned(x, y)
                                  : x / y;
          return isa<QuotientOp>(op) ? quotient : x - quotient * y;
        });
      })
      .Default(ElementsAttr());
}

template <typename T>
ElementsAttr Evaluator<T>::evaluate() {
  auto greater = [](T x, T y) { return std::isnan(x) || x > y ? x : y; };
  auto lesser = [](T x, T y) { return std::isnan(x) || x < y ? x : y; };
  if (!getOperandsThatSkipNaN(op).empty())
    return nullptr;
  return TypeSwitch<Operation *, ElementsAttr>(op)
      .template Case<ExpandOp, ReshapeOp>([&](auto) {
        Value input = op->getOperand(0);
        return write(
            type, read<T>(input, isa<ExpandOp>(op) ? shape : getShape(input)));
      })
      .Case([&](AddOp) { return zip(std::plus<Wrapping>()); })
      .Case([&](SubOp) { return zip(std::minus<Wrapping>()); })
      .Case([&](MulOp) { return zip(std::multiplies<Wrapping>()); })
      .Case([&](MaximumOp) { return zip(greater); })
      .Case([&](MinimumOp) { return zip(lesser); })
      .Case([&](EqOp) { return zip(std::equal_to<T>()); })
      .Case([&](NeOp) { return zip(std::not_equal_to<T>()); })
      .Case([&](LtOp) { return zip(std::less<T>()); })
      .Case([&](LeOp) { return zip(std::less_equal<T>()); })
      .Case([&](GtOp) { return zip(std::greater<T>()); })
      .Case([&](GeOp) { return zip(std::greater_equal<T>()); })
      .Case([&](ConvertOp own) { return convert(own); })
      .Case([&](WhereOp own) { return choose(own); })
      .Case([&](CatOp own) { return concatenate(own); })
      .Case([&](IndexOp own) {
        return index(own.getInput(), own.getIndices(), own.getAxes());
      })
      .Case([&](EmbeddingOp own) {
        return index(own.getTable(), own.getInput(), 0);
      })
      .Case([&](ReverseOp own) { return reverse(own.getAxes()); })
      .template Case<MeanOp, SumOp>(
          [&](auto own) { return reduce(own.getAxes()); })
      .template Case<AmaxOp, AnyOp>(
          [&](auto own) { return reduce(own.getAxes(), greater); })
      .template Case<AllOp, AminOp>(
          [&](auto own) { return reduce(own.getAxes(), lesser); })
      .Default([&](Operation *) {
        if constexpr (std::is_integral_v<T>)
          return evaluateOnIntegers();
        else
          return evaluateOnFloats();
      });
}

/// These work on bytes, and copy less.
static ElementsAttr move(Operation *op, ElementsAttr input) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  auto slice = dyn_cast<SliceOp>(op);
  auto permute = dyn_cast<PermuteOp>(op);
  return llvm::expectedToOptional(
             slice     ? sliceElements(input, slice.getOffsets(), shape,
                                       slice.getStrides())
             : permute ? permuteElements(input, permute.getPermutation())
                       : reshapeElements(input, shape))
      .value_or(nullptr);
}

ElementsAttr nn::evaluate(Operation *op) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (!type.hasStaticShape() || op->getNumOperands() == 0 ||
      !llvm::all_of(op->getOperands(), matchStored))
    return nullptr;
  if (ElementsAttr input = matchConstant(op->getOperand(0));
      input && isa<PermuteOp, ReshapeOp, SliceOp>(op))
    return move(op, input);

  double limit = 0;
  auto count = [](ArrayRef<int64_t> shape) {
    return llvm::accumulate(shape, 1.0, std::multiplies<double>());
  };
  for (Value operand : op->getOperands())
    if (ElementsAttr attr = matchStored(operand); !isa<SplatElementsAttr>(attr))
      limit += count(attr.getShapedType().getShape());
  limit = std::max<double>(limit, maxNewElements);
  if (isa<WeightedOpInterface>(op) &&
      count(getShape(op->getOperand(0))) * count(type.getShape().take_back()) <=
          maxMACs)
    limit = std::max<double>(limit, maxProduct);
  auto isInReach = [&](Value value) {
    double size = count(getShape(value));
    return size > 0 && size <= limit && !getElementTypeOrSelf(value).isF16();
  };
  if (!isInReach(op->getResult(0)) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return isInReach(operand) &&
               !llvm::errorToBool(
                   ConstantData::read(matchStored(operand)).takeError());
      }))
    return nullptr;
  Value typical = op->getOperand(isa<WhereOp>(op));
  return getElementTypeOrSelf(typical).isF32()
             ? Evaluator<float>(op).evaluate()
             : Evaluator<int64_t>(op).evaluate();
}
