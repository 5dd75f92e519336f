//===- Prepare.cpp - The --quant-prepare pass -----------------------------===//

#include "Placement.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/xxhash.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTPREPARE
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static LogicalResult checkIsFloatModel(ModuleOp module) {
  WalkResult result = module.walk([](Operation *op) -> WalkResult {
    if (isa<ObserverOp, QuantizeOp, DequantizeOp>(op))
      return emitError(op->getLoc(), "the model is already quantized or "
                                     "prepared; --quant-prepare takes a float "
                                     "model");
    if (xnn::isDelegate(op))
      return emitError(op->getLoc(), "the model is already partitioned; run "
                                     "--quant-prepare before --xnn-partition");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

/// Digests the layers and their constants, but no shapes, so that statistics
/// carry over to another batch size. Stored statistics hold the result, so it
/// must stay the same in later versions.
static FailureOr<StringAttr> digestModel(ModuleOp module) {
  std::string summary;
  llvm::raw_string_ostream os(summary);
  WalkResult result = module.walk([&](nn::LayerOpInterface layer) {
    os << layer->getName() << '(';
    for (Value operand : layer->getOperands()) {
      if (ElementsAttr attr = matchConstant(operand)) {
        llvm::Expected<ConstantData> data = ConstantData::read(attr);
        if (failed(diagnose(operand.getLoc(), data.takeError())))
          return WalkResult::interrupt();
        os << llvm::xxh3_64bits(llvm::toStringRef(data->getBytes()));
      }
      os << ',';
    }
    return WalkResult::advance();
  });
  if (result.wasInterrupted())
    return failure();
  return StringAttr::get(module.getContext(),
                         llvm::formatv("{0:x-16}", llvm::xxh3_64bits(summary)));
}

static RankedTensorType getScaleType(RankedTensorType data,
                                     QuantSpec::Granularity granularity) {
  SmallVector<int64_t> shape;
  if (granularity == QuantSpec::Granularity::Channel) {
    shape.assign(data.getRank(), 1);
    shape.front() = data.getDimSize(0);
  }
  return data.clone(shape);
}

static void insertPair(const Placement::Site &site, ObserverOp observer,
                       QuantSpec::Granularity granularity) {
  OpBuilder builder(observer.getContext());
  builder.setInsertionPointAfterValue(site.value);
  Location loc = site.value.getLoc();
  auto type = cast<RankedTensorType>(site.value.getType());
  RankedTensorType scaleType = getScaleType(type, granularity);
  StorageAttr storage = observer.getStorage();

  auto params = QParamsOp::create(builder, loc, scaleType,
                                  scaleType.clone(builder.getI32Type()),
                                  observer.getName());
  Value quantized = QuantizeOp::create(
      builder, loc, type.clone(storage.getElementType()), site.value,
      params.getScale(), params.getZeroPoint(), storage);
  Value dequantized =
      DequantizeOp::create(builder, loc, type, quantized, params.getScale(),
                           params.getZeroPoint(), storage);
  for (OpOperand *use : site.uses)
    use->set(dequantized);
}

static void apply(const Placement &placement, ModuleOp module) {
  SymbolTable symbols(module);
  OpBuilder builder(module.getContext());
  Block::iterator position = module.begin();
  SmallVector<ObserverOp> observers;
  for (const auto &[name, spec] : placement.observers) {
    observers.push_back(ObserverOp::create(builder, module.getLoc(), name,
                                           spec.observer, spec.storage,
                                           spec.symmetric));
    symbols.insert(observers.back(), position);
  }
  for (const Placement::Site &site : placement.sites)
    insertPair(site, observers[site.observer],
               placement.observers[site.observer].spec.granularity);
}

namespace {

struct QuantPreparePass
    : quant_pattern::impl::QuantPrepareBase<QuantPreparePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(prepare(getOperation())))
      signalPassFailure();
  }

  LogicalResult prepare(ModuleOp module) {
    llvm::Expected<Recipe> chosen = Recipe::get(recipe, &getContext());
    if (!chosen)
      return diagnose(module.getLoc(), chosen.takeError());
    if (!module.getOps<ModuleOp>().empty())
      return emitError(module.getLoc(), "the module holds other modules; run "
                                        "--quant-prepare on each of those");
    if (failed(checkIsFloatModel(module)))
      return failure();
    FailureOr<StringAttr> digest = digestModel(module);
    if (failed(digest) || failed(nn::simplify(module)))
      return failure();
    nn::nameLayers(module);

    Placement placement =
        placeObservers(module, *chosen, Backend::getXNNPACK());
    apply(placement, module);
    if (!placement.observers.empty())
      QuantPatternDialect::ModelAttrHelper(&getContext())
          .setAttr(module, *digest);
    return success();
  }
};

} // namespace
