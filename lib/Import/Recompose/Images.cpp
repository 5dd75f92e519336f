//===- Images.cpp - Resizes, and forms of convolutions --------------------===//

#include "Recompose.h"

#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/MapVector.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

//===----------------------------------------------------------------------===//
// Bilinear resizes
//===----------------------------------------------------------------------===//

/// Two steps of `a + (b - a) * t`.
static constexpr int maxDepth = 6;

/// For each lookup of pixels, its weight at each pixel of the result.
using Mixture = llvm::SmallMapVector<Operation *, std::vector<float>, 4>;

/// A lookup of constant rows and columns in the last two dimensions.
static IndexOp matchLookup(Value value, ArrayRef<int64_t> plane) {
  auto op = skipReshapes(value).getDefiningOp<IndexOp>();
  return op && op.getAxes().size() == 2 &&
                 op.getAxes().front() + 2 ==
                     op.getInput().getType().getRank() &&
                 llvm::all_of(op.getIndices(), matchConstant) &&
                 getShape(op).take_back(2) == plane &&
                 countElements(broadcastSizes(op.getIndices())) ==
                     plane[0] * plane[1]
             ? op
             : nullptr;
}

/// `value` as a weighted sum of lookups.
static std::optional<Mixture> matchMixture(Value value, const Sizes &sizes,
                                           int depth = maxDepth) {
  if (getSizes(value) != sizes)
    return std::nullopt;
  ArrayRef<int64_t> plane = getShape(value).take_back(2);
  Mixture result;
  if (IndexOp lookup = matchLookup(value, plane)) {
    result[lookup].assign(llvm::product_of(plane), 1);
    return result;
  }
  Operation *op = value.getDefiningOp();
  if (depth == 0 || !isa_and_present<AddOp, MulOp, SubOp>(op))
    return std::nullopt;
  bool swaps = isa<MulOp>(op) && matchConstant(op->getOperand(0));
  Value other = op->getOperand(!swaps);
  std::optional<Mixture> first =
      matchMixture(op->getOperand(swaps), sizes, depth - 1);
  if (!first)
    return std::nullopt;
  if (isa<MulOp>(op)) {
    SmallVector<int64_t> shape(sizes.size(), 1);
    llvm::copy(plane, shape.end() - 2);
    ArrayRef<int64_t> own = getShape(other);
    auto factors =
        matchConstant(other) &&
                llvm::product_of(own) == llvm::product_of(own.take_back(2))
            ? readFloats(other, shape)
            : std::nullopt;
    if (!factors)
      return std::nullopt;
    for (std::vector<float> &weights : llvm::make_second_range(*first))
      llvm::transform(
          llvm::zip(weights, *factors), weights.begin(),
          [](auto pair) { return std::get<0>(pair) * std::get<1>(pair); });
    return first;
  }
  std::optional<Mixture> second = matchMixture(other, sizes, depth - 1);
  if (!second)
    return std::nullopt;
  for (auto &[lookup, weights] : *second) {
    (*first)[lookup].resize(weights.size());
    for (auto [total, weight] : llvm::zip((*first)[lookup], weights))
      total += isa<AddOp>(op) ? weight : -weight;
  }
  return first;
}

/// How much element `place` of `from` counts in element `i` of `to`.
static float weigh(int64_t place, int64_t from, int64_t i, int64_t to,
                   bool alignsCorners) {
  auto ratio = [](int64_t x, int64_t y) {
    return y == 0 ? 0 : static_cast<double>(x) / static_cast<double>(y);
  };
  double position = alignsCorners ? ratio(i * (from - 1), to - 1)
                                  : ratio((2 * i + 1) * from, 2 * to) - 0.5;
  position = std::clamp(position, 0.0, static_cast<double>(from - 1));
  return static_cast<float>(
      std::max(1 - std::abs(position - static_cast<double>(place)), 0.0));
}

