//===- ChooseQParams.cpp - The parameters of observers --------------------===//

#include "ChooseQParams.h"

#include "Quantization/Refine/ScaleSearch.h"
#include "Quantization/Statistics/Calibration.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"
#include "qopt/Support/Permute.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// Narrows the whole `ranges` of a weight, for the methods that clip.
static llvm::Error clipWeight(ObserverOp observer, ElementsAttr weight,
                              ArrayRef<int64_t> blocks,
                              MutableArrayRef<Interval> ranges) {
  if (observer.getMethod() != ObserverMethod::Histogram &&
      observer.getMethod() != ObserverMethod::Percentile)
    return llvm::Error::success();
  llvm::Expected<ConstantData> data = ConstantData::read(weight);
  if (!data)
    return data.takeError();
  std::vector<SmallVector<ArrayRef<uint32_t>, 1>> runs(ranges.size());
  forEachRun(weight.getShapedType().getShape(), blocks,
             [&](int64_t block, int64_t begin, int64_t end) {
               runs[block].push_back(
                   data->getValues<uint32_t>().slice(begin, end - begin));
             });
  for (auto [range, parts] : llvm::zip(ranges, runs)) {
    ValueStatistics seen{range.min, range.max, {}, {}, {}};
    for (ArrayRef<uint32_t> part : parts)
      for (uint32_t bits : part)
        ++seen.histogram[bits >> 16];
    range = chooseRange(observer, seen);
  }
  return llvm::Error::success();
}

/// Whether `blocks` split the rows or the columns of a matrix into groups.
static bool makesGroups(ArrayRef<int64_t> blocks, ArrayRef<int64_t> shape) {
  return blocks.size() == 2 &&
         llvm::any_of(llvm::zip(blocks, shape), [](auto sizes) {
           return std::get<0>(sizes) > 1 &&
                  std::get<0>(sizes) < std::get<1>(sizes);
         });
}

static llvm::Expected<BlockQParams> bind(ObserverOp observer,
                                         ArrayRef<QParamsOp> uses,
                                         const Statistics *statistics,
                                         bool refine,
                                         SymbolTableCollection &symbols) {
  RankedTensorType type = QParamsOp(uses.front()).getScale().getType();
  SetVector<ElementsAttr> constants;
  SetVector<StringRef> activations;
  for (QParamsOp use : uses) {
    if (use.getScale().getType() != type)
      return makeError("its parameters have more than one shape");
    for (Operation *user : use.getScale().getUsers()) {
      auto quantize = dyn_cast<QuantizeOp>(user);
      if (ElementsAttr attr =
              quantize ? matchConstant(quantize.getInput()) : nullptr)
        constants.insert(attr);
      else if (quantize && getCalibratedObserver(quantize, symbols))
        activations.insert(use.getValueName());
    }
  }

  std::vector<Interval> ranges(type.getNumElements());
  for (ElementsAttr constant : constants)
    if (llvm::Error error =
            includeBlockRanges(constant, type.getShape(), ranges))
      return error;
  bool isWeight = constants.size() == 1 && activations.empty();
  if (observer.getMethod() == ObserverMethod::Fixed) {
    llvm::fill(ranges, Interval{observer.getArguments()[0],
                                observer.getArguments()[1]});
  } else if (isWeight) {
    if (auto error =
            clipWeight(observer, constants[0], type.getShape(), ranges))
      return error;
  } else if (!activations.empty()) {
    if (ranges.size() != 1)
      return makeError("calibration gives one scale for a whole activation");
    llvm::Expected<Interval> range =
        getCalibratedRange(observer, activations.getArrayRef(), statistics);
    if (!range)
      return range.takeError();
    ranges.front().include(*range);
  }

  bool inBFloat16 =
      isWeight && observer.getSymmetric() &&
      makesGroups(type.getShape(), constants[0].getShapedType().getShape());
  BlockQParams result{llvm::to_vector(type.getShape()), {}, {}};
  for (Interval range : ranges) {
    auto [scale, zeroPoint] =
        chooseQParams(range, observer.getStorage(), observer.getSymmetric(),
                      getMinScale(observer));
    result.scales.push_back(inBFloat16 ? roundUpToBFloat16(scale) : scale);
    result.zeroPoints.push_back(zeroPoint);
  }
  if (refine && isWeight && observer.getSymmetric() &&
      getMinScale(observer) == 0 && observer.getStorage().fitsFourBits() &&
      getSymmetricZeroPoint(observer.getStorage()) == 0 &&
      observer.getMethod() == ObserverMethod::MinMax)
    if (llvm::Error error = searchScales(constants[0], observer.getStorage(),
                                         ranges, inBFloat16, result))
      return error;
  return result;
}

/// The binding that a `quantize` or `dequantize` takes its parameters from.
template <typename QDQOp>
static BlockQParams *findBinding(QDQOp op, Bindings &bindings) {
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
  auto readers = llvm::filter_to_vector(
      nn::getClampedResult(layer).getUsers(),
      [](Operation *user) { return !isa<SummaryOp>(user); });
  BlockQParams *input =
      findBinding(layer.getInput().getDefiningOp<DequantizeOp>(), bindings);
  BlockQParams *weight =
      findBinding(layer.getWeight().getDefiningOp<DequantizeOp>(), bindings);
  BlockQParams *output = findBinding(
      readers.size() == 1 ? dyn_cast<QuantizeOp>(readers.front()) : nullptr,
      bindings);
  if (!input || !weight || !output || !isConstantData(layer.getWeight()) ||
      input->scales.size() != 1 || output->scales.size() != 1 ||
      (weight->scales.size() != 1 && weight->shape != layer.getChannelBlocks()))
    return llvm::Error::success();

  auto count = static_cast<int64_t>(weight->scales.size());
  std::vector<Interval> biases(count);
  auto [alpha, beta] = layer.getFactors();
  if (ElementsAttr bias = layer.getBias() && beta != 0
                              ? matchConstant(layer.getBias())
                              : nullptr)
    if (llvm::Error error = includeBlockRanges(bias, count, biases))
      return error;

  double unit =
      input->scales.front() * static_cast<double>(std::abs(alpha)) /
      getHeadroom(layer.getWeight().getDefiningOp<DequantizeOp>().getStorage());
  for (auto [bias, scale] : llvm::zip(biases, weight->scales)) {
    double leastProduct =
        std::max(std::max(-bias.min, bias.max) * 0x1p-30 * std::abs(beta),
                 output->scales.front() * 0x1p-31);
    auto least = static_cast<float>(leastProduct / unit);
    if (std::isfinite(least))
      scale = std::max(scale, least);
  }
  return llvm::Error::success();
}

FailureOr<Bindings> quant_pattern::chooseBindings(ModuleOp module,
                                                  const Statistics *statistics,
                                                  bool refine) {
  SymbolTableCollection symbols;
  llvm::MapVector<ObserverOp, SmallVector<QParamsOp>> uses;
  module.walk([&](QParamsOp op) {
    uses[symbols.lookupNearestSymbolFrom<ObserverOp>(op, op.getObserverAttr())]
        .push_back(op);
  });

  Bindings bindings;
  for (auto &[observer, ops] : uses) {
    if (isInterrupted())
      return failure();
    llvm::Expected<BlockQParams> params =
        bind(observer, ops, statistics, refine, symbols);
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
                 << "cannot quantize the bias of '" << nn::getLayerName(layer)
                 << "': " << llvm::toString(std::move(error));
        return WalkResult::advance();
      });
  if (result.wasInterrupted())
    return failure();
  return bindings;
}
