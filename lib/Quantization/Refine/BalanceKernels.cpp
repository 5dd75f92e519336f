//===- BalanceKernels.cpp - Round the taps of a conv together -------------===//
//
// Neighbouring pixels are much alike, so what a kernel's errors add to a result
// is nearly their sum times the pixel. Rounding the weights that lie nearest to
// a tie the other way brings that sum within half a step, at the least cost to
// each (Guo et al., "SQuant: On-the-Fly Data-Free Quantization via Diagonal
// Hessian Approximation", 2022).
//
//===----------------------------------------------------------------------===//

#include "BalanceKernels.h"

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Quantization/LayerWeights.h"
#include "qopt/Support/Parallel.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// A wider kernel spans positions that have little in common.
static constexpr int64_t maxTaps = 49;

static void balance(const float *weights, float scale, int64_t taps,
                    StorageAttr storage, int8_t *stored) {
  std::array<float, maxTaps> errors;
  float sum = 0;
  for (int64_t i = 0; i < taps; ++i)
    sum += errors[i] = static_cast<float>(stored[i]) - weights[i] / scale;
  int direction = sum > 0 ? 1 : -1;
  while (sum * direction > 0.5f) {
    int64_t best = 0;
    for (int64_t i = 1; i < taps; ++i)
      best = errors[i] * direction > errors[best] * direction ? i : best;
    int other = stored[best] - direction;
    if (other < storage.getMin() || other > storage.getMax())
      return;
    stored[best] = static_cast<int8_t>(other);
    errors[best] -= direction;
    sum -= direction;
  }
}

ElementsAttr quant_pattern::balanceKernels(nn::WeightedOpInterface layer,
                                           ElementsAttr stored) {
  auto dequantize = layer.getWeight().getDefiningOp<DequantizeOp>();
  StorageAttr storage = dequantize.getStorage();
  if (!isa<nn::ConvOp>(layer) || storage.getKind() != StorageKind::I8)
    return stored;
  std::optional<LayerWeights> weights = LayerWeights::read(layer);
  auto data = llvm::expectedToOptional(ConstantData::read(stored));
  auto params = llvm::expectedToOptional(BlockQParams::read(
      dequantize.getScale(), dequantize.getZeroPoint(), storage));
  if (!weights || !data || !params || weights->taps == 1 ||
      weights->taps > maxTaps ||
      !llvm::all_of(params->zeroPoints, std::logical_not<>()) ||
      params->shape != layer.getChannelBlocks())
    return stored;

  return generateElements<int8_t>(
      cast<RankedTensorType>(stored.getType()), [&](int8_t *all) {
        llvm::copy(data->getValues<int8_t>(), all);
        int64_t columns = weights->columns, taps = weights->taps;
        forEachInParallel(
            weights->rows, weights->rows * columns, [&](int64_t row) {
              for (int64_t first = 0; first < columns; first += taps)
                balance(weights->getRow(row).data() + first,
                        params->scales[row], taps, storage,
                        all + row * columns + first);
            });
      });
}
