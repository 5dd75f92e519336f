//===- Decisions.cpp - Remarks about layers -------------------------------===//

#include "qopt/Dialect/NN/Transforms/Decisions.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using remark::detail::InFlightRemark;
using Arg = remark::detail::Remark::Arg;

static constexpr llvm::StringLiteral prepareCategory = "quant-prepare";
static constexpr llvm::StringLiteral partitionCategory = "xnn-partition";

static int64_t countMultiplyAdds(LayerOpInterface layer) {
  auto weighted = dyn_cast<WeightedOpInterface>(*layer);
  auto type = cast<ShapedType>(layer->getResult(0).getType());
  return weighted && type.hasStaticShape()
             ? type.getNumElements() * weighted.getReductionSize()
             : 0;
}

static InFlightRemark explain(LayerOpInterface layer, StringRef category,
                              StringRef outcome, StringRef reason) {
  auto options = remark::RemarkOpts::name(outcome).category(category);
  InFlightRemark remark = reason.empty()
                              ? remark::passed(layer.getLoc(), options)
                              : remark::missed(layer.getLoc(), options);
  // The name is a metric because YAML output drops a NameLoc.
  remark << Arg("Layer", layer.getLayerName()) << Arg("Kind", layer.getKind());
  if (int64_t count = countMultiplyAdds(layer))
    remark << Arg("MultiplyAdds", count);
  if (!reason.empty())
    remark << Arg("Reason", reason);
  return remark;
}

void nn::explainQuantization(LayerOpInterface layer, StringRef rule,
                             StringRef reason) {
  explain(layer, prepareCategory, reason.empty() ? "Quantized" : "Float",
          reason)
      << Arg("Rule", rule);
}

void nn::explainPartition(LayerOpInterface layer,
                          std::optional<unsigned> delegate, bool runsInInt8,
                          StringRef reason) {
  InFlightRemark remark = explain(layer, partitionCategory,
                                  delegate ? "Delegated" : "OnHost", reason);
  if (delegate)
    remark << Arg("Delegate", *delegate) << Arg("Int8", runsInInt8);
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
  llvm::to_integer(get("MultiplyAdds"), decision.multiplyAdds);
  if (category == prepareCategory) {
    decision.rule = get("Rule");
    decision.whyNotQuantized = get("Reason");
    return;
  }
  unsigned delegate = 0;
  decision.delegate = llvm::to_integer(get("Delegate"), delegate)
                          ? std::optional(delegate)
                          : std::nullopt;
  decision.runsInInt8 = get("Int8") == "true";
  decision.whyRefused = get("Reason");
}
