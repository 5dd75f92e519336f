//===- GraphBuilder.cpp - One reading of a graph --------------------------===//

#include "GraphBuilder.h"

#include "qopt/Support/Constants.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

static constexpr double maxElements = 0x1p40;
static constexpr size_t maxRank = 32;

GraphBuilder::GraphBuilder(Block &body, Symbols &symbols, bool hasExamples)
    : nn(body.getParent()->getLoc(), OpBuilder::atBlockEnd(&body)),
      solver(*this, symbols, hasExamples), values(solver, /*atExamples=*/false),
      examples(solver, /*atExamples=*/true), body(body) {}

//===----------------------------------------------------------------------===//
// Failures
//===----------------------------------------------------------------------===//

void GraphBuilder::fail(std::string message, ArrayRef<Value> causes) {
  if (std::exchange(isAtExamples, false))
    message.insert(0, "with the example inputs, ");
  if (!failure)
    failure = {std::move(message), llvm::to_vector(causes)};
}

void GraphBuilder::needConstants(ArrayRef<Value> causes, StringRef what) {
  fail(llvm::formatv("{0} must not depend on the data", what), causes);
}

static StringRef getName(Location loc) {
  auto named = dyn_cast<NameLoc>(loc);
  return named ? named.getName().getValue() : "";
}

void GraphBuilder::assertThat(const Tensor &truth, const Twine &message) {
  Tensor floats = truth.toFloat();
  if (!hasFailed() && truth.count() != 0 && matchNumber(floats.getValue()) != 1)
    nn::CheckRangeOp::create(nn, getName(nn.getLoc()), floats.getValue(),
                             APFloat(1.0f), APFloat(1.0f),
                             nn.getStringAttr(message));
}