/// Whether the mixture weighs each pixel as a bilinear resize does.
static bool isBilinear(const Mixture &mixture, ArrayRef<int64_t> from,
                       ArrayRef<int64_t> to, bool alignsCorners) {
  // Front ends compute the places in f32.
  float tolerance =
      4 * FLT_EPSILON * static_cast<float>(std::max(from[0], from[1]));
  struct Places {
    int64_t at(int64_t row, int64_t column) const {
      return values[(shape[0] == 1 ? 0 : row) * shape[1] +
                    (shape[1] == 1 ? 0 : column)];
    }
    std::vector<int64_t> values;
    SmallVector<int64_t> shape;
  };
  SmallVector<std::array<Places, 2>> lookups;
  for (Operation *op : llvm::make_first_range(mixture))
    for (auto [places, indices] :
         llvm::zip(lookups.emplace_back(), cast<IndexOp>(op).getIndices())) {
      std::optional<std::vector<int64_t>> values = readIntegers(indices);
      if (!values)
        return false;
      places = {std::move(*values),
                llvm::to_vector(getShape(indices).take_back(2))};
      places.shape.insert(places.shape.begin(), 2 - places.shape.size(), 1);
    }
  return llvm::all_of(llvm::seq(to[0] * to[1]), [&](int64_t pixel) {
    int64_t row = pixel / to[1], column = pixel % to[1];
    llvm::SmallMapVector<std::pair<int64_t, int64_t>, float, 4> taps;
    for (auto [places, term] : llvm::zip(lookups, mixture))
      taps[{places[0].at(row, column), places[1].at(row, column)}] +=
          term.second[pixel];
    float total = 0;
    for (auto [place, weight] : taps) {
      float wanted = weigh(place.first, from[0], row, to[0], alignsCorners) *
                     weigh(place.second, from[1], column, to[1], alignsCorners);
      if (!(std::abs(weight - wanted) <= tolerance))
        return false;
      total += wanted;
    }
    return total >= 1 - 4 * tolerance;
  });
}

Value qopt::recomposeResize(NNBuilder &b, Operation *op) {
  Value result = op->getResult(0);
  ArrayRef<int64_t> to = getShape(result).take_back(2);
  if (!isa<AddOp>(op) || getShape(result).size() != 4 ||
      ShapedType::isDynamicShape(to))
    return nullptr;
  Sizes sizes = getSizes(result);
  std::optional<Mixture> mixture = matchMixture(result, sizes);
  if (!mixture)
    return nullptr;
  Value input = mixture->front().first->getOperand(0);
  ArrayRef<int64_t> from = getShape(input).take_back(2);
  if (ShapedType::isDynamicShape(from) ||
      !llvm::all_of(llvm::make_first_range(*mixture), [&](Operation *lookup) {
        return skipReshapes(lookup->getOperand(0)) == skipReshapes(input) &&
               lookup->getOperand(0).getType() == input.getType();
      }))
    return nullptr;
  for (bool alignsCorners : {false, true})
    if (isBilinear(*mixture, from, to, alignsCorners))
      return b.make<ResizeBilinearOp>(
          sizes, b.reshape(input, {sizes[0], sizes[1], from[0], from[1]}),
          alignsCorners, DenseF32ArrayAttr());
  return nullptr;
}

//===----------------------------------------------------------------------===//
// Transposed convolutions
//===----------------------------------------------------------------------===//

