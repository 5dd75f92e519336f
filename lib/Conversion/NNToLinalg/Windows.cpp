//===- Windows.cpp - Pools and resizing -----------------------------------===//

#include "Lowerings.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::arith;

Value nn::padForWindows(LinalgBuilder &b, Value input, ArrayRef<Window> windows,
                        float value) {
  SmallVector<int64_t> before(2), after(2);
  for (const Window &window : windows) {
    before.push_back(window.padBegin);
    after.push_back(window.padEnd);
  }
  return b.createPad(input, before, after, value);
}

Indices nn::slide(ArrayRef<Window> windows, const Indices &kernel,
                  const Indices &output) {
  Indices positions;
  for (auto [window, k, o] : llvm::zip_equal(windows, kernel, output))
    positions.push_back(o * window.stride + k * window.dilation);
  return positions;
}

static Value lower(LinalgBuilder &b, MaxPoolOp op) {
  SmallVector<Window> windows = op.getWindows();
  auto rank = static_cast<int64_t>(windows.size());
  Indices planes = b.getLoops(0, 2), kernel = b.getLoops(2, 2 + rank);
  Indices output = b.getLoops(2 + rank, 2 + 2 * rank);
  // The second input is never read: it gives the kernel's loops their bounds.
  return b.createGeneric(
      {padForWindows(b, op.getInput(), windows, -INFINITY),
       b.createEmpty(withSizes(op.getType(), getSizes(op.getKernel())))},
      b.createFilled(op.getType(), -INFINITY),
      {join(planes, slide(windows, kernel, output)), kernel,
       join(planes, output)},
      [&](ValueRange x) {
        return MaximumFOp::create(b, replaceNaN(b, op, x[0]), x[2]);
      });
}

namespace {
/// A position of the input, and its weight. One of weight 0 is left out.
struct Tap {
  Value position, weight;
};

/// A maximum takes no notice of weights other than 0.
enum class Blend : uint8_t { WeightedSum, Maximum };
} // namespace

/// A longer sum is made in f64, as in `createSum`.
static constexpr int64_t maxTapsInF32 = 128;

/// Makes each of `count` positions along `axis` a blend of `width`
/// taps, which `getTap` gives for the position and the tap's number.
static Value blendAlong(LinalgBuilder &b, Value input, int64_t axis, Size count,
                        Size width, function_ref<Tap(Value, Value)> getTap,
                        Blend blend = Blend::WeightedSum) {
  float neutral = blend == Blend::Maximum ? -INFINITY : 0;
  Sizes sizes = getSizes(input);
  Size last = std::exchange(sizes[axis], count) - 1;
  auto rank = static_cast<int64_t>(sizes.size());
  RankedTensorType type = withSizes(input.getType(), sizes);
  bool isWide = blend == Blend::WeightedSum &&
                (!width.isStatic() || width.getDim() > maxTapsInF32);
  Value blended = b.createGeneric(
      b.createEmpty(withSizes(input.getType(), width)),
      b.createFilled(isWide ? type.clone(b.getF64Type()) : type, neutral),
      {b.getLoops(rank, rank + 1), b.getLoops(0, rank)}, [&](ValueRange x) {
        SmallVector<Value> index;
        for (int64_t dim : llvm::seq(rank))
          index.push_back(linalg::IndexOp::create(b, dim));
        Tap tap = getTap(index[axis], linalg::IndexOp::create(b, rank));
        index[axis] = MinSIOp::create(b, tap.position, b.createIndex(last));
        Value term = tensor::ExtractOp::create(b, input, index);
        if (blend == Blend::WeightedSum)
          term = MulFOp::create(b, term, tap.weight);
        Value counts =
            CmpFOp::create(b, CmpFPredicate::ONE, tap.weight, b.createFloat(0));
        term = SelectOp::create(b, counts, term, b.createFloat(neutral));
        if (isWide)
          term = ExtFOp::create(b, b.getF64Type(), term);
        return blend == Blend::Maximum ? MaximumFOp::create(b, x[1], term)
                                       : b.createAccumulate(x[1], term);
      });
  if (!isWide)
    return blended;
  return b.createElementwise(type, blended, [&](ValueRange x) {
    return TruncFOp::create(b, b.getF32Type(), x[0]);
  });
}

/// Tap `number` of the positions from `begin` up to `end`, of `divisor` parts.
static Tap getShare(LinalgBuilder &b, Value number, Value begin, Value end,
                    Value divisor) {
  Value position = AddIOp::create(b, begin, number);
  Value share = DivFOp::create(b, b.createFloat(1),
                               b.convertIndex(divisor, b.getF32Type()));
  Value inside = CmpIOp::create(b, CmpIPredicate::slt, position, end);
  return {position, SelectOp::create(b, inside, share, b.createFloat(0))};
}

