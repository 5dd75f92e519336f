//===- Contractions.cpp - Convolutions and matrix products ----------------===//

#include "Lowerings.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

static Value scale(LinalgBuilder &b, Value value, float factor) {
  return factor == 1 ? value
                     : arith::MulFOp::create(b, value, b.createFloat(factor));
}

/// The result of a layer before any product is added to it.
static Value createInit(LinalgBuilder &b, WeightedOpInterface layer,
                        const Sizes &sizes) {
  RankedTensorType type = getTensorType(sizes, b.getF32Type());
  float beta = layer.getFactors().second;
  if (!layer.getBias() || beta == 0)
    return b.createFilled(type, 0);
  int64_t axis = layer.getResultChannelAxis();
  return b.createGeneric(
      layer.getBias(), b.createEmpty(type),
      {b.getLoops(axis, axis + 1), b.getLoops(0, type.getRank())},
      [&](ValueRange x) { return scale(b, x[0], beta); });
}

Value nn::createContraction(LinalgBuilder &b, Value lhs, Value rhs, Value init,
                            ArrayRef<Indices> indices, float factor) {
  return b.createGeneric({lhs, rhs}, init, indices, [&](ValueRange x) {
    Value product = arith::MulFOp::create(b, x[0], x[1]);
    return b.createAccumulate(x[2], scale(b, product, factor));
  });
}

/// The innermost loop runs along the weight's rows, so that it vectorizes.
static Value lowerFullyConnected(LinalgBuilder &b, WeightedOpInterface op) {
  Sizes shape = getSizes(op->getResult(0));
  auto rank = static_cast<int64_t>(shape.size());
  Indices rows = b.getLoops(0, rank - 1),
          weight = b.getLoops(rank - 1, rank + 1);
  bool channelsAreRows = isa<LinearOp>(op);
  return createContraction(b, op.getInput(), op.getWeight(),
                           createInit(b, op, shape),
                           {join(rows, {weight[channelsAreRows]}), weight,
                            join(rows, {weight[!channelsAreRows]})},
                           op.getFactors().first);
}

Value nn::lowerToConv(LinalgBuilder &b, Operation *op) {
  // Fewer rows do not pay for the transpose, and fewer columns fill no tile.
  constexpr int64_t minRows = 16, minColumns = 48;
  auto linear = dyn_cast<LinearOp>(op);
  if (!linear || !linear.getInput().getType().hasStaticShape() ||
      !linear.getWeight().getType().hasStaticShape())
    return nullptr;
  ArrayRef<int64_t> shape = getShape(linear.getWeight());
  int64_t columns = shape[0], depth = shape[1];
  Size rows = countElements(ArrayRef<Size>(getSizes(linear)).drop_back());
  if (rows.getDim() < minRows || columns < minColumns || depth == 0)
    return nullptr;

  Value signal = b.createReshape(createPermute(b, linear.getWeight(), {1, 0}),
                                 {1, depth, columns});
  Value filters = b.createReshape(linear.getInput(), {rows, depth, 1});
  std::array<int64_t, 1> one{1}, none{0};
  Value result = ConvOp::create(
      b, getTensorType({1, rows, columns}, b.getF32Type()), signal, filters,
      /*bias=*/nullptr, one, one, none, none,
      /*groups=*/1, /*transposed=*/false, getOrigin(op));
  result = b.createReshape(result, getSizes(linear));
  if (!linear.getBias())
    return result;
  return b.createElementwise(
      linear.getType(), {result, linear.getBias()},
      [&](ValueRange x) { return arith::AddFOp::create(b, x[0], x[1]); });
}

