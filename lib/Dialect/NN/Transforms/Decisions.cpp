//===- Decisions.cpp - Remarks about layers -------------------------------===//

#include "qopt/Dialect/NN/Transforms/Decisions.h"

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using remark::detail::InFlightRemark;
using Arg = remark::detail::Remark::Arg;

static constexpr llvm::StringLiteral prepareCategory = "quant-prepare";
static constexpr llvm::StringLiteral partitionCategory = "xnn-partition";

/// How often `op` runs, as far as the bounds of the loops around it tell.
static int64_t countRuns(Operation *op) {
  Size runs = 1;
  for (Operation *inner = op;
       auto loop = inner->getParentOfType<LoopLikeOpInterface>(); inner = loop)
    if (std::optional<OpFoldResult> end = loop.getSingleUpperBound())
      runs = runs * matchSize(*end);
  return std::max<int64_t>(getExample(op, runs), 1);
}

static InFlightRemark startRemark(Operation *op, StringRef category,
                                  StringRef outcome, StringRef reason) {
  if (!op->getContext()->getRemarkEngine() || !isReported(op))
    return {};
  auto options = remark::RemarkOpts::name(outcome).category(category);
  InFlightRemark remark = reason.empty()
                              ? remark::passed(op->getLoc(), options)
                              : remark::missed(op->getLoc(), options);
  // The name is a metric because YAML output drops a NameLoc.
  remark << Arg("Layer", getLayerName(op)) << Arg("Kind", getKind(op));
  auto layer = dyn_cast<LayerOpInterface>(op);
  if (int64_t count = layer ? layer.countMACs() : 0)
    remark << Arg("MACs", count * countRuns(op));
  if (!reason.empty())
    remark << Arg("Reason", reason);
  return remark;
}

void nn::explain(Operation *op, const Quantization &quantization) {
  startRemark(op, prepareCategory,
              quantization.isQuantized ? "Quantized" : "Float",
              quantization.reason)
      << Arg("Rule", StringRef(quantization.rule));
}

void nn::explain(Operation *op, const Execution &execution) {
  InFlightRemark remark = startRemark(
      op, partitionCategory, execution.delegate ? "Delegated" : "OnHost",
      execution.reason);
  remark << Arg("Precision", StringRef(execution.precision));
  if (execution.delegate)
    remark << Arg("Delegate", *execution.delegate);
  if (!execution.fusedInto.empty())
    remark << Arg("FusedInto", StringRef(execution.fusedInto));
}

void nn::readDecision(const remark::detail::Remark &remark,
                      function_ref<Decision &(StringRef)> lookUp) {
  StringRef category = remark.getCategoryName();
  if (category != prepareCategory && category != partitionCategory)
    return;
  auto get = [&](StringRef key) -> StringRef {
    for (const Arg &arg : remark.getArgs())
      if (arg.key == key)
        return arg.val;
    return {};
  };

  Decision &decision = lookUp(get("Layer"));
  decision.name = get("Layer");
  decision.kind = get("Kind");
  llvm::to_integer(get("MACs"), decision.macs);
  if (category == prepareCategory) {
    decision.quantization = {get("Rule").str(),
                             remark.getRemarkName() == "Quantized",
                             get("Reason").str()};
    return;
  }
  decision.execution = {std::nullopt, get("Precision").str(),
                        get("Reason").str(), get("FusedInto").str()};
  if (unsigned delegate = 0; llvm::to_integer(get("Delegate"), delegate))
    decision.execution.delegate = delegate;
}
