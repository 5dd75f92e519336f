//===- FilterScales.h - The scales of a quantized filter ------------------===//

#ifndef QOPT_LIB_RUNTIME_CORE_FILTERSCALES_H
#define QOPT_LIB_RUNTIME_CORE_FILTERSCALES_H

#include "Model.h"

#include <cstring>

namespace qopt_runtime {

/// They split each output channel into equal runs.
struct FilterScales {
  FilterScales(const Model &model, const qopt_plan::ValueT &value,
               const Shape &shape)
      : areNarrow(value.scales_are_bf16) {
    size_t size = areNarrow ? sizeof(uint16_t) : sizeof(float);
    count = model.plan.constants.at(value.scales).bytes() / size;
    data = model.getConstant(value.scales, count * size);
    require(count != 0 && count % shape[0] == 0 &&
                getByteSize(shape, 1) % count == 0,
            "the plan lacks a scale for each channel");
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

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_FILTERSCALES_H
