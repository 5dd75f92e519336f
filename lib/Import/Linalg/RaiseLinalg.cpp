//===- RaiseLinalg.cpp - Structured ops, by their maps --------------------===//
//
// An op's name says little: a `linalg.matmul` may have transposed maps, and a
// `linalg.generic` may be anything. So every op is read by which loops index
// which operand, and its operands are brought into nn's layout from that.
//
//===----------------------------------------------------------------------===//

#include "Import/Raising.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;
using llvm::Expected;

static constexpr size_t maxBodySize = 64;

using Loops = SmallVector<unsigned>;

namespace {
/// An operand, with the loop that indexes each dimension. A dimension of size 1
/// may have none, and a window has the loop of its position.
struct Access {
  bool has(unsigned loop) const { return llvm::is_contained(loops, loop); }

  Value value;
  SmallVector<std::optional<unsigned>> loops;
};

class StructuredRaiser {
public:
  StructuredRaiser(NNBuilder &b, linalg::LinalgOp op, const Repeats &repeats)
      : b(b), op(op), repeats(repeats), sizes(op.getStaticLoopRanges()) {}

  Expected<Value> raise();

private:
  Error readAccess(OpOperand &operand);
  Loops select(function_ref<bool(unsigned)> predicate) const;
  Value arrange(const Access &access, Value value, ArrayRef<Loops> groups);
  Value arrange(const Access &access, ArrayRef<Loops> groups);
  Value restore(Value value, ArrayRef<Loops> groups);
  Value accumulate(Value value, ArrayRef<Loops> groups, bool isMaximum);
  Value cropForWindows(Value input);

  Expected<Value> raiseElementwise();
  Expected<Value> raiseContraction(const Access &lhs, const Access &rhs);
  Expected<Value> raiseReduction(bool isMaximum);

  NNBuilder &b;
  linalg::LinalgOp op;
  const Repeats &repeats;
  SmallVector<int64_t> sizes;
  /// The inputs, and last the result's initial value.
  SmallVector<Access> accesses;
  /// The windows of the first input, with the loops over and within each.
  SmallVector<Window> windows;
  Loops positions, taps;
  /// Whether the op is a maximum that passes over NaN.
  bool skipsNaN = false;
};
} // namespace

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

/// The loop and the factor of `loop` or `loop * factor`.
static std::optional<std::pair<unsigned, int64_t>> readTerm(AffineExpr term) {
  int64_t factor = 1;
  if (auto product = dyn_cast<AffineBinaryOpExpr>(term);
      product && term.getKind() == AffineExprKind::Mul) {
    auto constant = dyn_cast<AffineConstantExpr>(product.getRHS());
    factor = constant ? constant.getValue() : 0;
    term = product.getLHS();
  }
  auto loop = dyn_cast<AffineDimExpr>(term);
  if (!loop || factor < 1 || !llvm::isInt<32>(factor))
    return std::nullopt;
  return std::pair(loop.getPosition(), factor);
}

Error StructuredRaiser::readAccess(OpOperand &operand) {
  Access &access = accesses.emplace_back(Access{operand.get(), {}});
  if (!getElementTypeOrSelf(operand.get()).isF32())
    return makeError("an operand is not in f32");
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  auto reduces = [&](unsigned loop) {
    return iterators[loop] == utils::IteratorType::reduction;
  };

  for (auto [index, size] :
       llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                 op.getShape(&operand))) {
    std::optional<unsigned> loop;
    if (auto plain = dyn_cast<AffineDimExpr>(index)) {
      loop = plain.getPosition();
    } else if (index.getKind() == AffineExprKind::Add &&
               operand.getOperandNumber() == 0) {
      auto position = readTerm(cast<AffineBinaryOpExpr>(index).getLHS());
      auto tap = readTerm(cast<AffineBinaryOpExpr>(index).getRHS());
      if (position && reduces(position->first))
        std::swap(position, tap);
      if (position && tap && !reduces(position->first) && reduces(tap->first) &&
          !llvm::is_contained(taps, tap->first)) {
        loop = positions.emplace_back(position->first);
        taps.push_back(tap->first);
        windows.push_back({sizes[tap->first], position->second, tap->second});
      }
    }
    if (loop ? access.has(*loop) : index != 0 || size != 1)
      return makeError("it indexes operand {0} in a way that no layer does",
                       operand.getOperandNumber());
    access.loops.push_back(loop);
  }
  return Error::success();
}

Loops StructuredRaiser::select(function_ref<bool(unsigned)> predicate) const {
  return llvm::filter_to_vector(llvm::seq<unsigned>(sizes.size()), predicate);
}

/// Gives `value`, which is the operand or its compact form, one dimension for
/// each group of loops. Null if it repeats along only part of a group.
Value StructuredRaiser::arrange(const Access &access, Value value,
                                ArrayRef<Loops> groups) {
  SmallVector<int64_t> order, shape;
  for (const Loops &group : groups) {
    int64_t size = 1, whole = 1;
    for (unsigned loop : group) {
      const auto *found = llvm::find(access.loops, loop);
      if (found != access.loops.end())
        size *=
            getShape(value)[order.emplace_back(found - access.loops.begin())];
      whole *= sizes[loop];
    }
    if (size != 1 && size < whole)
      return nullptr;
    shape.push_back(size);
  }
  // The dimensions without a loop have size 1, and keep their places.
  SmallVector<int64_t> permutation;
  const int64_t *next = order.begin();
  for (auto [dim, loop] : llvm::enumerate(access.loops))
    permutation.push_back(loop ? *next++ : dim);
  return b.reshape(b.permute(value, permutation), shape);
}

