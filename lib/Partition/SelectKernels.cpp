//===- SelectKernels.cpp - The --xnn-select-kernels pass ------------------===//
//
//                               plan.delegate @d.0 { convert }
//   plan.delegate @d {     =>   plan.gemm     @d.1 { convolution } epilogue
//     convert, convolution,     plan.kernel   @fused_0 (add, sigmoid)
//     add, sigmoid }
//
// The callee of a GEMM or a mean is a delegate too, so XNNPACK can run it.
//
//===----------------------------------------------------------------------===//

#include "Segments.h"

#include "qopt/Conversion/XNNToVector.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/Plan/Buffers.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/Plan/KernelTable.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Partition/Passes.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Remarks.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNSELECTKERNELS
#include "qopt/Partition/Passes.h.inc"
} // namespace mlir::qopt::xnn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

/// Waking the other threads costs about as much as this many elements.
static constexpr int64_t minParallelElements = 1 << 13;

static void explain(const Segment &segment) {
  if (segment.kernel == Kernel::Xnnpack ||
      !segment.nodes[0]->getContext()->getRemarkEngine())
    return;
  StringRef name = segment.kernel == Kernel::Gemm        ? "Gemm"
                   : segment.kernel == Kernel::Generated ? "Kernel"
                                                         : "Mean";
  bool fallsBack =
      segment.kernel == Kernel::Gemm || segment.kernel == Kernel::Mean;
  for (Operation *op : segment.nodes)
    remark::passed(op->getLoc(), remark::RemarkOpts::name(name).category(
                                     "xnn-select-kernels"))
        << remark::metric("Layer", nn::getLayerName(op))
        << remark::metric("Fallback", fallsBack ? "xnnpack" : "none");
}

static RankedTensorType getStorageType(Value value) {
  auto type = cast<RankedTensorType>(value.getType());
  return isa<quant::UniformQuantizedType>(type.getElementType())
             ? type.clone(IntegerType::get(type.getContext(), 8))
             : type;
}

namespace {
/// A segment with the function that holds it.
struct Step : Segment {
  /// The values of the whole delegate that its buffers hold.
  SmallVector<Value> inputs = {}, outputs = {};
  func::FuncOp function = nullptr;
  /// Of a generated kernel.
  memref::GlobalOp numbers = nullptr;
  Size tasks = 0;
  int64_t grain = 1;
};

/// A delegate in steps.
class Cut {
public:
  Cut(func::FuncOp whole, ArrayRef<Segment> segments,
      plan::KernelTable &kernels);
  void replace(plan::DelegateOp call) const;

private:
  void outline(Step &step, ArrayRef<Value> returned);
  void generate(Step &step, Value first);
  memref::GlobalOp createGlobal(ElementsAttr value);

  func::FuncOp whole;
  plan::KernelTable &kernels;
  std::vector<Step> steps;
  /// The node that writes each of the delegate's results, or null for a copy.
  SmallVector<Value> results;
  /// The constants that generated kernels read.
  DenseMap<Value, memref::GlobalOp> globals;
  unsigned numGlobals = 0;
};
} // namespace

/// Gives `step` a delegate with copies of its nodes.
void Cut::outline(Step &step, ArrayRef<Value> returned) {
  step.function = whole.cloneWithoutRegions();
  step.function.removeArgAttrsAttr();
  step.function.removeResAttrsAttr();
  Block &body = step.function.getBody().emplaceBlock();
  auto b = ImplicitLocOpBuilder::atBlockEnd(whole.getLoc(), &body);
  auto castTo = [&](Value value, Type type) -> Value {
    return value.getType() == type
               ? value
               : quant::StorageCastOp::create(b, type, value);
  };
  IRMapping copies;
  auto get = [&](Value value) {
    Value source = getViewSource(value);
    if (!source.getDefiningOp<ConstantOp>() &&
        !llvm::is_contained(step.nodes, source.getDefiningOp())) {
      if (!copies.contains(value)) {
        step.inputs.push_back(value);
        copies.map(value, castTo(body.addArgument(getStorageType(value),
                                                  value.getLoc()),
                                 value.getType()));
      }
      return copies.lookup(value);
    }
    SmallVector<Operation *> missing;
    for (Value view = value; !copies.contains(view);
         view = missing.back()->getOperand(0))
      if (isa<ConstantOp>(missing.emplace_back(view.getDefiningOp())))
        break;
    for (Operation *op : llvm::reverse(missing))
      b.clone(*op, copies);
    return copies.lookup(value);
  };

  for (Operation *node : step.nodes) {
    llvm::for_each(node->getOperands(), get);
    b.clone(*node, copies);
  }
  auto stored = llvm::map_to_vector(returned, [&](Value result) {
    return castTo(get(result), getStorageType(result));
  });
  func::ReturnOp::create(b, stored);
  step.function.setType(b.getFunctionType(body.getArgumentTypes(),
                                          ValueRange(stored).getTypes()));
  step.function.setName(
      (whole.getName() + "." + Twine(&step - steps.data())).str());
  kernels.symbols.insert(step.function, whole->getIterator());
}

