//===- DefineValues.cpp - A plan's values, for XNNPACK --------------------===//

#include "Define.h"
#include "qopt/Support/Half.h"

#include <algorithm>

using namespace qopt_plan;
using namespace qopt_runtime;

/// XNNPACK computes garbage with any other.
static constexpr int32_t zeroPointOfFourBits = 8;

size_t qopt_runtime::getByteSize(const ValueT &value, const Shape &shape) {
  bool isWide =
      value.type == ValueType::Float || value.type == ValueType::BiasInt32;
  size_t bytes = getByteSize(shape, isWide                                ? 4
                                    : value.type == ValueType::FilterHalf ? 2
                                                                          : 1);
  if (value.type != ValueType::FilterInt4 || bytes == 0)
    return bytes;
  return (bytes / shape.at(0) + 1) / 2 * shape[0];
}

namespace {
/// The scales of a filter.
struct Scales {
  Scales(const Model &model, const ValueT &value)
      : areNarrow(value.scales_are_bf16) {
    size_t size = areNarrow ? sizeof(uint16_t) : sizeof(float);
    count = model.plan.constants.at(value.scales).bytes() / size;
    data = model.getConstant(value.scales, count * size);
  }

  float operator[](size_t index) const {
    if (!areNarrow)
      return static_cast<const float *>(data)[index];
    uint32_t bits = uint32_t(static_cast<const uint16_t *>(data)[index]) << 16;
    float scale = 0;
    std::memcpy(&scale, &bits, sizeof(scale));
    return scale;
  }

  bool areNarrow;
  size_t count;
  const void *data;
};
} // namespace

static void widen(const ValueT &value, const Scales &scales, size_t rows,
                  size_t count, const void *data, float *floats) {
  const auto *bytes = static_cast<const int8_t *>(data);
  size_t rowSize = count / rows, run = count / scales.count;
  auto getNibble = [&](size_t i) {
    size_t row = i / rowSize, column = i % rowSize;
    int8_t pair = bytes[row * ((rowSize + 1) / 2) + column / 2];
    return (pair >> column % 2 * 4 & 0xf) - zeroPointOfFourBits;
  };
  for (size_t i = 0; i < count; ++i)
    floats[i] = scales[i / run] *
                (value.type == ValueType::FilterInt4 ? getNibble(i) : bytes[i]);
}

/// Zeros, whose pages cost nothing until they are written.
float *ValueDefiner::allocateFloats(size_t count) {
  void *floats =
      temporaries
          .emplace_back(calloc(1, getPaddedSize(count * sizeof(float))), free)
          .get();
  if (!floats)
    throw std::bad_alloc();
  return static_cast<float *>(floats);
}

xnn_status ValueDefiner::defineFilter(const ValueT &value, const Shape &shape,
                                      const void *data, uint32_t id) {
  size_t rank = shape.size(), count = getByteSize(shape, 1);
  require(data && rank != 0 && count != 0, "the plan has an empty filter");
  auto defineFloats = [&](auto fill) {
    float *floats = allocateFloats(count);
    if (!isReplay)
      fill(floats);
    return xnn_define_tensor_value(subgraph, xnn_datatype_fp32, rank,
                                   shape.data(), floats, id, 0, &id);
  };
  auto defineByChannel = [&](xnn_datatype type, const float *scales) {
    return xnn_define_channelwise_quantized_tensor_value_v2(
        subgraph, type, type == xnn_datatype_qcint4 ? zeroPointOfFourBits : 0,
        scales, rank, /*channel_dim=*/0, shape.data(), data, id, 0, &id);
  };
  if (value.type == ValueType::FilterHalf)
    return defineFloats([&](float *floats) {
      const auto *halves = static_cast<const uint16_t *>(data);
      std::transform(halves, halves + count, floats, mlir::qopt::widenHalf);
    });
  if (value.type == ValueType::BiasInt32) {
    // XNNPACK demands scales, but derives a bias's from the input and filter.
    float *ones = allocateFloats(count);
    std::fill_n(ones, count, 1.0f);
    return defineByChannel(xnn_datatype_qcint32, ones);
  }

  Scales scales(model, value);
  require(scales.count != 0 && scales.count % shape[0] == 0 &&
              count % scales.count == 0,
          "the plan lacks a scale for each channel");
  if (value.widen)
    return defineFloats([&](float *floats) {
      widen(value, scales, shape[0], count, data, floats);
    });
  bool hasFourBits = value.type == ValueType::FilterInt4;
  if (scales.count == shape[0] && !scales.areNarrow)
    return defineByChannel(hasFourBits ? xnn_datatype_qcint4
                                       : xnn_datatype_qcint8,
                           static_cast<const float *>(scales.data));
  require(hasFourBits && rank == 2 && scales.areNarrow,
          "the plan has groups that XNNPACK lacks");
  return xnn_define_blockwise_quantized_tensor_value(
      subgraph, xnn_datatype_qbint4, zeroPointOfFourBits,
      static_cast<const uint16_t *>(scales.data), rank, /*channel_dim=*/0,
      count / scales.count, shape.data(), data, id, 0, &id);
}

xnn_status ValueDefiner::define(const ValueT &value, const Shape &shape,
                                uint32_t id, uint32_t flags) {
  const void *data =
      value.data < 0 ? nullptr
                     : model.getConstant(value.data, getByteSize(value, shape));
  switch (value.type) {
  case ValueType::Float:
    return xnn_define_tensor_value(subgraph, xnn_datatype_fp32, shape.size(),
                                   shape.data(), data, id, flags, &id);
  case ValueType::Int8:
    return xnn_define_quantized_tensor_value(
        subgraph, xnn_datatype_qint8, value.zero_point, value.scale,
        shape.size(), shape.data(), data, id, flags, &id);
  case ValueType::DynamicRows:
  case ValueType::DynamicImages:
    return xnn_define_dynamically_quantized_tensor_value(
        subgraph, xnn_datatype_qdint8, shape.size(),
        /*num_nonbatch_dims=*/value.type == ValueType::DynamicRows ? 1 : 3,
        shape.data(), id, flags, &id);
  case ValueType::BiasInt32:
  case ValueType::FilterHalf:
  case ValueType::FilterInt4:
  case ValueType::FilterInt8:
    return defineFilter(value, shape, data, id);
  }
  return xnn_status_invalid_parameter;
}
