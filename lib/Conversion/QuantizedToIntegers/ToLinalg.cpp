//===- ToLinalg.cpp - The --convert-quantized-to-linalg pass --------------===//

#include "IntegerBuilder.h"

#include "qopt/Conversion/LinalgBuilder.h"
#include "qopt/Conversion/Passes.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/Quant.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTQUANTIZEDTOLINALG
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;
using Indices = SmallVector<AffineExpr>;

namespace {
struct LinalgTarget : IntegerBuilder {
  bool canLower(Operation *op) const override {
    return llvm::all_of(op->getOperandTypes(), hasKnownSizes) &&
           hasKnownSizes(op->getResultTypes()[0]) &&
           !llvm::is_contained(getShape(op->getResult(0)), 0);
  }
  bool takesDynamicLayers() const override { return true; }

  Value multiply(NNBuilder &b, Value input, int32_t zeroPoint,
                 const IntegerWeight &weight, Value bias) const override;
  Value convolve(NNBuilder &b, Value input, int32_t zeroPoint,
                 const IntegerWeight &weight, Value bias,
                 ArrayRef<Window> windows, int64_t groups) const override;
  Value rescale(NNBuilder &b, Value input, const Rescaling &how) const override;
  Value maxPool(NNBuilder &b, Value bytes,
                ArrayRef<Window> windows) const override;
  Value pad(NNBuilder &b, Value bytes, ArrayRef<int64_t> before,
            ArrayRef<int64_t> after, int32_t padding) const override;
  Value lookUp(NNBuilder &b, Value bytes, Value table) const override {
    Value places = b.binary<nn::AddOp>(b.convert(bytes, b.getI32Type()),
                                       b.integer(-INT8_MIN, b.getI32Type()));
    return b.make<nn::IndexOp>(getSizes(bytes), table, places,
                               ArrayRef<int64_t>{0});
  }

private:
  Value padForWindows(NNBuilder &b, Value bytes, ArrayRef<Window> windows,
                      int32_t padding) const;
};
} // namespace

static LinalgBuilder continueFrom(NNBuilder &b) {
  return LinalgBuilder(&*b.getInsertionPoint());
}

static Value createInteger(ImplicitLocOpBuilder &b, int64_t value,
                           unsigned width) {
  return arith::ConstantIntOp::create(b, value, width);
}

/// The sums before any product is added. The channels are dimension 1.
static Value createInit(LinalgBuilder &l, const Sizes &sizes, Value bias) {
  if (!bias)
    return l.createFilled(sizes, l.getI32IntegerAttr(0));
  return l.createGeneric(
      bias, l.createEmpty(NNBuilder::getTensor(sizes, l.getI32Type())),
      {l.getLoops(1, 2), l.getLoops(0, static_cast<int64_t>(sizes.size()))},
      [](ValueRange x) { return x[0]; });
}

Value LinalgTarget::multiply(NNBuilder &b, Value input, int32_t zeroPoint,
                             const IntegerWeight &weight, Value bias) const {
  LinalgBuilder l = continueFrom(b);
  Value columns = weight.mark(b.transpose(weight.bytes), 1);
  Value init = createInit(l, {getSizes(input)[0], getSizes(columns)[1]}, bias);
  if (zeroPoint == 0)
    return linalg::MatmulOp::create(l, ValueRange{input, columns}, init)
        .getResult(0);
  Value zero = createInteger(l, 0, 32),
        offset = createInteger(l, zeroPoint, 32);
  return linalg::QuantizedMatmulOp::create(
             l, ValueRange{input, columns, offset, zero}, init)
      .getResult(0);
}

Value LinalgTarget::pad(NNBuilder &b, Value bytes, ArrayRef<int64_t> before,
                        ArrayRef<int64_t> after, int32_t padding) const {
  Sizes sizes = getSizes(bytes);
  for (auto [size, low, high] : llvm::zip(sizes, before, after))
    size = size + (low + high);
  if (sizes == getSizes(bytes))
    return bytes;
  return tensor::PadOp::create(b, NNBuilder::getTensor(sizes, b.getI8Type()),
                               bytes,
                               getAsIndexOpFoldResult(b.getContext(), before),
                               getAsIndexOpFoldResult(b.getContext(), after),
                               createInteger(b, padding, 8));
}

Value LinalgTarget::padForWindows(NNBuilder &b, Value bytes,
                                  ArrayRef<Window> windows,
                                  int32_t padding) const {
  SmallVector<int64_t> before(2), after(2);
  for (const Window &window : windows) {
    before.push_back(window.padBegin);
    after.push_back(window.padEnd);
  }
  return pad(b, bytes, before, after, padding);
}

/// Appends the places that the windows read, for loops from `first` on: those
/// over the kernel, and then those over the result.
static void appendWindows(LinalgBuilder &l, ArrayRef<Window> windows,
                          size_t first, Indices &input, Indices &kernel,
                          Indices &result) {
  for (auto [dim, window] : llvm::enumerate(windows)) {
    kernel.push_back(l.getAffineDimExpr(first + dim));
    result.push_back(l.getAffineDimExpr(first + windows.size() + dim));
    input.push_back(result.back() * window.stride +
                    kernel.back() * window.dilation);
  }
}