memref::GlobalOp Cut::createGlobal(ElementsAttr value) {
  OpBuilder b(whole.getContext());
  auto global = memref::GlobalOp::create(
      b, whole.getLoc(),
      (whole.getName() + ".constant." + Twine(numGlobals++)).str(),
      b.getStringAttr("private"),
      MemRefType::get(value.getShapedType().getShape(), value.getElementType()),
      value,
      /*constant=*/true, /*alignment=*/nullptr);
  kernels.symbols.insert(global, whole->getIterator());
  return global;
}

void Cut::generate(Step &step, Value first) {
  VectorKernel kernel(step.nodes, step.outputs, first);
  step.function =
      kernels.insert(kernel.function->getBody(), kernel.function->getLoc());
  step.inputs = kernel.inputs.takeVector();
  for (Value input : step.inputs)
    if (auto constant = input.getDefiningOp<ConstantOp>();
        constant && !globals.contains(input))
      globals[input] = createGlobal(constant.getValue());
  // A buffer cannot be empty.
  kernel.numbers.resize(std::max<size_t>(kernel.numbers.size(), 1));
  step.numbers = createGlobal(createElements(
      RankedTensorType::get(static_cast<int64_t>(kernel.numbers.size()),
                            Float32Type::get(whole.getContext())),
      kernel.numbers));
  step.tasks = kernel.tasks;
  step.grain =
      llvm::divideCeilSigned(minParallelElements, kernel.elementsOfTask);
}

Cut::Cut(func::FuncOp whole, ArrayRef<Segment> segments,
         plan::KernelTable &kernels)
    : whole(whole), kernels(kernels) {
  steps.reserve(segments.size() + 1);
  for (const Segment &segment : segments) {
    explain(segment);
    Value epilogueOf = !steps.empty() && steps.back().hasEpilogue
                           ? steps.back().outputs[0]
                           : nullptr;
    Step &step = steps.emplace_back(Step{segment});
    DenseSet<Operation *> members(llvm::from_range, step.nodes);
    for (Operation *node : step.nodes)
      if (llvm::any_of(
              findReaders(node->getResult(0)),
              [&](Operation *reader) { return !members.contains(reader); }) ||
          node == step.nodes.back() || step.kernel == Kernel::Gemm)
        step.outputs.push_back(node->getResult(0));
    if (step.kernel == Kernel::Generated)
      generate(step, epilogueOf);
    else
      outline(step, step.outputs);
  }

  // A result that no node makes for it alone is copied by a last step.
  SmallVector<Value> copied;
  DenseSet<Value> returned;
  for (Value result : whole.front().back().getOperands()) {
    Value source = getViewSource(result);
    bool isOwn = source.getDefiningOp<NodeOpInterface>() &&
                 returned.insert(source).second;
    results.push_back(isOwn ? source : nullptr);
    auto cast = result.getDefiningOp<quant::StorageCastOp>();
    if (!isOwn)
      copied.push_back(cast ? cast.getInput() : result);
  }
  if (!copied.empty())
    outline(steps.emplace_back(Step{{Kernel::Xnnpack}}), copied);
}

static SmallVector<OpFoldResult> createIndices(ImplicitLocOpBuilder &b,
                                               ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [&](Size size) -> OpFoldResult {
    if (size.isStatic())
      return b.getIndexAttr(size.getDim());
    return nn::createSize(b, b.getLoc(), size);
  });
}

/// The bytes of `buffer` in other sizes.
static Value createView(ImplicitLocOpBuilder &b, Value buffer,
                        const Sizes &sizes) {
  auto type =
      MemRefType::get(llvm::map_to_vector(sizes, std::mem_fn(&Size::getDim)),
                      getElementTypeOrSelf(buffer));
  if (type == buffer.getType())
    return buffer;
  Sizes strides;
  for (size_t dim = 1; dim <= sizes.size(); ++dim)
    strides.push_back(countElements(ArrayRef(sizes).drop_front(dim)));
  return memref::ReinterpretCastOp::create(
      b, type, buffer, OpFoldResult(b.getIndexAttr(0)), createIndices(b, sizes),
      createIndices(b, strides));
}

static void createGemm(ImplicitLocOpBuilder &b, Step step, ValueRange inputs,
                       ValueRange outputs) {
  auto chains = llvm::map_to_vector(step.nodes, findChainLength);
  plan::GemmOp::create(b, step.function.getName(), inputs, outputs,
                       llvm::all_of(chains, std::logical_not<>())
                           ? nullptr
                           : b.getDenseI64ArrayAttr(chains),
                       step.hasEpilogue);
}

