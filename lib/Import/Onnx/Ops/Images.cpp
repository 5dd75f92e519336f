//===- Images.cpp - Sampling, and boxes -----------------------------------===//

#include "Converters.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

//===----------------------------------------------------------------------===//
// Grids
//===----------------------------------------------------------------------===//

namespace {
/// Places along one axis, and their weights.
struct Tap {
  Tensor places, weights;
};

struct GridSampler {
  explicit GridSampler(Node &n)
      : b(n.b), mode(n.getChoice("mode", {"linear", "bilinear", "nearest",
                                          "cubic", "bicubic"})),
        padding(n.getChoice("padding_mode", {"zeros", "border", "reflection"})),
        aligns(n.getFlag("align_corners")) {}

  Tensor reflect(const Tensor &places, const Tensor &size) const;
  SmallVector<Tap> findTaps(const Tensor &coordinates, Size size) const;

  GraphBuilder &b;
  StringRef mode, padding;
  bool aligns;
};
} // namespace

Tensor GridSampler::reflect(const Tensor &places, const Tensor &size) const {
  double first = aligns ? 0 : -0.5;
  Tensor span = aligns ? size - 1 : size;
  Tensor turned = remainder(places - first, maximum(span * 2, 1e-30));
  return span - abs(span - turned) + first;
}

SmallVector<Tap> GridSampler::findTaps(const Tensor &coordinates,
                                       Size count) const {
  Tensor size = b.size(count).toFloat();
  Tensor x = aligns ? (coordinates + 1) / 2 * (size - 1)
                    : ((coordinates + 1) * size - 1) / 2;
  SmallVector<Tap> taps;
  Tensor first = b.map<FloorOp>(x), t = x - first;
  if (mode == "nearest") {
    taps.push_back({b.map<RoundOp>(x), b.number(1)});
  } else if (mode.ends_with("linear")) {
    taps = {{first, b.number(1) - t}, {first + 1, t}};
  } else {
    constexpr double a = -0.75;
    for (int offset : {-1, 0, 1, 2}) {
      Tensor d = abs(t - offset);
      taps.push_back({first + offset, offset == 0 || offset == 1
                                          ? (d * (a + 2) - (a + 3)) * d * d + 1
                                          : (((d - 5) * d + 8) * d - 4) * a});
    }
  }
  for (auto &[places, weights] : taps) {
    if (padding == "zeros")
      weights = where((places >= 0) & (places < size), weights, 0);
    else if (padding == "reflection")
      places = b.map<RoundOp>(reflect(places, size));
    places = clamp(places, 0, size - 1).to(DataType::Int64);
  }
  return taps;
}

static Tensor gridSample(Node &n) {
  Tensor given = n.input(0), x = given.toFloat(), grid = n.input(1);
  GridSampler sampler(n);
  if (!x.checkRank(3, 5) || !grid.checkRank(x.rank(), x.rank()))
    return x;
  int64_t count = x.rank() - 2;
  grid = grid.restate(grid.sizesWith(-1, count))
             .restate(grid.sizesWith(0, x.size(0)));

  // Each corner has its place among the pixels of an image.
  SmallVector<Tap> corners{{n.b.size(0), n.b.number(1)}};
  for (int64_t axis : x.axesFrom(2)) {
    SmallVector<Tap> next;
    for (const Tap &tap :
         sampler.findTaps(grid.pick(-1, count + 1 - axis), x.size(axis)))
      for (const Tap &corner : corners)
        next.push_back({corner.places * x.size(axis) + tap.places,
                        corner.weights * tap.weights});
    corners = next;
  }
  Tensor pixels = x.flatten(2).moveAxis(1, 2), total;
  for (const Tap &corner : corners) {
    Tensor term =
        pixels.index({n.b.iota(x.size(0), 0, count + 1), corner.places}) *
        corner.weights.unsqueeze(-1);
    total = total ? total + term : term;
  }
  return total.moveAxis(-1, 1).to(given.getType());
}

