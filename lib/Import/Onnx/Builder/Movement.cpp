//===- Movement.cpp - Data movement on tensors ----------------------------===//

#include "GraphBuilder.h"

#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

bool Tensor::hasFailed() const { return builder->hasFailed(); }
bool Tensor::isConstant() const { return matchConstant(value) != nullptr; }

int64_t Tensor::rank() const {
  return static_cast<int64_t>(getShape(value).size());
}

bool Tensor::checkRank(int64_t min, int64_t max) const {
  return builder->check(rank() >= min && rank() <= max,
                        "it cannot take a tensor of rank {0}", rank());
}

bool Tensor::checkFloat() const {
  return builder->check(isFloat(), "it needs floats, but got {0}",
                        getTypeName(type));
}

int64_t Tensor::findAxis(int64_t axis) const {
  if (axis >= -rank() && axis < rank())
    return axis < 0 ? axis + rank() : axis;
  builder->check(false, "a tensor of rank {0} has no axis {1}", rank(), axis);
  return 0;
}

Axes Tensor::findAxes(ArrayRef<int64_t> axes) const {
  Axes found =
      llvm::map_to_vector(axes, [&](int64_t axis) { return findAxis(axis); });
  llvm::sort(found);
  found.erase(llvm::unique(found), found.end());
  return hasFailed() ? Axes() : found;
}

Axes Tensor::axesFrom(int64_t first) const {
  return llvm::to_vector(llvm::seq(std::min(first, rank()), rank()));
}

Size Tensor::size(int64_t axis) const {
  axis = findAxis(axis);
  return rank() == 0 ? 1 : sizes()[axis];
}

Size Tensor::count(int64_t begin, int64_t end) const {
  return countElements(ArrayRef<Size>(sizes()).take_front(end).drop_front(
                           std::min({begin, end, rank()})))
      .normalize();
}

Sizes Tensor::sizesWith(int64_t axis, Size size) const {
  Sizes result = sizes();
  if (axis = findAxis(axis); !result.empty())
    result[axis] = size;
  return result;
}

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

Tensor Tensor::reshape(const Sizes &to) const {
  if (!builder->checkSizes(to) ||
      !builder->check(builder->solver.requireEqual(count(), countElements(to)),
                      "the shape {0} cannot become {1}", describe(sizes()),
                      describe(to)) ||
      count() == 0 || countElements(to) == 0)
    return builder->zeros(to, type);
  return like(builder->nn.reshape(value, to));
}

Tensor Tensor::restate(const Sizes &to) const {
  bool fits = llvm::all_of_zip(sizes(), to, [&](Size x, Size y) {
    return builder->solver.requireEqual(x, y);
  });
  if (!builder->check(fits, "it needs a tensor of shape {0}, but got {1}",
                      describe(to), describe(sizes())) ||
      countElements(to) == 0 || count() == 0)
    return builder->zeros(to, type);
  return like(builder->nn.reshape(value, to));
}

Tensor Tensor::fit(const Sizes &to) const {
  Tensor restated = restate(to);
  bool isFromData = llvm::any_of(sizes(), [&](Size size) {
    return !builder->solver.findData(size).empty();
  });
  return getDims(to) == getDims(sizes()) && !isFromData ? *this : restated;
}

Tensor Tensor::copyAs(const Sizes &to) const {
  if (to == sizes())
    return *this;
  NNBuilder &b = builder->nn;
  if (count() == 0)
    return builder->zeros(to, type);
  SmallVector<Value> offsets(to.size(), createSize(b, b.getLoc(), 0));
  SmallVector<Value> strides(to.size(), createSize(b, b.getLoc(), 1));
  return builder->make<DynamicSliceOp>(type, to, value, offsets, strides);
}

Tensor Tensor::flatten(int64_t begin, int64_t end) const {
  Sizes to = sizes();
  end = std::min(end, rank());
  begin = std::min(begin, end);
  to.insert(to.erase(to.begin() + begin, to.begin() + end), count(begin, end));
  return reshape(to);
}

Tensor Tensor::unflatten(int64_t axis, Size parts) const {
  Sizes to = sizesWith(axis, floorDivide(size(axis), parts));
  to.insert(to.begin() + findAxis(axis), parts);
  return reshape(to);
}

Tensor Tensor::unsqueeze(int64_t axis) const {
  if (!builder->check(axis >= -rank() - 1 && axis <= rank(),
                      "a tensor of rank {0} has no axis {1}", rank() + 1, axis))
    return *this;
  Sizes to = sizes();
  to.insert(to.begin() + (axis < 0 ? axis + rank() + 1 : axis), 1);
  return reshape(to);
}

Tensor Tensor::squeeze(ArrayRef<int64_t> axes) const {
  Axes found = findAxes(axes);
  Sizes ones = reduceSizes(sizes(), found, /*keepDims=*/true);
  return restate(ones).reshape(reduceSizes(ones, found, /*keepDims=*/false));
}

