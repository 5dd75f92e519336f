//===- SelectKernels.cpp - The --xnn-select-kernels pass ------------------===//
//
//                                       plan.delegate @d.0 { convert }
//   plan.delegate @d {             =>   plan.gemm     @d.1 { convolution }
//     convert, convolution, add }       plan.delegate @d.2 { add }
//
// Each segment is a delegate too, so XNNPACK can run any of them.
//
//===----------------------------------------------------------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/Plan/Buffers.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Partition/Passes.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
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

namespace {
enum class Kernel : uint8_t { Xnnpack, Gemm, Mean, RequiredMean };

/// Nodes that become one step.
struct Segment {
  Kernel kernel;
  SmallVector<Operation *> nodes = {};
  /// The values of the whole delegate that its arguments and results stand for.
  SmallVector<Value> inputs = {}, outputs = {};
  func::FuncOp function = nullptr;
};
} // namespace

//===----------------------------------------------------------------------===//
// Choosing
//===----------------------------------------------------------------------===//

static bool isInt8(Value value) {
  return isa<quant::UniformQuantizedType>(getElementTypeOrSelf(value));
}

/// Static or dynamic int8, with a scale for each channel, in one group or
/// depthwise.
static bool suitsGemm(Operation *op) {
  if (!isa<ConvolutionOp, FullyConnectedOp>(op) ||
      op->getOperand(0).getDefiningOp<ConstantOp>())
    return false;
  Value filter = op->getOperand(1);
  if (auto conv = dyn_cast<ConvolutionOp>(op)) {
    auto groups = static_cast<int64_t>(conv.getGroups());
    ArrayRef<int64_t> shape = getShape(filter);
    return isInt8(conv.getInput()) &&
           (groups == 1 || (shape.front() == groups && shape.back() == 1));
  }
  if (!cast<FullyConnectedOp>(op).getDynamic())
    return isInt8(op->getOperand(0));
  auto scales = llvm::expectedToOptional(FilterScales::read(filter));
  return scales && scales->groups == 1 && !scales->fitsFourBits;
}

/// XNNPACK has no such node, so the runtime needs it in a step of its own.
static bool isStaticWithFloatResult(Operation *op) {
  return !isa<ConvertOp>(op) && isInt8(op->getOperand(0)) &&
         !isInt8(op->getResult(0));
}

static Kernel chooseKernel(Operation *op, const Quirks &quirks) {
  if (quirks.hasSlowGemm && suitsGemm(op))
    return Kernel::Gemm;
  auto mean = dyn_cast<MeanOp>(op);
  if (!mean || !isInt8(mean))
    return Kernel::Xnnpack;
  if (quirks.mayWrapInMean(getShape(mean.getInput()).vec(),
                           getShape(mean).vec()))
    return Kernel::RequiredMean;
  return quirks.mayLackMean ? Kernel::Mean : Kernel::Xnnpack;
}

static void explain(Operation *op, Kernel kernel) {
  if (!op->getContext()->getRemarkEngine())
    return;
  remark::passed(op->getLoc(), remark::RemarkOpts::name(
                                   kernel == Kernel::Gemm ? "Gemm" : "Mean")
                                   .category("xnn-select-kernels"))
      << remark::metric("Layer", nn::getLayerName(op))
      << remark::metric("Fallback",
                        kernel == Kernel::RequiredMean ? "none" : "xnnpack");
}

static std::vector<Segment> findSegments(func::FuncOp delegate,
                                         const Quirks &quirks) {
  std::vector<Segment> segments;
  // Dynamic linears that read one input share a step, which quantizes it once.
  DenseMap<Value, size_t> segmentOfInput;
  for (Operation *op : delegate.getOps<NodeOpInterface>()) {
    Kernel kernel = chooseKernel(op, quirks);
    if (kernel != Kernel::Xnnpack)
      explain(op, kernel);
    if (kernel == Kernel::Gemm && !isInt8(op->getOperand(0))) {
      auto [entry, isNew] =
          segmentOfInput.try_emplace(op->getOperand(0), segments.size());
      if (!isNew) {
        segments[entry->second].nodes.push_back(op);
        continue;
      }
    }
    if (kernel != Kernel::Xnnpack || segments.empty() ||
        segments.back().kernel != kernel || isStaticWithFloatResult(op) ||
        isStaticWithFloatResult(segments.back().nodes.back()))
      segments.push_back({kernel});
    segments.back().nodes.push_back(op);
  }
  return segments;
}