Value StructuredRaiser::arrange(const Access &access, ArrayRef<Loops> groups) {
  Value compact = arrange(access, repeats.getCompact(access.value), groups);
  return compact ? compact : arrange(access, access.value, groups);
}

/// The inverse of `arrange`, for the result.
Value StructuredRaiser::restore(Value value, ArrayRef<Loops> groups) {
  const Access &result = accesses.back();
  SmallVector<int64_t> split, order, shape;
  Loops loops;
  for (auto [group, size] : llvm::zip(groups, getShape(value)))
    for (unsigned loop : llvm::make_filter_range(
             group, [&](unsigned l) { return result.has(l); })) {
      loops.push_back(loop);
      split.push_back(size == 1 ? 1 : sizes[loop]);
    }
  for (std::optional<unsigned> loop : result.loops) {
    if (loop)
      order.push_back(llvm::find(loops, *loop) - loops.begin());
    shape.push_back(loop ? split[order.back()] : 1);
  }
  return b.reshape(b.permute(b.reshape(value, split), order), shape);
}

/// Combines `value` with the result's initial value, which may be a bias.
Value StructuredRaiser::accumulate(Value value, ArrayRef<Loops> groups,
                                   bool isMaximum) {
  std::optional<float> number = matchNumber(accesses.back().value);
  Value init = number ? b.number(*number) : arrange(accesses.back(), groups);
  if (isMaximum)
    // A pool that skips NaN gives none.
    value = b.extremum(value, init, isMaximum, {false, skipsNaN});
  else if (matchNumber(init) != 0)
    value = b.binary<nn::AddOp>(value, init);
  return restore(value, groups);
}

/// A linalg op may leave more of its input unread than a stride does.
Value StructuredRaiser::cropForWindows(Value input) {
  SmallVector<int64_t> shape(getShape(input));
  for (auto [size, window, loop] :
       llvm::zip(llvm::drop_begin(shape, 2), windows, positions))
    if (window.getOutputSize(size) != sizes[loop])
      size = (sizes[loop] - 1) * window.stride + window.getExtent();
  return b.slice(input, SmallVector<int64_t>(shape.size()), shape);
}

//===----------------------------------------------------------------------===//
// Kinds of ops
//===----------------------------------------------------------------------===//

/// Appends a group for each of `loops`.
static SmallVector<Loops> withEach(SmallVector<Loops> groups,
                                   ArrayRef<unsigned> loops) {
  for (unsigned loop : loops)
    groups.push_back({loop});
  return groups;
}

static Loops join(Loops first, const Loops &second) {
  first.append(second);
  return first;
}

Expected<Value> StructuredRaiser::raiseElementwise() {
  SmallVector<Loops> groups;
  for (std::optional<unsigned> loop : accesses.back().loops)
    groups.push_back(loop ? Loops{*loop} : Loops());
  DenseMap<Value, Value> tensors;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    const Access &access = accesses[operand->getOperandNumber()];
    BlockArgument element = op.getMatchingBlockArgument(operand);
    if (element.use_empty())
      continue;
    if (isa<TensorType>(access.value.getType()))
      tensors[element] = arrange(access, groups);
    else if (std::optional<float> number = matchNumber(access.value))
      tensors[element] = b.number(*number);
  }
  Expected<Value> result =
      raiseScalar(b, op.getBlock()->back().getOperand(0), tensors);
  if (result && getShape(*result).empty())
    return b.reshape(*result, SmallVector<int64_t>(groups.size(), 1));
  return result;
}

Expected<Value> StructuredRaiser::raiseContraction(const Access &lhs,
                                                   const Access &rhs) {
  auto indexing = [&](bool inLhs, bool inRhs, bool inResult) {
    return select([&](unsigned loop) {
      return lhs.has(loop) == inLhs && rhs.has(loop) == inRhs &&
             accesses.back().has(loop) == inResult &&
             !llvm::is_contained(positions, loop);
    });
  };
  Loops batch = indexing(true, true, true), rows = indexing(true, false, true);
  Loops columns = indexing(false, true, true),
        inner = indexing(true, true, false);
  if (windows.size() > 3 ||
      llvm::any_of(taps,
                   [&](unsigned l) { return lhs.has(l) || !rhs.has(l); }) ||
      llvm::any_of(positions, [&](unsigned l) { return rhs.has(l); }) ||
      batch.size() + rows.size() + columns.size() + inner.size() +
              2 * windows.size() !=
          sizes.size())
    return makeError(
        "its loops are not those of a matrix product or a convolution");

  if (!windows.empty()) {
    Value input = arrange(lhs, lhs.value,
                          withEach({rows, join(batch, inner)}, positions));
    Value weight =
        arrange(rhs, rhs.value, withEach({join(batch, columns), inner}, taps));
    int64_t groups = getShape(input)[1] / getShape(weight)[1];
    return accumulate(b.conv(cropForWindows(input), weight, windows, groups),
                      withEach({rows, join(batch, columns)}, positions), false);
  }

  // A weight that is repeated for each of a batch is one matrix.
  auto getMatrices = [&](const Access &access, const Loops &first,
                         const Loops &second) {
    SmallVector<Loops> groups = withEach({}, batch);
    groups.append({first, second});
    Value whole = arrange(access, access.value, groups),
          compact = arrange(access, groups);
    return getShape(whole).take_back(2) == getShape(compact).take_back(2)
               ? compact
               : whole;
  };
  Value left = getMatrices(lhs, rows, inner),
        right = getMatrices(rhs, inner, columns);
  SmallVector<Loops> groups = withEach({}, batch);
  groups.append({rows, columns});
  return accumulate(b.matmul(left, right), groups, false);
}

