//===- WritePlan.cpp - From lowered IR to a plan and its weights ----------===//

#include "Kernels.h"
#include "WriteDelegate.h"

#include "qopt/CodeGen/Artifact.h"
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
  explicit PlanWriter(ModuleOp module)
      : module(module), symbols(module),
        sizes(module.getContext(), nn::getSymbols(module).size()) {}

  Expected<Artifact> write();

private:
  Expected<uint32_t> getBuffer(Value memref);
  Expected<qopt_plan::Buffer> describeBuffer(Value whole);
  Error writeTensor(qopt_plan::TensorT &tensor, Value memref, Type type,
                    DictionaryAttr attributes, const Twine &defaultName);
  Error writeResult(qopt_plan::EntryT &written, func::FuncOp entry,
                    unsigned index);
  Error writeSymbols(qopt_plan::EntryT &written, func::FuncOp entry);
  Error writeEntry(func::FuncOp entry);
  void writeConditions();

  Expected<uint32_t> writeRegion(Block &block);
  Error writeStep(StepT &step, Operation *op);
  Error writeCall(StepT &step, Action action, StringRef callee);
  Error writeRegions(StepT &step, Action action, Operation *op);
  Error write(StepT &step, plan::DelegateOp op) {
    return writeCall(step, Action::RunDelegate, op.getCallee());
  }
  Error write(StepT &step, plan::GemmOp op) {
    llvm::append_range(step.chains,
                       op.getChains().value_or(ArrayRef<int64_t>()));
    step.has_epilogue = op.getEpilogue();
    return writeCall(step, Action::RunGemm, op.getCallee());
  }
  Error write(StepT &step, plan::MeanOp op) {
    step.is_required = op.getRequired();
    return writeCall(step, Action::RunMean, op.getCallee());
  }
  Error write(StepT &step, plan::IfOp op) {
    return writeRegions(step, Action::If, op);
  }
  Error write(StepT &step, plan::WhileOp op) {
    return writeRegions(step, Action::While, op);
  }
  Error write(StepT &step, plan::SetSizeOp op) {
    step.action = Action::SetSize;
    step.index = op.getSymbol();
    return Error::success();
  }
  Error write(StepT &step, plan::KernelOp op);
  Error write(StepT &step, plan::AttentionOp op);
  Error write(StepT &step, plan::ConvOp op);
  Error write(StepT &step, plan::CheckIndicesOp op);
  Error write(StepT &step, plan::CheckRangeOp op);
  Error write(StepT &step, plan::ObserveOp op);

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

static Expected<ElementType> getElementType(Type type, DictionaryAttr marks) {
  if (type.isSignlessInteger(8) &&
      marks.contains(nn::NNDialect::IsUnsignedAttrHelper::getNameStr()))
    return ElementType::UInt8;
  bool isBoolean =
      marks.contains(nn::NNDialect::BooleanAttrHelper::getNameStr());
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
  return getElementType(getElementTypeOrSelf(type), attributes)
      .moveInto(tensor.type);
}

Error PlanWriter::writeResult(qopt_plan::EntryT &written, func::FuncOp entry,
                              unsigned index) {
  Value memref = entry.front().back().getOperand(index);
  auto input = entry.getResultAttrOfType<IntegerAttr>(
      index, nn::NNDialect::WrittenInputAttrHelper::getNameStr());
  if (!input)
    return writeTensor(append(written.outputs), memref,
                       plan::getSignature(entry).getResult(index),
                       entry.getResultAttrDict(index), "output" + Twine(index));
  Expected<uint32_t> buffer = getBuffer(memref);
  if (buffer)
    written.written_inputs.emplace_back(input.getInt(), *buffer);
  return buffer.takeError();
}

/// Whether the sizes within `entry`, or those of its results, depend on
/// `symbol`.
static bool usesSymbol(func::FuncOp entry, unsigned symbol) {
  bool uses = false;
  auto visit = [&](AffineMapAttr map) {
    uses |= map.getValue().isFunctionOfSymbol(symbol);
  };
  plan::getSignature(entry).walk([&](RankedTensorType type) {
    if (auto map = dyn_cast_if_present<AffineMapAttr>(type.getEncoding()))
      visit(map);
  });
  entry.walk([&](nn::SizeOp op) { visit(op.getMapAttr()); });
  return uses;
}

