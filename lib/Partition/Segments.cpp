//===- Segments.cpp - Which engine runs each node of a delegate -----------===//

#include "Segments.h"

#include "qopt/Conversion/XNNToVector.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Chains.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Parallel.h"
#include "qopt/Support/Verification.h"
#include "qopt/Target/NarrowConv.h"
#include "qopt/Target/Quirks.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"

#include <atomic>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

/// A longer kernel would spill its registers, and be slow to compile.
static constexpr size_t maxGeneratedNodes = 12;
/// For fewer elements, a kernel saves less than a microsecond, and takes
/// milliseconds to compile.
static constexpr int64_t minGeneratedElements = 4096;
/// XNNPACK's depthwise kernels take a larger window in several slow passes.
static constexpr int64_t maxTapsInOnePass = 25;
/// For fewer, cutting the delegate around a narrow conv costs what it saves.
static constexpr int64_t minNarrowProducts = 1 << 17;
/// With more rows, XNNPACK's tiles are nearly full, and its kernel is faster.
static constexpr int64_t maxFewRows = 20;
/// With fewer weights, cutting the delegate around a linear costs what it
/// saves.
static constexpr int64_t minFloatWeights = 1 << 15;
/// Shorter rows leave the vectors mostly empty.
static constexpr int64_t minBroadcastRow = 8;

static bool isInt8(Value value) {
  return isa<quant::UniformQuantizedType>(getElementTypeOrSelf(value));
}

SmallVector<Operation *> xnn::findReaders(Value value) {
  SmallVector<Operation *> readers, pending(value.getUsers());
  while (!pending.empty()) {
    Operation *user = pending.pop_back_val();
    if (isa<quant::StorageCastOp, ReshapeOp>(user))
      llvm::append_range(pending, user->getUsers());
    else
      readers.push_back(user);
  }
  return readers;
}

bool xnn::quantizesInput(Operation *op) {
  auto linear = dyn_cast<FullyConnectedOp>(op);
  return linear ? linear.getDynamic()
                : isa<ConvertOp>(op) && isInt8(op->getResult(0));
}

int64_t xnn::findChainLength(Operation *layer) {
  auto filter = layer->getOperand(1).getDefiningOp<ConstantOp>();
  auto conv = dyn_cast<ConvolutionOp>(layer);
  if (conv ? conv.getGroups() != 1
           : !isInt8(layer->getOperand(0)) &&
                 (!quantizesInput(layer) ||
                  llvm::cantFail(FilterScales::read(filter)).fitsFourBits))
    return 0;
  auto data = llvm::expectedToOptional(ConstantData::read(filter.getValue()));
  int64_t rows = filter.getType().getDimSize(0),
          columns = filter.getType().getNumElements() / rows;
  for (int64_t length = maxChainLength; data && length > 0; length -= 2) {
    auto isSafe = [&](int64_t row) {
      return hasSafeChains(&data->getValues<int8_t>()[row * columns], columns,
                           length);
    };
    // Most lengths fail at once, which is not worth a thread.
    std::atomic<bool> areSafe = isSafe(0);
    if (areSafe)
      forEachInParallel(rows, rows * columns, [&](int64_t row) {
        if (areSafe && !isSafe(row))
          areSafe = false;
      });
    if (areSafe)
      return length;
  }
  return 0;
}

/// A float conv whose groups would leave XNNPACK's tiles half empty.
static bool isNarrow(ConvolutionOp conv) {
  ArrayRef<int64_t> shape = getShape(conv.getFilter());
  auto groups = static_cast<int64_t>(conv.getGroups());
  Size products =
      countElements(getSizes(conv)) * (shape[1] * shape[2] * shape[3]);
  return getElementTypeOrSelf(conv.getFilter()).isF32() &&
         (groups == 1 || shape[3] != 1) &&
         shape[0] <= maxNarrowWidth * groups &&
         (!products.isStatic() || products.getDim() >= minNarrowProducts);
}

