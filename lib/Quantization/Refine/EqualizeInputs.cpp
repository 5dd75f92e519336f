//===- EqualizeInputs.cpp - The --quant-equalize-inputs pass --------------===//
//
//   %a = silu %y                      %a = silu %y
//   %q = dequantize(quantize %a)  =>  %m = mul %a, factors
//   %z = conv %q, w                   %q = dequantize(quantize %m)
//                                     %z = conv %q, w / factors
//
// That gives each channel a scale of its own, whatever comes before. A
// depthwise conv has a weight scale for each too, so there the factors cost no
// precision.
//
//===----------------------------------------------------------------------===//

#include "Noise.h"
#include "Quantization/Analysis/SharedWeights.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Interrupt.h"
#include "qopt/Support/Verification.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTEQUALIZEINPUTS
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// A `mul` takes time, so it must cut the noise to this share, and there must
/// be this much. A linear has the cheaper remedy of dynamic parameters.
static constexpr double shareWithMul = 0.7, minNoiseOfConv = 1e-4,
                        minNoiseOfLinear = 3e-3;
static constexpr double shareWithoutMul = 0.9;

namespace {
/// A q/dq pair that only layers read, as their input.
class LayerInput {
public:
  static std::optional<LayerInput> match(QuantizeOp quantize);

  /// Whether `equalize` could change the weight of any of `others`.
  bool mayChange(const DenseSet<Operation *> &others) const {
    if (others.empty())
      return false;
    auto isOther = [&](const LayerWeights &own) {
      return others.contains(own.layer);
    };
    std::optional<LayerWeights> producer = findClampedProducer();
    return llvm::any_of(layers, isOther) || (producer && isOther(*producer));
  }
  void equalize(Summaries &summaries);

private:
  explicit LayerInput(QuantizeOp quantize) : quantize(quantize) {}

  Equalization choose(const Summary &value, double share) const;
  std::optional<LayerWeights> findClampedProducer() const;
  void insertMul(ArrayRef<float> factors, Summary scaled, Summaries &summaries);

  QuantizeOp quantize;
  std::vector<LayerWeights> layers;
};
} // namespace

std::optional<LayerInput> LayerInput::match(QuantizeOp quantize) {
  auto dequantize = nn::getOnlyUser<DequantizeOp>(quantize);
  if (!dequantize || dequantize->use_empty())
    return std::nullopt;
  LayerInput input(quantize);
  for (OpOperand &use : dequantize->getUses()) {
    auto layer = dyn_cast<nn::WeightedOpInterface>(use.getOwner());
    std::optional<LayerWeights> weights =
        layer && &use == &layer.getInputMutable() ? LayerWeights::read(layer)
                                                  : std::nullopt;
    if (!weights)
      return std::nullopt;
    input.layers.push_back(std::move(*weights));
  }
  return input;
}

Equalization LayerInput::choose(const Summary &value, double share) const {
  SmallVector<Noise> noises;
  for (const LayerWeights &layer : layers)
    noises.emplace_back(layer, value);
  return chooseFactors(noises, &value, share);
}

/// The layer before a ReLU6, if nothing but the static pair reads that. The
/// pair saturates at the clamp's bound or below it, so factors above 1 give the
/// same integers before the clamp as after it.
std::optional<LayerWeights> LayerInput::findClampedProducer() const {
  QuantizeOp op = quantize;
  auto clamp = op.getInput().getDefiningOp<nn::ClampOpInterface>();
  if (!clamp || clamp.getBounds().first != 0 ||
      !op.getScale().getDefiningOp<QParamsOp>() ||
      !llvm::all_of(clamp->getUsers(), [&](Operation *user) {
        return user == op || isa<SummaryOp>(user);
      }))
    return std::nullopt;
  auto producer = clamp->getOperand(0).getDefiningOp<nn::WeightedOpInterface>();
  if (!producer || nn::getAbsorbedClamp(producer) != clamp ||
      !hasScalesByChannel(producer) ||
      producer.getResultChannelAxis() !=
          LayerWeights::getInputAxis(layers.front().layer))
    return std::nullopt;
  return LayerWeights::read(producer);
}