Value LinalgTarget::convolve(NNBuilder &b, Value input, int32_t zeroPoint,
                             const IntegerWeight &weight, Value bias,
                             ArrayRef<Window> windows, int64_t groups) const {
  LinalgBuilder l = continueFrom(b);
  Sizes sizes = slideWindows(input, getSizes(weight.bytes)[0], windows);
  input = padForWindows(b, input, windows, zeroPoint);
  Value init = createInit(l, sizes, bias),
        offset = createInteger(l, zeroPoint, 32);
  if (windows.size() == 2 && groups == 1) {
    WindowLists lists(windows);
    return linalg::Conv2DNchwFchwQOp::create(
               l, init.getType(),
               ValueRange{input, weight.mark(weight.bytes, 0), offset,
                          createInteger(l, 0, 32)},
               init, l.getI64VectorAttr(lists.strides),
               l.getI64VectorAttr(lists.dilations))
        .getResult(0);
  }

  auto splitGroups = [&](Value value, int64_t axis) {
    Sizes split = getSizes(value);
    split[axis] = split[axis].getDim() / groups;
    split.insert(split.begin() + axis, groups);
    return b.reshape(value, split);
  };
  AffineExpr batch, group, outChannel, inChannel;
  bindDims(b.getContext(), batch, group, outChannel, inChannel);
  Indices planes{batch, group, inChannel}, filter{group, outChannel, inChannel},
      result{batch, group, outChannel};
  appendWindows(l, windows, 4, planes, filter, result);
  input = splitGroups(input, 1);
  Value filters = weight.mark(splitGroups(weight.bytes, 0), groups == 1);
  Value sums = l.createGeneric(
      {input, filters}, splitGroups(init, 1), {planes, filter, result},
      [&](ValueRange x) {
        Value element = arith::ExtSIOp::create(l, l.getI32Type(), x[0]);
        if (zeroPoint != 0)
          element = arith::SubIOp::create(l, element, offset);
        Value factor = arith::ExtSIOp::create(l, l.getI32Type(), x[1]);
        return arith::AddIOp::create(l, x[2],
                                     arith::MulIOp::create(l, element, factor));
      });
  return b.reshape(sums, sizes);
}

Value LinalgTarget::maxPool(NNBuilder &b, Value bytes,
                            ArrayRef<Window> windows) const {
  LinalgBuilder l = continueFrom(b);
  Value init = l.createFilled(slideWindows(bytes, getSizes(bytes)[1], windows),
                              l.getI8IntegerAttr(INT8_MIN));
  Indices input = l.getLoops(0, 2), kernel, result = input;
  appendWindows(l, windows, 2, input, kernel, result);
  bytes = padForWindows(b, bytes, windows, INT8_MIN);
  // The second input is never read: it gives the kernel's loops their bounds.
  Value bounds = l.createEmpty(
      RankedTensorType::get(WindowLists(windows).kernel, l.getI8Type()));
  return l.createGeneric(
      {bytes, bounds}, init, {input, kernel, result},
      [&](ValueRange x) { return arith::MaxSIOp::create(l, x[0], x[2]); });
}

Value LinalgTarget::rescale(NNBuilder &b, Value input,
                            const Rescaling &how) const {
  LinalgBuilder l = continueFrom(b);
  Sizes sizes = getSizes(input);
  std::array<std::vector<int64_t>, 3> lists;
  for (auto [multiplier, shift] : how.factors) {
    lists[0].push_back(multiplier);
    lists[1].push_back(int64_t(1) << (shift - 1));
    lists[2].push_back(shift);
  }
  SmallVector<int64_t> shape;
  if (how.factors.size() != 1) {
    shape.assign(sizes.size() - how.axis, 1);
    shape.front() = sizes[how.axis].getDim();
  }
  SmallVector<Value> inputs{input};
  for (const std::vector<int64_t> &list : lists)
    inputs.push_back(createConstant(
        l, l.getLoc(),
        createElements(RankedTensorType::get(shape, l.getI64Type()), list)));

  Type element = how.toBytes ? l.getI8Type() : l.getI32Type();
  return l.createElementwise(
      NNBuilder::getTensor(sizes, element), inputs, [&](ValueRange x) {
        using namespace arith;
        Value value = ExtSIOp::create(l, l.getI64Type(), x[0]);
        if (how.inputZeroPoint != 0)
          value = SubIOp::create(l, value,
                                 createInteger(l, how.inputZeroPoint, 64));
        value = ShRSIOp::create(
            l, AddIOp::create(l, MulIOp::create(l, value, x[1]), x[2]), x[3]);
        if (how.toBytes) {
          value = AddIOp::create(l, value, createInteger(l, how.zeroPoint, 64));
          value = MaxSIOp::create(l, value, createInteger(l, how.min, 64));
          value = MinSIOp::create(l, value, createInteger(l, how.max, 64));
        }
        return TruncIOp::create(l, element, value);
      });
}

namespace {
struct ConvertQuantizedToLinalgPass
    : qopt::impl::ConvertQuantizedToLinalgBase<ConvertQuantizedToLinalgPass> {
  using Base::Base;
  void runOnOperation() override {
    lowerToIntegers(getOperation(), LinalgTarget(), keepsEncodings);
  }
};
} // namespace
