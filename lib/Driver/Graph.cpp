//===- Graph.cpp - A model on its way through the stages ------------------===//

#include "qopt/Driver/Graph.h"

#include "qopt/Quantization/Passes.h"

#include "qopt/InitAll.h"
#include "qopt/Pipeline/Passes.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"
#include "qopt/Support/RunPasses.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::qopt;

using BlobMap = llvm::StringMap<DialectResourceBlobManager::BlobEntry>;

static DialectResourceBlobManager &getBlobs(MLIRContext *context) {
  return DenseResourceElementsHandle::getManagerInterface(context)
      .getBlobManager();
}

Graph::Graph(const Graph &other)
    : context(other.context), module(other.module.get().clone()),
      report(other.report) {
  getBlobs(context.get()).getBlobMap([&](const BlobMap &blobs) {
    inheritedBlobs.insert_range(blobs.keys());
  });
}

void Graph::freeNewConstants() {
  SmallVector<StringRef> fresh;
  getBlobs(context.get()).getBlobMap([&](const BlobMap &blobs) {
    llvm::copy_if(blobs.keys(), std::back_inserter(fresh), [&](StringRef name) {
      return !inheritedBlobs.contains(name);
    });
  });
  for (StringRef name : fresh)
    getBlobs(context.get()).update(name, AsmResourceBlob());
}

Graph::Graph()
    : context(std::make_shared<MLIRContext>(MLIRContext::Threading::DISABLED)) {
  DialectRegistry registry;
  registerUpstreamDialects(registry);
  registerDialects(registry);
  context->appendDialectRegistry(registry);
  context->printOpOnDiagnostic(false);
  module = ModuleOp::create(UnknownLoc::get(context.get()));
}

Graph::Graph(OwningOpRef<ModuleOp> given)
    : context(given->getContext(), [](MLIRContext *) {}),
      module(std::move(given)) {}

llvm::Error Graph::run(function_ref<void(OpPassManager &)> build) {
  return report.record(*context, [&] { return runPasses(*module, build); });
}

llvm::Error Graph::prepare(const Config &config, const Backend &backend,
                           bool forTraining) {
  return run([&](OpPassManager &pm) {
    buildPreparePipeline(
        pm, quant_pattern::createQuantConfigure(config, backend), forTraining);
  });
}

llvm::Error Graph::narrow(const Config &config) {
  return run([&](OpPassManager &pm) {
    pm.addPass(quant_pattern::createQuantNarrowConfig(config));
    buildPlaceAgainPipeline(pm, /*spare=*/false);
  });
}

llvm::Error Graph::addRules(ArrayRef<Rule> added) {
  if (llvm::Error error = quant_pattern::addRules(*module, added))
    return error;
  return run(
      [](OpPassManager &pm) { buildPlaceAgainPipeline(pm, /*spare=*/false); });
}

namespace {
/// Looks at the module between two passes.
struct Callback : PassWrapper<Callback, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Callback)
  explicit Callback(function_ref<void()> look) : look(look) {}
  void runOnOperation() override { look(); }

  function_ref<void()> look;
};
} // namespace

llvm::Error Graph::convert(std::shared_ptr<const Statistics> statistics,
                           ConvertOptions options,
                           std::unique_ptr<Graph> *exact) {
  auto keepExact = [&] {
    *exact = std::make_unique<Graph>(*this);
    quant_pattern::eraseSummaries((*exact)->getModule());
  };
  return run([&](OpPassManager &pm) {
    buildRefinePipeline(
        pm, options,
        quant_pattern::createQuantLoadStatistics(std::move(statistics)),
        /*narrow=*/nullptr);
    if (exact)
      pm.addPass(std::make_unique<Callback>(keepExact));
    buildBindPipeline(pm, options);
  });
}

llvm::Error Graph::partition(const PartitionOptions &options) {
  return run([&](OpPassManager &pm) { buildPartitionPipeline(pm, options); });
}

llvm::Error Graph::partitionAgain() {
  return run([](OpPassManager &pm) {
    buildInlineDelegatesPipeline(pm);
    pm.addPass(createQoptPartitionAgain());
  });
}

llvm::Error Graph::copyFrom(ModuleOp other) {
  std::string bytecode;
  llvm::raw_string_ostream os(bytecode);
  context->appendDialectRegistry(other.getContext()->getDialectRegistry());
  context->allowUnregisteredDialects(
      other.getContext()->allowsUnregisteredDialects());
  return captureDiagnostics(context.get(), [&] {
    if (succeeded(writeBytecodeToFile(other, os)))
      module = parseSourceString<ModuleOp>(bytecode, context.get());
    return success(module && !bytecode.empty());
  });
}

llvm::Error Graph::save(StringRef path, bool asBytecode) {
  return writeFile(path, [&](raw_ostream &os) {
    return captureDiagnostics(context.get(), [&] {
      if (asBytecode)
        return writeBytecodeToFile(*module, os);
      module->print(os);
      return success();
    });
  });
}