Error PlanWriter::writeSymbols(qopt_plan::EntryT &written, func::FuncOp entry) {
  for (auto [index, symbol] : llvm::enumerate(nn::getSymbols(module))) {
    qopt_plan::SymbolT &own = append(written.symbols);
    own.name = symbol.getName().str();
    own.min = symbol.getMin();
    own.max = symbol.getMax();
    own.example = symbol.getExample();
    own.from_data = symbol.getFromData();
    if (own.from_data)
      continue;
    if (std::optional<nn::SymbolSource> source =
            nn::findSymbolSource(plan::getSignature(entry), index)) {
      own.input = source->input;
      own.dim = source->dim;
      own.factor = source->factor;
      own.offset = source->offset;
    } else if (usesSymbol(entry, index)) {
      return makeError("no dimension of an input gives the size {0}",
                       symbol.getName());
    }
  }
  return Error::success();
}

void PlanWriter::writeConditions() {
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
}

Error PlanWriter::writeCall(StepT &step, Action action, StringRef callee) {
  step.action = action;
  step.index = plan.delegates.size();
  return writeDelegate(symbols.lookup<func::FuncOp>(callee), weights, sizes)
      .moveInto(append(plan.delegates));
}

Error PlanWriter::writeRegions(StepT &step, Action action, Operation *op) {
  step.action = action;
  for (Region &region : op->getRegions())
    if (Error error =
            writeRegion(region.front()).moveInto(step.regions.emplace_back()))
      return error;
  return Error::success();
}

Error PlanWriter::write(StepT &step, plan::KernelOp op) {
  auto kernel = symbols.lookup<func::FuncOp>(op.getCallee());
  step.action = Action::RunKernel;
  step.index = kernels.try_emplace(kernel, kernels.size()).first->second;
  step.count = sizes.insert(nn::matchSize(op.getTasks()));
  step.grain = op.getGrain();
  if (ArrayAttr layers = op.getLayersAttr())
    for (StringRef layer : layers.getAsValueRange<StringAttr>())
      step.fused_layers.emplace_back(layer);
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
  attention.nan_if_blind = op.getNanIfBlind();
  attention.in_int16 = op.getInInt16();
  attention.scale = op.getScale().convertToFloat();
  return Error::success();
}

