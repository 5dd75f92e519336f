//===- DefineValues.cpp - A plan's values, for XNNPACK --------------------===//

#include "Define.h"
#include "Quirks.h"
#include "Runtime/Core/FilterScales.h"

#include <algorithm>
#include <fp16.h>

using namespace qopt_plan;
using namespace qopt_runtime;

/// XNNPACK computes garbage with any other.
static constexpr int32_t zeroPointOfFourBits = 8;

static void widen(const ValueT &value, const FilterScales &scales, size_t rows,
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
void *ValueDefiner::allocate(size_t bytes) {
  void *zeros =
      temporaries.emplace_back(calloc(1, getPaddedSize(bytes)), free).get();
  if (!zeros)
    throw std::bad_alloc();
  return zeros;
}

xnn_status ValueDefiner::defineFilter(const ValueT &value, const Shape &shape,
                                      uint32_t id, const std::string &key,
                                      bool repacks) {
  require(!shape.empty(), "the plan has an empty filter");
  size_t bytes = getByteSize(value, shape), count = getByteSize(shape, 1);
  const void *data = model.getConstant(value.data, bytes);
  // Once it is packed, only its address matters.
  bool isRead = !model.packedWeights.find(key);
  if (value.type == ValueType::FilterHalf ||
      (value.widen && value.type != ValueType::Float)) {
    auto *floats = static_cast<float *>(allocate(count * sizeof(float)));
    const auto *halves = static_cast<const uint16_t *>(data);
    if (isRead && value.type == ValueType::FilterHalf)
      std::transform(halves, halves + count, floats, fp16_ieee_to_fp32_value);
    else if (isRead)
      widen(value, FilterScales(model, value, shape), shape[0], count, data,
            floats);
    cache.expect(floats, key, repacks);
    return define(ValueT(), shape, floats, id, /*flags=*/0);
  }

  std::vector<int8_t> safer;
  if (isRead && value.type == ValueType::FilterInt8)
    safer =
        separatePairs(static_cast<const int8_t *>(data), count, shape.back());
  if (!safer.empty() || !cache.expect(data, key, repacks)) {
    void *copy = allocate(bytes);
    data = isRead
               ? std::memcpy(copy, safer.empty() ? data : safer.data(), bytes)
               : copy;
    cache.expect(data, key, repacks);
  }
  return define(value, shape, data, id, /*flags=*/0);
}

xnn_status ValueDefiner::defineQuantizedFilter(const ValueT &value,
                                               const Shape &shape,
                                               const void *data, uint32_t id) {
  size_t rank = shape.size(), count = getByteSize(shape, 1);
  require(data && rank != 0 && count != 0, "the plan has an empty filter");
  auto defineByChannel = [&](xnn_datatype type, const float *scales) {
    return xnn_define_channelwise_quantized_tensor_value_v2(
        subgraph, type, type == xnn_datatype_qcint4 ? zeroPointOfFourBits : 0,
        scales, rank, /*channel_dim=*/0, shape.data(), data, id, 0, &id);
  };
  if (value.type == ValueType::BiasInt32) {
    // XNNPACK demands scales, but derives a bias's from the input and filter.
    auto *ones = static_cast<float *>(allocate(count * sizeof(float)));
    std::fill_n(ones, count, 1.0f);
    return defineByChannel(xnn_datatype_qcint32, ones);
  }

  FilterScales scales(model, value, shape);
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
  return define(value, shape, data, id, flags);
}

xnn_status ValueDefiner::define(const ValueT &value, const Shape &shape,
                                const void *data, uint32_t id, uint32_t flags) {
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
  case ValueType::FilterInt4:
  case ValueType::FilterInt8:
    return defineQuantizedFilter(value, shape, data, id);
  case ValueType::FilterHalf:
    break;
  }
  return xnn_status_invalid_parameter;
}
