//===- RoundWeights.cpp - The --quant-round-weights pass ------------------===//

#include "CorrectBias.h"
#include "Quantization/Analysis/Heads.h"
#include "Quantization/Analysis/SharedWeights.h"
#include "Quantization/Prepare/Rules.h"
#include "RoundRows.h"

#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Chains.h"
#include "qopt/Support/Interrupt.h"
#include "qopt/Support/Parallel.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTROUNDWEIGHTS
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using Layers = SmallVector<nn::WeightedOpInterface, 1>;

/// By how much chains may raise the noise that a layer adds. In all layers at
/// once, that would cost 1 dB.
static constexpr double maxAddedNoise = 0.25;
/// The noise of a dynamic input, in units of that of the weights.
static constexpr double typicalInputNoise = 2;
/// However well the weights round, it is this share of the signal: 41 dB.
static constexpr double leastInputNoise = 8e-5;
/// About this many weights decide the length of a layer's chains.
static constexpr int64_t sampledWeights = 1 << 14;
/// With fewer rows of input, a layer waits for memory and not for products.
static constexpr int64_t minRows = 4;

static DequantizeOp getDequantize(nn::WeightedOpInterface layer) {
  return layer.getWeight().getDefiningOp<DequantizeOp>();
}

/// Whether a kernel would multiply bytes, and often enough for that to matter.
static bool gainsFromChains(nn::WeightedOpInterface layer) {
  auto input = layer.getInput().getDefiningOp<DequantizeOp>();
  if (!input || input.getStorage().isFloat())
    return false;
  if (auto conv = dyn_cast<nn::ConvOp>(*layer)) {
    SmallVector<Window> windows = conv.getWindows();
    // Winograd's method needs 16 bits, and is faster still.
    bool suitsWinograd =
        windows.size() == 2 && getShape(input)[1] % 16 == 0 &&
        llvm::all_of(windows, [](const Window &window) {
          return window.size == 3 && window.stride == 1 && window.dilation == 1;
        });
    // The taps of a depth lie elsewhere in a kernel's rows.
    if (conv.getGroups() != 1 || suitsWinograd ||
        (windows.size() == 3 && windows.front().size != 1))
      return false;
  }
  Sizes sizes = getSizes(input);
  sizes[LayerWeights::getInputAxis(layer)] = 1;
  Size rows = countElements(sizes);
  // A loop keeps the weights in the cache.
  return !rows.isStatic() || rows.getDim() >= minRows ||
         layer->getParentOfType<LoopLikeOpInterface>();
}

/// Such a model mostly decodes one row at a time, however many it may take.
static bool isLanguageModel(ModuleOp module) {
  SmallVector<Operation *> layers;
  module.walk([&](nn::LayerOpInterface layer) { layers.push_back(layer); });
  return !findHeadsAndTiedTables(layers).empty();
}

/// Each channel's power, in units of the mean. Correcting the bias takes care
/// of a channel's own mean, but for a share by which other data may differ.
static std::vector<float> getPowers(const LayerWeights &weights,
                                    const Summary *input, double &unit) {
  std::vector<double> variances;
  if (input)
    for (const ChannelStatistics &channel : input->channels)
      variances.push_back(std::max(
          channel.meanSquare - 0.9 * channel.mean * channel.mean, 0.0));
  unit = llvm::sum_of(variances) / static_cast<double>(weights.getNumInputs());
  // A channel that calibration saw little of may yet wake up.
  std::vector<float> powers(weights.getNumInputs(), 0.01f);
  for (auto [power, variance] : llvm::zip(powers, variances))
    power += std::isnormal(unit) ? static_cast<float>(variance / unit) : 0;
  return powers;
}

/// The longest whose noise is small beside what the layer has anyway.
/// `inputNoise` is in the unit of the rounder's powers, and 0 if unknown.
static int64_t chooseChainLength(RowRounder rounder, ArrayRef<float> scales,
                                 double inputNoise) {
  const LayerWeights &weights = rounder.weights;
  int64_t stride =
      std::max<int64_t>(weights.rows * weights.columns / sampledWeights, 1);
  auto measure = [&](int64_t length) {
    rounder.chainLength = length;
    double noise = 0;
    for (int64_t row = 0; row < weights.rows; row += stride)
      noise += rounder.measureError(row, scales[row]);
    return noise;
  };
  double plain = measure(0), signal = 0;
  for (int64_t row = 0; row < weights.rows; row += stride)
    for (double weight : weights.getRow(row))
      signal += weight * weight;
  double power = llvm::sum_of(rounder.powers, 0.0) /
                 static_cast<double>(rounder.powers.size());
  double all =
      plain + (inputNoise > 0 ? inputNoise * signal
                              : std::max(typicalInputNoise * plain,
                                         leastInputNoise * power * signal));
  int64_t length = maxChainLength;
  while (length > 0 && !(measure(length) - plain < maxAddedNoise * all))
    length -= 2;
  return length;
}

namespace {
struct RoundedWeight {
  ElementsAttr stored, scales;
};
} // namespace

