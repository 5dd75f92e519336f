//===- Graph.cpp - A model that Python transforms -------------------------===//

#include "Graph.h"

#include "qopt/Quantization/Passes.h"

#include "qopt/InitAll.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"
#include "qopt/Support/RunPasses.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"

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

llvm::Error Graph::prepare(const Config &config, const Backend &backend) {
  return report.record(*context, [&] {
    return runPasses(*module, [&](OpPassManager &pm) {
      buildPreparePipeline(
          pm, quant_pattern::createQuantConfigure(config, backend));
    });
  });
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

llvm::Expected<std::unique_ptr<Graph>>
Graph::convert(const Statistics *statistics, const Config *config, bool guard,
               bool refine) {
  using namespace quant_pattern;
  auto shared =
      statistics ? std::make_shared<Statistics>(*statistics) : nullptr;
  std::unique_ptr<Graph> exact;
  auto keepExact = [&] {
    exact = std::make_unique<Graph>(*this);
    eraseSummaries(exact->getModule());
  };
  if (llvm::Error error = report.record(*context, [&] {
        return runPasses(*module, [&](OpPassManager &pm) {
          buildRefinePipeline(
              pm, {guard, refine}, createQuantLoadStatistics(shared),
              config ? createQuantNarrowConfig(*config) : nullptr);
          pm.addPass(std::make_unique<Callback>(keepExact));
          buildBindPipeline(pm, {guard, refine});
        });
      }))
    return error;
  return exact;
}

llvm::Error Graph::partition(const PartitionOptions &options) {
  return report.record(*context, [&] {
    return runPasses(*module, [&](OpPassManager &pm) {
      buildPartitionPipeline(pm, options);
    });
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
