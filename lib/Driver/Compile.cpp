//===- Compile.cpp - From a module to an artifact -------------------------===//

#include "qopt/Driver/Compile.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Import/Passes.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Runtime/Internal.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/RunPasses.h"
#include "qopt/Support/Suggest.h"

using namespace mlir;
using namespace mlir::qopt;

llvm::Expected<Target> qopt::getTargetForCPU(StringRef name) {
  SmallVector<StringRef> names{"native", "portable"};
  SmallVector<Target> choices{
      qopt_runtime::getHostTarget(),
      *findTarget(hostArchitecture,
                  hostArchitecture == Architecture::X86 ? 3 : 1)};
  for (const Target &target : targets)
    names.push_back(choices.emplace_back(target).name);
  if (std::optional<size_t> index = findChoice(name, names))
    return choices[*index];
  return makeError("{0}", describeUnknown("cpu", name, names));
}

SmallVector<func::FuncOp> qopt::listDefaultEntries(ModuleOp module) {
  auto exported = llvm::filter_to_vector(module.getOps<func::FuncOp>(),
                                         [](auto op) { return op.isPublic(); });
  auto marked = llvm::filter_to_vector(exported, [](func::FuncOp op) {
    return op->hasAttr(nn::NNDialect::EntryAttrHelper::getNameStr());
  });
  if (!marked.empty() || exported.size() == 1)
    return marked.empty() ? exported : marked;
  auto main = module.lookupSymbol<func::FuncOp>("main");
  return SmallVector<func::FuncOp>(main != nullptr, main);
}

/// Makes the other functions private, so that they are inlined or dropped. The
/// entries end up in the order of `names`.
static llvm::Error selectEntries(ModuleOp module, ArrayRef<std::string> names) {
  auto exported = llvm::filter_to_vector(module.getOps<func::FuncOp>(),
                                         [](auto op) { return op.isPublic(); });
  SmallVector<func::FuncOp> entries;
  for (StringRef name : names) {
    auto entry = module.lookupSymbol<func::FuncOp>(name);
    if (!entry || entry.isExternal() || xnn::isDelegate(entry))
      return makeError(
          "{0}",
          describeUnknown("entry", name,
                          llvm::map_to_vector(exported, [](func::FuncOp op) {
                            return op.getName();
                          })));
    entries.push_back(entry);
  }
  if (names.empty()) {
    entries = listDefaultEntries(module);
    if (entries.empty() ||
        llvm::any_of(entries, std::mem_fn(&func::FuncOp::isExternal)))
      return makeError("the module needs one public function, or one named "
                       "@main; or name one with --entry");
  }

  for (func::FuncOp function : exported)
    function.setPrivate();
  for (func::FuncOp entry : entries) {
    entry.setPublic();
    entry->moveBefore(module.getBody(), module.end());
  }
  return llvm::Error::success();
}

/// A plan calls nothing but delegates, so it cannot honour `no_inline`.
static void allowInlining(ModuleOp module) {
  SymbolTable symbols(module);
  module.walk([&](func::CallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee || xnn::isDelegate(callee))
      return;
    call.setNoInline(false);
    callee.setNoInline(false);
  });
}

static bool lacksSizes(ModuleOp module) {
  return llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
    return !llvm::all_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                                  function.getResultTypes()),
                         hasKnownSizes);
  });
}

llvm::Expected<Artifact> qopt::compile(ModuleOp module, CompileMode mode,
                                       ArrayRef<std::string> entries) {
  OwningOpRef<ModuleOp> copy = module.clone();
  if (llvm::Error error = selectEntries(*copy, entries))
    return error;
  allowInlining(*copy);
  if (llvm::Error error = runPasses(*copy, [&](OpPassManager &pm) {
        // Raising gives dynamic dimensions the symbols that a plan needs.
        if (lacksSizes(*copy))
          pm.addPass(createRaiseToNN());
        if (quant_pattern::hasObservers(module))
          buildFloatPipeline(pm, /*observe=*/mode == CompileMode::Calibrate);
        if (mode != CompileMode::Reference)
          return buildLowerToPlanPipeline(pm);
        buildReferencePipeline(pm);
        pm.addPass(createConvertLinalgToPlan());
      }))
    return error;
  return Artifact::generate(*copy);
}