Tensor Tensor::withRank(int64_t to) const {
  if (!checkRank(0, to))
    return *this;
  Sizes padded = sizes();
  padded.insert(padded.begin(), to - rank(), 1);
  return reshape(padded);
}

Tensor Tensor::along(int64_t axis, int64_t to) const {
  Tensor ones = builder->number(0).withRank(to);
  return reshape(ones.sizesWith(axis, count()));
}

Tensor Tensor::expand(const Sizes &to) const {
  Tensor x = withRank(static_cast<int64_t>(to.size()));
  Sizes from = x.sizes();
  for (auto [own, wanted] : llvm::zip(from, to))
    if (own != 1)
      own = builder->solver.getExample(own) == 1 &&
                    builder->solver.getExample(wanted).value_or(1) != 1
                ? 1
                : wanted;
  x = x.restate(from);
  if (!builder->checkSizes(to) || countElements(to) == 0)
    return builder->zeros(to, type);
  return like(builder->nn.expand(x.value, to));
}

Tensor Tensor::permute(ArrayRef<int64_t> order) const {
  if (!builder->check(
          order.size() == sizes().size() && isPermutationVector(order),
          "{0} is no order of {1} axes", formatShape(order), rank()))
    return *this;
  if (count() == 0)
    return builder->zeros(
        Sizes(applyPermutation(ArrayRef<Size>(sizes()), order)), type);
  return like(builder->nn.permute(value, order));
}

