//===- WritePlan.cpp - From lowered IR to a plan and its weights ----------===//

#include "WritePlan.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/Plan/Buffers.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IntegerSet.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;
using llvm::Expected;
using qopt_plan::Action;
using qopt_plan::ElementType;
using qopt_plan::Space;
using qopt_plan::StepT;

template <typename T>
static T &append(std::vector<std::unique_ptr<T>> &list) {
  return *list.emplace_back(std::make_unique<T>());
}

namespace {

class PlanWriter {
public:
  explicit PlanWriter(func::FuncOp entry)
      : entry(entry), module(entry->getParentOfType<ModuleOp>()),
        symbols(module),
        sizes(entry.getContext(), nn::getSymbols(module).size()) {}

  Expected<Program> write();

private:
  Expected<uint32_t> getBuffer(Value memref);
  Expected<qopt_plan::Buffer> describeBuffer(Value whole);
  Error writeTensor(qopt_plan::TensorT &tensor, Value memref, Type type,
                    DictionaryAttr attributes, const Twine &defaultName);
  Error writeResult(unsigned index, Value memref);
  Error writeSymbols();

  Error writeStep(Operation *op);
  Error write(StepT &step, plan::DelegateOp op);
  Error write(StepT &step, plan::KernelOp op);
  Error write(StepT &step, plan::AttentionOp op);
  Error write(StepT &step, plan::CheckIndicesOp op);
  Error write(StepT &step, plan::CheckRangeOp op);
  Error write(StepT &step, plan::ObserveOp op);

  func::FuncOp entry;
  ModuleOp module;
  SymbolTable symbols;
  qopt_plan::PlanT plan;
  WeightTable weights;
  SizeTable sizes;
  /// By the whole buffer, or the name of its global.
  DenseMap<const void *, uint32_t> buffers;
  llvm::MapVector<func::FuncOp, uint32_t> kernels;
  DenseMap<StringAttr, uint32_t> observers;
};

} // namespace

static bool isAllZeros(ElementsAttr attr) {
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attr);
  return dense && llvm::all_of(dense.getRawData(), std::logical_not<>());
}

Expected<qopt_plan::Buffer> PlanWriter::describeBuffer(Value whole) {
  Type element = getElementTypeOrSelf(whole);
  // LLVM stores a boolean in a byte.
  int64_t elementSize = element.isInteger(1) ? 1
                        : element.isIndex()  ? sizeof(size_t)
                                             : getElementSize(element);
  if (elementSize == 0)
    return makeError("buffers of type {0} are not supported", whole.getType());
  uint32_t size =
      sizes.insert(countElements(plan::getBufferSizes(whole)) * elementSize);

  Operation *source = whole.getDefiningOp();
  if (!source || isa<memref::AllocOp>(source))
    return qopt_plan::Buffer(size, 0, Space::Arena);
  auto load = dyn_cast<memref::GetGlobalOp>(source);
  if (!load)
    return makeError("cannot plan the memory of {0}", source->getName());
  auto global = symbols.lookup<memref::GlobalOp>(load.getName());
  auto value = dyn_cast_if_present<ElementsAttr>(global.getInitialValueAttr());
  if (!value)
    return makeError("the global @{0} has no initial value", load.getName());
  if (!global.getConstant() && isAllZeros(value))
    return qopt_plan::Buffer(size, 0, Space::ZeroState);
  Expected<uint32_t> constant = weights.insert(value);
  if (!constant)
    return constant.takeError();
  return qopt_plan::Buffer(
      size, *constant, global.getConstant() ? Space::Constant : Space::State);
}

/// The operands of steps are contiguous and have no offset, so they start where
/// their whole buffer does.
Expected<uint32_t> PlanWriter::getBuffer(Value memref) {
  Value whole = plan::getWholeBuffer(memref);
  auto load = whole.getDefiningOp<memref::GetGlobalOp>();
  auto [found, isNew] =
      buffers.try_emplace(load ? load.getNameAttr().getAsOpaquePointer()
                               : whole.getAsOpaquePointer(),
                          plan.buffers.size());
  if (isNew)
    if (Error error =
            describeBuffer(whole).moveInto(plan.buffers.emplace_back()))
      return error;
  return found->second;
}

