//===- Rules.cpp - The config and the backend of a module -----------------===//

#include "Rules.h"

#include "qopt/Support/Error.h"

#include "mlir/Dialect/Quant/IR/Quant.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

using Helpers = QuantPatternDialect;

Rules::Texts Rules::getTexts() const {
  auto get = [&](StringRef name) {
    return module->getAttrOfType<StringAttr>(name);
  };
  return {get(Helpers::ConfigAttrHelper::getNameStr()),
          get(Helpers::BackendAttrHelper::getNameStr()),
          get(Helpers::NarrowedConfigAttrHelper::getNameStr())};
}

LogicalResult Rules::update() {
  if (texts == getTexts())
    return success();
  *this = Rules(module);
  Texts current = getTexts();
  auto [configText, backendText, narrowedText] = current;
  auto take = [&](auto parsed, auto &target) {
    return succeeded(
        diagnose(module.getLoc(), std::move(parsed).moveInto(target)));
  };
  if (configText && backendText &&
      !(take(Config::parse(configText, ""), config) &&
        take(Backend::parse(backendText, ""), backend) &&
        (!narrowedText || take(Config::parse(narrowedText, ""), narrowed))))
    return failure();
  texts = current;
  return success();
}

void Rules::record(Config newConfig, Backend newBackend) {
  config = std::move(newConfig);
  backend = std::move(newBackend);
  narrowed.reset();
  MLIRContext *context = module.getContext();
  module->setAttr(Helpers::ConfigAttrHelper::getNameStr(),
                  StringAttr::get(context, config.serialize()));
  module->setAttr(Helpers::BackendAttrHelper::getNameStr(),
                  StringAttr::get(context, backend.source));
  module->removeAttr(Helpers::NarrowedConfigAttrHelper::getNameStr());
  texts = getTexts();
}

void Rules::recordNarrowed(Config newConfig) {
  module->setAttr(Helpers::NarrowedConfigAttrHelper::getNameStr(),
                  StringAttr::get(module.getContext(), newConfig.serialize()));
  narrowed = std::move(newConfig);
  texts = getTexts();
}

void Rules::add(ArrayRef<Rule> added) {
  std::optional<Config> earlier = narrowed;
  for (const Rule &rule : added) {
    config.addRule(rule);
    if (earlier)
      earlier->addRule(rule);
  }
  record(config, backend);
  if (earlier)
    recordNarrowed(std::move(*earlier));
}

void Rules::erase() {
  for (StringRef name : {Helpers::ModelAttrHelper::getNameStr(),
                         Helpers::GraphAttrHelper::getNameStr(),
                         Helpers::ConfigAttrHelper::getNameStr(),
                         Helpers::BackendAttrHelper::getNameStr(),
                         Helpers::NarrowedConfigAttrHelper::getNameStr()})
    module->removeAttr(name);
  *this = Rules(module);
}

const Rule &Rules::resolve(ArrayRef<Operation *> ops) const {
  if (narrowed)
    for (Operation *op : llvm::reverse(ops))
      if (const Rule &rule = narrowed->resolve(op);
          rule.qconfig.isNone() && !config.resolve(op).qconfig.isNone())
        return rule;
  return config.resolve(ops.front());
}

bool quant_pattern::hasQDQ(ModuleOp module) {
  return module
      .walk([](Operation *op) {
        return isa<QuantizeOp, DequantizeOp, quant::QuantizeCastOp,
                   quant::DequantizeCastOp>(op)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}