Expected<Value> StructuredRaiser::raiseReduction(bool isMaximum) {
  const Access &input = accesses.front(), &result = accesses.back();
  Loops absent = select([&](unsigned loop) { return !input.has(loop); });
  Loops reduced = select([&](unsigned loop) { return !result.has(loop); });
  if (windows.empty() && absent.empty() && !isMaximum) {
    SmallVector<Loops> groups;
    SmallVector<int64_t> axes;
    for (std::optional<unsigned> loop : input.loops) {
      if (loop && !result.has(*loop))
        axes.push_back(groups.size());
      groups.push_back(loop ? Loops{*loop} : Loops());
    }
    return accumulate(b.sum(input.value, axes), groups, false);
  }
  if (windows.empty() || windows.size() > 3 || absent != reduced ||
      absent.size() != taps.size())
    return makeError("it is neither a sum nor a pool");

  Loops planes = select([&](unsigned loop) {
    return result.has(loop) && !llvm::is_contained(positions, loop);
  });
  size_t numBatch = planes.size() > 1;
  SmallVector<Loops> groups =
      withEach({Loops(planes.begin(), planes.begin() + numBatch),
                Loops(planes.begin() + numBatch, planes.end())},
               positions);
  Value pooled =
      b.pool(cropForWindows(arrange(input, input.value, groups)), windows,
             isMaximum ? NNBuilder::Pool::Max : NNBuilder::Pool::Average,
             skipsNaN ? std::optional(-INFINITY) : std::nullopt);
  if (!pooled)
    return makeError("nn has no dilated average pool");
  if (!isMaximum)
    pooled = b.binary<nn::MulOp>(
        pooled, b.number(llvm::product_of(WindowLists(windows).kernel)));
  return accumulate(pooled, groups, isMaximum);
}

Expected<Value> StructuredRaiser::raise() {
  Block &body = *op.getBlock();
  if (!isMemoryEffectFree(op) || !llvm::hasNItemsOrLess(body, maxBodySize))
    return makeError("its body is long, or has side effects");
  for (OpOperand &operand : op->getOpOperands())
    if (Error error = readAccess(operand))
      return error;
  if (select([&](unsigned l) { return accesses.back().has(l); }).size() !=
          op.getNumParallelLoops() ||
      !llvm::all_of(positions,
                    [&](unsigned l) { return accesses.back().has(l); }))
    return makeError("its parallel loops are not those of its result");
  if (op.getNumReductionLoops() == 0)
    return raiseElementwise();

  // The body must combine the result so far with an element, or a product of
  // two.
  Operation *combine = body.back().getOperand(0).getDefiningOp();
  Value soFar = body.getArguments().back();
  if (isa_and_present<arith::AddFOp, arith::MaximumFOp, arith::MaxNumFOp>(
          combine) &&
      llvm::count(combine->getOperands(), soFar) == 1 && accesses.size() > 1 &&
      llvm::all_of(op->getOperandTypes(), llvm::IsaPred<TensorType>)) {
    Value term = combine->getOperand(combine->getOperand(0) == soFar);
    bool isSum = isa<arith::AddFOp>(combine);
    skipsNaN = isa<arith::MaxNumFOp>(combine);
    if (term == body.getArgument(0))
      return raiseReduction(!isSum);
    auto product = term.getDefiningOp<arith::MulFOp>();
    if (isSum && product && accesses.size() == 3 &&
        llvm::is_contained(product.getOperands(), body.getArgument(0)) &&
        llvm::is_contained(product.getOperands(), body.getArgument(1)))
      return raiseContraction(accesses[0], accesses[1]);
  }
  return makeError("its body is not that of a sum, a product or a pool");
}

Expected<Value> qopt::raiseLinalg(NNBuilder &b, Operation *op,
                                  const Repeats &repeats) {
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    return b.make<nn::SoftmaxOp>(getShape(softmax.getInput()),
                                 softmax.getInput(), softmax.getDimension());
  if (Value rows = raiseEmbedding(b, op))
    return rows;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return StructuredRaiser(b, structured, repeats).raise();
  return makeError("nn has nothing like it");
}
