//===- Resize.cpp - Resize and Upsample -----------------------------------===//

#include "Converters.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

namespace {
/// What happens along one axis.
struct Stretch {
  int64_t axis;
  Size from, to;
  /// These have rank 0. The ends of the region are null without one.
  Tensor scale, start = {}, end = {};
  /// Whether the scale is `to / from`.
  bool isRatio = false;
};

class Resizer {
public:
  explicit Resizer(Node &n);
  Tensor run();

private:
  void readScales(const Tensor &scales, ArrayRef<int64_t> axes);
  void readSizes(const Tensor &sizes, ArrayRef<int64_t> axes);
  /// Where each new element lies in the input.
  Tensor locate(const Stretch &stretch) const;
  Tensor pickNearest(const Tensor &x, const Stretch &stretch) const;
  Tensor weigh(const Tensor &distances) const;
  Tensor filter(const Tensor &x, const Stretch &stretch) const;
  /// Null unless `nn.resize_bilinear` does the same.
  Tensor tryBilinear() const;
  /// Null unless each pixel is just repeated.
  Tensor tryRepeat() const;

  Node &n;
  GraphBuilder &b;
  Tensor input;
  StringRef mode, coordinates, rounding;
  float cubic, outside;
  bool antialiases, excludesOutside;
  SmallVector<Stretch> stretches;
};
} // namespace

Resizer::Resizer(Node &n)
    : n(n), b(n.b), input(n.input(0)),
      mode(n.getChoice("mode", {"nearest", "linear", "cubic"})),
      coordinates(
          n.getChoice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric",
                       "pytorch_half_pixel", "align_corners", "asymmetric",
                       "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      rounding(
          n.getChoice("nearest_mode", {"round_prefer_floor",
                                       "round_prefer_ceil", "floor", "ceil"})),
      cubic(n.getFloat("cubic_coeff_a", -0.75)),
      outside(n.getFloat("extrapolation_value", 0)),
      antialiases(n.getFlag("antialias")),
      excludesOutside(n.getFlag("exclude_outside")) {}

void Resizer::readScales(const Tensor &scales, ArrayRef<int64_t> axes) {
  Tensor all = scales.restate({static_cast<int64_t>(axes.size())});
  for (auto [index, axis] : llvm::enumerate(axes)) {
    Tensor scale = b.simplify(all.pick(0, static_cast<int64_t>(index)));
    Size from = input.size(axis);
    Tensor to = b.map<FloorOp>(scale * from).to(DataType::Int64);
    Stretch stretch{axis, from, b.toSize(to, /*isDimension=*/true), scale};
    std::optional<float> number = matchNumber(scale.getValue());
    stretch.isRatio = number && *number == std::floor(*number);
    stretches.push_back(stretch);
  }
}

