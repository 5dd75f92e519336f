//===- Probes.cpp - Look inside a model -----------------------------------===//

#include "Probes.h"

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Quantization/LayerWeights.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
namespace json = llvm::json;

/// The method that `op` is in. The only one of a model is `@main` in the IR.
static StringRef getMethodName(Operation *op) {
  auto entry = op->getParentOfType<func::FuncOp>();
  return entry->hasAttr(nn::NNDialect::EntryAttrHelper::getNameStr())
             ? entry.getName()
             : "forward";
}

/// Only the values of a function's own block can be returned.
static bool isInRegion(Operation *op) {
  return !isa<func::FuncOp>(op->getParentOp());
}

/// The end of the static q/dq pair that all users of `result` read it through,
/// if any.
static DequantizeOp findRounding(Value result) {
  auto quantize = nn::getOnlyUser<QuantizeOp>(result);
  return quantize ? nn::getOnlyUser<DequantizeOp>(quantize) : nullptr;
}

static json::Value describeRange(Value result) {
  DequantizeOp op = findRounding(result);
  auto params = op ? llvm::expectedToOptional(BlockQParams::read(
                         op.getScale(), op.getZeroPoint(), op.getStorage()))
                   : std::nullopt;
  if (!params || params->scales.size() != 1)
    return nullptr;
  auto getReal = [&](int32_t stored) {
    return (stored - params->zeroPoints[0]) * double(params->scales[0]);
  };
  return json::Array{getReal(op.getStorage().getMin()),
                     getReal(op.getStorage().getMax())};
}

/// Null unless `op` is a fully connected layer with a weight of its own in
/// groups of 4 bits.
static json::Value describeGroups(Operation *op) {
  if (!isa<nn::WeightedOpInterface>(op) || isa<nn::ConvOp>(op) ||
      isInRegion(op))
    return nullptr;
  auto layer = cast<nn::WeightedOpInterface>(op);
  auto dequantize = layer.getWeight().getDefiningOp<DequantizeOp>();
  auto params =
      dequantize ? dequantize.getScale().getDefiningOp<QParamsOp>() : nullptr;
  if (!params || dequantize.getStorage().getMin() != -8 ||
      dequantize.getStorage().getMax() != 7 ||
      !getUnrounded(dequantize).hasOneUse())
    return nullptr;
  auto observer = SymbolTable::lookupNearestSymbolFrom<ObserverOp>(
      params, params.getObserverAttr());
  int64_t size = dequantize.getType().getNumElements() /
                 params.getScale().getType().getNumElements();
  if (!observer.getSymmetric() ||
      observer.getMethod() != ObserverMethod::MinMax ||
      size > layer.getReductionSize())
    return nullptr;
  return size;
}

json::Array qopt::describeLayers(ModuleOp module) {
  json::Array layers;
  DenseMap<Value, SmallVector<StringRef, 2>> sources;
  DenseSet<Operation *> fused;
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) { ops.push_back(op); });
  for (Operation &op : llvm::make_pointee_range(ops)) {
    SetVector<StringRef> inputs;
    for (Value operand : op.getOperands())
      inputs.insert_range(sources.lookup(operand));
    bool isReported = nn::isReported(&op);
    for (Value result : op.getResults())
      sources[result] = isReported
                            ? SmallVector<StringRef, 2>{nn::getLayerName(&op)}
                            : llvm::to_vector<2>(inputs);
    if (!isReported)
      continue;

    fused.insert(nn::getAbsorbedClamp(&op));
    nn::OriginAttr origin = nn::getOrigin(&op);
    auto get = [](StringAttr text) { return text ? text.getValue() : ""; };
    auto layer = dyn_cast<nn::LayerOpInterface>(op);
    layers.push_back(json::Object{
        {"name", nn::getLayerName(&op)},
        {"origin", json::Array{get(origin.getModule()), get(origin.getType()),
                               get(origin.getCall()), origin.getIndex()}},
        {"entry", getMethodName(&op)},
        {"is_in_region", isInRegion(&op)},
        {"inputs", json::Array(inputs)},
        {"macs", layer ? layer.countMACs() : 0},
        {"computes", layer && !op.hasTrait<nn::DataMovement>() &&
                         !fused.contains(&op) &&
                         getElementTypeOrSelf(op.getResult(0)).isF32()},
        {"range", describeRange(nn::getClampedResult(&op))},
        {"group_size", describeGroups(&op)}});
  }
  return layers;
}

llvm::StringMap<Operation *> qopt::indexLayers(ModuleOp module) {
  llvm::StringMap<Operation *> layers;
  module.walk([&](Operation *op) {
    if (nn::isReported(op))
      layers[nn::getLayerName(op)] = op;
  });
  return layers;
}

static void addResult(Value value) {
  auto main = value.getParentRegion()->getParentOfType<func::FuncOp>();
  Operation *end = main.front().getTerminator();
  end->insertOperands(end->getNumOperands(), value);
  (void)main.insertResult(main.getNumResults(), value.getType(), {});
}

void qopt::returnInputs(ModuleOp module, ArrayRef<std::string> layers) {
  llvm::StringMap<Operation *> byName = indexLayers(module);
  for (StringRef name : layers)
    addResult(getUnrounded(
        cast<nn::WeightedOpInterface>(byName.at(name)).getInput()));
}

void qopt::returnResults(ModuleOp module, ArrayRef<std::string> layers,
                         bool isolate) {
  llvm::StringMap<Operation *> byName = indexLayers(module);
  for (StringRef name : layers) {
    Value result = nn::getClampedResult(byName.at(name));
    DequantizeOp rounding = findRounding(result);
    Value seen = rounding ? rounding.getResult() : result;
    if (isolate) {
      auto main = byName.at(name)->getParentOfType<func::FuncOp>();
      (void)main.insertArgument(main.getNumArguments(), result.getType(), {},
                                result.getLoc());
      Value exact = main.getArguments().back();
      if (rounding) {
        OpBuilder builder(rounding);
        IRMapping mapping;
        mapping.map(result, exact);
        builder.clone(*rounding.getInput().getDefiningOp(), mapping);
        exact = builder.clone(*rounding, mapping)->getResult(0);
      }
      seen.replaceAllUsesWith(exact);
    }
    addResult(seen);
  }
}
