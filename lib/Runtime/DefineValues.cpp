//===- DefineValues.cpp - A plan's values, for XNNPACK --------------------===//

#include "Define.h"
#include "qopt/Support/Half.h"

#include <numeric>

using namespace qopt_plan;
using namespace qopt_runtime;

/// XNNPACK computes garbage with any other.
static constexpr int32_t zeroPointOfFourBits = 8;

static size_t countElements(const ValueT &value) {
  return std::accumulate(value.shape.begin(), value.shape.end(), size_t(1),
                         std::multiplies<>());
}

static std::vector<float> widen(const ValueT &value, const void *data) {
  size_t count = countElements(value);
  // XNNPACK may read past the end.
  std::vector<float> floats(count + XNN_EXTRA_BYTES);
  if (value.type == ValueType::FilterHalf) {
    const auto *halves = static_cast<const uint16_t *>(data);
    std::transform(halves, halves + count, floats.begin(),
                   mlir::qopt::widenHalf);
    return floats;
  }

  const auto *bytes = static_cast<const int8_t *>(data);
  size_t rowSize = count / value.shape[0], run = count / value.scales.size();
  auto getNibble = [&](size_t i) {
    size_t row = i / rowSize, column = i % rowSize;
    int8_t pair = bytes[row * ((rowSize + 1) / 2) + column / 2];
    return (pair >> column % 2 * 4 & 0xf) - zeroPointOfFourBits;
  };
  for (size_t i = 0; i < count; ++i)
    floats[i] = value.scales[i / run] *
                (value.type == ValueType::FilterInt4 ? getNibble(i) : bytes[i]);
  return floats;
}

xnn_status ValueDefiner::defineFilter(const ValueT &value, const void *data,
                                      uint32_t id) {
  size_t rank = value.shape.size(), numScales = value.scales.size();
  const size_t *shape = value.shape.data();
  size_t count = countElements(value);
  require(data && rank != 0 && count != 0, "the plan has an empty filter");
  require(value.type == ValueType::FilterHalf
              ? value.widen
              : numScales != 0 && numScales % shape[0] == 0 &&
                    count % numScales == 0,
          "the plan lacks a scale for each channel");
  if (value.widen)
    return xnn_define_tensor_value(
        subgraph, xnn_datatype_fp32, rank, shape,
        widened.emplace_back(widen(value, data)).data(), id, 0, &id);

  bool hasFourBits = value.type == ValueType::FilterInt4;
  if (numScales == shape[0])
    return xnn_define_channelwise_quantized_tensor_value_v2(
        subgraph,
        hasFourBits                          ? xnn_datatype_qcint4
        : value.type == ValueType::BiasInt32 ? xnn_datatype_qcint32
                                             : xnn_datatype_qcint8,
        hasFourBits ? zeroPointOfFourBits : 0, value.scales.data(), rank,
        /*channel_dim=*/0, shape, data, id, 0, &id);

  require(hasFourBits && rank == 2, "the plan has groups that XNNPACK lacks");
  std::vector<uint16_t> &scales = groupScales.emplace_back();
  for (float scale : value.scales) {
    uint32_t bits;
    std::memcpy(&bits, &scale, sizeof(bits));
    scales.push_back(bits >> 16);
  }
  return xnn_define_blockwise_quantized_tensor_value(
      subgraph, xnn_datatype_qbint4, zeroPointOfFourBits, scales.data(), rank,
      /*channel_dim=*/0, count / numScales, shape, data, id, 0, &id);
}

xnn_status ValueDefiner::define(const ValueT &value, uint32_t id,
                                uint32_t flags) {
  size_t rank = value.shape.size();
  const size_t *shape = value.shape.data();
  const void *data = value.data ? model.getWeights(*value.data) : nullptr;
  switch (value.type) {
  case ValueType::Float:
    return xnn_define_tensor_value(subgraph, xnn_datatype_fp32, rank, shape,
                                   data, id, flags, &id);
  case ValueType::Int8:
    return xnn_define_quantized_tensor_value(
        subgraph, xnn_datatype_qint8, value.zero_point, value.scales.at(0),
        rank, shape, data, id, flags, &id);
  case ValueType::DynamicRows:
  case ValueType::DynamicImages:
    return xnn_define_dynamically_quantized_tensor_value(
        subgraph, xnn_datatype_qdint8, rank,
        /*num_nonbatch_dims=*/value.type == ValueType::DynamicRows ? 1 : 3,
        shape, id, flags, &id);
  case ValueType::BiasInt32:
  case ValueType::FilterHalf:
  case ValueType::FilterInt4:
  case ValueType::FilterInt8:
    return defineFilter(value, data, id);
  }
  return xnn_status_invalid_parameter;
}
