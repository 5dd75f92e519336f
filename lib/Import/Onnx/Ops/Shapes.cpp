//===- Shapes.cpp - Constants, shapes and layouts -------------------------===//

#include "Converters.h"

#include "qopt/Support/Constants.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

//===----------------------------------------------------------------------===//
// Tensors from numbers
//===----------------------------------------------------------------------===//

static Tensor constant(Node &n) {
  auto integers = [&](ArrayRef<int64_t> values) {
    auto type = RankedTensorType::get(static_cast<int64_t>(values.size()),
                                      n.b.nn.getI64Type());
    return n.b.constant(createElements(type, values.vec()), DataType::Int64);
  };
  for (StringRef name : {"value", "sparse_value"})
    if (const auto *value = n.find<ConstantDef>(name))
      return n.toTensor(*value);
  if (const auto *value = n.find<float>("value_float"))
    return n.b.number(*value);
  if (const auto *values = n.find<SmallVector<float>>("value_floats"))
    return n.b.floats(*values);
  if (const auto *value = n.find<int64_t>("value_int"))
    return integers(*value).reshape({});
  const auto *values = n.find<Axes>("value_ints");
  return values ? integers(*values) : Tensor();
}

static Tensor constantOfShape(Node &n) {
  const auto *value = n.find<ConstantDef>("value");
  return (value ? n.toTensor(*value).reshape({}) : n.b.number(0))
      .expand(n.b.toSizes(n.input(0), /*areDimensions=*/true));
}

static Tensor shape(Node &n) {
  Tensor x = n.input(0);
  auto place = [&](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + x.rank() : i, 0, x.rank());
  };
  int64_t end = place(n.getInt("end", x.rank()));
  int64_t start = std::min(place(n.getInt("start", 0)), end);
  return n.b.list(ArrayRef<Size>(x.sizes()).slice(start, end - start));
}

static Tensor range(Node &n) {
  n.ignore({"stash_type"});
  Tensor start = n.input(0).reshape({}), delta = n.input(2).reshape({});
  Tensor span = n.input(1).reshape({}) - start;
  Tensor count = start.isFloat() ? n.b.map<CeilOp>(span / delta)
                                 : -floorDivide(-span, delta);
  Tensor steps = n.b.iota(
      n.b.toSize(maximum(count.to(DataType::Int64), 0), /*isDimension=*/true));
  steps = start.isFloat() ? steps.toFloat().as(start.getType())
                          : steps.to(start.getType());
  if (matchInteger(delta.getValue()) != 1)
    steps = steps * delta;
  return matchInteger(start.getValue()) == 0 ? steps : steps + start;
}

/// For each element of the last two dimensions, its column less its row.
static Tensor numberDiagonals(const Tensor &x) {
  GraphBuilder &b = x.getBuilder();
  return b.iota(x.size(-1), 1, 2) - b.iota(x.size(-2), 0, 2);
}

static Tensor eyeLike(Node &n) {
  Tensor x = n.input(0);
  x.checkRank(2, 2);
  return equal(numberDiagonals(x), n.getInt("k", 0))
      .to(n.getType("dtype", x.getType()));
}

static Tensor trilu(Node &n) {
  Tensor x = n.input(0), given = n.optional(1);
  Tensor k = given ? given.reshape({}) : n.b.size(0);
  Tensor diagonals = numberDiagonals(x);
  return where(n.getFlag("upper", true) ? diagonals >= k : diagonals <= k, x,
               0);
}

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

/// `shape` with each 0 and -1 worked out in the run.
static Tensor completeShape(const Tensor &x, Tensor shape, bool copiesZeros) {
  GraphBuilder &b = x.getBuilder();
  Sizes own = x.sizes();
  own.resize(b.solver.fix(shape.count(), "the rank of its result") % 64, 0);
  if (copiesZeros)
    shape = where(equal(shape, 0), b.list(own), shape);
  Tensor isOpen = equal(shape, -1);
  return where(isOpen, b.size(x.count()) / where(isOpen, 1, shape).product(0),
               shape);
}

