//===- QuantizeImage.cpp - The input of a dynamic conv --------------------===//

#include "QuantizeRow.h"

using namespace qopt_runtime;

void qopt_runtime::QOPT_KERNEL(quantizeImage)(const float *image, char *bytes,
                                              GemmProblem &problem) {
  auto [scale, zero] = quantizeToBytes<0>(
      image, problem.y.input * problem.x.input * problem.inChannels, bytes);
  problem.inputScale = scale;
  problem.inputZero = static_cast<int32_t>(zero);
}