/// A float linear whose rows would leave much of XNNPACK's last tile empty. For
/// one row, XNNPACK has a kernel of its own.
static bool hasFewRows(Operation *linear) {
  Size rows = countElements(
      ArrayRef<Size>(getSizes(linear->getOperand(0))).drop_back());
  return rows.isStatic() && rows.getDim() > 1 && rows.getDim() <= maxFewRows &&
         llvm::all_of(linear->getOperands().drop_front(),
                      [](Value parameter) {
                        return parameter.getDefiningOp<ConstantOp>();
                      }) &&
         countElements(getSizes(linear->getOperand(1))).getDim() >=
             minFloatWeights;
}

/// An int8 conv in one group, a narrow float conv, a linear with narrow weights
/// or few rows, or a depthwise conv with narrow weights or a large window.
static bool suitsGemm(Operation *op) {
  if (!isa<ConvolutionOp, FullyConnectedOp>(op) ||
      getViewSource(op->getOperand(0)).getDefiningOp<ConstantOp>())
    return false;
  Value filter = op->getOperand(1);
  auto conv = dyn_cast<ConvolutionOp>(op);
  if (!conv)
    return !getElementTypeOrSelf(filter).isF32() || hasFewRows(op);
  if (isNarrow(conv))
    return true;
  auto groups = static_cast<int64_t>(conv.getGroups());
  ArrayRef<int64_t> shape = getShape(filter);
  if (groups == 1)
    return isInt8(conv.getInput()) || conv.getDynamic();
  if (shape.front() != groups || shape.back() != 1 || conv.getDynamic())
    return false;
  if (getElementTypeOrSelf(filter).isF32())
    return shape[1] * shape[2] > maxTapsInOnePass;
  return true;
}

/// XNNPACK has no such node, so the runtime needs it in a step of its own.
static bool isStaticWithFloatResult(Operation *op) {
  return !isa<ConvertOp>(op) && isInt8(op->getOperand(0)) &&
         !isInt8(op->getResult(0));
}

static bool isSingleNumber(Value value) {
  return countElements(getSizes(value)) == 1;
}

/// Whether an operand of `node` repeats, and has more than one element.
static bool broadcastsTensor(Operation *node) {
  return llvm::any_of(node->getOperands(), [&](Value operand) {
    return !isSingleNumber(operand) &&
           !haveSameRows(operand, node->getResult(0));
  });
}

static bool suitsGenerated(Operation *op) {
  Value result = op->getResult(0);
  Size elements = countElements(getSizes(result));
  if (elements.isStatic() && elements.getDim() < minGeneratedElements)
    return false;
  return isInterleaving(op) ||
         (canVectorize(op) &&
          (getShape(result).back() >= minBroadcastRow ||
           llvm::all_of(op->getOperands(), [&](Value operand) {
             return isSingleNumber(operand) || haveSameRows(operand, result) ||
                    isSharedRow(operand, result);
           })));
}

static Kernel chooseKernel(Operation *op) {
  if (suitsGemm(op))
    return Kernel::Gemm;
  auto mean = dyn_cast<MeanOp>(op);
  if (mean && isLongFloatSum(mean.getInput(), mean.getAxes()))
    return Kernel::RequiredMean;
  if (!mean || !isInt8(mean))
    return Kernel::Xnnpack;
  if (x86Quirks.mayWrapInMean(getShape(mean.getInput()).vec(),
                              getShape(mean).vec()))
    return Kernel::RequiredMean;
  return Kernel::Mean;
}

namespace {
/// Places one node after the other.
class Scheduler {
public:
  void add(Operation *node, Kernel kernel);
  std::vector<Segment> finish();

private:
  /// A segment, and maybe the generated one that comes right after it.
  using Slot = std::pair<Segment, SmallVector<Operation *>>;

  bool joinGenerated(Operation *node);

  std::vector<Slot> slots;
  DenseMap<Operation *, size_t> slotOfNode;
  /// Dynamic linears that read one input share a step, which quantizes it once.
  DenseMap<Value, size_t> slotOfInput;
};
} // namespace

static bool canExtend(ArrayRef<Operation *> nodes, Operation *next) {
  if (nodes.size() == maxGeneratedNodes || isa<TransposeOp>(nodes.back()))
    return false;
  auto isWithin = [&](Operation *op) {
    return op == next || llvm::is_contained(nodes, op);
  };
  if (!isa<TransposeOp>(next))
    return haveSameRows(nodes.back()->getResult(0), next->getResult(0));
  // Only the interleaved result can be stored.
  return haveSameRows(nodes.back()->getResult(0), next->getOperand(0)) &&
         isWithin(getViewSource(next->getOperand(0)).getDefiningOp()) &&
         llvm::all_of(nodes, [&](Operation *node) {
           return !broadcastsTensor(node) &&
                  llvm::all_of(findReaders(node->getResult(0)), isWithin);
         });
}

