//===- Reductions.cpp - Layers, pools and means ---------------------------===//

#include "Lowerings.h"

#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using Indices = SmallVector<AffineExpr>;

static Indices join(Indices head, const Indices &tail) {
  head.append(tail);
  return head;
}

/// Pads the spatial dimensions of `input` with `value`.
static Value pad(LinalgBuilder &b, Value input, ArrayRef<Window> windows,
                 float value) {
  if (llvm::all_of(windows, [](const Window &window) {
        return window.padBegin == 0 && window.padEnd == 0;
      }))
    return input;
  SmallVector<OpFoldResult> low(2, b.getIndexAttr(0)), high = low;
  for (const Window &window : windows) {
    low.push_back(b.getIndexAttr(window.padBegin));
    high.push_back(b.getIndexAttr(window.padEnd));
  }
  return tensor::PadOp::create(b, /*resultType=*/Type(), input, low, high,
                               b.createFloat(value));
}

/// The input positions that the kernel's loops read at the output's loops.
static Indices slide(ArrayRef<Window> windows, const Indices &kernel,
                     const Indices &output) {
  Indices positions;
  for (auto [window, k, o] : llvm::zip_equal(windows, kernel, output))
    positions.push_back(o * window.stride + k * window.dilation);
  return positions;
}

/// The result of a layer before any product is added to it.
static Value createInit(LinalgBuilder &b, nn::WeightedOpInterface layer) {
  auto type = cast<RankedTensorType>(layer->getResult(0).getType());
  if (!layer.getBias())
    return b.createFilled(type, 0);
  int64_t axis = layer.getResultChannelAxis();
  return b.createGeneric(
      layer.getBias(), b.createEmpty(type),
      {b.getLoops(axis, axis + 1), b.getLoops(0, type.getRank())},
      [](ValueRange x) { return x[0]; });
}

static Value createContraction(LinalgBuilder &b, Value input, Value weight,
                               Value init, ArrayRef<Indices> indices) {
  return b.createGeneric({input, weight}, init, indices, [&](ValueRange x) {
    return b.createAccumulate(x[2], arith::MulFOp::create(b, x[0], x[1]));
  });
}

Value nn::lowerToLinalg(LinalgBuilder &b, LinearOp op) {
  int64_t rank = op.getType().getRank();
  Indices input = join(b.getLoops(0, rank - 1), b.getLoops(rank, rank + 1));
  return createContraction(
      b, op.getInput(), op.getWeight(), createInit(b, op),
      {input, b.getLoops(rank - 1, rank + 1), b.getLoops(0, rank)});
}

Value nn::lowerToLinalg(LinalgBuilder &b, ConvOp op) {
  SmallVector<Window> windows = op.getWindows();
  auto groups = static_cast<int64_t>(op.getGroups());
  auto splitGroups = [&](Value value, int64_t axis) {
    SmallVector<int64_t> shape(getShape(value));
    shape[axis] /= groups;
    shape.insert(shape.begin() + axis, groups);
    return b.createReshape(value, shape);
  };

  // The output's positions are the inner loops, which LLVM can vectorize.
  AffineExpr batch, group, outChannel, inChannel;
  bindDims(b.getContext(), batch, group, outChannel, inChannel);
  auto rank = static_cast<int64_t>(windows.size());
  Indices kernel = b.getLoops(4, 4 + rank);
  Indices output = b.getLoops(4 + rank, 4 + 2 * rank);

  Value input = splitGroups(pad(b, op.getInput(), windows, 0), 1);
  Value weight = splitGroups(op.getWeight(), 0);
  Value result = createContraction(
      b, input, weight, splitGroups(createInit(b, op), 1),
      {join({batch, group, inChannel}, slide(windows, kernel, output)),
       join({group, outChannel, inChannel}, kernel),
       join({batch, group, outChannel}, output)});
  return b.createReshape(result, op.getType().getShape());
}

Value nn::lowerToLinalg(LinalgBuilder &b, MaxPoolOp op) {
  SmallVector<Window> windows = op.getWindows();
  auto rank = static_cast<int64_t>(windows.size());
  Indices planes = b.getLoops(0, 2), kernel = b.getLoops(2, 2 + rank);
  Indices output = b.getLoops(2 + rank, 2 + 2 * rank);
  // The second input is never read: it gives the kernel's loops their bounds.
  return b.createGeneric(
      {pad(b, op.getInput(), windows, -INFINITY),
       b.createEmpty(op.getType().clone(op.getKernel()))},
      b.createFilled(op.getType(), -INFINITY),
      {join(planes, slide(windows, kernel, output)), kernel,
       join(planes, output)},
      [&](ValueRange x) { return arith::MaximumFOp::create(b, x[0], x[2]); });
}