void Cut::replace(plan::DelegateOp call) const {
  DenseMap<Value, Value> buffers;
  SmallVector<Value> ofCopies;
  for (auto [argument, buffer] :
       llvm::zip(func::FuncOp(whole).getArguments(), call.getInputs()))
    buffers[argument] = buffer;
  for (auto [result, buffer] : llvm::zip(results, call.getOutputs()))
    (result ? buffers[result] : ofCopies.emplace_back()) = buffer;

  ImplicitLocOpBuilder b(call.getLoc(), call);
  auto load = [&](memref::GlobalOp global) -> Value {
    return memref::GetGlobalOp::create(b, global.getType(), global.getName());
  };
  for (Step step : steps) {
    b.setLoc(step.nodes.empty() ? call.getLoc() : step.nodes[0]->getLoc());
    bool isGenerated = step.kernel == Kernel::Generated;
    auto getBuffer = [&](Value value) {
      Value source = getViewSource(value);
      Value &buffer = buffers[source];
      if (!buffer)
        buffer = globals.contains(source)
                     ? load(globals.at(source))
                     : memref::AllocOp::create(
                           b, createIndices(b, getSizes(source)),
                           getStorageType(source).getElementType());
      return createView(b, buffer, isGenerated ? Sizes() : getSizes(value));
    };
    auto inputs = llvm::map_to_vector(step.inputs, getBuffer);
    auto outputs = step.nodes.empty()
                       ? ofCopies
                       : llvm::map_to_vector(step.outputs, getBuffer);
    StringRef callee = step.function.getName();
    if (isGenerated) {
      inputs.push_back(createView(b, load(step.numbers), {}));
      llvm::append_range(inputs, outputs);
      SetVector<StringRef> layers(
          llvm::from_range, llvm::map_range(step.nodes, nn::getLayerName));
      plan::KernelOp::create(
          b, callee, inputs, nn::createSize(b, b.getLoc(), step.tasks),
          step.grain, b.getStrArrayAttr(layers.getArrayRef()));
    } else if (step.kernel == Kernel::Xnnpack) {
      plan::DelegateOp::create(b, callee, inputs, outputs);
    } else if (step.kernel == Kernel::Gemm) {
      createGemm(b, step, inputs, outputs);
    } else {
      plan::MeanOp::create(b, callee, inputs, outputs,
                           step.kernel == Kernel::RequiredMean);
    }
  }
  call.erase();
}

/// Whether all that reads the result of `op` rounds it to 8 bits.
static bool isRoundedAfter(plan::AttentionOp op, const SymbolTable &symbols) {
  SmallVector<OpOperand *> uses(
      llvm::make_pointer_range(op.getOutput().getUses()));
  while (!uses.empty()) {
    OpOperand *use = uses.pop_back_val();
    Operation *user = use->getOwner();
    if (isa<ViewLikeOpInterface>(user)) {
      llvm::append_range(uses, llvm::make_pointer_range(user->getUses()));
    } else if (auto call = dyn_cast<plan::DelegateOp>(user)) {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      if (use->getOperandNumber() >= callee.getNumArguments() ||
          !llvm::all_of(
              findReaders(callee.getArgument(use->getOperandNumber())),
              quantizesInput))
        return false;
    } else if (user != op && !isa<plan::CheckRangeOp>(user)) {
      return false;
    }
  }
  return true;
}

void xnn::selectKernels(ModuleOp module, bool generates) {
  plan::KernelTable kernels(module, "fused_");
  SymbolTable &symbols = kernels.symbols;
  llvm::MapVector<func::FuncOp, SmallVector<plan::DelegateOp, 1>> calls;
  DenseSet<StringRef> selected;
  module.walk([&](Operation *op) {
    if (op->getParentOfType<ModuleOp>() != module)
      return;
    if (auto call = dyn_cast<plan::DelegateOp>(op))
      calls[symbols.lookup<func::FuncOp>(call.getCallee())].push_back(call);
    else if (isa<plan::GemmOp, plan::MeanOp>(op))
      selected.insert(
          op->getAttrOfType<FlatSymbolRefAttr>("callee").getValue());
    else if (auto attention = dyn_cast<plan::AttentionOp>(op);
             attention && isRoundedAfter(attention, symbols))
      attention.setInInt16(true);
  });

  for (auto &[delegate, steps] : calls) {
    std::vector<Segment> segments = findSegments(delegate, generates);
    if (segments.empty())
      continue;
    Cut cut(delegate, segments, kernels);
    for (plan::DelegateOp step : steps)
      cut.replace(step);
    if (!selected.contains(delegate.getName()))
      symbols.erase(delegate);
  }
}

namespace {
struct XNNSelectKernelsPass
    : xnn::impl::XNNSelectKernelsBase<XNNSelectKernelsPass> {
  void runOnOperation() override {
    selectKernels(getOperation(), /*generates=*/true);
  }
};
} // namespace