/// A mean over a box is a mean along one dimension after the other.
static Value lower(LinalgBuilder &b, AvgPoolOp op) {
  Value result = op.getInput();
  SmallVector<Window> windows = op.getWindows();
  for (int64_t axis = 2; axis < op.getType().getRank(); ++axis) {
    const Window &window = windows[axis - 2];
    Size size = getSizes(result)[axis];
    auto getTap = [&](Value i, Value number) {
      Value first =
          SubIOp::create(b, MulIOp::create(b, i, b.createIndex(window.stride)),
                         b.createIndex(window.padBegin));
      Value after = MinSIOp::create(
          b, AddIOp::create(b, first, b.createIndex(window.size)),
          b.createIndex(size + window.padBegin));
      Value begin = MaxSIOp::create(b, first, b.createIndex(0));
      Value end = MinSIOp::create(b, after, b.createIndex(size));
      return getShare(b, number, begin, end,
                      op.getCountIncludePad() ? SubIOp::create(b, after, first)
                                              : SubIOp::create(b, end, begin));
    };
    result = blendAlong(b, result, axis, getSizes(op.getType())[axis],
                        window.size, getTap);
  }
  return result;
}

static Value poolAdaptively(LinalgBuilder &b, Value result,
                            RankedTensorType type, Blend blend) {
  for (int64_t axis = 2; axis < type.getRank(); ++axis) {
    Size from = getSizes(result)[axis], to = getSizes(type)[axis];
    auto getTap = [&](Value i, Value number) {
      Value start = MulIOp::create(b, i, b.createIndex(from));
      Value begin = DivSIOp::create(b, start, b.createIndex(to));
      Value end = DivSIOp::create(
          b, AddIOp::create(b, start, b.createIndex(from + to - 1)),
          b.createIndex(to));
      return getShare(b, number, begin, end, SubIOp::create(b, end, begin));
    };
    result =
        blendAlong(b, result, axis, to,
                   from.apply(AffineExprKind::CeilDiv, to) + 1, getTap, blend);
  }
  return result;
}

static Value lower(LinalgBuilder &b, AdaptiveAvgPoolOp op) {
  return poolAdaptively(b, op.getInput(), op.getType(), Blend::WeightedSum);
}

static Value lower(LinalgBuilder &b, AdaptiveMaxPoolOp op) {
  return poolAdaptively(b, op.getInput(), op.getType(), Blend::Maximum);
}

static Value lower(LinalgBuilder &b, ResizeBilinearOp op) {
  Value result = op.getInput();
  auto asFloat = [&](Size size) {
    return b.convertIndex(b.createIndex(size), b.getF32Type());
  };
  for (int64_t axis : {2, 3}) {
    Size from = getSizes(result)[axis], to = getSizes(op.getType())[axis];
    auto getTap = [&](Value i, Value number) -> Tap {
      bool aligns = op.getAlignCorners();
      Value one = b.createFloat(1), centre = b.createFloat(aligns ? 0 : 0.5);
      Value step =
          op.getSteps() && !aligns
              ? b.createFloat((*op.getSteps())[axis - 2])
              : DivFOp::create(b, asFloat(from - aligns),
                               MaxNumFOp::create(b, asFloat(to - aligns), one));
      Value place =
          AddFOp::create(b, b.convertIndex(i, b.getF32Type()), centre);
      place = SubFOp::create(b, MulFOp::create(b, place, step), centre);
      place = MinNumFOp::create(
          b, MaxNumFOp::create(b, place, b.createFloat(0)), asFloat(from - 1));
      Value first = IndexCastOp::create(
          b, b.getIndexType(), FPToSIOp::create(b, b.getI64Type(), place));
      Value share =
          SubFOp::create(b, place, b.convertIndex(first, b.getF32Type()));
      Value isFirst =
          CmpIOp::create(b, CmpIPredicate::eq, number, b.createIndex(0));
      return {
          AddIOp::create(b, first, number),
          SelectOp::create(b, isFirst, SubFOp::create(b, one, share), share)};
    };
    result = blendAlong(b, result, axis, to, 2, getTap);
  }
  return result;
}

Value nn::lowerWindowed(LinalgBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<AdaptiveAvgPoolOp, AdaptiveMaxPoolOp, AvgPoolOp, MaxPoolOp,
            ResizeBilinearOp>([&](auto op) { return lower(b, op); })
      .Default(Value());
}