void GraphBuilder::checkIndices(const Tensor &indices, Size size) {
  if (!check(indices.getType() == DataType::Int32 ||
                 indices.getType() == DataType::Int64,
             "indices must be int32 or int64, not {0}",
             getTypeName(indices.getType())) ||
      indices.count() == 0)
    return;
  Value compact = nn.getCompact(indices.getValue());
  auto numbers = readIntegers(compact);
  if (!numbers) {
    nn::CheckIndicesOp::create(nn, getName(nn.getLoc()), compact,
                               nn::createSize(nn, nn.getLoc(), size),
                               /*wraps=*/true);
    return;
  }
  int64_t farthest = 0;
  for (int64_t index : *numbers)
    farthest = std::max(farthest, index < 0 ? ~index : index);
  check(farthest < INT32_MAX && solver.requireAtMost(farthest + 1, size),
        "an index lies outside a dimension of size {0}", describe({size}));
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

bool GraphBuilder::checkSizes(const Sizes &sizes) {
  double count = 1;
  for (Size size : sizes) {
    if (!check(size.isKnown() && !SizeSolver::isTooLong(size, 1000),
               "a size overflows, divides by 0, or is too involved") ||
        !check(!size.isStatic() || size.getDim() >= 0,
               "a tensor would have the shape {0}", describe(sizes)))
      return false;
    count *= static_cast<double>(std::max<int64_t>(size.getDim(), 1));
  }
  return check(sizes.size() <= maxRank && count <= maxElements,
               "a tensor would have more than 32 dimensions, or 2^40 elements");
}

Tensor GraphBuilder::constant(ElementsAttr value, DataType type) {
  return {*this, createConstant(nn, nn.getLoc(), value), type};
}

Tensor GraphBuilder::number(double value, DataType type) {
  if (isFloat(type))
    return {*this, nn.number(static_cast<float>(value)), type};
  // Infinity stands for the end of the type's range.
  auto [min, max] = getLimits(type);
  int64_t whole = std::isnan(value)                   ? 0
                  : value <= static_cast<double>(min) ? min
                  : value >= static_cast<double>(max)
                      ? max
                      : static_cast<int64_t>(value);
  return {*this, nn.integer(whole, getStorage(type, getContext())), type};
}

Tensor GraphBuilder::size(Size value) {
  bool isValid = check(value.isKnown(), "a size overflows, or divides by 0");
  return {*this, nn.size(isValid ? value : 0), DataType::Int64};
}

Tensor GraphBuilder::list(ArrayRef<Size> sizes) {
  Tensors parts;
  for (Size value : sizes)
    parts.push_back(size(value));
  return parts.empty() ? zeros({0}, DataType::Int64) : stack(parts, 0);
}

Tensor GraphBuilder::floats(ArrayRef<float> numbers) {
  auto type = RankedTensorType::get(static_cast<int64_t>(numbers.size()),
                                    nn.getF32Type());
  return constant(createElements(type, numbers.vec()), DataType::Float);
}

Tensor GraphBuilder::zeros(const Sizes &sizes, DataType type) {
  Tensor zero = number(0, type);
  if (!checkSizes(sizes))
    return zero;
  auto shaped = NNBuilder::getTensor(sizes, getStorage(type, getContext()));
  if (shaped.hasStaticShape() && shaped.getNumElements() == 0)
    return constant(DenseElementsAttr::getFromRawBuffer(shaped, {}), type);
  return {*this, nn.expand(zero.getValue(), sizes), type};
}

Tensor GraphBuilder::iota(Size count, int64_t axis, int64_t rank) {
  Tensor row = !checkSizes({count}) || count == 0
                   ? zeros({count}, DataType::Int64)
                   : Tensor(*this, nn.iota(count, 0, 1), DataType::Int64);
  return row.along(axis, rank);
}

Tensor GraphBuilder::findTrue(const Tensor &booleans) {
  Tensor flat = booleans.to(DataType::Bool).flatten();
  if (auto truths = readIntegers(nn.computeConstant(flat.getValue()))) {
    std::vector<int64_t> places;
    for (auto [place, holds] : llvm::enumerate(*truths))
      if (holds)
        places.push_back(static_cast<int64_t>(place));
    auto type = RankedTensorType::get(static_cast<int64_t>(places.size()),
                                      nn.getI64Type());
    return constant(createElements(type, places), DataType::Int64);
  }
  Size count = toSize(flat.to(DataType::Int64).sum(0), /*isDimension=*/true);
  return make<nn::NonzeroOp>(DataType::Int64, {count}, flat);
}

//===----------------------------------------------------------------------===//
// Tensors as sizes
//===----------------------------------------------------------------------===//

Tensor GraphBuilder::simplify(const Tensor &x) {
  if (!SizeValues::isSmall(x.getValue().getType()) || x.isConstant() ||
      hasFailed())
    return x;
  // Reading each result at once keeps the recursion shallow.
  examples.get(x.getValue());
  std::vector<int64_t> integers;
  std::vector<float> reals;
  for (auto [top, bottom] : values.get(x.getValue())) {
    if (!top.isStatic())
      return x;
    integers.push_back(top.getDim());
    reals.push_back(static_cast<float>(top.getDim()) /
                    static_cast<float>(bottom));
  }
  auto type = cast<RankedTensorType>(x.getValue().getType());
  if (x.isFloat())
    return constant(createElements(type, reals), x.getType());
  Tensor wide = constant(createElements(type.clone(nn.getI64Type()), integers),
                         DataType::Int64);
  return {*this, nn.convert(wide.getValue(), type.getElementType()),
          x.getType()};
}

Sizes GraphBuilder::toSizes(const Tensor &x, bool areDimensions) {
  int64_t count = solver.fix(x.count(), "the length of a list of sizes");
  if (!check(!x.isFloat(), "sizes must be integers") ||
      !check(count <= static_cast<int64_t>(2 * maxRank),
             "a list of {0} sizes is too long", count))
    return {};
  auto [block, known] = sizesFromData.lookup(x.getValue());
  if (block && block->getParent()->isAncestor(nn.getBlock()->getParent()))
    return known;

  Tensor flat = x.reshape({count}).to(DataType::Int64);
  auto limit = [](int64_t number) {
    return std::clamp<int64_t>(number, -INT32_MAX, INT32_MAX);
  };
  Sizes sizes;
  if (hasFailed())
    return sizes;
  if (auto numbers = readIntegers(flat.getValue()))
    return llvm::to_vector_of<Size, 4>(llvm::map_range(*numbers, limit));
  for (auto [index, element, example] : llvm::enumerate(
           values.get(flat.getValue()), examples.get(flat.getValue()))) {
    if (element.top.isKnown()) {
      sizes.push_back(element.top.isStatic() ? limit(element.top.getDim())
                                             : element.top);
      continue;
    }
    Tensor scalar =
        clamp(flat.pick(0, static_cast<int64_t>(index)), -INT32_MAX, INT32_MAX);
    sizes.push_back(solver.takeFromData(
        scalar.getValue(),
        example.top.isStatic() ? std::optional(limit(example.top.getDim()))
                               : std::nullopt,
        areDimensions));
  }
  sizesFromData[x.getValue()] = {nn.getBlock(), sizes};
  return sizes;
}

Size GraphBuilder::toSize(const Tensor &x, bool isDimension) {
  Sizes sizes = toSizes(x, isDimension);
  return check(sizes.size() == 1, "it needs one number, but got {0}",
               sizes.size())
             ? sizes.front()
             : 1;
}

SmallVector<int64_t> GraphBuilder::fixIntegers(const Tensor &x,
                                               StringRef what) {
  check(!x.isFloat(), "{0} must be integers", what);
  Value value = nn.computeConstant(x.to(DataType::Int64).getValue());
  if (auto numbers = readIntegers(value))
    return llvm::to_vector(*numbers);
  return llvm::map_to_vector(toSizes(x, /*areDimensions=*/false),
                             [&](Size size) { return solver.fix(size, what); });
}

SmallVector<float> GraphBuilder::fixFloats(const Tensor &x, StringRef what) {
  Value value = nn.computeConstant(x.toFloat().getValue());
  if (matchConstant(value))
    if (auto numbers = readFloats(value, getShape(value)))
      return llvm::to_vector(*numbers);
  needConstants(value, what);
  return {};
}