/// Moves `node` up to the last step that makes an operand of it, if it can run
/// with that.
bool Scheduler::joinGenerated(Operation *node) {
  std::optional<size_t> last;
  for (Value operand : node->getOperands())
    if (auto found = slotOfNode.find(getViewSource(operand).getDefiningOp());
        found != slotOfNode.end())
      last = std::max(last.value_or(0), found->second);
  if (!last)
    return false;
  auto &[segment, following] = slots[*last];
  SmallVector<Operation *> &nodes =
      segment.kernel == Kernel::Generated ? segment.nodes : following;
  bool joins =
      nodes.empty()
          ? segment.kernel == Kernel::Gemm && !isa<TransposeOp>(node) &&
                haveSameRows(segment.nodes[0]->getResult(0), node->getResult(0))
          : canExtend(nodes, node);
  if (joins) {
    nodes.push_back(node);
    slotOfNode[node] = *last;
  }
  return joins;
}

void Scheduler::add(Operation *node, Kernel kernel) {
  if (kernel == Kernel::Generated && joinGenerated(node))
    return;
  size_t slot = slots.size();
  if (kernel == Kernel::Gemm && quantizesInput(node))
    slot = slotOfInput.try_emplace(node->getOperand(0), slot).first->second;
  if (slot == slots.size())
    slots.push_back({{kernel}, {}});
  slots[slot].first.nodes.push_back(node);
  slotOfNode[node] = slot;
}

static bool isEpilogue(ArrayRef<Operation *> nodes, const Segment &gemm) {
  Value result = gemm.nodes.front()->getResult(0);
  return gemm.nodes.size() == 1 && !nodes.empty() &&
         !isa<TransposeOp>(nodes.back()) &&
         llvm::all_of(findReaders(result), [&](Operation *reader) {
           return llvm::is_contained(nodes, reader);
         });
}

std::vector<Segment> Scheduler::finish() {
  std::vector<Segment> segments;
  auto append = [&](Segment segment) {
    // XNNPACK does as well with a lone elementwise node.
    Operation *first = segment.nodes.front();
    if (segment.kernel == Kernel::Generated && segment.nodes.size() == 1 &&
        !isa<TransposeOp>(first) &&
        (segments.empty() || !segments.back().hasEpilogue))
      segment.kernel = Kernel::Xnnpack;
    if (segment.kernel == Kernel::Xnnpack && !segments.empty() &&
        segments.back().kernel == Kernel::Xnnpack &&
        !isStaticWithFloatResult(first) &&
        !isStaticWithFloatResult(segments.back().nodes.back()))
      segments.back().nodes.push_back(first);
    else
      segments.push_back(std::move(segment));
  };
  for (auto &[segment, following] : slots) {
    segment.hasEpilogue = isEpilogue(following, segment);
    append(std::move(segment));
    if (!following.empty())
      append({Kernel::Generated, following});
  }
  return segments;
}

std::vector<Segment> xnn::findSegments(func::FuncOp delegate, bool generates) {
  SmallVector<std::pair<Operation *, Kernel>> choices;
  bool isCut = false;
  for (Operation *op : delegate.getOps<NodeOpInterface>()) {
    if (isa<ReshapeOp>(op))
      continue;
    choices.emplace_back(op, chooseKernel(op));
    isCut |=
        choices.back().second != Kernel::Xnnpack || isStaticWithFloatResult(op);
  }
  // Where XNNPACK would only make several passes, one kernel makes one.
  isCut |= generates && choices.size() > 1 &&
           llvm::all_of(llvm::make_first_range(choices), suitsGenerated);
  if (!isCut)
    return {};
  Scheduler scheduler;
  for (auto [node, kernel] : choices)
    scheduler.add(node, generates && suitsGenerated(node) ? Kernel::Generated
                                                          : kernel);
  return scheduler.finish();
}