static Expected<ElementType> getElementType(Type type, bool isBoolean) {
  Builder b(type.getContext());
  // In the order of `ElementType`, in which booleans are bytes too.
  std::array<Type, 8> types{b.getF32Type(), b.getF16Type(),
                            b.getF64Type(), isBoolean ? b.getI8Type() : Type(),
                            b.getI8Type(),  b.getI16Type(),
                            b.getI32Type(), b.getI64Type()};
  const Type *found = llvm::find(types, type);
  if (found == types.end())
    return makeError("inputs and outputs of type {0} are not supported", type);
  return static_cast<ElementType>(found - types.begin());
}

Error PlanWriter::writeTensor(qopt_plan::TensorT &tensor, Value memref,
                              Type type, DictionaryAttr attributes,
                              const Twine &defaultName) {
  if (!attributes)
    attributes = DictionaryAttr::get(type.getContext());
  auto name =
      attributes.getAs<StringAttr>(nn::NNDialect::NameAttrHelper::getNameStr());
  tensor.name = name && !name.empty() ? name.str() : defaultName.str();
  tensor.shape = sizes.insert(getSizes(type));
  if (Error error = getBuffer(memref).moveInto(tensor.buffer))
    return error;
  return getElementType(getElementTypeOrSelf(type),
                        attributes.contains(
                            nn::NNDialect::BooleanAttrHelper::getNameStr()))
      .moveInto(tensor.type);
}

Error PlanWriter::writeResult(unsigned index, Value memref) {
  auto written = entry.getResultAttrOfType<IntegerAttr>(
      index, nn::NNDialect::WrittenInputAttrHelper::getNameStr());
  if (!written)
    return writeTensor(append(plan.outputs), memref,
                       plan::getSignature(entry).getResult(index),
                       entry.getResultAttrDict(index), "output" + Twine(index));
  Expected<uint32_t> buffer = getBuffer(memref);
  if (buffer)
    plan.written_inputs.emplace_back(written.getInt(), *buffer);
  return buffer.takeError();
}

Error PlanWriter::writeSymbols() {
  for (auto [index, symbol] : llvm::enumerate(nn::getSymbols(module))) {
    std::optional<nn::SymbolSource> source =
        nn::findSymbolSource(plan::getSignature(entry), index);
    if (!source)
      return makeError("no dimension of an input gives the size {0}",
                       symbol.getName());
    qopt_plan::SymbolT &written = append(plan.symbols);
    written.name = symbol.getName().str();
    written.min = symbol.getMin();
    written.max = symbol.getMax();
    written.example = symbol.getExample();
    written.input = source->input;
    written.dim = source->dim;
    written.factor = source->factor;
    written.offset = source->offset;
  }
  if (IntegerSetAttr set =
          nn::NNDialect::ConditionsAttrHelper(module.getContext())
              .getAttr(module))
    for (auto [expression, isEquality] : llvm::zip(
             set.getValue().getConstraints(), set.getValue().getEqFlags()))
      plan.conditions.emplace_back(sizes.insert(Size(expression)), isEquality);
  if (ArrayAttr texts =
          nn::NNDialect::ConditionTextsAttrHelper(module.getContext())
              .getAttr(module))
    for (StringRef text : texts.getAsValueRange<StringAttr>())
      plan.condition_texts.emplace_back(text);
  return Error::success();
}

Error PlanWriter::write(StepT &step, plan::DelegateOp op) {
  step.action = Action::RunDelegate;
  step.index = plan.delegates.size();
  return writeDelegate(symbols.lookup<func::FuncOp>(op.getCallee()), weights,
                       sizes)
      .moveInto(append(plan.delegates));
}

Error PlanWriter::write(StepT &step, plan::KernelOp op) {
  auto kernel = symbols.lookup<func::FuncOp>(op.getCallee());
  step.action = Action::RunKernel;
  step.index = kernels.try_emplace(kernel, kernels.size()).first->second;
  step.count = sizes.insert(nn::matchSize(op.getTasks()));
  step.grain = op.getGrain();
  return Error::success();
}

Error PlanWriter::write(StepT &step, plan::AttentionOp op) {
  step.action = Action::Attend;
  step.index = plan.attentions.size();
  qopt_plan::AttentionT &attention = append(plan.attentions);
  for (Value operand : op.getOperands())
    llvm::append_range(attention.shapes,
                       sizes.insert(plan::getBufferSizes(operand)));
  for (int64_t tensor : op.getTokensFirst())
    attention.tokens_first |= 1 << tensor;
  attention.mask_is_float =
      op.getMask() && getElementTypeOrSelf(op.getMask()).isF32();
  attention.causal = op.getCausal();
  attention.scale = op.getScale().convertToFloat();
  return Error::success();
}

