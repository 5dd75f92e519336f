//===- Windows.cpp - Convolutions and pools -------------------------------===//

#include "Converters.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

namespace {
/// How a node slides over the spatial axes of its input.
struct Sliding {
  Sliding(Node &n, const Tensor &x, ArrayRef<int64_t> kernel);

  /// Works out `auto_pad`, and checks that the windows fit.
  void padInput(const Tensor &x);
  bool hasStaticPads() const {
    return ShapedType::isStaticShape(getDims(before)) &&
           ShapedType::isStaticShape(getDims(after));
  }
  /// With the pads, which must then be static, or without.
  SmallVector<Window> getWindows(bool isPadded) const;
  Size countWindows(const Tensor &x, size_t dim) const;
  Tensor pad(const Tensor &x, const Sizes &end, const Operand &fill) const;

  SmallVector<Window> windows;
  Sizes before, after;
  StringRef autoPad;
};
} // namespace

static int64_t toAxis(size_t dim) { return static_cast<int64_t>(dim) + 2; }

Sliding::Sliding(Node &n, const Tensor &x, ArrayRef<int64_t> kernel)
    : autoPad(n.getChoice(
          "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""})) {
  size_t count = kernel.size();
  Axes pads = n.getInts("pads", 2 * count, 0, 0);
  if (autoPad == "VALID")
    llvm::fill(pads, 0);
  before = getSizes(ArrayRef(pads).take_front(count));
  after = getSizes(ArrayRef(pads).take_back(count));
  Axes zeros(count);
  windows = zipWindows(kernel, n.getInts("strides", count, 1, 1),
                       n.getInts("dilations", count, 1, 1), zeros, zeros);
  x.checkRank(3, 5);
  x.checkRank(toAxis(count), toAxis(count));
  for (const Window &window : windows)
    n.b.check(window.size >= 1 && window.size < INT32_MAX &&
                  window.getExtent() < INT32_MAX,
              "its kernel is empty or too large");
}

void Sliding::padInput(const Tensor &x) {
  GraphBuilder &b = x.getBuilder();
  for (auto [dim, window] : llvm::enumerate(windows)) {
    if (b.hasFailed())
      return;
    Size size = x.size(toAxis(dim));
    if (autoPad.starts_with("SAME")) {
      // What the last window lacks, in a form whose range is known.
      Size rest = (size + (window.stride - 1))
                      .apply(AffineExprKind::Mod, window.stride);
      Size total = (Size(window.getExtent() - 1) - rest).normalize();
      if (window.getExtent() < window.stride)
        total = b.solver.maximum(total, 0);
      Size half = floorDivide(total, 2), other = (total - half).normalize();
      before[dim] = autoPad == "SAME_UPPER" ? half : other;
      after[dim] = autoPad == "SAME_UPPER" ? other : half;
      b.solver.requireAtMost(1, size);
    }
  }
}

SmallVector<Window> Sliding::getWindows(bool isPadded) const {
  SmallVector<Window> result = windows;
  if (isPadded)
    for (auto [window, low, high] : llvm::zip(result, before, after)) {
      window.padBegin = low.getDim();
      window.padEnd = high.getDim();
    }
  return result;
}

Size Sliding::countWindows(const Tensor &x, size_t dim) const {
  Size slack =
      x.size(toAxis(dim)) + before[dim] + after[dim] - windows[dim].getExtent();
  x.getBuilder().check(x.getBuilder().solver.requireAtMost(0, slack),
                       "its kernel does not fit the shape {0}",
                       describe(x.sizes()));
  return floorDivide(slack, windows[dim].stride) + 1;
}

Tensor Sliding::pad(const Tensor &x, const Sizes &end,
                    const Operand &fill) const {
  Sizes low{0, 0}, high{0, 0};
  llvm::append_range(low, before);
  llvm::append_range(high, end);
  return x.pad(low, high, fill);
}

//===----------------------------------------------------------------------===//
// Convolutions
//===----------------------------------------------------------------------===//

static Axes readKernel(Node &n, const Tensor &weight) {
  n.ignore({"kernel_shape"});
  weight.checkFloat();
  return llvm::map_to_vector(weight.axesFrom(2), [&](int64_t axis) {
    return n.b.solver.fix(weight.size(axis), "the size of its kernel");
  });
}

static Tensor buildConv(Tensor x, const Tensor &weight, const Tensor &bias,
                        const Sizes &sizes, ArrayRef<Window> windows,
                        int64_t groups, bool transposed) {
  GraphBuilder &b = x.getBuilder();
  Size channels = transposed ? weight.size(0) : weight.size(1) * groups;
  b.check(b.solver.requireEqual(x.size(1), channels),
          "its weight is for {0} channels, but its input has {1}",
          describe({channels}), describe({x.size(1)}));
  x.checkFloat();
  WindowLists lists(windows);
  Tensor y =
      b.make<ConvOp>(x.getType(), sizes, x.restate(x.sizesWith(1, channels)),
                     weight, Value(), lists.strides, lists.dilations,
                     lists.padBegin, lists.padEnd, groups, transposed);
  return bias ? y + bias.restate({y.size(1)}).along(1, y.rank()) : y;
}

Tensor qopt::onnx::convolve(Node &n, const Tensor &x, const Tensor &weight,
                            const Tensor &bias) {
  Sliding sliding(n, x, readKernel(n, weight));
  sliding.padInput(x);
  if (n.b.hasFailed())
    return x;
  Sizes sizes{x.size(0), weight.size(0)};
  for (size_t dim : llvm::seq(sliding.windows.size()))
    sizes.push_back(sliding.countWindows(x, dim));
  bool isPadded = sliding.hasStaticPads();
  return buildConv(isPadded ? x : sliding.pad(x, sliding.after, 0), weight,
                   bias, sizes, sliding.getWindows(isPadded),
                   n.getCount("group", 1),
                   /*transposed=*/false);
}

static Tensor conv(Node &n) {
  return convolve(n, n.input(0), n.input(1), n.optional(2));
}

static Tensor fusedConv(Node &n) {
  Tensor y = conv(n), other = n.optional(3);
  y = other ? y + other : y;
  const auto *name = n.find<std::string>("activation");
  const auto *given = n.find<SmallVector<float>>("activation_params");
  auto parameter = [&](size_t i) {
    return given && i < given->size() ? std::optional((*given)[i])
                                      : std::nullopt;
  };
  return name ? activate(y, *name, parameter(0), parameter(1)) : y;
}

static Tensor convTranspose(Node &n) {
  Tensor x = n.input(0), weight = n.input(1);
  Sliding sliding(n, x, readKernel(n, weight));
  size_t count = sliding.windows.size();
  int64_t groups = n.getCount("group", 1);
  Axes extra = n.getInts("output_padding", count, 0, 0);
  Axes wanted = n.findFixed("output_shape").value_or(Axes());
  if (!n.b.check(wanted.empty() || wanted.size() >= count,
                 "'output_shape' is too short"))
    return x;
  Sizes sizes{x.size(0), weight.size(1) * groups};
  for (auto [dim, window] : llvm::enumerate(sliding.windows)) {
    Size size = x.size(toAxis(dim));
    Size whole = (size - 1) * window.stride + window.getExtent() + extra[dim];
    Size &before = sliding.before[dim], &after = sliding.after[dim];
    if (!wanted.empty() || sliding.autoPad.starts_with("SAME")) {
      Size own = wanted.empty() ? size * window.stride
                                : wanted[wanted.size() - count + dim];
      int64_t total = n.b.solver.fix((whole - own).normalize(), "its padding");
      int64_t cut = std::max<int64_t>(total, 0);
      before = sliding.autoPad == "SAME_UPPER" ? cut / 2 : cut - cut / 2;
      after = wanted.empty() ? Size(cut) - before : Size(total) - before;
    }
    sizes.push_back(whole - before - after);
    n.b.check(n.b.solver.requireAtMost(1, size) &&
                  n.b.solver.requireAtMost(1, sizes.back()),
              "its result would be empty");
    after = after - extra[dim];
  }
  return buildConv(x, weight, n.optional(2), sizes, sliding.getWindows(true),
                   groups, /*transposed=*/true);
}

static Tensor causalConv(Node &n) {
  Tensor x = n.input(0), weight = n.input(1), past = n.optional(3);
  Axes kernel = readKernel(n, weight);
  if (!weight.checkRank(3, 3) || !x.checkRank(3, 3))
    return x;
  Window window{kernel[0], 1, n.getCount("dilation", 1)};
  Size history = Size(window.dilation) * (window.size - 1);
  Tensor whole = past ? concat({past.restate(x.sizesWith(2, history)), x}, 2)
                      : x.pad(2, history, 0, 0);
  n.set(1, whole.slice(2, x.size(2), history));
  Tensor y = buildConv(whole, weight, n.optional(2), x.sizes(), window,
                       n.b.solver.fix(weight.size(0), "its channels"),
                       /*transposed=*/false);
  return n.getChoice("activation", {"none", "silu", "swish"}) == "none"
             ? y
             : n.b.map<SiluOp>(y);
}

//===----------------------------------------------------------------------===//
// Pools
//===----------------------------------------------------------------------===//

namespace {
struct Pooling : Sliding {
  Pooling(Node &n, const Tensor &x);

  /// Null unless an nn pool can do the padding itself.
  Tensor tryPadded(const Tensor &x, NNBuilder::Pool kind) const;
  /// The elements of each window, along a new last axis.
  Tensor unfold(const Tensor &padded) const;
  /// `padded` has `before` and `end` around it.
  Tensor apply(const Tensor &padded, NNBuilder::Pool kind) const;
  Tensor crop(Tensor y) const;

  /// `after`, and what `ceil_mode` adds.
  Sizes end;
  Sizes counts;
};
} // namespace

Pooling::Pooling(Node &n, const Tensor &x)
    : Sliding(n, x, n.findFixed("kernel_shape").value_or(Axes())) {
  padInput(x);
  end = after;
  bool roundsUp = n.getFlag("ceil_mode") && !autoPad.starts_with("SAME");
  for (auto [dim, window] : llvm::enumerate(windows)) {
    if (n.b.hasFailed())
      return;
    if (!roundsUp) {
      counts.push_back(countWindows(x, dim));
      continue;
    }
    // A last, partial window counts, unless it starts in the padding.
    Size covered = x.size(toAxis(dim)) + before[dim];
    Size count =
        ceilDivide(covered + after[dim] - window.getExtent(), window.stride) +
        1;
    if (after[dim].getDim() + window.stride > window.getExtent())
      count = n.b.solver.minimum(count, ceilDivide(covered, window.stride));
    n.b.check(n.b.solver.requireAtMost(1, count),
              "its kernel does not fit the shape {0}", describe(x.sizes()));
    counts.push_back(count);
    Size needed = (count - 1) * window.stride + window.getExtent() - covered;
    end[dim] = needed.isStatic()
                   ? std::max(needed.getDim(), after[dim].getDim())
                   : after[dim] + (window.stride - 1);
  }
}

Tensor Pooling::crop(Tensor y) const {
  for (auto [dim, count] : llvm::enumerate(counts))
    y = y.slice(toAxis(dim), 0, count);
  return y;
}

Tensor Pooling::tryPadded(const Tensor &x, NNBuilder::Pool kind) const {
  GraphBuilder &b = x.getBuilder();
  if (!hasStaticPads() || b.hasFailed() || x.count() == 0 ||
      (kind == NNBuilder::Pool::AverageWithPadding && end != after))
    return {};
  SmallVector<Window> own = getWindows(/*isPadded=*/true);
  for (auto [window, high] : llvm::zip(own, end))
    window.padEnd = high.getDim();
  if (Value result = b.nn.pool(x.getValue(), own, kind))
    return crop({b, result, x.getType()});

  // nn pads both ends alike, so more padding in front adds windows to drop.
  Axes surplus;
  for (Window &window : own) {
    surplus.push_back(llvm::divideCeilSigned(
        std::max<int64_t>(window.padEnd - window.padBegin, 0), window.stride));
    window.padEnd = window.padBegin += surplus.back() * window.stride;
  }
  Value result = end == after ? b.nn.pool(x.getValue(), own, kind) : nullptr;
  if (!result)
    return {};
  Sizes offsets{0, 0}, sizes{x.size(0), x.size(1)};
  llvm::append_range(offsets, surplus);
  llvm::append_range(sizes, counts);
  return {b, b.nn.slice(result, offsets, sizes), x.getType()};
}

Tensor Pooling::unfold(const Tensor &padded) const {
  Tensor y = padded;
  for (auto [dim, window] : llvm::enumerate(windows))
    y = y.unfold(toAxis(dim), window.size, window.stride, window.dilation);
  return crop(y).flatten(padded.rank());
}

Tensor Pooling::apply(const Tensor &padded, NNBuilder::Pool kind) const {
  GraphBuilder &b = padded.getBuilder();
  if (Value result = b.hasFailed() || padded.count() == 0
                         ? nullptr
                         : b.nn.pool(padded.getValue(), windows, kind))
    return crop({b, result, padded.getType()});
  Tensor all = unfold(padded);
  return (kind == NNBuilder::Pool::Max ? all.greatest(-1) : all.mean(-1))
      .squeeze(-1);
}

static Tensor maxPool(Node &n) {
  Tensor given = n.input(0), x = given.toFloat();
  Pooling pooling(n, x);
  bool isColumnMajor = n.getFlag("storage_order");
  Tensor y = pooling.tryPadded(x, NNBuilder::Pool::Max);
  Tensor padded = pooling.pad(x, pooling.end, -INFINITY);
  y = y ? y : pooling.apply(padded, NNBuilder::Pool::Max);
  if (n.wants(1) && !n.b.hasFailed()) {
    Axes order = x.axesFrom(0);
    if (isColumnMajor)
      std::reverse(order.begin() + 2, order.end());
    Tensor places =
        n.b.iota(x.count()).reshape(x.permute(order).sizes()).permute(order);
    Tensor all = pooling.unfold(padded);
    Tensor best = n.b.make<ArgmaxOp>(DataType::Int64, all.sizesWith(-1, 1), all,
                                     all.findAxis(-1));
    n.set(1, pooling.unfold(pooling.pad(places, pooling.end, -1))
                 .gather(-1, best)
                 .squeeze(-1));
  }
  return y.to(given.getType());
}

Tensor qopt::onnx::averageWindows(Node &n, const Tensor &x) {
  using Pool = NNBuilder::Pool;
  x.checkFloat();
  Pooling pooling(n, x);
  bool countsPads = n.getFlag("count_include_pad");
  if (Tensor y = pooling.tryPadded(x, countsPads ? Pool::AverageWithPadding
                                                 : Pool::Average))
    return y;
  if (n.b.hasFailed())
    return x;
  Tensor y = pooling.apply(pooling.pad(x, pooling.end, 0), Pool::Average);
  if (countsPads && pooling.end == pooling.after)
    return y;
  n.b.check(!countsPads || llvm::all_of(pooling.windows,
                                        [](const Window &window) {
                                          return window.dilation == 1;
                                        }),
            "with dilations, 'ceil_mode' and 'count_include_pad' together are "
            "ambiguous: ONNX and ONNX Runtime give different results");

  // The share of each window that counts, which is a product over the axes.
  for (auto [dim, window] : llvm::enumerate(pooling.windows)) {
    Tensor places = n.b.iota(pooling.counts[dim], 0, 2) * window.stride +
                    n.b.iota(window.size, 1, 2) * window.dilation;
    Size first = pooling.before[dim], last = first + x.size(toAxis(dim));
    Tensor counts = countsPads ? places < last + pooling.after[dim]
                               : (places >= first) & (places < last);
    y = y / counts.toFloat().mean(1).along(toAxis(dim), x.rank());
  }
  return y;
}

Tensor qopt::onnx::averagePlanes(const Tensor &x) {
  x.checkFloat();
  return x.rank() < 3 || x.rank() > 5
             ? x.mean(x.axesFrom(2))
             : x.getBuilder().make<AdaptiveAvgPoolOp>(
                   x.getType(), reduceSizes(x.sizes(), x.axesFrom(2), true), x);
}

static Tensor lpPool(Node &n) {
  Tensor x = n.input(0);
  auto order = static_cast<double>(n.getCount("p", 2));
  Pooling pooling(n, x);
  if (n.b.hasFailed())
    return x;
  Tensor all =
      pooling.unfold(pooling.pad(power(abs(x), order), pooling.end, 0));
  return power(all.sum(-1).squeeze(-1), 1 / order);
}

static Tensor globalLpPool(Node &n) {
  Tensor x = n.input(0);
  auto order = static_cast<double>(n.getCount("p", 2));
  return power(power(abs(x), order).sum(x.axesFrom(2)), 1 / order);
}

static Tensor maxUnpool(Node &n) {
  Tensor x = n.input(0), places = n.input(1).flatten();
  Sliding sliding(n, x, n.findFixed("kernel_shape").value_or(Axes()));
  if (n.b.hasFailed())
    return x;
  Sizes sizes{x.size(0), x.size(1)};
  for (auto [dim, window] : llvm::enumerate(sliding.windows))
    sizes.push_back((x.size(toAxis(dim)) - 1) * window.stride + window.size -
                    sliding.before[dim] - sliding.after[dim]);
  if (Tensor given = n.optional(2))
    sizes = n.b.toSizes(given, /*areDimensions=*/true);
  n.b.checkIndices(places, countElements(sizes));
  return n.b.zeros({countElements(sizes)}, x.getType())
      .put(places, x.flatten())
      .reshape(sizes);
}

ArrayRef<Converter> qopt::onnx::getWindowConverters() {
  constexpr StringLiteral upTo3D = "1 to 3 spatial axes";
  static const Converter all[] = {
      {"AveragePool", [](Node &n) { return averageWindows(n, n.input(0)); },
       upTo3D},
      {"CausalConvWithState", causalConv},
      {"Conv", conv, upTo3D},
      {"ConvTranspose", convTranspose, upTo3D},
      {"GlobalAveragePool", [](Node &n) { return averagePlanes(n.input(0)); }},
      {"GlobalLpPool", globalLpPool},
      {"GlobalMaxPool",
       [](Node &n) { return n.input(0).greatest(n.input(0).axesFrom(2)); }},
      {"LpPool", lpPool, upTo3D},
      {"MaxPool", maxPool, upTo3D, /*movesData=*/true},
      {"MaxUnpool", maxUnpool, upTo3D},
      {"com.microsoft.FusedConv", fusedConv, upTo3D},
  };
  return all;
}