/// Averages `input` over each of `spans` along `axis`.
static Value averageAlong(LinalgBuilder &b, Value input, int64_t axis,
                          ArrayRef<nn::Span> spans) {
  // For each output position, a row of the positions to sum, padded with -1.
  int64_t width = 0;
  for (const nn::Span &span : spans)
    width = std::max(width, span.end - span.begin);
  std::vector<int64_t> positions;
  std::vector<float> divisors;
  for (auto [begin, end, divisor] : spans) {
    llvm::append_range(positions, llvm::seq(begin, end));
    positions.insert(positions.end(), width - (end - begin), -1);
    divisors.push_back(static_cast<float>(divisor));
  }
  auto count = static_cast<int64_t>(spans.size());
  Value positionTable = createConstant(
      b, b.getLoc(),
      createElements(RankedTensorType::get({count, width}, b.getI64Type()),
                     positions));
  Value divisorTable = createConstant(
      b, b.getLoc(),
      createElements(RankedTensorType::get(count, b.getF32Type()), divisors));

  SmallVector<int64_t> shape(getShape(input));
  shape[axis] = count;
  auto rank = static_cast<int64_t>(shape.size());
  Indices along = b.getLoops(axis, axis + 1);
  return b.createGeneric(
      {positionTable, divisorTable},
      b.createFilled(RankedTensorType::get(shape, b.getF32Type()), 0),
      {join(along, b.getLoops(rank, rank + 1)), along, b.getLoops(0, rank)},
      [&](ValueRange x) {
        Value zero = arith::ConstantIntOp::create(b, 0, 64);
        SmallVector<Value> index;
        for (int64_t dim : llvm::seq(rank))
          index.push_back(linalg::IndexOp::create(b, dim));
        index[axis] = arith::IndexCastOp::create(
            b, b.getIndexType(), arith::MaxSIOp::create(b, x[0], zero));
        Value term = arith::DivFOp::create(
            b, tensor::ExtractOp::create(b, input, index), x[1]);
        Value counts =
            arith::CmpIOp::create(b, arith::CmpIPredicate::sge, x[0], zero);
        return b.createAccumulate(
            x[2], arith::SelectOp::create(b, counts, term, b.createFloat(0)));
      });
}

/// A mean over a box is a mean along one dimension after the other.
template <typename PoolOp>
static Value lowerAveragePool(LinalgBuilder &b, PoolOp op) {
  Value result = op.getInput();
  for (int64_t axis = 2; axis < op.getType().getRank(); ++axis)
    result = averageAlong(b, result, axis, op.getSpans(axis - 2));
  return result;
}

Value nn::lowerToLinalg(LinalgBuilder &b, AvgPoolOp op) {
  return lowerAveragePool(b, op);
}

Value nn::lowerToLinalg(LinalgBuilder &b, AdaptiveAvgPoolOp op) {
  return lowerAveragePool(b, op);
}

Value nn::lowerToLinalg(LinalgBuilder &b, MeanOp op) {
  ArrayRef<int64_t> input = getShape(op.getInput());
  Indices all = b.getLoops(0, static_cast<int64_t>(input.size())), kept;
  SmallVector<int64_t> shape;
  int64_t count = 1;
  for (auto [dim, size] : llvm::enumerate(input)) {
    if (llvm::is_contained(op.getAxes(), static_cast<int64_t>(dim))) {
      count *= size;
    } else {
      kept.push_back(all[dim]);
      shape.push_back(size);
    }
  }

  // In f32, a long sum grows until it drops its terms' low bits.
  RankedTensorType type = op.getType().clone(shape);
  FloatType wide = b.getF64Type();
  Value sum = b.createGeneric(
      op.getInput(), b.createFilled(type.clone(wide), 0), {all, kept},
      [&](ValueRange x) {
        return b.createAccumulate(x[1], arith::ExtFOp::create(b, wide, x[0]));
      });
  Value mean = b.createElementwise(type, sum, [&](ValueRange x) {
    Value divisor = arith::ConstantOp::create(
        b, b.getF64FloatAttr(static_cast<double>(count)));
    return arith::TruncFOp::create(b, type.getElementType(),
                                   arith::DivFOp::create(b, x[0], divisor));
  });
  return b.createReshape(mean, op.getType().getShape());
}
