//===- OptimizeLayout.cpp - Cancel transposes -----------------------------===//

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNOPTIMIZELAYOUT
#include "qopt/Dialect/XNN/Transforms/Passes.h.inc"
} // namespace mlir::qopt::xnn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

/// Returns a constant with `data`, or null if there was an error in reading
/// them, which code generation will report.
static Value createConstantLike(OpBuilder &builder, ConstantOp like,
                                llvm::Expected<ElementsAttr> data) {
  if (llvm::errorToBool(data.takeError()))
    return nullptr;
  return ConstantOp::create(
      builder, like.getLoc(),
      withSizes(like.getType(), getSizes(data->getType())), *data);
}

/// Reshapes `value`, merging with the op that makes it where that is possible.
static Value reshape(OpBuilder &builder, Value value, const Sizes &sizes) {
  if (auto previous = value.getDefiningOp<ReshapeOp>())
    value = previous.getInput();
  if (getSizes(value) == sizes)
    return value;
  RankedTensorType type = withSizes(value.getType(), sizes);
  if (auto constant = value.getDefiningOp<ConstantOp>();
      constant && type.hasStaticShape())
    if (Value folded = createConstantLike(
            builder, constant,
            reshapeElements(constant.getValue(), type.getShape())))
      return folded;
  return ReshapeOp::create(builder, value.getLoc(), type, value);
}

/// Transposes `value`, merging with the op that makes it where that is
/// possible.
static Value transpose(OpBuilder &builder, Value value,
                       ArrayRef<int64_t> permutation) {
  SmallVector<int64_t> order(permutation);
  if (auto previous = value.getDefiningOp<TransposeOp>()) {
    order = applyPermutation(previous.getPermutation(), permutation);
    value = previous.getInput();
  }
  if (isIdentityPermutation(order))
    return value;
  if (auto constant = value.getDefiningOp<ConstantOp>())
    if (Value folded = createConstantLike(
            builder, constant, permuteElements(constant.getValue(), order)))
      return folded;
  return TransposeOp::create(builder, value.getLoc(), value, order);
}

/// Whether `op` can run in another layout, given other attributes.
static bool followsLayout(Operation *op) {
  return op->hasTrait<AnyLayout>() ||
         isa<ConcatenateOp, MeanOp, PadOp, SliceOp, SumOp>(op);
}

/// The transpose that should move from before `op` to after it, if any.
static TransposeOp findTransposeToSink(Operation *op) {
  if (!followsLayout(op))
    return nullptr;

  // A result is cheaper to transpose while it is still in bytes.
  if (isa<ConvertOp>(op) && getElementTypeOrSelf(op->getResult(0)).isF32() &&
      llvm::all_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>))
    return nullptr;
  for (Value operand : op->getOperands())
    if (auto found = operand.getDefiningOp<TransposeOp>();
        found && (!op->hasTrait<AnyLayout>() ||
                  getShape(operand) == getShape(op->getResult(0))))
      return found;
  return nullptr;
}

static void permuteAttributes(Operation *op, ArrayRef<int64_t> permutation) {
  SmallVector<int64_t> inverse = invertPermutationVector(permutation);
  TypeSwitch<Operation *>(op)
      .Case<MeanOp, SumOp>([&](auto reduction) {
        auto axes = llvm::map_to_vector(reduction.getAxes(), [&](int64_t axis) {
          return permutation[axis];
        });
        llvm::sort(axes);
        reduction.setAxes(axes);
      })
      .Case([&](ConcatenateOp concatenate) {
        concatenate.setAxis(permutation[concatenate.getAxis()]);
      })
      .Case([&](PadOp pad) {
        pad.setPadBegin(applyPermutation(pad.getPadBegin(), inverse));
        pad.setPadEnd(applyPermutation(pad.getPadEnd(), inverse));
      })
      .Case([&](SliceOp slice) {
        slice.setOffsets(applyPermutation(slice.getOffsets(), inverse));
      });
}

/// Computes `op` in the layout that its operand had before `permutation`.
static void sinkTranspose(RewriterBase &rewriter, Operation *op,
                          ArrayRef<int64_t> permutation) {
  SmallVector<int64_t> inverse = invertPermutationVector(permutation);
  SmallVector<Value> operands;
  for (Value operand : op->getOperands()) {
    Sizes sizes = getSizes(operand);
    sizes.insert(sizes.begin(), inverse.size() - sizes.size(), 1);
    operands.push_back(
        transpose(rewriter, reshape(rewriter, operand, sizes), inverse));
  }

  Value old = op->getResult(0);
  Sizes sizes = getSizes(old);
  applyPermutationToVector(sizes, inverse);
  Operation *moved = rewriter.clone(*op);
  rewriter.modifyOpInPlace(moved, [&] {
    moved->setOperands(operands);
    moved->getResult(0).setType(withSizes(old.getType(), sizes));
    permuteAttributes(moved, permutation);
  });
  rewriter.replaceOp(op, transpose(rewriter, moved->getResult(0), permutation));
}

