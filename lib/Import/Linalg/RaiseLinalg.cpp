//===- RaiseLinalg.cpp - Structured ops, by their maps --------------------===//
//
// An op's name says little: a `linalg.matmul` may have transposed maps, and a
// `linalg.generic` may be anything. So every op is read by which loops index
// which operand, and its operands are brought into nn's layout from that.
//
//===----------------------------------------------------------------------===//

#include "Import/Raise/Integers.h"
#include "Import/Raise/Raising.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;
using llvm::Expected;

static constexpr size_t maxBodySize = 128;

using Loops = SmallVector<unsigned>;

namespace {
/// An operand, with the loop that indexes each dimension. A dimension of size 1
/// may have none, and a window has the loop of its position.
struct Access {
  bool has(unsigned loop) const { return llvm::is_contained(loops, loop); }

  Value value;
  SmallVector<std::optional<unsigned>> loops;
};

/// One factor of a contraction: an element of an operand, maybe widened, and
/// maybe less a zero point.
struct Factor {
  BlockArgument element;
  Value zeroPoint;
  bool isSigned = true;
};

class StructuredRaiser {
public:
  StructuredRaiser(Raiser &b, linalg::LinalgOp op, OpResult result)
      : b(b), op(op), resultNumber(result.getResultNumber()),
        sizes(op.getNumLoops(), ShapedType::kDynamic) {}

  Expected<Value> raise();

private:
  const Access &getResult() const {
    return accesses[accesses.size() - op->getNumResults() + resultNumber];
  }
  Error readAccess(OpOperand &operand);
  Loops select(function_ref<bool(unsigned)> predicate) const;
  Value arrange(const Access &access, Value value, ArrayRef<Loops> groups);
  Value arrange(const Access &access, ArrayRef<Loops> groups) {
    return arrange(access, b.read(access.value), groups);
  }
  Value restore(Value value, ArrayRef<Loops> groups);
  Value accumulate(Value value, ArrayRef<Loops> groups);
  Value cropForWindows(Value input);
  Value readFactor(const Factor &factor, float &scale);

  Expected<Value> raiseBody(Value scalar, ArrayRef<Loops> groups);
  Expected<Value> raiseContraction(const Factor &first, const Factor &second);
  Expected<Value> raiseReduction(Value term);
  Expected<Value> raisePool();

  Raiser &b;
  linalg::LinalgOp op;
  unsigned resultNumber;
  Sizes sizes;
  /// One for each operand.
  SmallVector<Access> accesses;
  /// The windows of the first input, with the loops over and within each.
  SmallVector<Window> windows;
  Loops positions, taps;
  /// What combines the result so far with a term.
  Operation *combiner = nullptr;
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
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  auto reduces = [&](unsigned loop) {
    return iterators[loop] == utils::IteratorType::reduction;
  };