//===----------------------------------------------------------------------===//
// Cutting
//===----------------------------------------------------------------------===//

/// A buffer holds the same bytes, with or without quantization parameters.
static Value skipStorageCasts(Value value) {
  while (auto cast = value.getDefiningOp<quant::StorageCastOp>())
    value = cast.getInput();
  return value;
}

static RankedTensorType getStorageType(Value value) {
  auto type = cast<RankedTensorType>(value.getType());
  return isInt8(value) ? type.clone(IntegerType::get(type.getContext(), 8))
                       : type;
}

/// Gives `segment` a function with copies of its nodes, which returns
/// `results`.
static void outline(Segment &segment, ArrayRef<Value> results,
                    func::FuncOp whole) {
  segment.function = whole.cloneWithoutRegions();
  segment.function.removeArgAttrsAttr();
  segment.function.removeResAttrsAttr();
  Block &body = segment.function.getBody().emplaceBlock();
  auto b = ImplicitLocOpBuilder::atBlockEnd(whole.getLoc(), &body);
  auto castTo = [&](Value value, Type type) -> Value {
    return value.getType() == type
               ? value
               : quant::StorageCastOp::create(b, type, value);
  };
  IRMapping copies;
  auto get = [&](Value value) {
    if (!copies.contains(value) && value.getDefiningOp<ConstantOp>()) {
      b.clone(*value.getDefiningOp(), copies);
    } else if (!copies.contains(value)) {
      segment.inputs.push_back(skipStorageCasts(value));
      Value argument = body.addArgument(getStorageType(value), value.getLoc());
      copies.map(value, castTo(argument, value.getType()));
    }
    return copies.lookup(value);
  };

  for (Operation *node : segment.nodes) {
    llvm::for_each(node->getOperands(), get);
    b.clone(*node, copies);
  }
  SmallVector<Value> returned;
  for (Value result : results)
    returned.push_back(castTo(get(result), getStorageType(result)));
  func::ReturnOp::create(b, returned);
  segment.function.setType(b.getFunctionType(body.getArgumentTypes(),
                                             ValueRange(returned).getTypes()));
}

namespace {
/// A delegate in segments.
struct Cut {
  Cut(func::FuncOp whole, std::vector<Segment> given, SymbolTable &symbols);
  void replace(plan::DelegateOp step) const;

  func::FuncOp whole;
  std::vector<Segment> segments;
  /// The value whose buffer is each of the delegate's results.
  SmallVector<Value> results;
};
} // namespace

Cut::Cut(func::FuncOp whole, std::vector<Segment> given, SymbolTable &symbols)
    : whole(whole), segments(std::move(given)) {
  // A result that no node makes for it alone is copied by a last segment.
  Segment copier{Kernel::Xnnpack};
  SmallVector<Value> copied;
  DenseSet<Value> returned;
  for (OpOperand &use : whole.front().back().getOpOperands()) {
    Value value = skipStorageCasts(use.get());
    if (value.getDefiningOp<NodeOpInterface>() &&
        returned.insert(value).second) {
      results.push_back(value);
      continue;
    }
    auto cast = use.get().getDefiningOp<quant::StorageCastOp>();
    copied.push_back(cast ? cast.getInput() : use.get());
    results.push_back(nullptr);
  }

  for (Segment &segment : segments) {
    DenseSet<Operation *> members(llvm::from_range, segment.nodes);
    for (Operation *node : segment.nodes)
      if (llvm::any_of(
              node->getUsers(),
              [&](Operation *user) { return !members.contains(user); }) ||
          node == segment.nodes.back() || segment.kernel != Kernel::Xnnpack)
        segment.outputs.push_back(node->getResult(0));
    outline(segment, segment.outputs, whole);
  }
  if (!copied.empty()) {
    outline(copier, copied, whole);
    segments.push_back(std::move(copier));
  }
  for (auto [index, segment] : llvm::enumerate(segments)) {
    segment.function.setName((whole.getName() + "." + Twine(index)).str());
    symbols.insert(segment.function, whole->getIterator());
  }
}

