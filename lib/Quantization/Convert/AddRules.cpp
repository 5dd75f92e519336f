//===- AddRules.cpp - Give single layers another qconfig ------------------===//

#include "Quantization/Prepare/Rules.h"

#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static llvm::Error update(ModuleOp module, Rules &rules) {
  return captureDiagnostics(module.getContext(),
                            [&] { return rules.update(); });
}

llvm::Expected<RecordedRules> quant_pattern::getRecordedRules(ModuleOp module) {
  Rules rules(module);
  if (llvm::Error error = update(module, rules))
    return error;
  return RecordedRules{rules.getEffective(),
                       rules.exist() && rules.backend.guardsAccuracy};
}

llvm::Error quant_pattern::addRules(ModuleOp module, ArrayRef<Rule> added) {
  Rules rules(module);
  if (llvm::Error error = update(module, rules))
    return error;
  if (rules.exist())
    rules.add(added);
  return llvm::Error::success();
}
