//===- InsertionPoints.cpp - Where a model has q/dq pairs -----------------===//

#include "InsertionPoints.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
namespace json = llvm::json;

static json::Array describeUses(QuantizeOp op) {
  json::Array uses;
  for (Operation *dequantize : op->getUsers()) {
    for (OpOperand &use : dequantize->getUses()) {
      Operation *reader = use.getOwner();
      if (!nn::isReported(reader))
        continue;
      auto weighted = dyn_cast<nn::WeightedOpInterface>(reader);
      bool isWeight = weighted && &weighted.getWeightMutable() == &use;
      uses.push_back(json::Object{
          {"layer", nn::getLayerName(reader)},
          {"kind", nn::getKind(reader)},
          {"operand", use.getOperandNumber()},
          {"channels", isWeight ? json::Array(weighted.getChannelBlocks())
                                : json::Array()}});
    }
  }
  return uses;
}

json::Array qopt::describeInsertionPoints(ModuleOp module) {
  SymbolTable symbols(module);
  json::Array points;
  module.walk([&](QuantizeOp op) {
    StorageAttr storage = op.getStorage();
    json::Object point{
        {"is_half", storage.isFloat()},
        {"min", storage.getMin()},
        {"max", storage.getMax()},
        {"blocks", json::Array(getShape(op.getScale()))},
        {"uses", describeUses(op)},
        {"takes_all_uses", op.getInput().hasOneUse() &&
                               !op.getInput().getDefiningOp<DequantizeOp>()},
        // A dynamic insertion point has neither, and a constant no name.
        {"observer", nullptr},
        {"name", nullptr}};
    if (auto params = op.getScale().getDefiningOp<QParamsOp>()) {
      auto observer = symbols.lookup<ObserverOp>(params.getObserver());
      point["observer"] = observer.getName();
      point["method"] = stringifyEnum(observer.getMethod());
      point["arguments"] = json::Array(observer.getArguments());
      point["symmetric"] = observer.getSymmetric();
      point["min_scale"] = getMinScale(observer);
      if (!matchConstant(op.getInput()))
        point["name"] = params.getValueName();
    } else {
      point["symmetric"] =
          op.getScale().getDefiningOp<ChooseQParamsOp>().getSymmetric();
    }
    points.push_back(std::move(point));
  });
  return points;
}
