//===- Flags.cpp - The pipelines on a command line ------------------------===//

#include "qopt/Dialect/NN/Transforms/Passes.h"
#include "qopt/Import/Passes.h"
#include "qopt/Partition/Passes.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"

#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using llvm::cl::desc;
using llvm::cl::init;

namespace {
struct PrepareFlags : PassPipelineOptions<PrepareFlags> {
  Option<std::string> recipe{
      *this, "recipe",
      desc("How to quantize every op: int8-static (the default), int8-dynamic, "
           "int4-dynamic, fp16-dynamic, int8-weight-only, int4-weight-only or "
           "fp32")};
  Option<std::string> config{
      *this, "config",
      desc("A YAML or JSON file with rules, in place of a recipe")};
  Option<std::string> backend{
      *this, "backend", init("xnnpack"),
      desc("What can be fused and quantized: xnnpack, executorch or a YAML "
           "file")};
};

struct PrintConfigFlags : PassPipelineOptions<PrintConfigFlags> {
  Option<std::string> config{
      *this, "config", init("int8-static"),
      desc("A YAML or JSON file with rules, or a recipe")};
};

struct InstrumentFlags : PassPipelineOptions<InstrumentFlags> {
  Option<bool> observe{
      *this, "observe", init(true),
      desc("Insert observe ops; without them, the graph only runs in float")};
};

struct ConvertFlags : PassPipelineOptions<ConvertFlags> {
  ListOption<std::string> statistics{
      *this, "statistics",
      desc("The files that calibration wrote, which are merged")};
  Option<std::string> config{
      *this, "config",
      desc("A YAML or JSON file whose rules return ops to float")};
  Option<bool> guard{*this, "guard", init(true),
                     desc("Round only where that saves time and does no harm")};
  Option<bool> refine{
      *this, "refine", init(true),
      desc("Adjust weights, biases and scales so that they round better")};
};

struct AnnotateFlags : PassPipelineOptions<AnnotateFlags> {
  Option<bool> skipAdvancedRequant{
      *this, "skip-advanced-requant", init(false),
      desc("Ask to requantize only where the storage type changes")};
  Option<bool> removeQDQ{
      *this, "remove-casts", init(false),
      desc("Remove the q/dq pairs, which leaves a float graph")};
};

struct IntegerFlags : PassPipelineOptions<IntegerFlags> {
  Option<Encodings> encodings{
      *this, "encodings", init(Encodings::None),
      desc("How to keep the scales and zero points of the integers"),
      llvm::cl::values(clEnumValN(Encodings::None, "none", "Not at all"),
                       clEnumValN(Encodings::Attributes, "attributes",
                                  "As qopt.encoding on their op"),
                       clEnumValN(Encodings::Types, "types",
                                  "As casts to a !quant type and back"))};
};

struct PartitionFlags : PassPipelineOptions<PartitionFlags> {
  PartitionOptions get() const {
    return {scope,
            {precisions.begin(), precisions.end()},
            perOp,
            forceFp32DynamicLinear};
  }

  Option<std::string> scope{
      *this, "scope", init("all"),
      desc("What to take: all that XNNPACK can run, or only gemm: linear, "
           "conv, addmm and mm")};
  ListOption<std::string> precisions{
      *this, "precisions",
      desc("Take linear, conv, addmm and mm only in these: fp32, static, "
           "dynamic, weight-only, fp16")};
  Option<bool> perOp{*this, "per-op", init(false),
                     desc("Make a delegate of each layer")};
  Option<bool> forceFp32DynamicLinear{
      *this, "force-fp32-dynamic-linear", init(false),
      desc("Pass the weight of a float linear as an argument, which need not "
           "be constant")};
};
} // namespace

llvm::Expected<PartitionOptions> PartitionOptions::parse(StringRef text) {
  PartitionFlags flags;
  std::string error;
  llvm::raw_string_ostream os(error);
  if (failed(flags.parseFromString(text, os)))
    return makeError("{0}", error);
  return flags.get();
}

