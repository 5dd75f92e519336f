//===- Norms.cpp - Normalizations -----------------------------------------===//

#include "Converters.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

Tensor qopt::onnx::normalize(const Tensor &x, int64_t first, float epsilon,
                             bool centres) {
  GraphBuilder &b = x.getBuilder();
  x.checkFloat();
  Tensor rows = x.flatten(x.findAxis(first));
  Tensor result = centres ? b.make<LayerNormOp>(x.getType(), rows.sizes(), rows,
                                                ValueRange(), APFloat(epsilon))
                          : b.make<RmsNormOp>(x.getType(), rows.sizes(), rows,
                                              ValueRange(), APFloat(epsilon));
  return result.reshape(x.sizes());
}

static Tensor scaleAndShift(Tensor x, const Tensor &scale, const Tensor &bias) {
  x = x * scale;
  return bias ? x + bias : x;
}

/// Sets the outputs that training needs: the mean, and one over the deviation.
static void setStatistics(Node &n, Tensor x, int64_t axis, float epsilon,
                          bool centres, size_t place) {
  Axes axes = x.axesFrom(x.findAxis(axis));
  if (centres && (n.wants(1) || n.wants(place))) {
    n.set(1, x.mean(axes).as(DataType::Float));
    x = x - x.mean(axes);
  }
  if (n.wants(place))
    n.set(place,
          n.b.map<RsqrtOp>((x * x).mean(axes) + epsilon).as(DataType::Float));
}

template <bool centres>
static Tensor layerNorm(Node &n) {
  n.ignore({"stash_type"});
  Tensor x = n.input(0);
  int64_t axis = n.getInt("axis", -1);
  float epsilon = n.getFloat("epsilon", 1e-5F);
  setStatistics(n, x, axis, epsilon, centres, centres ? 2 : 1);
  return scaleAndShift(normalize(x, axis, epsilon, centres), n.input(1),
                       centres ? n.optional(2) : Tensor());
}

template <bool centres>
static Tensor skipLayerNorm(Node &n) {
  Tensor x = n.input(0), bias = n.optional(centres ? 4 : 3);
  x = (bias ? x + bias : x) + n.input(1);
  n.set(3, x);
  return scaleAndShift(normalize(x, -1, n.getFloat("epsilon", 1e-12F), centres),
                       n.input(2), centres ? n.optional(3) : Tensor());
}

template <bool isQuantized>
static Tensor embedLayerNorm(Node &n) {
  n.ignore({"mask_index_type"});
  // Five scales and five zero points follow the mask.
  auto read = [&](size_t index) {
    Tensor x = n.input(index);
    return isQuantized
               ? dequantize(x, n.input(index + 6), n.input(index + 11), 0)
               : x;
  };
  Tensor tokens = n.input(0), segments = n.optional(1), mask = n.optional(7);
  Tensor places = isQuantized ? Tensor() : n.optional(8);
  Tensor x = take(read(2), tokens) +
             take(read(3), places ? places : n.b.iota(tokens.size(1), 1, 2));
  if (segments)
    x = x + take(read(4), segments);
  n.set(1, mask ? equal(mask, 1).to(DataType::Int32).sum(1).squeeze(1)
                : n.b.zeros({tokens.size(0)}, DataType::Int32));
  n.set(2, x);
  return scaleAndShift(normalize(x, -1, n.getFloat("epsilon", 1e-12F), true),
                       read(5), read(6));
}

static Tensor batchNorm(Node &n) {
  n.ignore({"momentum"});
  Tensor given = n.input(0), x = given.rank() == 1 ? given.unsqueeze(1) : given;
  n.b.check(!n.getFlag("training_mode") && n.getFlag("spatial", true),
            "training mode is not supported");
  auto read = [&](size_t index) {
    n.input(index).checkFloat();
    return n.input(index).restate({x.size(1)});
  };
  x.checkFloat();
  return n.b
      .make<BatchNormOp>(x.getType(), x.sizes(), x, read(3), read(4), read(1),
                         read(2), APFloat(n.getFloat("epsilon", 1e-5F)))
      .reshape(given.sizes());
}

static Tensor instanceNorm(Node &n) {
  Tensor x = n.input(0);
  return scaleAndShift(normalize(x, 2, n.getFloat("epsilon", 1e-5F), true),
                       n.input(1).along(1, x.rank()),
                       n.input(2).along(1, x.rank()));
}

static Tensor groupNorm(Node &n) {
  n.ignore({"stash_type"});
  Tensor x = n.input(0), groups = x.unflatten(1, n.getCount("num_groups"));
  groups = normalize(groups, 2, n.getFloat("epsilon", 1e-5F), true);
  // Before opset 21 the parameters are for each group.
  Tensor y = n.getOpset() < 21 ? groups : groups.reshape(x.sizes());
  return scaleAndShift(y, n.input(1).along(1, y.rank()),
                       n.input(2).along(1, y.rank()))
      .reshape(x.sizes());
}

static Tensor lpNorm(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.getInt("axis", -1), order = n.getInt("p", 2);
  n.b.check(order == 1 || order == 2, "'p' must be 1 or 2");
  Tensor norm =
      order == 1 ? abs(x).sum(axis) : n.b.map<SqrtOp>((x * x).sum(axis));
  return where(equal(norm, 0), 0, x / norm);
}

static Tensor meanVarianceNorm(Node &n) {
  Tensor x = n.input(0);
  Axes axes = n.findFixed("axes").value_or(Axes{0, 2, 3});
  axes = axes.empty() ? x.axesFrom(0) : axes;
  Tensor centred = x - x.mean(axes);
  return centred / (n.b.map<SqrtOp>((centred * centred).mean(axes)) +
                    n.getFloat("epsilon", 1e-9F));
}

static Tensor localResponseNorm(Node &n) {
  Tensor x = n.input(0);
  int64_t size = n.getCount("size");
  Tensor means = (x * x)
                     .pad(1, (size - 1) / 2, size / 2, 0)
                     .unfold(1, size, 1)
                     .mean(-1)
                     .squeeze(-1);
  return x / power(means * n.getFloat("alpha", 1e-4F) + n.getFloat("bias", 1),
                   n.getFloat("beta", 0.75));
}

ArrayRef<Converter> qopt::onnx::getNormConverters() {
  static const Converter all[] = {
      {"BatchNormalization", batchNorm, "not in training mode"},
      {"GroupNormalization", groupNorm},
      {"InstanceNormalization", instanceNorm},
      {"LRN", localResponseNorm},
      {"LayerNormalization", layerNorm<true>},
      {"LpNormalization", lpNorm},
      {"MeanVarianceNormalization", meanVarianceNorm},
      {"RMSNormalization", layerNorm<false>},
      {"SimplifiedLayerNormalization", layerNorm<false>},
      {"com.microsoft.EmbedLayerNormalization", embedLayerNorm<false>},
      {"com.microsoft.QEmbedLayerNormalization", embedLayerNorm<true>},
      {"com.microsoft.SkipLayerNormalization", skipLayerNorm<true>,
       "no statistics"},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skipLayerNorm<false>,
       "no statistics"},
  };
  return all;
}