/// An input that reaches transposes by several paths would be transposed on
/// each. A transpose and its inverse at the input leave one, once the inverse
/// has sunk into the others. Returns the inverses, which must not cancel at
/// once.
static DenseSet<Operation *> transposeInputsOnce(RewriterBase &rewriter,
                                                 Block &body) {
  // For each value, transposes of up to two different values that it reaches.
  DenseMap<Value, SmallVector<TransposeOp, 2>> reached;
  auto add = [&](Value value, TransposeOp op) {
    SmallVector<TransposeOp, 2> &known = reached[value];
    if (getShape(value).size() == op.getPermutation().size() &&
        (known.empty() ||
         (known.size() == 1 && known[0].getInput() != op.getInput())))
      known.push_back(op);
  };
  for (Operation &op : llvm::reverse(body)) {
    if (auto transpose = dyn_cast<TransposeOp>(op))
      add(transpose.getInput(), transpose);
    else if (followsLayout(&op) || isa<quant::StorageCastOp>(op))
      for (TransposeOp after : reached.lookup(op.getResult(0)))
        for (Value operand : op.getOperands())
          add(operand, after);
  }

  DenseSet<Operation *> inverses;
  for (Value input : body.getArguments()) {
    SmallVector<TransposeOp, 2> found = reached.lookup(input);
    if (found.size() < 2 ||
        found[0].getPermutation() != found[1].getPermutation())
      continue;
    if (input.hasOneUse() &&
        isa<ConvertOp, quant::StorageCastOp>(*input.user_begin()))
      input = input.user_begin()->getResult(0);
    if (getElementTypeOrSelf(input).isInteger())
      continue;
    rewriter.setInsertionPointAfterValue(input);
    ArrayRef<int64_t> order = found[0].getPermutation();
    auto moved = TransposeOp::create(rewriter, input.getLoc(), input, order);
    auto inverse = TransposeOp::create(rewriter, input.getLoc(), moved,
                                       invertPermutationVector(order));
    rewriter.replaceAllUsesExcept(input, inverse, moved);
    inverses.insert(inverse);
  }
  return inverses;
}

/// One sweep from the first op to the last pushes every transpose as far as it
/// can go, where a greedy driver could move two of them back and forth.
static void sinkTransposes(RewriterBase &rewriter, Block &body) {
  DenseSet<Operation *> pinned = transposeInputsOnce(rewriter, body);
  for (Operation &op : llvm::make_early_inc_range(body)) {
    rewriter.setInsertionPoint(&op);
    if (pinned.contains(&op))
      continue;
    if (auto old = dyn_cast<TransposeOp>(op))
      rewriter.replaceOp(
          old, transpose(rewriter, old.getInput(), old.getPermutation()));
    else if (auto old = dyn_cast<ReshapeOp>(op))
      rewriter.replaceOp(old, reshape(rewriter, old.getInput(), getSizes(old)));
    else if (TransposeOp before = findTransposeToSink(&op))
      sinkTranspose(rewriter, &op, before.getPermutation());
  }
}

/// This comes last, since a reshape would keep two transposes from cancelling.
static void replaceTrivialTransposes(RewriterBase &rewriter, Block &body) {
  for (Operation &op : llvm::make_early_inc_range(body)) {
    auto old = dyn_cast<TransposeOp>(op);
    if (isa<ReshapeOp>(op) ||
        (old &&
         keepsElementOrder(getShape(old.getInput()), old.getPermutation()))) {
      rewriter.setInsertionPoint(&op);
      rewriter.replaceOp(
          &op, reshape(rewriter, op.getOperand(0), getSizes(op.getResult(0))));
    }
  }
}

static void foldTransposesIntoProducts(RewriterBase &rewriter, Block &body) {
  for (auto product : body.getOps<BatchMatrixMultiplyOp>()) {
    auto old = product.getRhs().getDefiningOp<TransposeOp>();
    if (!old || product.getTransposesRhs() ||
        old.getInput().getDefiningOp<ConstantOp>())
      continue;
    SmallVector<int64_t> order(old.getPermutation());
    std::swap(order.back(), order.end()[-2]);
    if (isIdentityPermutation(order))
      rewriter.modifyOpInPlace(product, [&] {
        product.getRhsMutable().set(old.getInput());
        product.setTransposesRhs(true);
      });
  }
}

/// Statistics only need to know which dimension has the channels.
static void keepLayoutOfObservedResults(func::FuncOp delegate,
                                        func::CallOp call) {
  Operation *terminator = delegate.front().getTerminator();
  for (auto [use, result] :
       llvm::zip(terminator->getOpOperands(), call.getResults())) {
    auto last = use.get().getDefiningOp<TransposeOp>();
    if (last && llvm::all_of(result.getUsers(),
                             llvm::IsaPred<quant_pattern::ObserveOp>)) {
      use.set(last.getInput());
      result.setType(last.getInput().getType());
      for (Operation *user : result.getUsers())
        if (auto observe = cast<quant_pattern::ObserveOp>(user);
            std::optional<uint64_t> axis = observe.getAxis())
          observe.setAxis(last.getPermutation()[*axis]);
    }
  }
  delegate.setType(call.getCalleeType());
}

namespace {

struct XNNOptimizeLayoutPass
    : xnn::impl::XNNOptimizeLayoutBase<XNNOptimizeLayoutPass> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    SymbolUserMap users(symbols, getOperation());
    IRRewriter rewriter(&getContext());
    for (auto delegate : getOperation().getOps<func::FuncOp>()) {
      if (!isDelegate(delegate))
        continue;
      sinkTransposes(rewriter, delegate.front());
      if (ArrayRef<Operation *> calls = users.getUsers(delegate);
          calls.size() == 1 && isa<func::CallOp>(calls.front()))
        keepLayoutOfObservedResults(delegate,
                                    cast<func::CallOp>(calls.front()));
      replaceTrivialTransposes(rewriter, delegate.front());
      foldTransposesIntoProducts(rewriter, delegate.front());
      nn::eraseDeadOps(delegate);
      DominanceInfo dominance(delegate);
      eliminateCommonSubExpressions(rewriter, dominance, delegate);
    }
  }
};

} // namespace
