//===- CorrectBias.cpp - Undo the mean error of a weight ------------------===//
//
// With the weight's error e and the input's mean m, an output channel's mean
// moves by the sum of e * m over its weights, which the bias can take back
// (Nagel et al., "Data-Free Quantization Through Weight Equalization and Bias
// Correction", 2019). A tap that reads padding counts for less.
//
//===----------------------------------------------------------------------===//

#include "CorrectBias.h"

#include "qopt/Support/Parallel.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// The share of the positions at which each tap reads the input, and not
/// padding.
static std::vector<float> getCoverage(nn::WeightedOpInterface layer) {
  std::vector<float> shares{1};
  auto conv = dyn_cast<nn::ConvOp>(*layer);
  if (!conv)
    return shares;
  Sizes sizes = getSizes(conv.getInput());
  for (auto [window, size] :
       llvm::zip(conv.getWindows(), llvm::drop_begin(sizes, 2))) {
    int64_t length = nn::getExample(conv, size),
            positions = std::max<int64_t>(window.getOutputSize(length), 1);
    std::vector<float> outer = std::exchange(shares, {});
    for (float share : outer) {
      for (int64_t tap : llvm::seq(window.size)) {
        int64_t offset = tap * window.dilation - window.padBegin;
        int64_t first = std::max<int64_t>(
            llvm::divideCeilSigned(-offset, window.stride), 0);
        int64_t end = std::min(
            llvm::divideCeilSigned(length - offset, window.stride), positions);
        shares.push_back(share *
                         static_cast<float>(std::max<int64_t>(end - first, 0)) /
                         static_cast<float>(positions));
      }
    }
  }
  return shares;
}

static float sumErrors(const float *weights, const int8_t *stored, float scale,
                       const float *means, int64_t count) {
#pragma clang fp reassociate(on)
  float sum = 0;
  for (int64_t i = 0; i < count; ++i)
    sum += (static_cast<float>(stored[i]) * scale - weights[i]) * means[i];
  return sum;
}

void quant_pattern::correctBias(nn::WeightedOpInterface layer,
                                ElementsAttr stored,
                                const Summaries &summaries) {
  auto dequantize = layer.getWeight().getDefiningOp<DequantizeOp>();
  auto [alpha, beta] = layer.getFactors();
  if (!summaries.contains(getUnrounded(layer.getInput())) ||
      isa<nn::MmOp>(layer) || beta == 0 ||
      dequantize.getStorage().getKind() != StorageKind::I8)
    return;
  std::optional<LayerWeights> weights = LayerWeights::read(layer);
  const Summary *input = weights ? findInput(summaries, *weights) : nullptr;
  if (input && !stored)
    stored =
        llvm::expectedToOptional(evaluateConstantData(dequantize.getInput()))
            .value_or(nullptr);
  if (!stored)
    return;
  auto data = llvm::expectedToOptional(ConstantData::read(stored));
  auto params = llvm::expectedToOptional(
      BlockQParams::read(dequantize.getScale(), dequantize.getZeroPoint(),
                         dequantize.getStorage()));
  if (!weights || !input || !data || !params ||
      !llvm::all_of(params->zeroPoints, std::logical_not<>()) ||
      (params->scales.size() != 1 && params->shape != layer.getChannelBlocks()))
    return;

  std::vector<char> byRows;
  if (isa<nn::AddmmOp>(layer))
    byRows = permuteBytes(data->getBytes(), 1, getShape(dequantize), {1, 0});
  const auto *integers = reinterpret_cast<const int8_t *>(
      byRows.empty() ? data->getBytes().data() : byRows.data());
  std::vector<float> means, coverage = getCoverage(layer),
                            bias = weights->getBias();
  for (const ChannelStatistics &channel : input->channels)
    for (float share : coverage)
      means.push_back(channel.mean * share);
  float factor = alpha / beta;
  forEachInParallel(
      weights->rows, weights->rows * weights->columns, [&](int64_t row) {
        bias[row] -=
            factor * sumErrors(weights->getRow(row).data(),
                               integers + row * weights->columns,
                               params->scales[row % params->scales.size()],
                               weights->alignWithRow(means, row).data(),
                               weights->columns);
      });
  weights->setBias(bias);
}