std::string PartitionOptions::str() const {
  SmallVector<std::string> parts;
  if (scope != "all")
    parts.push_back("scope=" + scope);
  if (!precisions.empty())
    parts.push_back("precisions=" + llvm::join(precisions, ","));
  if (perOp)
    parts.emplace_back("per-op");
  if (forceFp32DynamicLinear)
    parts.emplace_back("force-fp32-dynamic-linear");
  return llvm::join(parts, " ");
}

llvm::Error PartitionOptions::check() const {
  return xnn::checkOptions({scope, precisions, forceFp32DynamicLinear});
}

static void buildConvert(OpPassManager &pm, const ConvertFlags &flags) {
  ConvertOptions options{flags.guard, flags.refine};
  QuantLoadStatisticsOptions files{
      {flags.statistics.begin(), flags.statistics.end()}};
  buildRefinePipeline(
      pm, options, createQuantLoadStatistics(files),
      flags.config.empty()
          ? nullptr
          : createQuantNarrowConfig(QuantNarrowConfigOptions{flags.config}));
  buildBindPipeline(pm, options);
}

void qopt::registerPipelines() {
  PassPipelineRegistration<PrepareFlags>(
      "quant-prepare", "Fold, fuse, and place q/dq pairs on observers",
      [](OpPassManager &pm, const PrepareFlags &flags) {
        buildPreparePipeline(
            pm,
            createQuantConfigure({flags.recipe, flags.config, flags.backend}));
      });
  PassPipelineRegistration<PrintConfigFlags>(
      "quant-print-config",
      "Print the qconfig of each op, with the rule that decides it",
      [](OpPassManager &pm, const PrintConfigFlags &flags) {
        pm.addPass(createRaiseToNN());
        pm.addPass(nn::createNNNameLayers());
        pm.addPass(createQuantPrintQConfigs({flags.config}));
      });
  PassPipelineRegistration<InstrumentFlags>(
      "quant-instrument",
      "Turn a prepared graph into the float graph that calibrates it",
      [](OpPassManager &pm, const InstrumentFlags &flags) {
        buildInstrumentPipeline(pm, flags.observe);
      });
  PassPipelineRegistration<ConvertFlags>(
      "quant-convert",
      "Bind the observers' parameters, and quantize the weights", buildConvert);
  PassPipelineRegistration<AnnotateFlags>(
      "quant-annotate",
      "Write encodings on ops, for back ends that read attributes",
      [](OpPassManager &pm, const AnnotateFlags &flags) {
        buildAnnotatePipeline(pm, flags.skipAdvancedRequant, flags.removeQDQ);
      });
  PassPipelineRegistration<PartitionFlags>(
      "xnn-partition", "Outline what XNNPACK can run into delegate functions",
      [](OpPassManager &pm, const PartitionFlags &flags) {
        buildPartitionPipeline(pm, flags.get());
      });
  PassPipelineRegistration<>("convert-nn-to-xnn",
                             "Lower the bodies of delegates to the xnn dialect",
                             buildConvertToXNNPipeline);
  PassPipelineRegistration<>(
      "qopt-lower-to-plan",
      "Lower delegates to xnn and the host function to a list of steps",
      buildLowerToPlanPipeline);
  PassPipelineRegistration<>(
      "qopt-lower-to-reference",
      "Lower to the reference computation, in upstream's dialects",
      buildLowerToUpstreamPipeline);
  PassPipelineRegistration<IntegerFlags>(
      "qopt-lower-to-integer-linalg",
      "Lower to linalg that computes in integers",
      [](OpPassManager &pm, const IntegerFlags &flags) {
        buildLowerToIntegersPipeline(pm, IntegerDialect::Linalg,
                                     flags.encodings);
      });
  PassPipelineRegistration<IntegerFlags>(
      "qopt-lower-to-integer-tosa", "Lower to TOSA that computes in integers",
      [](OpPassManager &pm, const IntegerFlags &flags) {
        buildLowerToIntegersPipeline(pm, IntegerDialect::Tosa, flags.encodings);
      });
}