static Value lowerMatmul(LinalgBuilder &b, MatmulOp op) {
  ArrayRef<int64_t> batch = op.getType().getShape().drop_back(2);
  auto rank = static_cast<int64_t>(batch.size());
  Indices loops = b.getLoops(rank, rank + 3);
  AffineExpr m = loops[0], k = loops[1], n = loops[2];
  auto getBatch = [&](Value operand) {
    return b.getBroadcastIndices(getShape(operand).drop_back(2), batch);
  };
  return createContraction(
      b, op.getLhs(), op.getRhs(), b.createFilled(op.getType(), 0),
      {join(getBatch(op.getLhs()), {m, k}), join(getBatch(op.getRhs()), {k, n}),
       join(b.getLoops(0, rank), {m, n})});
}

/// Slides the weight of `op` over `input`, which is padded already. The weight
/// of a transposed convolution is read backwards.
static Value convolve(LinalgBuilder &b, ConvOp op, Value input,
                      ArrayRef<Window> windows, const Sizes &shape) {
  auto groups = static_cast<int64_t>(op.getGroups());
  auto splitGroups = [&](Value value, int64_t axis) {
    Sizes split = getSizes(value);
    split[axis] = split[axis].apply(AffineExprKind::FloorDiv, groups);
    split.insert(split.begin() + axis, groups);
    return b.createReshape(value, split);
  };

  // The output's positions are the inner loops, which LLVM can vectorize.
  AffineExpr batch, group, outChannel, inChannel;
  bindDims(b.getContext(), batch, group, outChannel, inChannel);
  auto rank = static_cast<int64_t>(windows.size());
  Indices kernel = b.getLoops(4, 4 + rank), taps = kernel;
  Indices output = b.getLoops(4 + rank, 4 + 2 * rank);
  Indices filter{group, outChannel, inChannel};
  if (op.getTransposed()) {
    std::swap(filter[1], filter[2]);
    for (auto [tap, window] : llvm::zip(taps, windows))
      tap = window.size - 1 - tap;
  }

  Value planes = splitGroups(input, 1);
  Value weight = splitGroups(op.getWeight(), 0);
  Value result = createContraction(
      b, planes, weight, splitGroups(createInit(b, op, shape), 1),
      {join({batch, group, inChannel}, slide(windows, taps, output)),
       join(filter, kernel), join({batch, group, outChannel}, output)});
  return b.createReshape(result, shape);
}

/// A convolution of stride 1 over the input with zeros between its elements,
/// from whose result the padding is then cut.
static Value lowerTransposedConv(LinalgBuilder &b, ConvOp op) {
  SmallVector<Window> windows = op.getWindows();
  Sizes whole = getSizes(op.getType()), spread = getSizes(op.getInput());
  Sizes margins(2, 0);
  SmallVector<int64_t> strides(2, 1), cut(2, 0);
  for (auto [dim, window] : llvm::enumerate(windows)) {
    whole[2 + dim] =
        whole[2 + dim] + window.padBegin + std::max<int64_t>(window.padEnd, 0);
    spread[2 + dim] = whole[2 + dim] + window.getExtent() - 1;
    margins.push_back(window.getExtent() - 1);
    strides.push_back(std::exchange(window.stride, 1));
    cut.push_back(window.padBegin);
  }
  Value input = b.createInsert(
      op.getInput(), b.createFilled(withSizes(op.getType(), spread), 0),
      margins, strides);
  return b.createSlice(convolve(b, op, input, windows, whole), cut,
                       getSizes(op.getType()));
}

static Value lowerConv(LinalgBuilder &b, ConvOp op) {
  if (op.getTransposed())
    return lowerTransposedConv(b, op);
  SmallVector<Window> windows = op.getWindows();
  return convolve(b, op, padForWindows(b, op.getInput(), windows, 0), windows,
                  getSizes(op.getType()));
}

Value nn::lowerContraction(LinalgBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](ConvOp op) { return lowerConv(b, op); })
      .Case([&](MatmulOp op) { return lowerMatmul(b, op); })
      .Case<AddmmOp, LinearOp, MmOp>(
          [&](auto op) { return lowerFullyConnected(b, op); })
      .Default(Value());
}