void Resizer::readSizes(const Tensor &given, ArrayRef<int64_t> axes) {
  Sizes sizes = b.toSizes(given, /*areDimensions=*/true);
  b.check(sizes.size() == axes.size(), "it needs a size for each axis");
  for (auto [axis, to] : llvm::zip(axes, sizes)) {
    Size from = input.size(axis);
    stretches.push_back({axis, from, to, b.size(to).toFloat() / from});
    stretches.back().isRatio = true;
  }
  StringRef policy = n.getChoice("keep_aspect_ratio_policy",
                                 {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || stretches.empty())
    return;
  Tensor scale = stretches.front().scale;
  for (const Stretch &stretch : stretches)
    scale = (policy == "not_larger" ? minimum : maximum)(scale, stretch.scale);
  for (Stretch &stretch : stretches) {
    Tensor to = (scale * stretch.from + 0.5).to(DataType::Int64);
    stretch = {stretch.axis, stretch.from, b.toSize(to, /*isDimension=*/true),
               scale};
  }
}

Tensor Resizer::locate(const Stretch &stretch) const {
  Tensor places = b.iota(stretch.to).toFloat(), scale = stretch.scale;
  Tensor from = b.size(stretch.from).toFloat(),
         to = b.size(stretch.to).toFloat();
  if (coordinates == "asymmetric")
    return places / scale;
  if (coordinates == "tf_half_pixel_for_nn")
    return (places + 0.5) / scale;
  if (coordinates == "align_corners")
    return places * (from - 1) / maximum(to - 1, 1);
  if (coordinates == "tf_crop_and_resize") {
    Tensor span = (stretch.end - stretch.start) * (from - 1);
    return stretch.start * (from - 1) +
           where(to > 1, places * span / maximum(to - 1, 1), span / 2);
  }
  Tensor centres = (places + 0.5) / scale - 0.5;
  if (coordinates == "half_pixel_symmetric")
    return centres + (from - to / scale) / 2;
  return coordinates == "half_pixel" ? centres : where(to > 1, centres, 0);
}

Tensor Resizer::pickNearest(const Tensor &x, const Stretch &stretch) const {
  Tensor places = locate(stretch);
  if (rounding.starts_with("round"))
    places = places + (rounding == "round_prefer_ceil" ? 0.5 : -0.5);
  places = rounding == "floor" || rounding == "round_prefer_ceil"
               ? b.map<FloorOp>(places)
               : b.map<CeilOp>(places);
  return x.index(clamp(places.to(DataType::Int64), 0, stretch.from - 1),
                 stretch.axis);
}

Tensor Resizer::weigh(const Tensor &d) const {
  if (mode == "linear")
    return maximum(b.number(1) - d, 0);
  Tensor near = (d * (cubic + 2) - (cubic + 3)) * d * d + 1;
  Tensor far = (((d - 5) * d + 8) * d - 4) * cubic;
  return where(d < 1, near, where(d < 2, far, 0));
}

Tensor Resizer::filter(const Tensor &x, const Stretch &stretch) const {
  // To shrink without aliasing, the kernel widens.
  Tensor narrowing = antialiases ? minimum(stretch.scale, 1) : b.number(1);
  Tensor reach = b.map<CeilOp>(b.number(mode == "linear" ? 1 : 2) / narrowing)
                     .to(DataType::Int64);
  Size half = b.toSize(reach, /*isDimension=*/true);
  Tensor centres = locate(stretch).unsqueeze(1);
  Tensor starts = b.map<FloorOp>(centres).to(DataType::Int64) - (half - 1);
  Tensor places = starts + b.iota(half * 2, 1, 2);
  Tensor weights = weigh(abs(places.toFloat() - centres) * narrowing);
  if (excludesOutside)
    weights = where((places >= 0) & (places < stretch.from), weights, 0);
  if (excludesOutside || antialiases)
    weights = weights / weights.sum(1);
  return b.make<ResampleOp>(x.getType(), x.sizesWith(stretch.axis, stretch.to),
                            x, starts.flatten(), weights, stretch.axis);
}

Tensor Resizer::tryBilinear() const {
  bool aligns = coordinates == "align_corners";
  if (mode != "linear" || antialiases || input.rank() != 4 || !input.isFloat())
    return {};
  Sizes sizes = input.sizes();
  for (const Stretch &stretch : stretches) {
    // PyTorch's form differs only for a single element.
    bool isHalfPixel = coordinates == "half_pixel" ||
                       (coordinates == "pytorch_half_pixel" &&
                        (stretch.to.getDim() > 1 ||
                         matchNumber(stretch.scale.getValue()) > 1));
    if (stretch.axis < 2 || !(aligns || (isHalfPixel && stretch.isRatio)))
      return {};
    sizes[stretch.axis] = stretch.to;
  }
  return b.make<ResizeBilinearOp>(input.getType(), sizes, input, aligns,
                                  DenseF32ArrayAttr());
}

/// XNNPACK has no lookups, but can join copies. With the channels last, those
/// stay in the layout and the precision of the convs around them.
Tensor Resizer::tryRepeat() const {
  constexpr int64_t maxCopies = 16;
  bool roundsDown =
      rounding == "floor"
          ? coordinates == "asymmetric" || coordinates == "tf_half_pixel_for_nn"
          : rounding != "ceil" && coordinates.contains("half_pixel") &&
                !coordinates.starts_with("tf");
  if (mode != "nearest" || !roundsDown || input.rank() != 4 || !input.isFloat())
    return {};
  Tensor y = input.moveAxis(1, 3);
  for (const Stretch &stretch : llvm::reverse(stretches)) {
    int64_t copies = floorDivide(stretch.to, stretch.from).getDim();
    if (stretch.axis < 2 || !stretch.isRatio || copies < 1 ||
        copies > maxCopies || stretch.from * copies != stretch.to)
      return {};
    Tensor rows = y.flatten(stretch.axis);
    y = concat(Tensors(copies, rows), -1)
            .reshape(y.sizesWith(stretch.axis - 1, stretch.to));
  }
  return y.moveAxis(3, 1);
}

Tensor Resizer::run() {
  Axes axes =
      llvm::map_to_vector(n.findFixed("axes").value_or(input.axesFrom(0)),
                          [&](int64_t axis) { return input.findAxis(axis); });
  bool isOld = n.getOp() == "Upsample" || n.getOpset() < 11;
  Tensor region = isOld ? Tensor() : n.optional(1);
  Tensor scales = n.optional(isOld ? 1 : 2), sizes = n.optional(3);
  if (const auto *given = n.find<SmallVector<float>>("scales"))
    scales = b.floats(*given);
  if (sizes && sizes.count() != 0)
    readSizes(sizes, axes);
  else if (b.check(static_cast<bool>(scales), "it needs scales or sizes"))
    readScales(scales, axes);
  n.ignore({"keep_aspect_ratio_policy"});
  if (isOld) {
    coordinates = "asymmetric";
    rounding = "floor";
  }

  bool crops = coordinates == "tf_crop_and_resize";
  if (crops && b.check(static_cast<bool>(region), "it needs a region"))
    for (auto [index, stretch] : llvm::enumerate(stretches)) {
      stretch.start =
          region.chunk(0, 0, 2).pick(0, static_cast<int64_t>(index));
      stretch.end = region.chunk(0, 1, 2).pick(0, static_cast<int64_t>(index));
    }
  llvm::erase_if(stretches, [&](const Stretch &stretch) {
    return !crops && stretch.isRatio && stretch.from == stretch.to;
  });
  if (b.hasFailed() || stretches.empty())
    return input;
  for (Tensor y : {tryBilinear(), tryRepeat()})
    if (y)
      return y;

  Tensor y = mode == "nearest" ? input : input.toFloat();
  for (const Stretch &stretch : llvm::reverse(stretches)) {
    if (isOld)
      rounding = matchNumber(stretch.scale.getValue()).value_or(1) < 1
                     ? "ceil"
                     : "floor";
    y = mode == "nearest" ? pickNearest(y, stretch) : filter(y, stretch);
  }
  for (const Stretch &stretch : crops ? stretches : SmallVector<Stretch>()) {
    Tensor places = locate(stretch).along(stretch.axis, y.rank());
    y = where((places < 0) | (places > stretch.from - 1), outside, y);
  }
  if (y.isFloat() == input.isFloat())
    return y;
  auto [min, max] = getLimits(input.getType());
  return clamp(b.map<RoundOp>(y), min, max).to(input.getType());
}

ArrayRef<Converter> qopt::onnx::getResizeConverters() {
  static const Converter all[] = {
      {"Resize", [](Node &n) { return Resizer(n).run(); }},
      {"Upsample", [](Node &n) { return Resizer(n).run(); }},
  };
  return all;
}