void LayerInput::insertMul(ArrayRef<float> factors, Summary scaled,
                           Summaries &summaries) {
  nn::WeightedOpInterface first = layers.back().layer;
  Value input = quantize.getInput();
  Operation *params = quantize.getScale().getDefiningOp();
  ImplicitLocOpBuilder b(first.getLoc(), params);
  SmallVector<int64_t> shape(
      getShape(input).size() - LayerWeights::getInputAxis(first), 1);
  shape.front() = static_cast<int64_t>(factors.size());
  Value constant = createConstant(
      b, b.getLoc(),
      createElements(RankedTensorType::get(shape, b.getF32Type()),
                     factors.vec()));
  StringAttr name = b.getStringAttr(nn::getLayerName(first) + ".equalize");
  Value result =
      nn::MulOp::create(b, input.getType(), input, constant,
                        nn::renameOrigin(nn::getOrigin(first), name));
  quantize.getInputMutable().set(result);
  scaled.name = name.str() + ".out";
  if (auto observed = dyn_cast<QParamsOp>(params))
    observed.setKey(scaled.name);
  else
    params->setOperand(0, result);
  summaries[result] = std::move(scaled);
}

void LayerInput::equalize(Summaries &summaries) {
  Value input = quantize.getInput();
  if (!llvm::all_of(layers, [&](const LayerWeights &layer) {
        return findInput(summaries, layer) != nullptr;
      }))
    return;
  Summary value = summaries.lookup(input);
  auto scaleInputs = [&](ArrayRef<float> factors) {
    value.scale(factors);
    for (LayerWeights &layer : layers)
      scaleLayer(layer, factors, {});
  };

  if (std::optional<LayerWeights> producer = findClampedProducer()) {
    Factors factors = choose(value, shareWithoutMul).factors;
    if (factors.empty())
      return;
    scaleLayer(*producer, {}, factors);
    scaleInputs(factors);
    summaries[input] = std::move(value);
    return;
  }

  if (llvm::none_of(layers, [&](const LayerWeights &layer) {
        return Noise(layer, value).ofInput() > (isa<nn::ConvOp>(layer.layer)
                                                    ? minNoiseOfConv
                                                    : minNoiseOfLinear);
      }))
    return;
  // The new value has a range of its own, so its shorter side may grow.
  Equalization best = choose(value, shareWithMul);
  Interval range = value.range;
  for (float share : {0.125f, 0.35f, 1.0f}) {
    Summary wider = value;
    wider.range.include({range.min < 0 ? -share * range.max : 0,
                         range.max > 0 ? -share * range.min : 0});
    if (wider.getWidth() == value.getWidth())
      continue;
    if (Equalization tried = choose(wider, 1);
        !tried.factors.empty() && tried.noise < best.noise)
      std::tie(best, value.range) = std::pair(std::move(tried), wider.range);
  }
  if (best.factors.empty())
    return;
  scaleInputs(best.factors);
  insertMul(best.factors, std::move(value), summaries);
}

namespace {
struct QuantEqualizeInputsPass
    : quant_pattern::impl::QuantEqualizeInputsBase<QuantEqualizeInputsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    Summaries summaries = readSummaries(module);
    if (summaries.empty())
      return markAllAnalysesPreserved();
    DenseMap<Attribute, unsigned> usesOfObserver;
    module.walk([&](QParamsOp op) { ++usesOfObserver[op.getObserverAttr()]; });
    DenseSet<Operation *> shared = unifySharedWeights(module);
    SmallVector<QuantizeOp> pairs;
    module.walk([&](QuantizeOp op) {
      auto params = op.getScale().getDefiningOp<QParamsOp>();
      if (summaries.contains(op.getInput()) &&
          (!params || usesOfObserver.lookup(params.getObserverAttr()) == 1))
        pairs.push_back(op);
    });
    for (QuantizeOp op : pairs) {
      if (isInterrupted())
        return signalPassFailure();
      if (std::optional<LayerInput> input = LayerInput::match(op);
          input && !input->mayChange(shared))
        input->equalize(summaries);
    }
    writeSummaries(module, summaries);
    nn::eraseDeadOps(module);
  }
};
} // namespace
