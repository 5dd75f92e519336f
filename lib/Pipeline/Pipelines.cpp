//===- Pipelines.cpp - The order of the passes ----------------------------===//

#include "qopt/Pipeline/Pipelines.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/Transforms/Passes.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Import/Passes.h"
#include "qopt/Partition/Passes.h"
#include "qopt/Pipeline/Passes.h"
#include "qopt/Quantization/Passes.h"

#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

//===----------------------------------------------------------------------===//
// Quantizing
//===----------------------------------------------------------------------===//

/// Patterns match from the last op backwards, but whether an op shares an
/// observer depends on the ops before it. So all groups are made before any
/// q/dq pair.
static void placeQDQ(OpPassManager &pm, bool foldAffine, bool spare) {
  pm.addPass(createQuantFuse({foldAffine}));
  pm.addPass(createQuantInsertQDQ({spare}));
  pm.addPass(createQuantShareObservers());
  pm.addPass(createQuantInlineFused());
}

void qopt::buildPreparePipeline(OpPassManager &pm,
                                std::unique_ptr<Pass> configure,
                                bool forTraining) {
  pm.addPass(createRaiseToNN({/*warnsOfNoLayer=*/true}));
  // Statistics belong to the model as it came, and a rule may name an op that
  // is folded away. So these come before anything is simplified.
  pm.addPass(createQuantFingerprint());
  pm.addPass(nn::createNNExpandRecurrent());
  pm.addPass(nn::createNNNameLayers());
  pm.addPass(std::move(configure));
  pm.addPass(createQoptCheckUnpartitioned());

  pm.addPass(nn::createNNSimplify());
  pm.addPass(createNNRecompose());
  pm.addPass(nn::createNNFlattenLinears());
  pm.addPass(nn::createNNNameLayers());
  pm.addPass(createQuantAdoptQDQ());
  // All that can be rounded is observed, so that converting is free to choose.
  placeQDQ(pm, /*foldAffine=*/!forTraining, /*spare=*/false);
}

/// The groups come out as they did the first time, so every value that is now
/// observed has statistics.
void qopt::buildPlaceAgainPipeline(OpPassManager &pm, bool spare) {
  pm.addPass(createQuantRemoveQDQ());
  placeQDQ(pm, /*foldAffine=*/false, spare);
}

void qopt::buildRefinePipeline(OpPassManager &pm, ConvertOptions options,
                               std::unique_ptr<Pass> loadStatistics,
                               std::unique_ptr<Pass> narrow) {
  // Some of XNNPACK's limits depend on the scales, so a model with delegates is
  // partitioned again once those are bound.
  buildInlineDelegatesPipeline(pm);
  pm.addPass(std::move(loadStatistics));
  if (narrow) {
    pm.addPass(std::move(narrow));
    buildPlaceAgainPipeline(pm, /*spare=*/false);
  }
  if (options.guard)
    pm.addPass(createQoptPlaceAgain({/*ifSensitive=*/false}));
  if (options.guard || options.refine)
    pm.addPass(createQuantSummarize());
  // The guard then judges the channels as they will be.
  if (options.refine)
    pm.addPass(createQuantEqualize());
  if (options.guard) {
    pm.addPass(createQuantGuard());
    pm.addPass(createQoptPlaceAgain({/*ifSensitive=*/true}));
    // This needs to know which values stay rounded.
    pm.addPass(createQuantEqualizeInputs());
  }
}

void qopt::buildBindPipeline(OpPassManager &pm, ConvertOptions options) {
  pm.addPass(createQuantBind({/*searchScales=*/options.refine}));
  if (options.refine)
    pm.addPass(createQuantRoundWeights());
  pm.addPass(createQuantFoldWeights());
  pm.addPass(createQoptPartitionAgain());
}

void qopt::buildAnnotatePipeline(OpPassManager &pm, bool skipAdvancedRequant,
                                 bool removeQDQ) {
  // With float weights, a delegate would no longer be a quantized one.
  pm.addPass(xnn::createXNNInlineDelegates());
  pm.addPass(createQoptRecordPartition({"", /*mark=*/false, /*forget=*/true}));
  pm.addPass(createRaiseQDQ());
  pm.addPass(createQuantWriteEncodings({skipAdvancedRequant, removeQDQ}));
}

void qopt::buildInstrumentPipeline(OpPassManager &pm, bool observe) {
  pm.addPass(xnn::createXNNInlineDelegates());
  pm.addPass(createQuantInsertObserve({observe}));
}

//===----------------------------------------------------------------------===//
// Partitioning
//===----------------------------------------------------------------------===//

