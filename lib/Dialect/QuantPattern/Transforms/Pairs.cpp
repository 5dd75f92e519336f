//===- Pairs.cpp - Insert and remove unbound pairs ------------------------===//

#include "Pairs.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

#include "qopt/Support/Constants.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// `observer` is null for a dynamic spec.
static void insertPair(const Placement::Site &site, const QuantSpec &spec,
                       ObserverOp observer) {
  Value value = site.uses.front()->get();
  ImplicitLocOpBuilder b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(value);
  auto type = cast<RankedTensorType>(value.getType());
  Sizes blocks = getSizes(site.scaleShape);
  for (auto [count, size] : llvm::zip(blocks, getSizes(type)))
    count = count.isStatic() ? count : size;
  RankedTensorType scaleType = withSizes(type, blocks);
  Type zeroPointType = scaleType.clone(b.getI32Type());
  StorageAttr storage = spec.getStorage(b.getContext());

  Operation *params = nullptr;
  if (!observer) {
    params = ChooseQParamsOp::create(b, scaleType, zeroPointType, value,
                                     storage, spec.symmetric);
  } else {
    bool needsKey = !site.name.empty() && site.name != observer.getName();
    params = QParamsOp::create(b, scaleType, zeroPointType, observer.getName(),
                               needsKey ? b.getStringAttr(site.name) : nullptr);
  }
  Value scale = params->getResult(0), zeroPoint = params->getResult(1);
  Value quantized = QuantizeOp::create(b, type.clone(storage.getElementType()),
                                       value, scale, zeroPoint, storage);
  Value dequantized =
      DequantizeOp::create(b, type, quantized, scale, zeroPoint, storage);
  for (OpOperand *use : site.uses)
    use->set(dequantized);
}

void quant_pattern::insertPairs(ModuleOp module, const Placement &placement) {
  SymbolTable symbols(module);
  OpBuilder builder(module.getContext());
  Block::iterator position = module.begin();
  SmallVector<ObserverOp> observers;
  for (const auto &[name, spec] : placement.observers) {
    ObserverOp &observer = observers.emplace_back();
    if (spec.dynamic)
      continue;
    observer = ObserverOp::create(
        builder, module.getLoc(), name, spec.observer, spec.observerArguments,
        spec.getStorage(module.getContext()), spec.symmetric);
    if (spec.minScale != 0)
      QuantPatternDialect::MinScaleAttrHelper(module.getContext())
          .setAttr(observer, builder.getF32FloatAttr(spec.minScale));
    symbols.insert(observer, position);
  }
  for (const Placement::Site &site : placement.sites)
    insertPair(site, placement.observers[site.observer].spec,
               observers[site.observer]);

  // Between its neighbours' pairs, a float op would look quantized.
  QuantPatternDialect::KeepFloatAttrHelper keepFloat(module.getContext());
  for (Operation *op : placement.floatOps)
    if (llvm::all_of(nn::getDataUses(op), [](OpOperand &use) {
          return use.get().getDefiningOp<DequantizeOp>();
        }))
      keepFloat.setAttr(op, builder.getUnitAttr());
}

LogicalResult
quant_pattern::removePairs(ModuleOp module,
                           function_ref<void(QuantizeOp, ObserverOp)> visit) {
  SymbolTableCollection symbols;
  module.walk([&](QuantizeOp quantize) {
    if (!isa_and_present<QParamsOp, ChooseQParamsOp>(
            quantize.getScale().getDefiningOp()))
      return;
    // A value with a fixed range counts too: it needs one of its own if its op
    // returns to float.
    if (auto params = quantize.getScale().getDefiningOp<QParamsOp>();
        params && !matchConstant(quantize.getInput()) &&
        !llvm::is_contained(quantize.getType().getShape(), 0))
      visit(quantize, symbols.lookupNearestSymbolFrom<ObserverOp>(
                          quantize, params.getObserverAttr()));
    for (Operation *user : quantize->getUsers())
      if (auto dequantize = dyn_cast<DequantizeOp>(user))
        dequantize.replaceAllUsesWith(quantize.getInput());
  });
  nn::eraseDeadOps(module);

  WalkResult leftover = module.walk([](QParamsOp op) -> WalkResult {
    return emitError(op.getLoc())
           << "observer " << op.getObserverAttr()
           << " is used outside a quantize and dequantize pair, so the model "
              "cannot run until --quant-convert has bound it";
  });
  if (leftover.wasInterrupted())
    return failure();
  for (auto op : llvm::make_early_inc_range(module.getOps<ObserverOp>()))
    op.erase();
  return success();
}