static Tensor reshape(Node &n) {
  Tensor x = n.input(0), shape = n.input(1).flatten();
  bool copiesZeros = !n.getFlag("allowzero");
  if (!SizeValues::isSmall(shape.getValue().getType()) ||
      !llvm::all_of(n.b.values.get(shape.getValue()),
                    [](auto element) { return element.top.isKnown(); })) {
    // An element that is known stays so, and may be a layer's width.
    Tensor whole = completeShape(x, shape, copiesZeros);
    return x.reshape(n.b.toSizes(whole, /*areDimensions=*/true));
  }

  // A size that is no number is taken to be neither 0 nor -1.
  Sizes sizes = n.b.toSizes(shape, /*areDimensions=*/true);
  for (auto [axis, size] : llvm::enumerate(sizes))
    if (size == 0 && copiesZeros)
      size = x.size(static_cast<int64_t>(axis));
  if (Size *open = llvm::find(sizes, Size(-1)); open != sizes.end()) {
    *open = 1;
    *open = floorDivide(x.count(), countElements(sizes));
  }
  return x.reshape(sizes);
}

static Tensor flatten(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.getInt("axis", 1);
  axis = axis == x.rank() ? axis : x.findAxis(axis);
  return x.reshape({x.count(0, axis), x.count(axis)});
}

static Tensor squeeze(Node &n) {
  Tensor x = n.input(0);
  Axes axes = n.findFixed("axes", 1).value_or(Axes());
  if (!axes.empty())
    return x.squeeze(axes);
  // The rank follows from which sizes are 1, so they must stay as they are.
  SizeSolver &solver = n.b.solver;
  for (auto [axis, size] : llvm::enumerate(x.sizes()))
    if (solver.getExample(size) == 1)
      axes.push_back(static_cast<int64_t>(axis));
    else if (!size.isStatic())
      n.b.assertThat(unequal(n.b.size(size), 1),
                     "a size is 1, which would give the result another rank");
  return x.squeeze(axes);
}

static Tensor unsqueeze(Node &n) {
  Tensor x = n.input(0);
  Axes axes = n.findFixed("axes", 1).value_or(Axes());
  auto rank = x.rank() + static_cast<int64_t>(axes.size());
  Sizes sizes = x.sizes();
  Axes found = n.b.number(0).withRank(rank).findAxes(axes);
  if (!n.b.check(found.size() == axes.size(), "it names an axis twice"))
    return x;
  for (int64_t axis : found)
    sizes.insert(sizes.begin() + axis, 1);
  return x.reshape(sizes);
}

static Tensor transpose(Node &n) {
  Tensor x = n.input(0);
  return x.permute(
      n.findFixed("perm").value_or(Axes(llvm::reverse(x.axesFrom(0)))));
}

static Tensor expand(Node &n) {
  Sizes sizes = n.b.toSizes(n.input(1), /*areDimensions=*/true);
  Tensor both[] = {n.input(0), n.b.zeros(sizes, DataType::Bool)};
  sizes = align(both);
  return both[0].expand(sizes);
}

static Tensor tile(Node &n) {
  Tensor x = n.input(0);
  Sizes sizes = n.b.toSizes(n.input(1), /*areDimensions=*/true);
  if (!n.b.check(sizes.size() == x.sizes().size(),
                 "it needs a count for each of {0} axes", x.rank()))
    return x;
  bool repeatsOnes = true;
  for (auto [size, own] : llvm::zip(sizes, x.sizes())) {
    repeatsOnes &= size == 1 || own == 1;
    size = size * own;
  }
  return repeatsOnes ? x.expand(sizes)
                     : n.b.make<TileOp>(x.getType(), sizes, x);
}

static Tensor depthToSpace(Node &n) {
  Tensor x = n.input(0);
  int64_t block = n.getCount("blocksize");
  bool isDepthFirst = n.getChoice("mode", {"DCR", "CRD"}) == "DCR";
  x.checkRank(4, 4);
  Size depth = floorDivide(x.size(1), block * block);
  Tensor split =
      isDepthFirst
          ? x.reshape({x.size(0), block, block, depth, x.size(2), x.size(3)})
                .permute({0, 3, 4, 1, 5, 2})
          : x.reshape({x.size(0), depth, block, block, x.size(2), x.size(3)})
                .permute({0, 1, 4, 2, 5, 3});
  return split.reshape(
      {x.size(0), depth, x.size(2) * block, x.size(3) * block});
}

static Tensor spaceToDepth(Node &n) {
  Tensor x = n.input(0);
  int64_t block = n.getCount("blocksize");
  bool isDepthFirst = n.getChoice("mode", {"DCR", "CRD"}) == "DCR";
  x.checkRank(4, 4);
  Size rows = floorDivide(x.size(2), block),
       columns = floorDivide(x.size(3), block);
  return x.restate({x.size(0), x.size(1), rows * block, columns * block})
      .reshape({x.size(0), x.size(1), rows, block, columns, block})
      .permute(isDepthFirst ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4})
      .flatten(1, 4);
}

