//===- Executable.cpp - A model, compiled to run in this process ----------===//

#include "qopt/CodeGen/Executable.h"

#include "CompileKernels.h"
#include "WritePlan.h"

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include <cmath>
#include <mutex>

using namespace mlir;
using namespace mlir::qopt;

struct Executable::Loaded {
  llvm::Error load(func::FuncOp entry, size_t threads);

  Program program;
  Kernels kernels;
  std::unique_ptr<QoptModel, decltype(&qoptModelFree)> model{nullptr,
                                                             qoptModelFree};
  std::unique_ptr<QoptContext, decltype(&qoptContextFree)> context{
      nullptr, qoptContextFree};
  std::mutex mutex;
  uint64_t runs = 0;
};

llvm::Error Executable::Loaded::load(func::FuncOp entry, size_t threads) {
  if (llvm::Error error = writePlan(entry).moveInto(program))
    return error;
  if (llvm::Error error = compileKernels(program.kernels).moveInto(kernels))
    return error;
  program.kernels.clear();

  model.reset(qoptModelCreate(program.plan.data(), program.plan.size(),
                              program.weights.data(), program.weights.size(),
                              kernels.entries.data(), kernels.entries.size()));
  if (model)
    context.reset(qoptContextCreate(model.get(), threads));
  return context ? llvm::Error::success()
                 : makeError("cannot load the model: {0}", qoptLastError());
}

bool qopt::hasObservers(ModuleOp module) {
  return !module.getOps<quant_pattern::ObserverOp>().empty();
}

bool qopt::needsCalibration(ModuleOp module) {
  SymbolTableCollection symbols;
  return module
      .walk([&](quant_pattern::QuantizeOp op) {
        return quant_pattern::getCalibratedObserver(op, symbols)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Makes the other functions private, so that they are inlined or dropped.
static llvm::Expected<func::FuncOp> selectEntry(ModuleOp module) {
  auto candidates = llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [](auto op) { return op.isPublic(); });
  func::FuncOp entry = candidates.size() == 1
                           ? candidates.front()
                           : module.lookupSymbol<func::FuncOp>("main");
  if (!entry || entry.isExternal())
    return makeError(
        "the module needs one public function, or one named @main");
  for (func::FuncOp function : candidates)
    function.setPrivate();
  entry.setPublic();
  return entry;
}

static llvm::Expected<std::vector<TensorSpec>> describe(TypeRange buffers) {
  std::vector<TensorSpec> specs;
  for (Type buffer : buffers) {
    auto type = cast<MemRefType>(buffer);
    Type element = type.getElementType();
    if (!element.isSignlessInteger() &&
        !isa<Float16Type, Float32Type, Float64Type>(element))
      return makeError("inputs and outputs of type {0} are not supported",
                       element);
    specs.push_back(
        {llvm::formatv("{0}{1}", element.isInteger() ? "int" : "float",
                       element.getIntOrFloatBitWidth()),
         type.getShape().vec(),
         static_cast<size_t>(type.getNumElements() * getElementSize(element))});
  }
  return specs;
}

Executable::Executable() : loaded(std::make_unique<Loaded>()) {}
Executable::~Executable() = default;

llvm::Expected<std::unique_ptr<Executable>>
Executable::compile(ModuleOp module, Mode mode, size_t threads) {
  OwningOpRef<ModuleOp> copy = module.clone();
  llvm::Expected<func::FuncOp> entry = selectEntry(*copy);
  if (!entry)
    return entry.takeError();
  if (llvm::Error error = runPasses(*copy, [&](OpPassManager &pm) {
        if (hasObservers(module))
          buildFloatPipeline(pm, /*observe=*/mode == Mode::Calibrate);
        if (mode == Mode::Reference)
          pm.addPass(xnn::createXNNInlineDelegates());
        buildLowerToPlanPipeline(pm);
      }))
    return error;

  std::unique_ptr<Executable> result(new Executable());
  if (StringAttr digest = quant_pattern::QuantPatternDialect::ModelAttrHelper(
                              module.getContext())
                              .getAttr(module))
    result->modelDigest = digest.str();
  if (auto error = describe(entry->getArgumentTypes()).moveInto(result->inputs))
    return error;
  if (auto error = describe(entry->getResultTypes()).moveInto(result->outputs))
    return error;
  if (auto error = result->loaded->load(*entry, threads))
    return error;
  return result;
}

size_t Executable::getSize() const {
  return loaded->program.plan.size() + loaded->program.weights.size();
}

llvm::Error Executable::run(ArrayRef<const void *> inputData,
                            ArrayRef<void *> outputData) {
  std::scoped_lock lock(loaded->mutex);
  if (!qoptRun(loaded->context.get(), inputData.data(), outputData.data()))
    return llvm::createStringError(Twine(qoptLastError()));
  ++loaded->runs;
  return llvm::Error::success();
}

uint64_t Executable::getNumRuns() const {
  std::scoped_lock lock(loaded->mutex);
  return loaded->runs;
}

Statistics Executable::getStatistics() const {
  std::scoped_lock lock(loaded->mutex);
  Statistics statistics{modelDigest, loaded->runs, {}};
  const QoptContext *context = loaded->context.get();
  QoptObservation seen;
  for (size_t i = 0;
       i < qoptNumObservers(context) && qoptGetObservation(context, i, &seen);
       ++i) {
    ValueStatistics value{seen.min, seen.max, {}, {}};
    if (seen.rate != 0)
      value.average = {seen.rate, seen.averageMin, seen.averageMax};
    // A run that failed may have counted NaN or infinity.
    for (auto [bin, count] :
         llvm::enumerate(ArrayRef(seen.histogram, QoptHistogramBins)))
      if (count != 0 && std::isfinite(llvm::bit_cast<float>(
                            static_cast<uint32_t>(bin << 16))))
        value.histogram.emplace_hint(value.histogram.end(), bin, count);
    if (!value.histogram.empty())
      statistics.values[seen.name] = std::move(value);
  }
  return statistics;
}
