//===- Binding.cpp - The parameters of observers --------------------------===//

#include "Binding.h"

#include "RangeSearch.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static llvm::Expected<Interval> getCalibratedRange(ObserverOp observer,
                                                   const Statistics *all) {
  if (!all)
    return makeError("it needs calibration; write statistics with 'qopt-run "
                     "--calibrate' and give them as statistics=<file>");
  auto found = all->observers.find(observer.getName());
  if (found == all->observers.end())
    return makeError("it saw no data during calibration; does the model's "
                     "entry call this function?");
  const ValueStatistics &statistics = found->second;
  if (observer.getMethod() == ObserverMethod::Histogram)
    return findLeastErrorRange(statistics, observer.getStorage(),
                               observer.getSymmetric());
  return Interval{statistics.min, statistics.max};
}

static llvm::Expected<BlockQParams> bind(ObserverOp observer,
                                         ArrayRef<QParamsOp> uses,
                                         const Statistics *statistics) {
  RankedTensorType type = QParamsOp(uses.front()).getScale().getType();
  std::vector<Interval> ranges(type.getNumElements());
  bool seesActivations = false;
  for (QParamsOp use : uses) {
    if (use.getScale().getType() != type)
      return makeError("its parameters have more than one shape");
    for (Operation *user : use.getScale().getUsers()) {
      auto quantize = dyn_cast<QuantizeOp>(user);
      if (!quantize)
        continue;
      if (ElementsAttr constant = matchConstant(quantize.getInput())) {
        if (auto error = includeBlockRanges(constant, type.getShape(), ranges))
          return error;
      } else {
        seesActivations |=
            !llvm::is_contained(quantize.getType().getShape(), 0);
      }
    }
  }

  if (seesActivations) {
    if (ranges.size() != 1)
      return makeError("calibration gives one scale for a whole activation");
    llvm::Expected<Interval> range = getCalibratedRange(observer, statistics);
    if (!range)
      return range.takeError();
    ranges.front().include(*range);
  }

  BlockQParams result{llvm::to_vector(type.getShape()), {}, {}};
  for (Interval range : ranges) {
    QParams params =
        chooseQParams(range, observer.getStorage(), observer.getSymmetric());
    result.scales.push_back(params.scale);
    result.zeroPoints.push_back(params.zeroPoint);
  }
  return result;
}

/// The binding that a `quantize` or `dequantize` takes its parameters from.
template <typename CastOp>
static BlockQParams *findBinding(CastOp op, Bindings &bindings) {
  auto params =
      op ? op.getScale().template getDefiningOp<QParamsOp>() : nullptr;
  return params ? &bindings[params.getObserverAttr().getAttr()] : nullptr;
}

/// Raises the scales of vanishing weights until the layer works in integers:
/// its bias takes at most half of 32 bits' range, which leaves the other half
/// for the products, and the factor that rescales their sum does not underflow.
/// The precision that this costs is far below one step of the result.
static llvm::Error raiseWeightScales(nn::WeightedOpInterface layer,
                                     Bindings &bindings) {
  Value result = layer->getResult(0);
  if (auto clamp = nn::getOnlyUser<nn::ClampOpInterface>(result))
    result = clamp->getResult(0);
  BlockQParams *input =
      findBinding(layer.getInput().getDefiningOp<DequantizeOp>(), bindings);
  BlockQParams *weight =
      findBinding(layer.getWeight().getDefiningOp<DequantizeOp>(), bindings);
  BlockQParams *output =
      findBinding(nn::getOnlyUser<QuantizeOp>(result), bindings);
  if (!input || !weight || !output || !isConstantData(layer.getWeight()) ||
      input->scales.size() != 1 || output->scales.size() != 1 ||
      weight->scales.empty())
    return llvm::Error::success();

  // A channel's scales are consecutive, since channels are the first dimension.
  int64_t channelBlocks = weight->shape.empty() ? 1 : weight->shape.front();
  std::vector<Interval> biases(channelBlocks);
  if (ElementsAttr bias =
          layer.getBias() ? matchConstant(layer.getBias()) : nullptr)
    if (llvm::Error error = includeBlockRanges(bias, channelBlocks, biases))
      return error;

  size_t scalesPerChannel = weight->scales.size() / channelBlocks;
  for (auto [index, scale] : llvm::enumerate(weight->scales)) {
    Interval bias = biases[index / scalesPerChannel];
    double leastProduct = std::max(std::max(-bias.min, bias.max) * 0x1p-30,
                                   output->scales.front() * 0x1p-31);
    auto least = static_cast<float>(leastProduct / input->scales.front());
    if (std::isfinite(least))
      scale = std::max(scale, least);
  }
  return llvm::Error::success();
}

FailureOr<Bindings>
quant_pattern::chooseBindings(ModuleOp module, const Statistics *statistics) {
  SymbolTableCollection symbols;
  llvm::MapVector<ObserverOp, SmallVector<QParamsOp>> uses;
  module.walk([&](QParamsOp op) {
    uses[symbols.lookupNearestSymbolFrom<ObserverOp>(op, op.getObserverAttr())]
        .push_back(op);
  });

  Bindings bindings;
  for (auto &[observer, ops] : uses) {
    llvm::Expected<BlockQParams> params = bind(observer, ops, statistics);
    if (!params)
      return emitError(ops.front().getLoc())
             << "cannot choose the parameters of '" << observer.getName()
             << "': " << llvm::toString(params.takeError());
    bindings[observer.getNameAttr()] = std::move(*params);
  }

  WalkResult result =
      module.walk([&](nn::WeightedOpInterface layer) -> WalkResult {
        if (llvm::Error error = raiseWeightScales(layer, bindings))
          return emitError(layer.getLoc())
                 << "cannot quantize the bias of '"
                 << cast<nn::LayerOpInterface>(*layer).getLayerName()
                 << "': " << llvm::toString(std::move(error));
        return WalkResult::advance();
      });
  if (result.wasInterrupted())
    return failure();
  return bindings;
}