/// A convolution of stride 1 over an input with zeros between its elements.
Value qopt::recomposeTransposedConv(NNBuilder &b, Operation *op) {
  auto conv = dyn_cast<ConvOp>(op);
  auto spread = conv ? conv.getInput().getDefiningOp<UpdateSliceOp>() : nullptr;
  if (!spread || conv.getTransposed() || matchNumber(spread.getInput()) != 0 ||
      !matchConstant(conv.getWeight()))
    return nullptr;
  Value input = spread.getUpdate();
  Sizes from = getSizes(input), whole = getSizes(spread);
  SmallVector<Window> windows = conv.getWindows();
  SmallVector<int64_t> kernelAxes;
  for (auto [dim, size] : llvm::enumerate(from)) {
    int64_t offset = matchSize(spread.getOffsets()[dim]).getDim();
    int64_t stride = matchSize(spread.getStrides()[dim]).getDim();
    int64_t after =
        (whole[dim] - offset - (size - 1) * stride - 1).normalize().getDim();
    if (offset < 0 || stride < 1 || after < 0 ||
        (dim < 2 && whole[dim] != size))
      return nullptr;
    if (dim < 2)
      continue;
    Window &window = windows[dim - 2];
    window.padBegin = window.getExtent() - 1 - offset - window.padBegin;
    window.padEnd = window.getExtent() - 1 - after - window.padEnd;
    if (std::exchange(window.stride, stride) != 1 || window.padBegin < 0)
      return nullptr;
    kernelAxes.push_back(static_cast<int64_t>(dim));
  }

  // Within each group the channels swap, and the kernel runs backwards.
  Sizes sizes = getSizes(conv.getWeight());
  auto groups = static_cast<int64_t>(conv.getGroups());
  int64_t outputs = sizes[0].getDim() / groups;
  Value weight =
      b.make<ReverseOp>(sizes, conv.getWeight(), ArrayRef(kernelAxes));
  weight = b.reshape(weight, {groups, outputs, sizes[1],
                              countElements(ArrayRef(sizes).drop_front(2))});
  sizes[0] = std::exchange(sizes[1], outputs) * groups;
  weight = b.reshape(b.permute(weight, {0, 2, 1, 3}), sizes);
  WindowLists lists(windows);
  return b.make<ConvOp>(getSizes(conv), input, weight, conv.getBias(),
                        lists.strides, lists.dilations, lists.padBegin,
                        lists.padEnd, groups, /*transposed=*/true);
}

/// TOSA wants a stride to divide the input exactly, so front ends crop that.
Value qopt::dropUnreadCrop(NNBuilder &b, Operation *op) {
  if (!isa<ConvOp, MaxPoolOp>(op))
    return nullptr;
  Value input = op->getOperand(0);
  auto layout = input.getDefiningOp<PermuteOp>();
  auto crop = (layout ? layout.getInput() : input).getDefiningOp<SliceOp>();
  auto conv = dyn_cast<ConvOp>(op);
  if (!crop || (conv && conv.getTransposed()) ||
      !crop.getInput().getType().hasStaticShape() ||
      llvm::sum_of(crop.getOffsets()) != 0 ||
      llvm::product_of(crop.getStrides()) != 1)
    return nullptr;
  SmallVector<int64_t> whole(getShape(crop.getInput()));
  if (layout)
    applyPermutationToVector(whole, layout.getPermutation());
  ArrayRef<int64_t> cropped = getShape(input),
                    result = getShape(op->getResult(0));
  SmallVector<Window> windows =
      conv ? conv.getWindows() : cast<MaxPoolOp>(op).getWindows();
  if (ArrayRef(whole).take_front(2) != cropped.take_front(2) ||
      (!conv && cast<MaxPoolOp>(op).getCeilMode()))
    return nullptr;
  for (auto [dim, window] : llvm::enumerate(windows)) {
    int64_t count = result[2 + dim];
    int64_t end =
        (count - 1) * window.stride + window.getExtent() - window.padBegin;
    if (window.getOutputSize(whole[2 + dim]) != count ||
        (end > cropped[2 + dim] && cropped[2 + dim] != whole[2 + dim]))
      return nullptr;
  }
  input = layout ? b.permute(crop.getInput(), layout.getPermutation())
                 : crop.getInput();
  Operation *layer = b.clone(*op);
  layer->setOperand(0, input);
  return layer->getResult(0);
}