//===----------------------------------------------------------------------===//
// Parts
//===----------------------------------------------------------------------===//

/// As in Python, with a positive `step`.
static Tensor sliceForwards(const Tensor &x, int64_t axis, Size start, Size end,
                            int64_t step) {
  SizeSolver &solver = x.getBuilder().solver;
  Size size = x.size(axis);
  auto wrap = [&](Size place) {
    return solver.resolve(place + size * (Size(1) - solver.isNatural(place)));
  };
  start = solver.maximum(wrap(start), 0);
  end = end == INT32_MAX ? size : solver.minimum(wrap(end), size);
  Size count = ceilDivide(solver.maximum(solver.resolve(end - start), 0), step);
  // A fixed start is faster, and a start of 1 refuses only an empty axis.
  return x.slice(axis, start.getDim() > 1 ? solver.minimum(start, size) : start,
                 count, step);
}

static Tensor slice(Node &n) {
  Tensor x = n.input(0);
  Sizes starts = n.findSizes("starts", 1, false).value_or(Sizes());
  Sizes ends = n.findSizes("ends", 2, false).value_or(Sizes());
  Axes axes = n.findFixed("axes", 3).value_or(
      llvm::to_vector(llvm::seq<int64_t>(starts.size())));
  Axes steps = n.findFixed("steps", 4).value_or(Axes(starts.size(), 1));
  if (!n.b.check(llvm::all_equal(
                     {starts.size(), ends.size(), axes.size(), steps.size()}) &&
                     !llvm::is_contained(steps, 0),
                 "its lists differ in length, or a step is 0"))
    return x;
  // Place i of the mirrored tensor is place -1 - i of the other.
  auto mirror = [](Size place) {
    return place == -INT32_MAX ? INT32_MAX : place * -1 - 1;
  };
  for (auto [start, end, axis, step] : llvm::zip(starts, ends, axes, steps)) {
    if (step > 0) {
      x = sliceForwards(x, axis, start, end, step);
      continue;
    }
    // A start before the first element counts as the first.
    Size first = n.b.solver.maximum(start, x.size(axis) * -1);
    x = sliceForwards(x.flip(axis), axis, mirror(first), mirror(end), -step);
  }
  return x;
}

static Tensors splitInto(const Tensor &x, int64_t axis, const Sizes &lengths) {
  Tensor whole =
      x.restate(x.sizesWith(axis, llvm::accumulate(lengths, Size(0))));
  Tensors parts;
  Size start = 0;
  for (Size length : lengths) {
    parts.push_back(
        (x.size(axis).isStatic() ? x : whole).slice(axis, start, length));
    start = start + length;
  }
  return parts;
}

static Tensor split(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.getInt("axis", 0);
  auto count = static_cast<int64_t>(n.countOutputs());
  Sizes lengths = n.findSizes("split", 1, true).value_or(Sizes());
  if (!n.b.check(n.getInt("num_outputs", count) == count,
                 "'num_outputs' is not its number of outputs"))
    return x;
  if (lengths.empty()) {
    lengths.assign(count, ceilDivide(x.size(axis), count));
    lengths.back() = x.size(axis) - lengths.back() * (count - 1);
  }
  n.setAll(llvm::to_vector_of<Item>(splitInto(x, axis, lengths)));
  return {};
}

static Tensor splitToSequence(Node &n) {
  constexpr int64_t maxParts = 4096;
  Tensor x = n.input(0), given = n.optional(1);
  int64_t axis = n.getInt("axis", 0);
  bool squeezes = !n.getFlag("keepdims", true) && !given;
  Sizes lengths = given ? n.b.toSizes(given, /*areDimensions=*/true) : Sizes{1};
  if ((!given || given.rank() == 0) && !n.b.hasFailed()) {
    int64_t count = n.b.solver.fix(ceilDivide(x.size(axis), lengths[0]),
                                   "its number of parts");
    if (!n.b.check(count >= 1 && count <= maxParts,
                   "it must give 1 to {0} parts", maxParts))
      return x;
    lengths.assign(count, lengths[0]);
    lengths.back() = x.size(axis) - lengths[0] * (count - 1);
  }
  Tensors parts = splitInto(x, axis, lengths);
  if (squeezes)
    for (Tensor &part : parts)
      part = part.squeeze(axis);
  n.set(0, Item(parts));
  return {};
}