void qopt::buildPartitionPipeline(OpPassManager &pm,
                                  const PartitionOptions &options) {
  if (std::string text = options.str(); !text.empty())
    pm.addPass(createQoptRecordPartition({text}));
  pm.addPass(createRaiseToNN());
  pm.addPass(nn::createNNExpandRecurrent());
  pm.addPass(nn::createNNSimplify());
  pm.addPass(createNNRecompose());
  pm.addPass(xnn::createXNNNormalizeQDQ());
  pm.addPass(xnn::createXNNMatch(
      {options.scope, options.precisions, options.forceFp32DynamicLinear}));
  // With scope=gemm, each layer has its own dynamic chain.
  bool joinsSiblings =
      !StringRef(options.scope).trim().equals_insensitive("gemm");
  pm.addPass(xnn::createXNNOutline({options.perOp, joinsSiblings}));
}

void qopt::buildInlineDelegatesPipeline(OpPassManager &pm) {
  pm.addPass(createQoptRecordPartition({"", /*mark=*/true, /*forget=*/false}));
  pm.addPass(xnn::createXNNInlineDelegates());
}

void qopt::buildFloatPipeline(OpPassManager &pm, bool observe) {
  buildInstrumentPipeline(pm, observe);
  buildPartitionPipeline(pm, {});
}

//===----------------------------------------------------------------------===//
// Lowering
//===----------------------------------------------------------------------===//

/// A delegate holds plain ops, so that other passes can work on it. The
/// patterns that chose them find their nodes again.
void qopt::buildConvertToXNNPipeline(OpPassManager &pm) {
  xnn::XNNMatchOptions options;
  options.inDelegates = true;
  pm.addPass(xnn::createXNNMatch(options));
  pm.addPass(createConvertMatchesToXNN());
}

/// Leaves one host function, in upstream's dialects but for sizes and steps.
static void lowerHostToLinalg(OpPassManager &pm, bool keepSteps) {
  // The passes that follow would fold a pair of upstream's q/dq ops away.
  pm.addPass(createRaiseQDQ());
  pm.addPass(createDecomposeHostOps());
  pm.addPass(createConvertQuantPatternToLinalg());
  pm.addPass(nn::createNNExpandRecurrent());
  pm.addPass(createConvertNNToLinalg(
      {/*keepAttention=*/keepSteps, /*keepConvs=*/keepSteps}));
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(createTosaToSCFPass());
  functions.addPass(tosa::createTosaToLinalgNamed());
  functions.addPass(tosa::createTosaToLinalg());
  functions.addPass(createTosaToTensorPass());
  functions.addPass(createTosaToArithPass({/*includeApplyRescale=*/true}));
  pm.addPass(createInlinerPass({}, [](OpPassManager &) {}));
  pm.addPass(createSymbolDCEPass());
}

void qopt::buildLowerDelegatesPipeline(OpPassManager &pm) {
  pm.addPass(xnn::createXNNCheckRanges());
  buildConvertToXNNPipeline(pm);
  pm.addPass(xnn::createXNNOptimizeLayout());
  pm.addPass(xnn::createXNNSplitPhases());
  pm.addPass(xnn::createXNNWidenChannels());
}

void qopt::buildLowerToPlanPipeline(OpPassManager &pm) {
  pm.addPass(nn::createNNNameLocations());
  pm.addPass(xnn::createXNNInlineSlowDelegates());
  buildLowerDelegatesPipeline(pm);
  lowerHostToLinalg(pm, /*keepSteps=*/true);
  pm.addPass(createConvertLinalgToPlan());
  // This comes last, so that the many small steps are not bufferized one by
  // one.
  pm.addPass(xnn::createXNNSelectKernels());
}

void qopt::buildReferencePipeline(OpPassManager &pm) {
  pm.addPass(nn::createNNNameLocations());
  pm.addPass(xnn::createXNNInlineDelegates());
  lowerHostToLinalg(pm, /*keepSteps=*/false);
}

void qopt::buildLowerToUpstreamPipeline(OpPassManager &pm) {
  pm.addPass(xnn::createXNNInlineDelegates());
  pm.addPass(createRaiseQDQ());
  pm.addPass(createConvertQuantPatternToLinalg());
  pm.addPass(nn::createNNExpandRecurrent());
  pm.addPass(createConvertNNToLinalg());
  pm.addPass(createConvertRestToUpstream());
}

void qopt::buildLowerToIntegersPipeline(OpPassManager &pm,
                                        IntegerDialect dialect,
                                        Encodings encodings) {
  pm.addPass(xnn::createXNNInlineDelegates());
  pm.addPass(createRaiseQDQ());
  pm.addPass(nn::createNNExpandRecurrent());
  // Both dialects take bytes to be signed.
  pm.addPass(xnn::createXNNNormalizeQDQ());
  bool keepsEncodings = encodings != Encodings::None;
  if (dialect == IntegerDialect::Linalg) {
    pm.addPass(createConvertQuantizedToLinalg({keepsEncodings}));
  } else {
    pm.addPass(createConvertQuantizedToTosa({keepsEncodings}));
    pm.addPass(createConvertNNToTosa());
  }
  pm.addPass(createConvertQuantPatternToLinalg());
  pm.addPass(createConvertNNToLinalg());
  pm.addPass(createConvertRestToUpstream());
  if (encodings == Encodings::Types)
    pm.addPass(createConvertEncodingsToTypes());
}
