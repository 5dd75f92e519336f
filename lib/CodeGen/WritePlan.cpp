//===- WritePlan.cpp - From lowered IR to a plan and its weights ----------===//

#include "WritePlan.h"

#include "ArenaLayout.h"

#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;
using llvm::Expected;
using qopt_plan::Action;
using qopt_plan::Buffer;

static constexpr uint64_t maxBufferSize = uint64_t(1) << 40;

namespace {

class PlanWriter {
public:
  explicit PlanWriter(func::FuncOp entry)
      : entry(entry), symbols(entry->getParentOp()) {}

  Expected<Program> write();

private:
  Error placeInArena();
  Error locate(ValueRange memrefs, std::vector<Buffer> &buffers);
  Error writeStep(Operation *op);

  func::FuncOp entry;
  SymbolTable symbols;
  qopt_plan::PlanT plan;
  WeightTable weights;
  /// Where each whole buffer starts.
  DenseMap<Value, Buffer> places;
  llvm::MapVector<func::FuncOp, uint32_t> kernels;
  DenseMap<StringAttr, uint32_t> observers;
};

} // namespace

/// The buffer that `memref` is a view of. The operands of steps are contiguous
/// and have no offset, so they start where it does.
static Value getWholeBuffer(Value memref) {
  while (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
    memref = view.getViewSource();
  return memref;
}

static Expected<uint64_t> getByteSize(Value memref) {
  auto type = cast<MemRefType>(memref.getType());
  Type element = type.getElementType();
  // LLVM stores a boolean in a byte.
  uint64_t size = element.isInteger(1) ? 1
                  : element.isIndex()  ? sizeof(size_t)
                                       : getElementSize(element);
  if (size == 0 || !type.hasStaticShape())
    return makeError("buffers of type {0} are not supported", type);
  for (int64_t dim : type.getShape())
    size = llvm::SaturatingMultiply<uint64_t>(size, dim);
  if (size > maxBufferSize)
    return makeError("a tensor of shape {0} exceeds 1 TiB",
                     formatShape(type.getShape()));
  return size;
}

Error PlanWriter::placeInArena() {
  llvm::MapVector<Value, Lifetime> lifetimes;
  size_t time = 0;
  auto use = [&](Value memref) {
    Value whole = getWholeBuffer(memref);
    if (!whole.getDefiningOp<memref::GetGlobalOp>())
      lifetimes.insert({whole, {0, time, time}}).first->second.last = time;
  };
  llvm::for_each(entry.getArguments(), use);
  for (Operation &op : entry.front()) {
    ++time;
    if (isa<plan::PlanDialect>(op.getDialect()) || isa<func::ReturnOp>(op))
      llvm::for_each(op.getOperands(), use);
  }

  for (auto &[whole, lifetime] : lifetimes) {
    Operation *source = whole.getDefiningOp();
    if (source && !isa<memref::AllocOp>(source))
      return makeError("cannot plan the memory of {0}", source->getName());
    Expected<uint64_t> size = getByteSize(whole);
    if (!size)
      return size.takeError();
    lifetime.size = getPaddedSize(*size);
  }
  ArenaLayout layout = layOutArena(llvm::to_vector(lifetimes.values()));
  plan.arena_size = layout.size;
  for (auto [whole, offset] : llvm::zip(lifetimes.keys(), layout.offsets))
    places[whole] = Buffer(qopt_plan::Space::Arena, offset, 0);
  return Error::success();
}

Error PlanWriter::locate(ValueRange memrefs, std::vector<Buffer> &buffers) {
  for (Value memref : memrefs) {
    Value whole = getWholeBuffer(memref);
    if (!places.contains(whole)) {
      StringRef name = whole.getDefiningOp<memref::GetGlobalOp>().getName();
      ElementsAttr value =
          symbols.lookup<memref::GlobalOp>(name).getConstantInitValue();
      if (!value)
        return makeError("the global @{0} is not constant", name);
      if (Error error = weights.insert(value).moveInto(places[whole]))
        return error;
    }
    Expected<uint64_t> size = getByteSize(memref);
    if (!size)
      return size.takeError();
    buffers.emplace_back(places[whole].space(), places[whole].offset(), *size);
  }
  return Error::success();
}

Error PlanWriter::writeStep(Operation *op) {
  qopt_plan::StepT &step =
      *plan.steps.emplace_back(std::make_unique<qopt_plan::StepT>());
  if (auto run = dyn_cast<plan::DelegateOp>(op)) {
    step.action = Action::RunDelegate;
    step.index = plan.delegates.size();
    plan.delegates.push_back(std::make_unique<qopt_plan::DelegateT>());
    if (Error error =
            writeDelegate(symbols.lookup<func::FuncOp>(run.getCallee()),
                          weights)
                .moveInto(*plan.delegates.back()))
      return error;
  } else if (auto run = dyn_cast<plan::KernelOp>(op)) {
    auto kernel = symbols.lookup<func::FuncOp>(run.getCallee());
    step.action = Action::RunKernel;
    step.index = kernels.try_emplace(kernel, kernels.size()).first->second;
    step.tasks = run.getTasks();
  } else if (auto check = dyn_cast<plan::CheckIndicesOp>(op)) {
    step.action = Action::CheckIndices;
    step.index = plan.checks.size();
    auto &entry =
        *plan.checks.emplace_back(std::make_unique<qopt_plan::IndexCheckT>());
    entry.layer = check.getLayer();
    entry.is_64_bit =
        check.getBuffer().getType().getElementTypeBitWidth() == 64;
    entry.min = check.getMinAttr().getInt();
    entry.max = check.getMaxAttr().getInt();
  } else {
    auto observe = cast<plan::ObserveOp>(op);
    auto [found, isNew] =
        observers.try_emplace(observe.getObserverAttr(), observers.size());
    if (isNew) {
      auto &entry = *plan.observers.emplace_back(
          std::make_unique<qopt_plan::ObserverT>());
      entry.name = observe.getObserver();
      entry.rate = observe.getRate().value_or(APFloat(0.0f)).convertToFloat();
    }
    step.action = Action::Observe;
    step.index = found->second;
  }
  return locate(op->getOperands(), step.buffers);
}

Expected<Program> PlanWriter::write() {
  plan.version = qopt_plan::Version::Current;
  if (Error error = placeInArena())
    return error;
  if (Error error = locate(entry.getArguments(), plan.inputs))
    return error;
  for (Operation &op : entry.front())
    if (isa<plan::PlanDialect>(op.getDialect()))
      if (Error error = writeStep(&op))
        return error;
  if (Error error = locate(entry.front().back().getOperands(), plan.outputs))
    return error;

  flatbuffers::FlatBufferBuilder builder;
  qopt_plan::FinishPlanBuffer(builder, qopt_plan::Plan::Pack(builder, &plan));
  return Program{builder.Release(), weights.take(),
                 llvm::to_vector(kernels.keys())};
}

Expected<Program> qopt::writePlan(func::FuncOp entry) {
  return PlanWriter(entry).write();
}
