//===- Movement.cpp - Build data movement ---------------------------------===//

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Import/NNBuilder.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

Value qopt::skipReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}

Value NNBuilder::getCompact(Value value) {
  if (auto repeat = value.getDefiningOp<ExpandOp>())
    return repeat.getInput();
  auto splat = dyn_cast_if_present<SplatElementsAttr>(matchConstant(value));
  if (!splat || splat.size() <= 1)
    return value;
  return createConstant(
      *this, value.getLoc(),
      splat.resizeSplat(splat.getType().clone(ArrayRef<int64_t>())));
}

Value NNBuilder::expand(Value value, const Sizes &sizes) {
  if (getSizes(value) == sizes)
    return value;
  value = getCompact(value);
  if (countElements(getSizes(value)) == countElements(sizes))
    return reshape(value, sizes);
  RankedTensorType type = getTensor(sizes, getElementTypeOrSelf(value));
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(matchConstant(value));
      splat && type.hasStaticShape() && type.getNumElements() != 0)
    return createConstant(*this, getLoc(), splat.resizeSplat(type));
  return ExpandOp::create(*this, type, value, OriginAttr());
}

Value NNBuilder::computeConstant(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  if (depth == 0 || !op || !isa_and_present<NNDialect>(op->getDialect()) ||
      op->getNumResults() != 1 || !isa<RankedTensorType>(value.getType()))
    return value;
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    if (!matchConstant(
            operands.emplace_back(computeConstant(operand, depth - 1))))
      return value;
  Operation *copy = clone(*op);
  copy->setOperands(operands);
  Value result = fold(copy);
  return matchConstant(result) ? result : value;
}

/// `to`, with 1 where `op` repeats; nothing if a dimension of `to` is repeated
/// only in part.
static std::optional<Sizes> reshapeCompact(ExpandOp op, Sizes to) {
  Sizes from = getSizes(op), compact = getSizes(op.getInput());
  compact.insert(compact.begin(), from.size() - compact.size(), 1);
  Size *next = to.begin();
  for (size_t dim = 0; dim < from.size();) {
    bool repeats = compact[dim] == 1;
    Size run = 1;
    for (; dim < from.size() &&
           (from[dim] == 1 || (compact[dim] == 1) == repeats);
         ++dim)
      run = run * from[dim];
    for (Size taken = 1; taken != run; ++next) {
      if (next == to.end())
        return std::nullopt;
      taken = taken * *next;
      *next = repeats ? 1 : *next;
    }
  }
  return to;
}

Value NNBuilder::reshape(Value value, const Sizes &sizes) {
  if (auto before = value.getDefiningOp<ReshapeOp>();
      before && getSizes(value) != sizes)
    value = before.getInput();
  if (getSizes(value) == sizes)
    return value;
  if (auto repeat = value.getDefiningOp<ExpandOp>())
    if (std::optional<Sizes> compact = reshapeCompact(repeat, sizes))
      return expand(reshape(repeat.getInput(), *compact), sizes);
  return make<ReshapeOp>(sizes, value);
}

Value NNBuilder::withRank(Value value, size_t rank) {
  Sizes sizes = getSizes(value);
  sizes.insert(sizes.begin(), rank - sizes.size(), 1);
  return reshape(value, sizes);
}

static Sizes permuteSizes(Value value, ArrayRef<int64_t> order) {
  return Sizes(applyPermutation(ArrayRef<Size>(getSizes(value)), order));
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
  if (auto repeat = value.getDefiningOp<ExpandOp>())
    return expand(permute(withRank(repeat.getInput(), whole.size()), whole),
                  permuteSizes(value, whole));
  return make<PermuteOp>(permuteSizes(value, whole), value, ArrayRef(whole));
}

Value NNBuilder::transpose(Value value) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(getShape(value).size()));
  std::swap(order.back(), order.end()[-2]);
  return permute(value, order);
}

Value NNBuilder::slice(Value value, ArrayRef<Size> offsets, const Sizes &sizes,
                       ArrayRef<int64_t> strides) {
  if (getSizes(value) == sizes)
    return value;
  SmallVector<int64_t> steps(strides), starts = getDims(offsets);
  steps.resize(sizes.size(), 1);
  if (ShapedType::isStaticShape(starts))
    return make<SliceOp>(sizes, value, ArrayRef(starts), ArrayRef(steps));
  auto createAll = [&](ArrayRef<Size> all) {
    return llvm::map_to_vector(
        all, [&](Size size) { return createSize(*this, getLoc(), size); });
  };
  SmallVector<Value> first = createAll(offsets);
  return make<DynamicSliceOp>(sizes, value, first, createAll(getSizes(steps)));
}

Value NNBuilder::pad(Value value, ArrayRef<int64_t> before,
                     ArrayRef<int64_t> after, float padding) {
  Sizes sizes = getSizes(value);
  for (auto [size, low, high] : llvm::zip(sizes, before, after))
    size = size + (low + high);
  if (getSizes(value) == sizes)
    return value;
  return make<PadOp>(sizes, value, before, after, APFloat(padding));
}

Value NNBuilder::concat(ValueRange values, int64_t axis) {
  if (values.size() == 1)
    return values.front();
  Sizes sizes = getSizes(values.front());
  for (Value value : values.drop_front())
    for (auto [dim, total, size] : llvm::enumerate(sizes, getSizes(value)))
      total = static_cast<int64_t>(dim) == axis ? total + size
              : size.isStatic()                 ? size
                                                : total;
  return makeOf<CatOp>(getElementTypeOrSelf(values.front()), sizes, values,
                       axis);
}