template <typename OpT>
static Tensor padEdges(const Tensor &x, const Sizes &before,
                       const Sizes &after) {
  GraphBuilder &b = x.getBuilder();
  Sizes sizes = x.sizes();
  SmallVector<Value> begins;
  for (auto [size, low, high] : llvm::zip(sizes, before, after)) {
    if (low != 0 || high != 0)
      b.check(b.solver.requireAtMost(1, size), "it cannot pad an empty axis");
    size = size + low + high;
    begins.push_back(createSize(b.nn, b.nn.getLoc(), low));
  }
  return b.make<OpT>(x.getType(), sizes, x, begins);
}

/// The padding may be wider than the tensor, which is then mirrored again.
static Tensor reflectFar(Tensor x, const Sizes &before, const Sizes &after) {
  GraphBuilder &b = x.getBuilder();
  for (auto [axis, low, high] : llvm::zip(x.axesFrom(0), before, after)) {
    if (low == 0 && high == 0)
      continue;
    Size last = x.size(axis) - 1;
    Tensor places = b.iota(x.size(axis) + low + high) - low;
    places = remainder(places, maximum(b.size(last * 2), 1));
    x = x.index(minimum(places, b.size(last * 2) - places), axis);
  }
  return x;
}

static Tensor pad(Node &n) {
  Tensor x = n.input(0), value = n.findFloat("value", 2);
  StringRef mode = n.getChoice("mode", {"constant", "reflect", "edge", "wrap"});
  Sizes pads = n.findSizes("pads", 1, false).value_or(Sizes());
  Axes axes = n.findFixed("axes", 3).value_or(x.axesFrom(0));
  Sizes before(x.rank(), 0), after(x.rank(), 0);
  x.findAxes(axes);
  if (!n.b.check(pads.size() == 2 * axes.size(),
                 "it needs two pads for each of {0} axes", axes.size()))
    return x;
  for (auto [index, axis] : llvm::enumerate(axes)) {
    before[x.findAxis(axis)] = pads[index];
    after[x.findAxis(axis)] = pads[index + axes.size()];
  }
  if (mode == "constant")
    return x.pad(before, after,
                 value && value.count() != 0 ? value
                                             : n.b.number(0, x.getType()));
  if (mode == "edge")
    return padEdges<PadReplicateOp>(x, before, after);
  // What is cut off is not repeated.
  Sizes cutBefore, cutAfter;
  for (auto [pads, cuts] :
       {std::pair(&before, &cutBefore), {&after, &cutAfter}})
    for (Size &size : *pads) {
      cuts->push_back(n.b.solver.minimum(size, 0));
      size = n.b.solver.maximum(size, 0);
    }
  x = x.pad(cutBefore, cutAfter, 0);
  return mode == "wrap" ? padEdges<PadCircularOp>(x, before, after)
                        : reflectFar(x, before, after);
}

static Tensor centerCropPad(Node &n) {
  Tensor x = n.input(0);
  Sizes sizes = n.b.toSizes(n.input(1), /*areDimensions=*/true);
  Axes axes = n.findFixed("axes").value_or(x.axesFrom(0));
  n.b.check(sizes.size() == axes.size(), "it needs a size for each axis");
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    Size gain = size - x.size(axis);
    Size before = floorDivide(gain + 1 - n.b.solver.isNatural(gain), 2);
    x = x.pad(axis, before, gain - before, 0);
  }
  return x;
}

ArrayRef<Converter> qopt::onnx::getShapeConverters() {
  static const Converter all[] = {
      {"CenterCropPad", centerCropPad},
      {"Concat",
       [](Node &n) { return concat(n.allInputs(), n.getInt("axis")); }},
      {"Constant", constant},
      {"ConstantOfShape", constantOfShape},
      {"DepthToSpace", depthToSpace, "", /*movesData=*/true},
      {"Expand", expand},
      {"EyeLike", eyeLike},
      {"Flatten", flatten, "", /*movesData=*/true},
      {"Pad", pad},
      {"Range", range},
      {"Reshape", reshape, "", /*movesData=*/true},
      {"Shape", shape},
      {"Size", [](Node &n) { return n.b.size(n.input(0).count()); }},
      {"Slice", slice, "", /*movesData=*/true},
      {"SpaceToDepth", spaceToDepth, "", /*movesData=*/true},
      {"Split", split},
      {"SplitToSequence", splitToSequence, "a fixed number of parts"},
      {"Squeeze", squeeze, "", /*movesData=*/true},
      {"Tile", tile},
      {"Transpose", transpose, "", /*movesData=*/true},
      {"Trilu", trilu},
      {"Unsqueeze", unsqueeze, "", /*movesData=*/true},
  };
  return all;
}
