//===- Signals.cpp - Fourier transforms, and their windows ----------------===//

#include "Converters.h"

#include "qopt/Support/Constants.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;
using llvm::numbers::pi;

/// A transform is a product with a matrix, which then takes up to 256 MiB.
static constexpr int64_t maxLength = 4096;

/// Multiplies by a matrix that is never quantized.
static Tensor multiplyExactly(const Tensor &rows, int64_t width,
                              function_ref<double(int64_t, int64_t)> element) {
  GraphBuilder &b = rows.getBuilder();
  int64_t depth = rows.size(1).getDim();
  if (b.hasFailed())
    return rows;
  auto type = RankedTensorType::get({depth, width}, b.nn.getF32Type());
  ElementsAttr basis = generateElements<float>(type, [&](float *to) {
    for (int64_t row : llvm::seq(depth))
      for (int64_t column : llvm::seq(width))
        *to++ = static_cast<float>(element(row, column));
  });
  return matmul(rows, b.constant(basis, DataType::Float), /*isExact=*/true);
}

/// The last axis of `x` has a real part and maybe an imaginary one, and the one
/// before it is transformed.
static Tensor transform(const Tensor &x, int64_t length, bool isInverse,
                        bool isOneSided) {
  GraphBuilder &b = x.getBuilder();
  int64_t parts = b.solver.fix(x.size(-1), "the number of parts of a number");
  if (!x.checkFloat() || !x.checkRank(2, INT64_MAX) ||
      !b.check(parts == 1 || parts == 2,
               "its last axis must have 1 or 2 parts") ||
      !b.check(length >= 1 && length <= maxLength,
               "its length must be from 1 to {0}", maxLength))
    return x;
  // The inverse of one side reads half of the frequencies, and gives reals.
  bool givesReals = isInverse && isOneSided;
  int64_t from = givesReals ? length / 2 + 1 : length;
  int64_t to = isOneSided && !isInverse ? length / 2 + 1 : length;
  int64_t newParts = givesReals ? 1 : 2;
  auto element = [&](int64_t row, int64_t column) {
    int64_t i = row / parts, j = column / newParts;
    // Quarter turns are exact, so that a part that should be 0 is.
    int64_t quarters = (isInverse ? 4 : -4) * (i * j % length) +
                       (row % parts - column % newParts) * length;
    double value = std::cos(pi / 2 * static_cast<double>(quarters) /
                            static_cast<double>(length));
    if (givesReals && i != 0 && 2 * i != length)
      value *= 2;
    return std::abs(value) < 1e-12 ? 0
           : isInverse             ? value / static_cast<double>(length)
                                   : value;
  };
  Tensor fitted = x.pad(-2, 0, Size(from) - x.size(-2), 0);
  Sizes sizes = x.sizesWith(-2, to);
  sizes.back() = newParts;
  return multiplyExactly(
             fitted.reshape({x.count(0, x.rank() - 2), from * parts}),
             to * newParts, element)
      .reshape(sizes);
}

static int64_t fixNumber(const Tensor &x, StringRef what) {
  GraphBuilder &b = x.getBuilder();
  Axes numbers = b.fixIntegers(x, what);
  return b.check(numbers.size() == 1, "{0} must be one number", what)
             ? std::clamp<int64_t>(numbers[0], -INT32_MAX, INT32_MAX)
             : 1;
}

static Tensor dft(Node &n) {
  Tensor x = n.input(0), length = n.optional(1), given = n.optional(2);
  int64_t axis =
      x.findAxis(given ? fixNumber(given, "its axis")
                       : n.getInt("axis", n.getOpset() < 20 ? 1 : -2));
  bool isInverse = n.getFlag("inverse"), isOneSided = n.getFlag("onesided");
  Size own = isInverse && isOneSided ? (x.size(axis) - 1) * 2 : x.size(axis);
  return transform(x.moveAxis(axis, -2),
                   length ? fixNumber(length, "its length")
                          : n.b.solver.fix(own, "its length"),
                   isInverse, isOneSided)
      .moveAxis(-2, axis);
}

static Tensor stft(Node &n) {
  Tensor x = n.input(0), window = n.optional(2), given = n.optional(3);
  x = x.rank() == 2 ? x.unsqueeze(2) : x;
  int64_t length = given ? fixNumber(given, "its frame length")
                         : n.b.solver.fix(window ? window.count() : x.size(1),
                                          "its frame length");
  Tensor frames =
      x.unfold(1, length, fixNumber(n.input(1), "its step")).transpose();
  return transform(window ? frames * window.unsqueeze(1) : frames, length,
                   /*isInverse=*/false, n.getFlag("onesided", true));
}

/// A sum of cosines with these weights.
static Tensor makeWindow(Node &n, ArrayRef<double> weights) {
  Size size = n.b.toSize(n.input(0), /*isDimension=*/true);
  Size period = n.getFlag("periodic", true) ? size : size - 1;
  Tensor angles = n.b.iota(size).toFloat() * (2 * pi) / period;
  Tensor total = n.b.number(weights.front());
  for (auto [index, weight] : llvm::enumerate(weights.drop_front()))
    total = total + n.b.map<CosOp>(angles * (index + 1)) * weight;
  return total.to(n.getType("output_datatype", DataType::Float));
}

static Tensor hammingWindow(Node &n) {
  bool isOld = n.getOpset() < 29;
  return makeWindow(n, {n.getFloat("alpha", isOld ? 25.0F / 46 : 0.54F),
                        -n.getFloat("beta", isOld ? 21.0F / 46 : 0.46F)});
}

ArrayRef<Converter> qopt::onnx::getSignalConverters() {
  constexpr StringLiteral fixedLength = "a fixed length, up to 4096";
  static const Converter all[] = {
      {"BlackmanWindow",
       [](Node &n) { return makeWindow(n, {0.42, -0.5, 0.08}); }},
      {"DFT", dft, fixedLength},
      {"HammingWindow", hammingWindow},
      {"HannWindow", [](Node &n) { return makeWindow(n, {0.5, -0.5}); }},
      {"STFT", stft, fixedLength},
  };
  return all;
}