Error PlanWriter::write(StepT &step, plan::CheckIndicesOp op) {
  step.action = Action::CheckIndices;
  step.index = plan.checks.size();
  step.count =
      sizes.insert(countElements(plan::getBufferSizes(op.getBuffer())));
  step.layer = op.getLayer();
  qopt_plan::IndexCheckT &check = append(plan.checks);
  check.is_64_bit = getElementTypeOrSelf(op.getBuffer()).isInteger(64);
  check.limit = sizes.insert(nn::matchSize(op.getSize()));
  check.wraps = op.getWraps();
  return Error::success();
}

Error PlanWriter::write(StepT &step, plan::CheckRangeOp op) {
  step.action = Action::CheckRange;
  step.index = plan.range_checks.size();
  step.count =
      sizes.insert(countElements(plan::getBufferSizes(op.getBuffer())));
  step.layer = op.getLayer();
  qopt_plan::RangeCheckT &check = append(plan.range_checks);
  check.min = op.getMin().convertToFloat();
  check.max = op.getMax().convertToFloat();
  check.message = op.getMessage().value_or("");
  return Error::success();
}

Error PlanWriter::write(StepT &step, plan::ObserveOp op) {
  auto [found, isNew] =
      observers.try_emplace(op.getObserverAttr(), observers.size());
  if (isNew) {
    qopt_plan::ObserverT &observer = append(plan.observers);
    observer.name = op.getObserver();
    observer.rate = op.getRate().value_or(APFloat(0.0f)).convertToFloat();
  }
  if (std::optional<uint64_t> axis = op.getAxis()) {
    Sizes shape = plan::getBufferSizes(op.getBuffer());
    step.channels = shape[*axis].getDim();
    step.channel_run =
        sizes.insert(countElements(ArrayRef(shape).drop_front(*axis + 1)));
  }
  step.action = Action::Observe;
  step.index = found->second;
  step.count =
      sizes.insert(countElements(plan::getBufferSizes(op.getBuffer())));
  return Error::success();
}

Error PlanWriter::writeStep(Operation *op) {
  StepT &step = append(plan.steps);
  step.layer = nn::getLayerName(op);
  step.count = sizes.insert(Size(0));
  for (Value operand : op->getOperands())
    if (isa<MemRefType>(operand.getType()))
      if (Error error =
              getBuffer(operand).moveInto(step.buffers.emplace_back()))
        return error;
  return TypeSwitch<Operation *, Error>(op)
      .Case<plan::AttentionOp, plan::CheckIndicesOp, plan::CheckRangeOp,
            plan::DelegateOp, plan::KernelOp, plan::ObserveOp>(
          [&](auto typed) { return write(step, typed); })
      .DefaultUnreachable("every op of the dialect is a step");
}

Expected<Program> PlanWriter::write() {
  FunctionType signature = plan::getSignature(entry);
  for (auto [i, input] : llvm::enumerate(entry.getArguments()))
    if (Error error =
            writeTensor(append(plan.inputs), input, signature.getInput(i),
                        entry.getArgAttrDict(i), "input" + Twine(i)))
      return error;
  if (Error error = writeSymbols())
    return error;
  for (Operation &op : entry.front())
    if (isa<plan::PlanDialect>(op.getDialect()))
      if (Error error = writeStep(&op))
        return error;
  for (auto [i, output] : llvm::enumerate(entry.front().back().getOperands()))
    if (Error error = writeResult(i, output))
      return error;
  if (Error error = sizes.take().moveInto(plan.sizes))
    return error;

  uint64_t offset = 0;
  for (const WeightTable::Entry &constant : weights.getEntries()) {
    plan.constants.emplace_back(offset, constant.bytes.size());
    offset += getPaddedSize(constant.bytes.size());
  }
  flatbuffers::FlatBufferBuilder builder;
  qopt_plan::FinishPlanBuffer(builder, qopt_plan::Plan::Pack(builder, &plan));
  return Program{builder.Release(), std::move(weights),
                 llvm::to_vector(kernels.keys())};
}

Expected<Program> qopt::writePlan(func::FuncOp entry) {
  return PlanWriter(entry).write();
}