/// An image or a signal is written as a flat volume.
Error PlanWriter::write(StepT &step, plan::ConvOp op) {
  step.action = Action::Convolve;
  step.index = plan.convs.size();
  qopt_plan::ConvT &conv = append(plan.convs);
  size_t missing = 3 - op.getStrides().size();
  for (Value operand : op.getOperands().take_front(3)) {
    Sizes shape = plan::getBufferSizes(operand);
    shape.insert(shape.begin() + 2, missing, 1);
    llvm::append_range(conv.shapes, sizes.insert(shape));
  }
  conv.windows.assign(missing, {1, 1, 1, 0, 0});
  for (auto [size, stride, dilation, padBegin, padEnd] : zipWindows(
           op.getWeight().getType().getShape().drop_front(2), op.getStrides(),
           op.getDilations(), op.getPadBegin(), op.getPadEnd()))
    conv.windows.emplace_back(size, stride, dilation, padBegin, padEnd);
  conv.groups = op.getGroups();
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
    observer.is_optional = op.getIsOptional();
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

Error PlanWriter::writeStep(StepT &step, Operation *op) {
  step.layer = nn::getLayerName(op);
  step.count = sizes.insert(Size(0));
  for (Value operand : op->getOperands())
    if (isa<MemRefType>(operand.getType()))
      if (Error error =
              getBuffer(operand).moveInto(step.buffers.emplace_back()))
        return error;
  return TypeSwitch<Operation *, Error>(op)
      .Case<plan::AttentionOp, plan::CheckIndicesOp, plan::CheckRangeOp,
            plan::ConvOp, plan::DelegateOp, plan::GemmOp, plan::IfOp,
            plan::KernelOp, plan::MeanOp, plan::ObserveOp, plan::SetSizeOp,
            plan::WhileOp>([&](auto typed) { return write(step, typed); })
      .DefaultUnreachable("every op of the dialect is a step");
}

Expected<uint32_t> PlanWriter::writeRegion(Block &block) {
  uint32_t index = plan.regions.size();
  qopt_plan::RegionT &region = append(plan.regions);
  for (Operation &op : block)
    if (isa<plan::PlanDialect>(op.getDialect()))
      if (Error error = writeStep(append(region.steps), &op))
        return error;
  return index;
}

/// Whether no step, and no kernel of one, can write to `buffer`.
static bool isOnlyRead(Value buffer, const SymbolTable &symbols) {
  return llvm::all_of(buffer.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<ViewLikeOpInterface>(user))
      return isOnlyRead(user->getResult(0), symbols);
    if (auto call = dyn_cast<plan::KernelOp>(user))
      return isOnlyRead(symbols.lookup<func::FuncOp>(call.getCallee())
                            .getArgument(use.getOperandNumber()),
                        symbols);
    auto effects = dyn_cast<MemoryEffectOpInterface>(user);
    return effects && !effects.getEffectOnValue<MemoryEffects::Write>(buffer) &&
           !isa<RegionBranchTerminatorOpInterface>(user) &&
           llvm::none_of(user->getResultTypes(), llvm::IsaPred<MemRefType>);
  });
}

Error PlanWriter::writeEntry(func::FuncOp entry) {
  qopt_plan::EntryT &written = append(plan.entries);
  written.name = entry.getName();
  FunctionType signature = plan::getSignature(entry);
  for (auto [i, input] : llvm::enumerate(entry.getArguments())) {
    if (Error error =
            writeTensor(append(written.inputs), input, signature.getInput(i),
                        entry.getArgAttrDict(i), "input" + Twine(i)))
      return error;
    written.inputs.back()->is_only_read = isOnlyRead(input, symbols);
  }
  if (Error error = writeSymbols(written, entry))
    return error;
  if (Error error = writeRegion(entry.front()).moveInto(written.body))
    return error;
  for (unsigned i = 0; i < entry.getNumResults(); ++i)
    if (Error error = writeResult(written, entry, i))
      return error;
  return Error::success();
}

Expected<Artifact> PlanWriter::write() {
  auto entries = llvm::filter_to_vector(module.getOps<func::FuncOp>(),
                                        [](auto op) { return op.isPublic(); });
  for (func::FuncOp entry : entries)
    if (Error error = writeEntry(entry))
      return error;
  writeConditions();
  if (auto layers = module->getAttrOfType<ArrayAttr>(
          plan::PlanDialect::InlinedLayersAttrHelper::getNameStr()))
    for (Attribute layer : layers)
      if (auto name = dyn_cast<StringAttr>(layer))
        plan.inlined_layers.push_back(name.str());
  if (Error error = sizes.take().moveInto(plan.sizes))
    return error;

  uint64_t offset = 0;
  for (const WeightTable::Entry &constant : weights.getEntries()) {
    plan.constants.emplace_back(offset, constant.bytes.size());
    offset += getPaddedSize(constant.bytes.size());
  }
  flatbuffers::FlatBufferBuilder builder;
  qopt_plan::FinishPlanBuffer(builder, qopt_plan::Plan::Pack(builder, &plan));
  Artifact artifact{builder.Release(), std::move(weights), {}};
  if (!kernels.empty())
    if (Error error = translateKernels(llvm::to_vector(kernels.keys()),
                                       nn::getSymbols(module).size())
                          .moveInto(artifact.bitcode))
      return error;
  return artifact;
}

Expected<Artifact> Artifact::generate(ModuleOp module) {
  return PlanWriter(module).write();
}
