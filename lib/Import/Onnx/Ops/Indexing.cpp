//===- Indexing.cpp - Gathers and scatters --------------------------------===//

#include "Converters.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

/// Checked, and counted from the start.
static Tensor wrapIndices(const Tensor &indices, Size size) {
  indices.getBuilder().checkIndices(indices, size);
  return where(indices < 0, indices + size, indices);
}

Tensor qopt::onnx::take(const Tensor &x, const Tensor &indices, int64_t axis) {
  GraphBuilder &b = x.getBuilder();
  axis = x.findAxis(axis);
  if (std::optional<int64_t> place = matchInteger(indices.getValue());
      place && indices.count() == 1 && indices.rank() <= 1) {
    b.checkIndices(indices, x.size(axis));
    if (b.hasFailed())
      return x;
    Tensor one = x.slice(axis, *place < 0 ? x.size(axis) + *place : *place, 1);
    return indices.rank() == 0 ? one.squeeze(axis) : one;
  }
  if (axis != 0 || x.rank() != 2 || !x.isFloat() || indices.isConstant()) {
    b.checkIndices(indices, x.size(axis));
    return x.index(indices, axis);
  }
  Sizes sizes = indices.sizes();
  sizes.push_back(x.size(1));
  return b.make<EmbeddingOp>(x.getType(), sizes, x,
                             wrapIndices(indices, x.size(0)));
}

static Tensor gatherElements(Node &n) {
  Tensor x = n.input(0), indices = n.input(1);
  int64_t axis = x.findAxis(n.getInt("axis", 0));
  for (int64_t other : x.axesFrom(0))
    n.b.check(other == axis ||
                  n.b.solver.requireAtMost(indices.size(other), x.size(other)),
              "its indices have a greater shape than its data");
  return x.gather(axis, wrapIndices(indices, x.size(axis)));
}

/// One tensor for each element along the last axis of `tuples`. They index the
/// axes of `x` from `first` on.
static Tensors splitTuples(const Tensor &x, const Tensor &tuples,
                           int64_t first) {
  GraphBuilder &b = x.getBuilder();
  int64_t count = b.solver.fix(tuples.size(-1), "the length of an index");
  Tensors indices;
  if (x.checkRank(first + count, INT64_MAX))
    for (int64_t i : llvm::seq(count)) {
      indices.push_back(tuples.pick(-1, i));
      b.checkIndices(indices.back(), x.size(first + i));
    }
  return indices;
}

/// A 0 for each tuple, with which an index into a new first axis can start.
static Tensor indexNewAxis(const Tensor &tuples) {
  return tuples.getBuilder().zeros(
      reduceSizes(tuples.sizes(), tuples.rank() - 1, /*keepDims=*/false),
      DataType::Int64);
}

static Tensor gatherND(Node &n) {
  Tensor x = n.input(0), tuples = n.input(1);
  int64_t batch = n.getInt("batch_dims", 0);
  if (!n.b.check(batch >= 0 && batch < tuples.rank(),
                 "'batch_dims' does not fit its indices"))
    return x;
  Tensors indices;
  for (int64_t axis : llvm::seq(batch))
    indices.push_back(n.b.iota(x.size(axis), axis, tuples.rank() - 1));
  Tensors own = splitTuples(x, tuples, batch);
  llvm::append_range(indices, own);
  if (!own.empty())
    return x.index(indices);
  indices.insert(indices.begin(), indexNewAxis(tuples));
  return x.unsqueeze(0).index(indices);
}

static StringRef getReduction(Node &n) {
  return n.getChoice("reduction", {"none", "add", "mul", "max", "min", "mean"});
}

static Tensor scatterND(Node &n) {
  Tensor x = n.input(0), tuples = n.input(1);
  Tensors indices = splitTuples(x, tuples, 0);
  if (!indices.empty())
    return x.put(indices, n.input(2), getReduction(n));
  return x.unsqueeze(0)
      .put(indexNewAxis(tuples), n.input(2), getReduction(n))
      .squeeze(0);
}

/// The places that `indices` name along `axis`, as an index for each axis.
static Tensors spreadIndices(const Tensor &x, const Tensor &indices,
                             int64_t axis) {
  GraphBuilder &b = x.getBuilder();
  Tensors all;
  for (int64_t other : x.axesFrom(0)) {
    if (other != axis)
      b.check(b.solver.requireAtMost(indices.size(other), x.size(other)),
              "its indices have a greater shape than its data");
    all.push_back(other == axis ? indices
                                : b.iota(indices.size(other), other, x.rank()));
  }
  return all;
}

static Tensor scatterElements(Node &n) {
  Tensor x = n.input(0), indices = n.input(1);
  int64_t axis = x.findAxis(n.getInt("axis", 0));
  indices.checkRank(x.rank(), x.rank());
  n.b.checkIndices(indices, x.size(axis));
  return x.put(spreadIndices(x, indices, axis), n.input(2), getReduction(n));
}