static Value allocate(ImplicitLocOpBuilder &b, Value value) {
  RankedTensorType type = getStorageType(value);
  SmallVector<Value> dynamic;
  for (Size size : getSizes(type))
    if (!size.isStatic())
      dynamic.push_back(nn::createSize(b, b.getLoc(), size));
  return memref::AllocOp::create(
      b, MemRefType::get(type.getShape(), type.getElementType()), dynamic);
}

void Cut::replace(plan::DelegateOp step) const {
  DenseMap<Value, Value> buffers;
  SmallVector<Value> ofCopies;
  for (auto [argument, buffer] :
       llvm::zip(func::FuncOp(whole).getArguments(), step.getInputs()))
    buffers[argument] = buffer;
  for (auto [result, buffer] : llvm::zip(results, step.getOutputs()))
    (result ? buffers[result] : ofCopies.emplace_back()) = buffer;

  ImplicitLocOpBuilder b(step.getLoc(), step);
  for (const Segment &segment : segments) {
    b.setLoc(segment.nodes.empty() ? step.getLoc()
                                   : segment.nodes[0]->getLoc());
    auto getBuffer = [&](Value value) {
      Value &buffer = buffers[value];
      return buffer ? buffer : buffer = allocate(b, value);
    };
    auto inputs = llvm::map_to_vector(segment.inputs, getBuffer);
    auto outputs = segment.nodes.empty()
                       ? ofCopies
                       : llvm::map_to_vector(segment.outputs, getBuffer);
    StringRef callee = func::FuncOp(segment.function).getName();
    if (segment.kernel == Kernel::Xnnpack)
      plan::DelegateOp::create(b, callee, inputs, outputs);
    else if (segment.kernel == Kernel::Gemm)
      plan::GemmOp::create(b, callee, inputs, outputs,
                           plan::WeightFormat::Int8ByChannel);
    else
      plan::MeanOp::create(b, callee, inputs, outputs,
                           segment.kernel == Kernel::RequiredMean);
  }
  step.erase();
}

void xnn::selectKernels(ModuleOp module) {
  Quirks quirks = plan::getTarget(module).getQuirks();
  SymbolTable symbols(module);
  llvm::MapVector<func::FuncOp, SmallVector<plan::DelegateOp, 1>> calls;
  module.walk([&](plan::DelegateOp step) {
    if (auto callee = symbols.lookup<func::FuncOp>(step.getCallee());
        callee && step->getParentOfType<ModuleOp>() == module)
      calls[callee].push_back(step);
  });
  DenseSet<StringRef> selected;
  module.walk([&](Operation *op) {
    if (isa<plan::GemmOp, plan::MeanOp>(op))
      selected.insert(
          op->getAttrOfType<FlatSymbolRefAttr>("callee").getValue());
  });

  for (auto &[delegate, steps] : calls) {
    std::vector<Segment> segments = findSegments(delegate, quirks);
    if (llvm::all_of(segments, [](const Segment &segment) {
          return segment.kernel == Kernel::Xnnpack &&
                 !isStaticWithFloatResult(segment.nodes.front());
        }))
      continue;
    Cut cut(delegate, std::move(segments), symbols);
    for (plan::DelegateOp step : steps)
      cut.replace(step);
    if (!selected.contains(delegate.getName()))
      symbols.erase(delegate);
  }
}

namespace {
struct XNNSelectKernelsPass
    : xnn::impl::XNNSelectKernelsBase<XNNSelectKernelsPass> {
  void runOnOperation() override { selectKernels(getOperation()); }
};
} // namespace