/// The dimension along which `indices` count through all of `size`, and along
/// which alone they vary.
static std::optional<size_t> findCountingAxis(Value indices, Size size) {
  Sizes sizes = getSizes(indices);
  const Size *axis = llvm::find(sizes, size);
  if (axis == sizes.end() || countElements(sizes) != size)
    return std::nullopt;
  indices = skipReshapes(indices);
  auto iota = indices.getDefiningOp<IotaOp>();
  std::optional<std::vector<int64_t>> places = readIntegers(indices);
  bool counts = iota ? matchPattern(iota.getStart(), m_Zero()) &&
                           matchPattern(iota.getStep(), m_One())
                     : places && llvm::equal(*places, llvm::seq(size.getDim()));
  return counts ? std::optional(axis - sizes.begin()) : std::nullopt;
}

/// Whether constant `indices` read each element of `value` once, in order.
static bool readsInOrder(NNBuilder &b, Value value, ArrayRef<Value> indices) {
  Size count = countElements(broadcastSizes(indices));
  if (!count.isStatic() || count != countElements(getSizes(value)) ||
      !llvm::all_of(indices, matchConstant))
    return false;
  Value flat = b.size(0);
  for (auto [own, size] : llvm::zip(indices, getSizes(value)))
    flat = b.binary<AddOp>(b.binary<MulOp>(flat, b.size(size)),
                           b.convert(own, b.getI64Type()));
  std::optional<std::vector<int64_t>> places = readIntegers(flat);
  return places && llvm::equal(*places, llvm::seq(count.getDim()));
}

Value NNBuilder::index(Value value, ArrayRef<Value> given) {
  Sizes result = broadcastSizes(given), own = getSizes(value);
  auto indices = llvm::map_to_vector(
      given, [&](Value v) { return withRank(getCompact(v), result.size()); });
  // Along a dimension of size 1 there is nothing to choose.
  for (auto [places, size] : llvm::zip(indices, own))
    if (size == 1)
      places = withRank(this->size(0), result.size());
  Sizes compact = broadcastSizes(indices);
  if (!matchConstant(value) && readsInOrder(*this, value, indices))
    return expand(reshape(value, compact), result);

  // A dimension that is read whole, along an axis of its own, needs no indices.
  SmallVector<int64_t> indexed, kept, keptAxes;
  for (auto [dim, size] : llvm::enumerate(own)) {
    std::optional<size_t> axis =
        size == 1 ? std::nullopt : findCountingAxis(indices[dim], size);
    if (axis && llvm::count_if(indices, [&](Value other) {
                  return getShape(other)[*axis] != 1;
                }) == 1) {
      kept.push_back(static_cast<int64_t>(dim));
      keptAxes.push_back(static_cast<int64_t>(*axis));
    } else if (size != 1) {
      indexed.push_back(static_cast<int64_t>(dim));
    }
  }
  SmallVector<int64_t> blockAxes = llvm::filter_to_vector(
      llvm::seq<int64_t>(result.size()),
      [&](int64_t axis) { return !llvm::is_contained(keptAxes, axis); });
  auto pick = [](const Sizes &sizes, ArrayRef<int64_t> dims) {
    return llvm::map_to_vector<4>(dims, [&](int64_t d) { return sizes[d]; });
  };

  // The indexed dimensions come together, in the place of the first.
  size_t first = indexed.empty() ? 0 : llvm::count_if(kept, [&](int64_t dim) {
    return dim < indexed.front();
  });
  SmallVector<int64_t> dims(kept), axes(keptAxes);
  dims.insert(dims.begin() + first, indexed.begin(), indexed.end());
  axes.insert(axes.begin() + first, blockAxes.begin(), blockAxes.end());
  SmallVector<int64_t> order(dims);
  for (auto [dim, size] : llvm::enumerate(own))
    if (size == 1)
      order.push_back(static_cast<int64_t>(dim));
  if (!keepsElementOrder(getShape(value), order))
    value = permute(value, order);
  value = reshape(value, pick(own, dims));

  SmallVector<int64_t> varying = llvm::filter_to_vector(
      blockAxes, [&](int64_t axis) { return compact[axis] != 1; });
  SmallVector<Value> block;
  for (int64_t dim : indexed)
    block.push_back(
        reshape(indices[dim], pick(getSizes(indices[dim]), varying)));
  Sizes sizes = pick(own, kept), blockSizes = broadcastSizes(block);
  sizes.insert(sizes.begin() + first, blockSizes.begin(), blockSizes.end());
  auto along = llvm::to_vector(llvm::seq<int64_t>(first, first + block.size()));
  if (first == 0 && block.size() == 1 && kept.size() == 1 &&
      getElementTypeOrSelf(value).isF32())
    value = make<EmbeddingOp>(sizes, value, convert(block[0], getI64Type()));
  else if (!block.empty())
    value = make<IndexOp>(sizes, value, block, ArrayRef(along));
  value = reshape(value, pick(compact, axes));
  SmallVector<int64_t> back = invertPermutationVector(axes);
  return expand(keepsElementOrder(getShape(value), back)
                    ? reshape(value, permuteSizes(value, back))
                    : permute(value, back),
                result);
}