Tensor Tensor::moveAxis(int64_t from, int64_t to) const {
  from = findAxis(from);
  to = findAxis(to);
  if (hasFailed())
    return *this;
  Axes order = axesFrom(0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return permute(order);
}

Tensor Tensor::flip(int64_t axis) const {
  return builder->make<ReverseOp>(type, sizes(), value,
                                  ArrayRef<int64_t>(findAxes(axis)));
}

//===----------------------------------------------------------------------===//
// Parts
//===----------------------------------------------------------------------===//

Tensor Tensor::slice(int64_t axis, Size start, Size length,
                     int64_t step) const {
  Sizes to = sizesWith(axis, length), offsets(rank(), 0);
  bool isInside = !length.isStatic() || length == 0 ||
                  builder->solver.requireAtMost(start + (length - 1) * step + 1,
                                                size(axis));
  if (!builder->check(isInside && start.isKnown() &&
                          (!start.isStatic() || start.getDim() >= 0),
                      "it reads beyond a tensor of shape {0}",
                      describe(sizes())) ||
      !builder->checkSizes(to) || countElements(to) == 0)
    return builder->zeros(to, type);
  Axes steps(rank(), 1);
  offsets[findAxis(axis)] = start.normalize();
  steps[findAxis(axis)] = length == 1 ? 1 : step;
  return like(builder->nn.slice(value, offsets, to, steps));
}

Tensor Tensor::chunk(int64_t axis, int64_t index, int64_t parts) const {
  Size length = floorDivide(size(axis), parts);
  return restate(sizesWith(axis, length * parts))
      .slice(axis, length * index, length);
}

Tensor Tensor::pick(int64_t axis, Size place) const {
  return slice(axis, place, 1).squeeze(axis);
}

Tensor Tensor::pad(const Sizes &before, const Sizes &after,
                   const Operand &fill) const {
  Sizes to = sizes();
  if (!builder->check(before.size() == to.size() && after.size() == to.size(),
                      "its padding does not fit the rank {0}", rank()))
    return *this;
  auto isZero = [](Size size) { return size == 0; };
  if (llvm::all_of(before, isZero) && llvm::all_of(after, isZero))
    return *this;
  bool isPlain = isFloat();
  for (auto [size, low, high] : llvm::zip(to, before, after)) {
    size = builder->solver.resolve(size + low + high);
    builder->check(builder->solver.requireAtMost(0, size),
                   "its padding cuts off more than there is");
    isPlain &= low.getDim() >= 0 && high.getDim() >= 0;
  }
  Tensor filler = fill.like(*this).reshape({});
  if (count() == 0 || !builder->checkSizes(to))
    return filler.expand(to);
  if (std::optional<float> number = matchNumber(filler.value);
      number && isPlain)
    return builder->make<PadOp>(
        type, to, value, ArrayRef<int64_t>(getDims(before)),
        ArrayRef<int64_t>(getDims(after)), APFloat(*number));
  SmallVector<Value> offsets, strides;
  for (Size offset : before) {
    offsets.push_back(createSize(builder->nn, builder->nn.getLoc(), offset));
    strides.push_back(createSize(builder->nn, builder->nn.getLoc(), 1));
  }
  return builder->make<UpdateSliceOp>(type, to, filler, value, offsets,
                                      strides);
}

Tensor Tensor::pad(int64_t axis, Size before, Size after,
                   const Operand &fill) const {
  Sizes low(rank(), 0), high(rank(), 0);
  if (axis = findAxis(axis); hasFailed())
    return *this;
  low[axis] = before;
  high[axis] = after;
  return pad(low, high, fill);
}

Tensor Tensor::unfold(int64_t axis, int64_t taps, int64_t stride,
                      int64_t dilation) const {
  Size extent = Size(dilation) * (taps - 1) + 1;
  builder->check(taps > 0 && stride > 0 &&
                     builder->solver.requireAtMost(extent, size(axis)),
                 "its window does not fit the shape {0}", describe(sizes()));
  Sizes to = sizesWith(axis, floorDivide(size(axis) - extent, stride) + 1);
  to.push_back(extent);
  return builder->make<UnfoldOp>(type, to, value, findAxis(axis), stride)
      .slice(-1, 0, taps, dilation);
}

Tensor qopt::onnx::concat(ArrayRef<Tensor> parts, int64_t axis) {
  Tensor first = parts.front();
  GraphBuilder &b = first.getBuilder();
  // Exporters join an empty list with tensors of any shape.
  Tensors kept;
  for (const Tensor &part : parts)
    if (part.sizes() != Sizes{0})
      kept.push_back(part);
  if (!kept.empty())
    first = kept.front();
  Sizes sizes = first.sizesWith(axis, 0);
  for (const Tensor &part : kept)
    for (auto [size, own] : llvm::zip(sizes, part.sizesWith(axis, 0)))
      size = own.isStatic() && !size.isStatic() ? own : size;
  Size total = 0;
  SmallVector<Value> values;
  for (const Tensor &part : kept) {
    if (!part.checkRank(first.rank(), first.rank()))
      return first;
    sizes[first.findAxis(axis)] = part.size(axis);
    total = (total + part.size(axis)).normalize();
    if (Tensor fitted = Operand(part).like(first).fit(sizes);
        part.size(axis) != 0)
      values.push_back(fitted.getValue());
  }
  if (b.hasFailed())
    return first;
  sizes[first.findAxis(axis)] = total;
  if (values.size() == 1)
    return {b, values.front(), first.getType()};
  return b.make<CatOp>(first.getType(), sizes, values, first.findAxis(axis));
}

Tensor qopt::onnx::stack(ArrayRef<Tensor> parts, int64_t axis) {
  return concat(llvm::map_to_vector(
                    parts, [&](const Tensor &x) { return x.unsqueeze(axis); }),
                axis);
}

//===----------------------------------------------------------------------===//
// Indexing
//===----------------------------------------------------------------------===//

namespace {
/// The operands with which nn reads or writes at `indices`.
struct Places {
  Places(const Tensor &x, ArrayRef<Tensor> given, int64_t first) {
    Tensors indices(given);
    Sizes block = align(indices);
    if (!x.checkRank(first + static_cast<int64_t>(indices.size()), INT64_MAX))
      return;
    sizes = x.sizes();
    sizes.insert(sizes.erase(sizes.begin() + first,
                             sizes.begin() + first + indices.size()),
                 block.begin(), block.end());
    for (const Tensor &index : indices) {
      values.push_back(index.getValue());
      axes.push_back(first++);
    }
  }

  SmallVector<Value> values;
  Axes axes;
  Sizes sizes;
};
} // namespace

Tensor Tensor::index(ArrayRef<Tensor> indices, int64_t first) const {
  Places places(*this, indices, first);
  return builder->make<IndexOp>(type, places.sizes, value, places.values,
                                ArrayRef(places.axes));
}

Tensor Tensor::put(ArrayRef<Tensor> indices, const Tensor &updates,
                   StringRef reduction) const {
  Places places(*this, indices, 0);
  Tensor given = Operand(updates).like(*this).restate(places.sizes);
  if (given.count() == 0)
    return *this;
  if (reduction == "mean") {
    Tensor ones = builder->number(1, type);
    Tensor counts = ones.expand(sizes()).widen().put(
        indices, ones.expand(places.sizes).widen(), "add");
    DataType wide = isFloat() ? type : DataType::Int64;
    Tensor sums = to(wide).put(indices, given.to(wide), "add");
    return isFloat() ? sums / counts
                     : floorDivide(sums, counts.to(wide)).to(type);
  }
  StringRef other = llvm::StringSwitch<StringRef>(reduction)
                        .Case("mul", "prod")
                        .Case("max", "amax")
                        .Case("min", "amin")
                        .Default("");
  Tensor wide = widen();
  Tensor result = builder->make<IndexPutOp>(
      wide.type, sizes(), wide, given.widen(), places.values,
      ArrayRef(places.axes), reduction == "add",
      other.empty() ? nullptr : builder->nn.getStringAttr(other));
  return type == DataType::Bool ? result.as(DataType::Int8).to(type)
                                : result.to(type);
}

Tensor Tensor::gather(int64_t axis, const Tensor &indices) const {
  indices.checkRank(rank(), rank());
  return builder->make<GatherOp>(type, indices.sizes(), value, indices,
                                 findAxis(axis));
}