  for (auto [index, size] :
       llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                 b.values.sizes.getSizes(operand.get()))) {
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
          !llvm::is_contained(taps, tap->first) &&
          sizes[tap->first].isStatic()) {
        loop = positions.emplace_back(position->first);
        taps.push_back(tap->first);
        windows.push_back(
            {sizes[tap->first].getDim(), position->second, tap->second});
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

/// Gives `value`, which has the operand's shape, one dimension for each group
/// of loops.
Value StructuredRaiser::arrange(const Access &access, Value value,
                                ArrayRef<Loops> groups) {
  SmallVector<int64_t> order;
  Sizes own = getSizes(value), shape;
  for (const Loops &group : groups) {
    Size &size = shape.emplace_back(1);
    for (unsigned loop : group)
      if (const auto *found = llvm::find(access.loops, loop);
          found != access.loops.end())
        size = size * own[order.emplace_back(found - access.loops.begin())];
  }
  // The dimensions without a loop have size 1, and keep their places.
  SmallVector<int64_t> permutation;
  const int64_t *next = order.begin();
  for (auto [dim, loop] : llvm::enumerate(access.loops))
    permutation.push_back(loop ? *next++ : dim);
  return b.reshape(b.permute(value, permutation), shape);
}

/// The inverse of `arrange`, for the result.
Value StructuredRaiser::restore(Value value, ArrayRef<Loops> groups) {
  const Access &result = getResult();
  SmallVector<int64_t> order;
  Sizes split, shape;
  Loops loops;
  for (const Loops &group : groups)
    for (unsigned loop : llvm::make_filter_range(
             group, [&](unsigned l) { return result.has(l); })) {
      loops.push_back(loop);
      split.push_back(sizes[loop]);
    }
  for (std::optional<unsigned> loop : result.loops) {
    if (loop)
      order.push_back(llvm::find(loops, *loop) - loops.begin());
    shape.push_back(loop ? sizes[*loop] : 1);
  }
  return b.reshape(b.permute(b.reshape(value, split), order), shape);
}

/// Combines `value` with the result's initial value, which may be a bias.
Value StructuredRaiser::accumulate(Value value, ArrayRef<Loops> groups) {
  Value init = arrange(getResult(), groups);
  std::optional<int64_t> whole = matchInteger(init);
  bool isIdentity = isa<arith::AddFOp>(combiner) ? matchNumber(init) == 0
                    : isa<arith::AddIOp, arith::OrIOp>(combiner) ? whole == 0
                    : isa<arith::AndIOp>(combiner)               ? whole == 1
                    : isa<arith::MaxSIOp>(combiner)
                        ? whole == INT8_MIN && !windows.empty()
                        : false;
  if (isa<arith::MaxNumFOp>(combiner))
    // A pool that skips NaN gives none.
    value = b.extremum(value, init, /*isMaximum=*/true, {false, true});
  else if (!isIdentity)
    value = raiseArithmetic(b, combiner, {value, init});
  return restore(value, groups);
}

/// A linalg op may leave more of its input unread than a stride does.
Value StructuredRaiser::cropForWindows(Value input) {
  Sizes shape = getSizes(input);
  for (auto [size, window, loop] :
       llvm::zip(llvm::drop_begin(shape, 2), windows, positions)) {
    Size read = (sizes[loop] - 1) * window.stride + window.getExtent();
    if ((size - read)
            .apply(AffineExprKind::FloorDiv, window.stride)
            .normalize() != 0)
      size = read;
  }
  return b.slice(input, Sizes(shape.size()), shape);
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

/// A group for each dimension of an operand.
static SmallVector<Loops> getOwnGroups(const Access &access) {
  return llvm::map_to_vector(access.loops, [](std::optional<unsigned> loop) {
    return loop ? Loops{*loop} : Loops();
  });
}

static Loops join(Loops first, const Loops &second) {
  first.append(second);
  return first;
}

/// The values of `scalar`, with a dimension for each of `groups`. Those have
/// one loop at most.
Expected<Value> StructuredRaiser::raiseBody(Value scalar,
                                            ArrayRef<Loops> groups) {
  SmallVector<std::optional<unsigned>> loops;
  Sizes shape;
  for (const Loops &group : groups) {
    loops.push_back(group.empty() ? std::nullopt : std::optional(group[0]));
    shape.push_back(group.empty() ? 1 : sizes[group[0]]);
  }
  BodyRaiser body(b, *op.getBlock(), loops, shape);
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    BlockArgument element = op.getMatchingBlockArgument(operand);
    if (element.use_empty() || (combiner && op.isDpsInit(operand)))
      continue;
    Expected<Value> tensor = b.tryToRead(operand->get());
    if (!tensor)
      return tensor;
    body.bind(element, isa<TensorType>(operand->get().getType())
                           ? arrange(accesses[operand->getOperandNumber()],
                                     *tensor, groups)
                           : *tensor);
  }
  if (Error error = body.raiseChecks())
    return error;
  Expected<Value> result = body.raise(scalar);
  if (!result)
    return result;
  return b.expand(*result, shape);
}

static std::optional<Factor> matchFactor(Value value, Block &body) {
  Factor factor;
  if (auto shift = value.getDefiningOp<arith::SubIOp>()) {
    value = shift.getLhs();
    factor.zeroPoint = shift.getRhs();
  }
  if (Operation *widen = value.getDefiningOp();
      isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(widen)) {
    factor.isSigned = !isa<arith::ExtUIOp>(widen);
    value = widen->getOperand(0);
  } else if (value.getType().isInteger()) {
    return std::nullopt;
  }
  factor.element = dyn_cast<BlockArgument>(value);
  return factor.element && factor.element.getOwner() == &body
             ? std::optional(factor)
             : std::nullopt;
}

/// The operand in floats, which are `scale` times its integers. Null unless
/// those are bytes with a constant zero point.
Value StructuredRaiser::readFactor(const Factor &factor, float &scale) {
  Value tensor = b.read(op.getMatchingOpOperand(factor.element)->get());
  if (!factor.element.getType().isInteger())
    return tensor;
  Value zero = factor.zeroPoint;
  if (auto widen = zero ? zero.getDefiningOp<arith::ExtSIOp>() : nullptr)
    zero = widen.getIn();
  if (auto element = dyn_cast_if_present<BlockArgument>(zero);
      element && element.getOwner() == op.getBlock())
    zero = op.getMatchingOpOperand(element)->get();
  std::optional<int64_t> zeroPoint = zero ? matchInteger(zero) : 0;
  if (!factor.element.getType().isInteger(8) || !zeroPoint ||
      !(factor.isSigned ? llvm::isInt<8>(*zeroPoint)
                        : llvm::isUInt<8>(*zeroPoint)))
    return nullptr;
  b.isApproximate = true;
  Dequantized result = dequantize(b, tensor, *zeroPoint, factor.isSigned);
  scale *= result.scale;
  return result.floats;
}

Expected<Value> StructuredRaiser::raiseContraction(const Factor &first,
                                                   const Factor &second) {
  const Access &lhs = accesses[first.element.getArgNumber()];
  const Access &rhs = accesses[second.element.getArgNumber()];
  auto indexing = [&](bool inLhs, bool inRhs, bool inResult) {
    return select([&](unsigned loop) {
      return lhs.has(loop) == inLhs && rhs.has(loop) == inRhs &&
             getResult().has(loop) == inResult &&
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
  float units = 1;
  Value left = readFactor(first, units), right = readFactor(second, units);
  if (!left || !right)
    return makeError("its integers are not bytes with a constant zero point");

  if (!windows.empty()) {
    Value input =
        arrange(lhs, left, withEach({rows, join(batch, inner)}, positions));
    Value weight =
        arrange(rhs, right, withEach({join(batch, columns), inner}, taps));
    if (ShapedType::isDynamicShape(getShape(weight)) ||
        ShapedType::isDynamic(getShape(input)[1]))
      return makeError("its channels are dynamic");
    int64_t groups = getShape(input)[1] / getShape(weight)[1];
    Value sums = b.conv(cropForWindows(input), weight, windows, groups);
    return accumulate(scale(b, sums, 1 / units),
                      withEach({rows, join(batch, columns)}, positions));
  }
  auto withBatch = [&](const Loops &a, const Loops &c) {
    SmallVector<Loops> groups = withEach({}, batch);
    groups.append({a, c});
    return groups;
  };
  left = arrange(lhs, left, withBatch(rows, inner));
  right = arrange(rhs, right, withBatch(inner, columns));
  return accumulate(scale(b, b.matmul(left, right), 1 / units),
                    withBatch(rows, columns));
}

Expected<Value> StructuredRaiser::raiseReduction(Value term) {
  SmallVector<Loops> groups = getOwnGroups(accesses.front());
  for (unsigned loop : select([&](unsigned l) { return !accesses[0].has(l); }))
    groups.push_back({loop});
  SmallVector<int64_t> axes;
  for (auto [axis, group] : llvm::enumerate(groups))
    if (!group.empty() && !getResult().has(group[0]))
      axes.push_back(static_cast<int64_t>(axis));
  Expected<Value> terms = raiseBody(term, groups);
  if (!terms)
    return terms;
  bool isBoolean = term.getType().isInteger(1);
  Value result;
  if (isBoolean && isa<arith::AndIOp>(combiner))
    result = b.reduce<nn::AllOp>(*terms, axes);
  else if (isBoolean && isa<arith::OrIOp>(combiner))
    result = b.reduce<nn::AnyOp>(*terms, axes);
  else if (!isBoolean && isa<arith::AddFOp, arith::AddIOp>(combiner))
    result = b.sum(*terms, axes);
  else if (isa<arith::MaximumFOp>(combiner))
    result = b.reduce<nn::AmaxOp>(*terms, axes);
  else if (isa<arith::MinimumFOp>(combiner))
    result = b.reduce<nn::AminOp>(*terms, axes);
  else if (isa<arith::MaxNumFOp>(combiner))
    result = b.reduce<nn::AmaxOp>(
        b.clamp(*terms, -INFINITY, INFINITY, /*nanAs=*/-INFINITY), axes);
  else
    return makeError("nn has no reduction by {0}", combiner->getName());
  return accumulate(result, groups);
}

Expected<Value> StructuredRaiser::raisePool() {
  const Access &input = accesses.front(), &result = getResult();
  Loops absent = select([&](unsigned loop) { return !input.has(loop); });
  Loops reduced = select([&](unsigned loop) { return !result.has(loop); });
  bool isSum = isa<arith::AddFOp>(combiner);
  bool onBytes = isa<arith::MaxSIOp>(combiner) &&
                 combiner->getResult(0).getType().isInteger(8);
  if (windows.size() > 3 || absent != reduced || absent.size() != taps.size() ||
      !(isSum || onBytes || isa<arith::MaximumFOp, arith::MaxNumFOp>(combiner)))
    return makeError("it is neither a sum nor a pool");

  Loops planes = select([&](unsigned loop) {
    return result.has(loop) && !llvm::is_contained(positions, loop);
  });
  size_t numBatch = planes.size() > 1;
  SmallVector<Loops> groups =
      withEach({Loops(planes.begin(), planes.begin() + numBatch),
                Loops(planes.begin() + numBatch, planes.end())},
               positions);
  auto pool = [&](Value floats, float) {
    return b.pool(cropForWindows(floats), windows,
                  isSum ? NNBuilder::Pool::Average : NNBuilder::Pool::Max,
                  isa<arith::MaxNumFOp>(combiner) ? std::optional(-INFINITY)
                                                  : std::nullopt);
  };
  Value planar = arrange(input, groups);
  Value pooled = onBytes ? applyToFloats(b, planar, 0, pool) : pool(planar, 0);
  if (!pooled)
    return makeError("nn has no dilated average pool");
  if (isSum)
    pooled = b.binary<nn::MulOp>(
        pooled, b.number(llvm::product_of(WindowLists(windows).kernel)));
  return accumulate(pooled, groups);
}

Expected<Value> StructuredRaiser::raise() {
  Block &body = *op.getBlock();
  if (!llvm::hasNItemsOrLess(body, maxBodySize))
    return makeError("its body is long");
  for (OpOperand &operand : op->getOpOperands())
    for (auto [index, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   b.values.sizes.getSizes(operand.get())))
      if (auto loop = dyn_cast<AffineDimExpr>(index);
          loop && !sizes[loop.getPosition()].isStatic())
        sizes[loop.getPosition()] = size;
  for (OpOperand &operand : op->getOpOperands())
    if (Error error = readAccess(operand))
      return error;
  if (select([&](unsigned l) { return getResult().has(l); }).size() !=
          op.getNumParallelLoops() ||
      !llvm::all_of(positions, [&](unsigned l) { return getResult().has(l); }))
    return makeError("its parallel loops are not those of its result");
  Value yielded = body.back().getOperand(resultNumber);
  if (op.getNumReductionLoops() == 0)
    return raiseBody(yielded, getOwnGroups(getResult()));

  // The body must combine the result so far with a term.
  combiner = yielded.getDefiningOp();
  Value soFar = op.getRegionOutputArgs()[resultNumber];
  if (!combiner || combiner->getNumOperands() != 2 ||
      llvm::count(combiner->getOperands(), soFar) != 1 ||
      op.getNumDpsInputs() == 0 || !isMemoryEffectFree(op))
    return makeError("its body is not that of a sum, a product or a pool");
  b.isApproximate |= yielded.getType().isF64();
  Value term = combiner->getOperand(combiner->getOperand(0) == soFar);
  if (Operation *product = term.getDefiningOp();
      isa<arith::AddFOp, arith::AddIOp>(combiner) &&
      isa_and_present<arith::MulFOp, arith::MulIOp>(product) &&
      (!term.getType().isInteger() || term.getType().isInteger(32))) {
    std::optional<Factor> lhs = matchFactor(product->getOperand(0), body);
    std::optional<Factor> rhs = matchFactor(product->getOperand(1), body);
    if (lhs && lhs->element.getArgNumber() != 0)
      std::swap(lhs, rhs);
    if (lhs && rhs && lhs->element.getArgNumber() == 0 &&
        rhs->element.getArgNumber() == 1 && op.getNumDpsInputs() > 1 &&
        llvm::all_of(op->getOperands().take_front(2).getTypes(),
                     llvm::IsaPred<TensorType>))
      return raiseContraction(*lhs, *rhs);
  }
  if (windows.empty())
    return raiseReduction(term);
  if (term != body.getArgument(0))
    return makeError("its body is not that of a sum, a product or a pool");
  return raisePool();
}

Expected<Value> qopt::raiseLinalg(Raiser &b, OpResult result) {
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(result.getOwner())) {
    Value input = b.read(softmax.getInput());
    b.isApproximate |= getElementTypeOrSelf(result).isF64();
    return b.make<nn::SoftmaxOp>(getSizes(input), input,
                                 softmax.getDimension());
  }
  if (auto structured = dyn_cast<linalg::LinalgOp>(result.getOwner()))
    return StructuredRaiser(b, structured, result).raise();
  return makeError("nn has nothing like it");
}
