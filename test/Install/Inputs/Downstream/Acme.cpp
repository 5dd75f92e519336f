//===- Acme.cpp - Make an op quantizable from outside ---------------------===//

#include "qopt/Config/Backend.h"
#include "qopt/Dialect/NN/IR/NNOps.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"

using namespace mlir;
using namespace mlir::qopt;

#include "AcmeDialect.h.inc"
#define GET_OP_CLASSES
#include "AcmeOps.h.inc"

#include "AcmeDialect.cpp.inc"
#define GET_OP_CLASSES
#include "AcmeOps.cpp.inc"

void acme::AcmeDialect::initialize() {
  getContext()->loadDialect<nn::NNDialect>();
  addOperations<FoldOp, MixOp>();
}

// Any ops of nn or of upstream will do.
FailureOr<SmallVector<Value>> acme::MixOp::decomposeOperation(OpBuilder &b) {
  Value result = nn::LinearOp::create(b, getLoc(), getInput(), getWeight(),
                                      /*bias=*/nullptr, getOriginAttr());
  if (getRelu())
    result = nn::ReluOp::create(b, getLoc(), result, getOriginAttr());
  return SmallVector{result};
}

FailureOr<SmallVector<Value>> acme::FoldOp::decomposeOperation(OpBuilder &b) {
  Value result = nn::AbsOp::create(b, getLoc(), getInput(), getOriginAttr());
  return SmallVector{result};
}

static OpPattern parse(StringRef text) {
  return llvm::cantFail(OpPattern::parse(text)).front();
}

static LogicalResult foldRelu(RewriterBase &rewriter,
                              SmallVectorImpl<Operation *> &ops) {
  auto mix = cast<acme::MixOp>(ops.front());
  rewriter.modifyOpInPlace(mix, [&] { mix.setRelu(true); });
  rewriter.replaceOp(ops.pop_back_val(), mix);
  return success();
}

static void extend(Backend &backend) {
  DTypeConfig bytes;
  bytes.input = bytes.output = bytes.weight = {DType::I8};
  QuantPattern mix;
  mix.ops = parse("acme.mix");
  mix.dtypeConfigs = {bytes};
  mix.weight = 1;
  backend.patterns.add(mix);
  backend.fusions.add({parse("(relu, acme.mix)"), foldRelu});
}

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "acme", "1", [](DialectRegistry *registry) {
            registry->insert<acme::AcmeDialect>();
            extend(*Backend::lookUpBuiltin("xnnpack"));
          }};
}
