//===- ScaleSearch.cpp - The scales of narrow weights ---------------------===//

#include "ScaleSearch.h"

#include "qopt/Support/Clones.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// How many of 7 steps the greatest magnitude may take. The first is the plain
/// choice, and the whole numbers find any grid of 4 bits.
static constexpr std::array<float, 16> reaches{
    7, 4, 5, 6, 6.25, 6.5, 6.75, 7.2, 7.4, 7.6, 7.8, 8, 8.25, 8.5, 8.75, 9};

using Trials = std::array<float, reaches.size()>;

/// In units of the greatest magnitude, so that no square overflows.
QOPT_VECTOR_CLONES static void addErrors(ArrayRef<float> weights,
                                         float greatest, const Trials &scales,
                                         float min, float max, Trials &errors) {
  constexpr float dropsFraction = 0x1.8p23f;
  Trials sums = errors, steps, inverses;
  for (size_t i = 0; i < sums.size(); ++i) {
    steps[i] = scales[i] / greatest;
    inverses[i] = 1 / scales[i];
  }
  for (float weight : weights) {
#pragma clang loop vectorize(enable) unroll(disable)
    for (size_t i = 0; i < sums.size(); ++i) {
      float scaled = weight * inverses[i];
      float error = (std::min(max, std::max(min, scaled)) + dropsFraction -
                     dropsFraction - scaled) *
                    steps[i];
      sums[i] += error * error;
    }
  }
  errors = sums;
}

llvm::Error quant_pattern::searchScales(ElementsAttr weight,
                                        StorageAttr storage,
                                        ArrayRef<Interval> ranges,
                                        bool inBFloat16, BlockQParams &params) {
  llvm::Expected<ConstantData> data = ConstantData::read(weight);
  if (!data)
    return data.takeError();
  auto getGreatest = [&](int64_t block) {
    return std::max(-ranges[block].min, ranges[block].max);
  };
  float stretch =
      static_cast<float>(getSymmetricSteps(storage)) / reaches.front();
  auto getScales = [&](int64_t block) {
    Trials scales;
    for (auto [scale, reach] : llvm::zip(scales, reaches)) {
      scale = std::max(getGreatest(block) / (reach * stretch), minScale);
      scale = inBFloat16 ? roundUpToBFloat16(scale) : scale;
    }
    return scales;
  };

  std::vector<Trials> errors(ranges.size());
  forEachRun(weight.getShapedType().getShape(), params.shape,
             [&](int64_t block, int64_t begin, int64_t end) {
               if (getGreatest(block) > 0)
                 addErrors(data->getValues<float>().slice(begin, end - begin),
                           getGreatest(block), getScales(block),
                           static_cast<float>(storage.getMin()),
                           static_cast<float>(storage.getMax()), errors[block]);
             });
  for (auto [block, own] : llvm::enumerate(errors))
    if (size_t best = llvm::min_element(own) - own.begin(); best != 0)
      params.scales[block] = getScales(static_cast<int64_t>(block))[best];
  return llvm::Error::success();
}