/// Nothing unless the weight has a symmetric scale for each channel. With
/// `isFree`, the rules leave its scales to the compiler.
static std::optional<RoundedWeight> roundWeight(const Layers &layers,
                                                bool isFree, bool fitsChains,
                                                const Summaries &summaries) {
  nn::WeightedOpInterface layer = layers.front();
  DequantizeOp dequantize = getDequantize(layer);
  StorageAttr storage = dequantize.getStorage();
  bool isSummarized = summaries.contains(getUnrounded(layer.getInput()));
  isFree &= getHeadroom(storage) == 1;
  if (!isFree && !(isSummarized && isa<nn::ConvOp>(layer)))
    return std::nullopt;
  std::optional<LayerWeights> weights = LayerWeights::read(layer);
  auto params = llvm::expectedToOptional(BlockQParams::read(
      dequantize.getScale(), dequantize.getZeroPoint(), storage));
  if (!weights || !params || params->shape != layer.getChannelBlocks() ||
      !llvm::all_of(params->zeroPoints, std::logical_not<>()))
    return std::nullopt;

  const Summary *input =
      layers.size() == 1 ? findInput(summaries, *weights) : nullptr;
  double unit = 0;
  RowRounder rounder{*weights, storage.getMin(), storage.getMax(),
                     getPowers(*weights, input, unit), isSummarized};
  if (isFree && fitsChains && llvm::all_of(layers, gainsFromChains)) {
    bool isStatic =
        input && std::isnormal(unit) &&
        !getDynamicSource(layer.getInput().getDefiningOp<DequantizeOp>());
    rounder.chainLength = chooseChainLength(
        rounder, params->scales,
        isStatic ? input->getStep() * input->getStep() / 12 / unit : 0);
  }

  int64_t rows = weights->rows, columns = weights->columns;
  auto writeRows = [&](int8_t *all) {
    forEachInParallel(rows, rows * columns * 16, [&](int64_t row) {
      if (isFree)
        params->scales[row] = rounder.searchScale(row, params->scales[row]);
      rounder.round(row, params->scales[row], all + row * columns);
    });
  };
  ElementsAttr stored =
      generateBytes(dequantize.getInput().getType(), [&](char *bytes) {
        if (!layer.hasWeightByColumns())
          return writeRows(reinterpret_cast<int8_t *>(bytes));
        std::vector<char> byRows(rows * columns);
        writeRows(reinterpret_cast<int8_t *>(byRows.data()));
        permuteBytes(byRows, 1, {rows, columns}, {1, 0}, bytes);
      });
  return RoundedWeight{
      stored, createElements(dequantize.getScale().getType(), params->scales)};
}

/// The layers that read a weight which `quantizes` round alike. Empty if
/// anything else reads it too, as an embedding does its tied table.
static Layers findLayers(ArrayRef<QuantizeOp> quantizes) {
  Layers layers;
  for (QuantizeOp quantize : quantizes) {
    for (Operation *dequantize : quantize->getUsers()) {
      for (OpOperand &use : dequantize->getUses()) {
        auto layer = dyn_cast<nn::WeightedOpInterface>(use.getOwner());
        if (!layer || !isa<DequantizeOp>(dequantize) ||
            &layer.getWeightMutable() != &use ||
            (!layers.empty() &&
             layer.hasWeightByColumns() != layers.front().hasWeightByColumns()))
          return {};
        layers.push_back(layer);
      }
    }
  }
  return layers;
}

namespace {
struct QuantRoundWeightsPass
    : quant_pattern::impl::QuantRoundWeightsBase<QuantRoundWeightsPass> {
  void runOnOperation() override {
    auto &rules = getAnalysis<Rules>();
    if (failed(rules.update()))
      return signalPassFailure();
    if (!rules.backend.guardsAccuracy)
      return markAllAnalysesPreserved();

    // A weight that layers share is rounded once, so that it is stored once.
    unifySharedWeights(getOperation());
    using Key = std::tuple<const void *, const void *, std::vector<float>>;
    llvm::MapVector<Key, SmallVector<QuantizeOp, 1>, std::map<Key, unsigned>>
        weights;
    getOperation().walk([&](QuantizeOp op) {
      ElementsAttr weight = matchConstant(op.getInput());
      if (weight && op.getStorage().getKind() == StorageKind::I8)
        if (auto scales = readFloats(op.getScale(), getShape(op.getScale())))
          weights[{weight.getAsOpaquePointer(),
                   op.getStorage().getAsOpaquePointer(), std::move(*scales)}]
              .push_back(op);
    });
    Summaries summaries = readSummaries(getOperation());
    bool fitsChains =
        rules.backend.fitsChains && !isLanguageModel(getOperation());
    for (ArrayRef<QuantizeOp> quantizes : llvm::make_second_range(weights)) {
      if (isInterrupted())
        return signalPassFailure();
      if (Layers layers = findLayers(quantizes); !layers.empty())
        refine(layers, rules, fitsChains, summaries);
    }
  }

  static void refine(const Layers &layers, const Rules &rules, bool fitsChains,
                     const Summaries &summaries) {
    bool isFree = llvm::all_of(layers, [&](Operation *layer) {
      return rules.resolve(layer).qconfig.isRecipe();
    });
    std::optional<RoundedWeight> rounded =
        roundWeight(layers, isFree, fitsChains, summaries);
    SetVector<Operation *> dequantizes;
    for (nn::WeightedOpInterface layer : layers)
      dequantizes.insert(getDequantize(layer));
    auto forEachDequantize = [&](auto change) {
      for (Operation *op :
           rounded ? dequantizes.getArrayRef() : ArrayRef<Operation *>()) {
        OpBuilder builder(op);
        change(builder, cast<DequantizeOp>(op));
      }
    };
    forEachDequantize([&](OpBuilder &builder, DequantizeOp op) {
      op.getScaleMutable().assign(
          createConstant(builder, op.getLoc(), rounded->scales));
    });
    // This reads the float weight, so it comes before that is replaced.
    for (nn::WeightedOpInterface layer : layers)
      correctBias(layer, rounded ? rounded->stored : nullptr, summaries);
    forEachDequantize([&](OpBuilder &builder, DequantizeOp op) {
      op.getInputMutable().assign(
          createConstant(builder, op.getLoc(), rounded->stored));
    });
  }
};
} // namespace
