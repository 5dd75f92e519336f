//===- Backend.cpp - What a backend can quantize --------------------------===//

#include "qopt/Config/Backend.h"

#include "qopt/Dialect/NN/IR/NNOps.h"

using namespace mlir;
using namespace mlir::qopt;

bool OpPattern::match(Operation *op, SmallVectorImpl<Operation *> &ops) const {
  auto layer = dyn_cast_or_null<nn::LayerOpInterface>(op);
  if (!layer || layer.getKind() != kind)
    return false;
  auto matchOperand = [&](const OpPattern &pattern, Value operand) {
    return nn::getOnlyUser<nn::LayerOpInterface>(operand) &&
           pattern.match(operand.getDefiningOp(), ops);
  };
  if (!operands.empty() &&
      !llvm::all_of_zip(operands, layer.getDataOperands(), matchOperand))
    return false;
  ops.push_back(op);
  return true;
}

static Backend describeXNNPACK() {
  using Observation = QuantPattern::Observation;
  Backend backend{"xnnpack", {}};
  for (const char *kind : {"conv", "linear", "add", "sub", "mul"}) {
    OpPattern alone{kind, {}};
    for (const char *clamp : {"relu", "hardtanh"})
      backend.patterns.push_back({{clamp, {alone}}, Observation::Own});
    backend.patterns.push_back({alone, Observation::Own});
  }
  for (const char *kind : {"mean", "global_avg_pool"})
    backend.patterns.push_back({{kind, {}}, Observation::Own});
  for (const char *kind :
       {"relu", "hardtanh", "max_pool", "reshape", "permute"})
    backend.patterns.push_back({{kind, {}}, Observation::SharedWithInput});
  return backend;
}

const Backend &Backend::getXNNPACK() {
  static const Backend backend = describeXNNPACK();
  return backend;
}