static Tensor tensorScatter(Node &n) {
  Tensor cache = n.input(0), update = n.input(1), starts = n.optional(2);
  int64_t axis = cache.findAxis(n.getInt("axis", -2));
  if (!n.b.check(axis != 0, "its axis must not be the batch"))
    return cache;
  Tensor places = n.b.iota(update.size(axis), axis, axis + 1);
  if (starts)
    places = places + starts.along(0, axis + 1);
  if (n.getChoice("mode", {"linear", "circular"}) == "circular")
    places = remainder(places, cache.size(axis));
  n.b.checkIndices(places, cache.size(axis));
  Tensors indices;
  for (int64_t other : llvm::seq(axis))
    indices.push_back(n.b.iota(cache.size(other), other, axis + 1));
  indices.push_back(places);
  return cache.put(indices, update);
}

static Tensor oneHot(Node &n) {
  Tensor indices = n.input(0).to(DataType::Int64), values = n.input(2);
  Size depth = n.b.toSize(n.input(1).to(DataType::Int64), /*isDimension=*/true);
  int64_t axis = n.getInt("axis", -1);
  Tensor places = where(indices < 0, indices + depth, indices).unsqueeze(axis);
  return where(equal(places, n.b.iota(depth, axis, places.rank())),
               values.pick(0, 1), values.pick(0, 0));
}

static Tensor nonZero(Node &n) {
  Tensor x = n.input(0), places = n.b.findTrue(x);
  Tensors rows;
  for (int64_t axis : x.axesFrom(0))
    rows.push_back(remainder(places / x.count(axis + 1), x.size(axis)));
  return rows.empty() ? n.b.zeros({0, places.size(0)}, DataType::Int64)
                      : stack(rows, 0);
}

static Tensor compress(Node &n) {
  Tensor x = n.input(0), places = n.b.findTrue(n.input(1));
  return n.find<int64_t>("axis") ? take(x, places, n.getInt("axis"))
                                 : take(x.flatten(), places);
}

static Tensor reverseSequence(Node &n) {
  Tensor x = n.input(0);
  int64_t time = n.getInt("time_axis", 0);
  Tensor lengths = n.input(1).along(n.getInt("batch_axis", 1), x.rank());
  Tensor steps = n.b.iota(x.size(time), time, x.rank());
  n.b.assertThat((lengths >= 0) & (lengths <= x.size(time)),
                 "a length is beyond the sequence");
  return x.gather(
      time,
      where(steps < lengths, lengths - 1 - steps, steps).expand(x.sizes()));
}

static Tensor topK(Node &n) {
  Tensor x = n.input(0), given = n.optional(1);
  int64_t axis = n.getInt("axis", -1);
  Size count = given ? n.b.toSize(given, /*isDimension=*/true) : n.getInt("k");
  n.ignore({"sorted"});
  n.b.check(n.b.solver.requireAtMost(count, x.size(axis)),
            "it asks for more elements than there are");
  Tensor places = x.argsort(axis, count, n.getFlag("largest", true));
  n.set(1, places);
  return x.gather(axis, places);
}

static Tensor unique(Node &n) {
  Tensor x = n.input(0).flatten();
  Size count = x.size(0);
  Tensor order = x.argsort(0, count, /*descending=*/false),
         all = n.b.iota(count);
  Tensor sorted = x.gather(0, order);
  Tensor isFirst =
      equal(all, 0) | unequal(sorted, sorted.gather(0, maximum(all - 1, 0)));
  Tensor firsts = order.index(n.b.findTrue(isFirst));
  Tensor groups = n.b.make<CumsumOp>(DataType::Int64, {count},
                                     isFirst.to(DataType::Int64), 0) -
                  1;
  Tensor inverse = all.put(order, groups);
  if (!n.getFlag("sorted", true)) {
    Tensor byPlace = firsts.argsort(0, firsts.size(0), /*descending=*/false);
    firsts = firsts.index(byPlace);
    inverse = byPlace.put(byPlace, n.b.iota(firsts.size(0))).index(inverse);
  }
  n.set(1, firsts);
  n.set(2, inverse);
  n.set(3, n.b.zeros(firsts.sizes(), DataType::Int64)
               .put(inverse, n.b.size(1).expand({count}), "add"));
  return x.index(firsts);
}

ArrayRef<Converter> qopt::onnx::getIndexingConverters() {
  static const Converter all[] = {
      {"Compress", compress},
      {"Gather",
       [](Node &n) {
         return take(n.input(0), n.input(1), n.getInt("axis", 0));
       }},
      {"GatherElements", gatherElements},
      {"GatherND", gatherND},
      {"NonZero", nonZero},
      {"OneHot", oneHot},
      {"ReverseSequence", reverseSequence},
      {"Scatter", scatterElements},
      {"ScatterElements", scatterElements},
      {"ScatterND", scatterND},
      {"TensorScatter", tensorScatter},
      {"TopK", topK},
      {"Unique", unique, "no `axis`"},
  };
  return all;
}
