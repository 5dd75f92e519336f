//===- Reductions.cpp - Pools, resizing and reductions --------------------===//

#include "Lowerings.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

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
       b.createEmpty(op.getType().clone(op.getKernel()))},
      b.createFilled(op.getType(), -INFINITY),
      {join(planes, slide(windows, kernel, output)), kernel,
       join(planes, output)},
      [&](ValueRange x) { return arith::MaximumFOp::create(b, x[0], x[2]); });
}

/// The positions of the input that make one of the result, with their weights.
using Taps = SmallVector<std::pair<int64_t, float>, 2>;

/// Makes each position along `axis` the weighted sum of its taps.
static Value blendAlong(LinalgBuilder &b, Value input, int64_t axis,
                        ArrayRef<Taps> rows) {
  // Shorter rows are padded with weights of 0, whose taps are left out.
  int64_t width = 0;
  for (const Taps &taps : rows)
    width = std::max<int64_t>(width, taps.size());
  std::vector<int64_t> positions;
  std::vector<float> weights;
  for (Taps taps : rows) {
    taps.resize(width);
    llvm::append_range(positions, llvm::make_first_range(taps));
    llvm::append_range(weights, llvm::make_second_range(taps));
  }
  auto count = static_cast<int64_t>(rows.size());
  auto createTable = [&](Type element, const auto &data) {
    auto type = RankedTensorType::get({count, width}, element);
    return createConstant(b, b.getLoc(), createElements(type, data));
  };

  SmallVector<int64_t> shape(getShape(input));
  shape[axis] = count;
  auto rank = static_cast<int64_t>(shape.size());
  Indices tap = join(b.getLoops(axis, axis + 1), b.getLoops(rank, rank + 1));
  return b.createGeneric(
      {createTable(b.getI64Type(), positions),
       createTable(b.getF32Type(), weights)},
      b.createFilled(RankedTensorType::get(shape, b.getF32Type()), 0),
      {tap, tap, b.getLoops(0, rank)}, [&](ValueRange x) {
        SmallVector<Value> index;
        for (int64_t dim : llvm::seq(rank))
          index.push_back(linalg::IndexOp::create(b, dim));
        index[axis] = arith::IndexCastOp::create(b, b.getIndexType(), x[0]);
        Value term = arith::MulFOp::create(
            b, tensor::ExtractOp::create(b, input, index), x[1]);
        Value zero = b.createFloat(0);
        Value counts =
            arith::CmpFOp::create(b, arith::CmpFPredicate::ONE, x[1], zero);
        return b.createAccumulate(
            x[2], arith::SelectOp::create(b, counts, term, zero));
      });
}

/// A mean over a box is a mean along one dimension after the other.
template <typename PoolOp>
static Value lowerAveragePool(LinalgBuilder &b, PoolOp op) {
  Value result = op.getInput();
  for (int64_t axis = 2; axis < op.getType().getRank(); ++axis) {
    SmallVector<Taps> rows;
    for (auto [begin, end, divisor] : op.getSpans(axis - 2)) {
      Taps &taps = rows.emplace_back();
      for (int64_t position : llvm::seq(begin, end))
        taps.emplace_back(position, 1 / static_cast<float>(divisor));
    }
    result = blendAlong(b, result, axis, rows);
  }
  return result;
}

static Value lower(LinalgBuilder &b, ResizeBilinearOp op) {
  Value result = op.getInput();
  for (int64_t axis : {2, 3}) {
    int64_t from = getShape(op.getInput())[axis];
    int64_t to = op.getType().getDimSize(axis);
    float step = op.getSteps() ? (*op.getSteps())[axis - 2]
                               : static_cast<float>(from) / to;
    if (op.getAlignCorners())
      step = to > 1 ? static_cast<float>(from - 1) / (to - 1) : 0;
    float centre = op.getAlignCorners() ? 0 : 0.5;

    SmallVector<Taps> rows;
    for (int64_t i : llvm::seq(to)) {
      float place =
          std::clamp<float>((i + centre) * step - centre, 0, from - 1);
      int64_t first = std::min(static_cast<int64_t>(place), from - 1);
      float share = place - first;
      rows.push_back(
          {{first, 1 - share}, {std::min(first + 1, from - 1), share}});
    }
    result = blendAlong(b, result, axis, rows);
  }
  return result;
}

/// Reduces `input` along `axes`, which stay in the result with size 1.
static Value reduce(LinalgBuilder &b, Value input, ArrayRef<int64_t> axes,
                    Type element, float identity, LinalgBuilder::Body body) {
  SmallVector<int64_t> shape(getShape(input)), squeezed;
  Indices all = b.getLoops(0, static_cast<int64_t>(shape.size())), kept;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (llvm::is_contained(axes, static_cast<int64_t>(dim))) {
      size = 1;
    } else {
      kept.push_back(all[dim]);
      squeezed.push_back(size);
    }
  }
  Value init =
      b.createFilled(RankedTensorType::get(squeezed, element), identity);
  return b.createReshape(b.createGeneric(input, init, {all, kept}, body),
                         shape);
}

/// Sums in f64: in f32, a long sum grows until it drops its terms' low bits.
static Value sumAndDivide(LinalgBuilder &b, Value input, ArrayRef<int64_t> axes,
                          int64_t divisor) {
  FloatType wide = b.getF64Type();
  Value sum = reduce(b, input, axes, wide, 0, [&](ValueRange x) {
    return b.createAccumulate(x[1], arith::ExtFOp::create(b, wide, x[0]));
  });
  auto type = RankedTensorType::get(getShape(sum), b.getF32Type());
  return b.createElementwise(type, sum, [&](ValueRange x) {
    Value count = arith::ConstantOp::create(
        b, b.getF64FloatAttr(static_cast<double>(divisor)));
    return arith::TruncFOp::create(b, b.getF32Type(),
                                   arith::DivFOp::create(b, x[0], count));
  });
}

static Value lower(LinalgBuilder &b, MeanOp op) {
  int64_t count =
      op.getInput().getType().getNumElements() / op.getType().getNumElements();
  return b.createReshape(sumAndDivide(b, op.getInput(), op.getAxes(), count),
                         op.getType().getShape());
}

static Value lower(LinalgBuilder &b, SumOp op) {
  return b.createReshape(sumAndDivide(b, op.getInput(), op.getAxes(), 1),
                         op.getType().getShape());
}

static Value lower(LinalgBuilder &b, SoftmaxOp op) {
  int64_t axis = op.getAxisAttr().getInt();
  Value greatest = reduce(
      b, op.getInput(), axis, b.getF32Type(), -INFINITY,
      [&](ValueRange x) { return arith::MaxNumFOp::create(b, x[0], x[1]); });
  Value powers = b.createElementwise(
      op.getType(), {op.getInput(), greatest}, [&](ValueRange x) {
        return math::ExpOp::create(b, arith::SubFOp::create(b, x[0], x[1]));
      });
  return b.createElementwise(
      op.getType(), {powers, sumAndDivide(b, powers, axis, 1)},
      [&](ValueRange x) { return arith::DivFOp::create(b, x[0], x[1]); });
}

Value nn::lowerReduction(LinalgBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<AdaptiveAvgPoolOp, AvgPoolOp>(
          [&](auto op) { return lowerAveragePool(b, op); })
      .Case<MaxPoolOp, MeanOp, ResizeBilinearOp, SoftmaxOp, SumOp>(
          [&](auto op) { return lower(b, op); })
      .Default(Value());
}