static Tensor affineGrid(Node &n) {
  Tensor theta = n.input(0);
  Sizes sizes = n.b.toSizes(n.input(1), /*areDimensions=*/true);
  bool aligns = n.getFlag("align_corners");
  if (!n.b.check(sizes.size() == 4 || sizes.size() == 5,
                 "it needs 4 or 5 sizes"))
    return theta;
  auto count = static_cast<int64_t>(sizes.size()) - 2;
  theta = theta.restate({theta.size(0), count, count + 1});
  auto column = [&](int64_t index) {
    Sizes shape(count + 2, 1);
    shape.front() = theta.size(0);
    shape.back() = count;
    return theta.pick(2, index).reshape(shape);
  };
  Tensor grid = column(count);
  for (int64_t dim : llvm::seq(count)) {
    Tensor size = n.b.size(sizes[dim + 2]).toFloat();
    Tensor steps = n.b.iota(sizes[dim + 2], dim + 1, count + 2).toFloat() * 2;
    Tensor places = aligns ? steps / maximum(size - 1, 1) : (steps + 1) / size;
    grid = grid + (places - 1) * column(count - 1 - dim);
  }
  return grid;
}

//===----------------------------------------------------------------------===//
// Boxes
//===----------------------------------------------------------------------===//

static Tensor roiAlign(Node &n) {
  Tensor x = n.input(0), images = n.input(2);
  n.getChoice("mode", {"avg"});
  StringRef coordinates =
      n.getOpset() < 16 ? "output_half_pixel"
                        : n.getChoice("coordinate_transformation_mode",
                                      {"half_pixel", "output_half_pixel"});
  n.b.assertThat((images >= 0) & (images < x.size(0)),
                 "a region names an image that there is not");
  Tensor boxes = concat({images.toFloat().unsqueeze(1), n.input(1)}, 1);
  Sizes sizes{boxes.size(0), x.size(1), n.getCount("output_height", 1),
              n.getCount("output_width", 1)};
  return n.b.make<RoiAlignOp>(
      x.getType(), sizes, x, boxes, APFloat(n.getFloat("spatial_scale", 1)),
      n.getInt("sampling_ratio", 0), coordinates == "half_pixel");
}

static Tensor nonMaxSuppression(Node &n) {
  Tensor boxes = n.input(0), scores = n.input(1), limit = n.optional(2);
  Tensor overlap = n.optional(3), floor = n.optional(4);
  SmallVector<float> threshold =
      overlap ? n.b.fixFloats(overlap, "its IoU threshold") : SmallVector{0.0F};
  if (!scores.checkRank(3, 3) ||
      !n.b.check(threshold.size() == 1, "it needs one IoU threshold"))
    return scores;
  Size classes = scores.size(1), count = scores.size(2);
  boxes = boxes.restate({scores.size(0), count, 4});
  Tensor first = boxes.chunk(2, 0, 2), second = boxes.chunk(2, 1, 2);
  boxes = n.getFlag("center_point_box")
              ? concat({first - second / 2, first + second / 2}, 2)
              : concat({minimum(first, second), maximum(first, second)}, 2);

  // For each image and class: the boxes that stay, the best first, or -1.
  Tensor rows = scores.flatten(0, 2);
  auto select = [&](const Tensor &turn, ArrayRef<Tensor>) {
    Tensor own = rows.index(turn);
    Size candidates =
        floor ? n.b.toSize((own > floor.reshape({})).to(DataType::Int64).sum(0),
                           /*isDimension=*/true)
              : count;
    Tensor order = own.argsort(0, candidates, /*descending=*/true);
    Tensor stays = n.b.make<NmsOp>(DataType::Bool, {candidates},
                                   boxes.index({turn / classes, order}),
                                   APFloat(threshold[0]));
    Tensor ranks = n.b.make<CumsumOp>(DataType::Int64, {candidates},
                                      stays.to(DataType::Int64), 0);
    stays = stays & (ranks <= (limit ? limit.reshape({}) : n.b.size(0)));
    return GraphBuilder::Step{
        {}, {where(stays, order, -1).pad(0, 0, count - candidates, -1)}};
  };
  Tensor chosen = n.b.repeat(n.b.size(rows.size(0)), {}, {}, select).back();
  Tensor places = n.b.findTrue(chosen >= 0), row = places / count;
  return stack(
      {row / classes, remainder(row, classes), chosen.flatten().index(places)},
      1);
}

ArrayRef<Converter> qopt::onnx::getImageConverters() {
  static const Converter all[] = {
      {"AffineGrid", affineGrid},
      {"GridSample", gridSample, "1 to 3 spatial axes"},
      {"NonMaxSuppression", nonMaxSuppression},
      {"RoiAlign", roiAlign, "only the mode `avg`"},
  };
  return all;
}
