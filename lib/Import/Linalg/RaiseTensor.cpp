//===- RaiseTensor.cpp - Data movement of the tensor dialect --------------===//

#include "Import/Raise/Integers.h"
#include "Import/Raise/Raising.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Expected;

static Sizes getAll(Raiser &b, ArrayRef<OpFoldResult> list) {
  return llvm::map_to_vector<4>(
      list, [&](OpFoldResult x) { return b.values.sizes.get(x); });
}

/// Whether each is a constant that nn's attributes can hold.
static bool areAllFrom(ArrayRef<Size> sizes, int64_t least) {
  return llvm::all_of(getDims(sizes), [&](int64_t x) {
    return x >= least && llvm::isInt<32>(x);
  });
}

static bool areKnown(ArrayRef<Size> sizes) {
  return countElements(sizes).isKnown();
}

static Expected<Value> raise(Raiser &b, tensor::PadOp op, const Sizes &) {
  Value padding = op.getConstantPaddingValue(), input = b.read(op.getSource());
  Sizes before = getAll(b, op.getMixedLowPad());
  Sizes after = getAll(b, op.getMixedHighPad());
  if (!padding || !areAllFrom(before, -INT32_MAX) ||
      !areAllFrom(after, -INT32_MAX))
    return makeError("its padding is not constant");
  // Negative padding crops.
  Sizes offsets, kept = getSizes(input);
  for (auto [size, low, high] : llvm::zip(kept, before, after)) {
    offsets.push_back(-std::min<int64_t>(low.getDim(), 0));
    size = size - offsets.back() + std::min<int64_t>(high.getDim(), 0);
    low = std::max<int64_t>(low.getDim(), 0);
    high = std::max<int64_t>(high.getDim(), 0);
    if (size.isStatic() && size.getDim() < 1)
      return makeError("it crops all of its input");
  }
  input = b.slice(input, offsets, kept);
  auto pad = [&](Value floats, float number) {
    return b.pad(floats, getDims(before), getDims(after), number);
  };
  if (std::optional<float> number = matchNumber(padding))
    return pad(input, *number);
  if (std::optional<int64_t> number = matchInteger(padding);
      number && padding.getType().isInteger(8))
    return applyToFloats(b, input, *number, pad);
  return makeError("it pads with no constant of a float or of i8");
}

static Expected<Value> raise(Raiser &b, tensor::ExtractSliceOp op,
                             const Sizes &result) {
  Sizes offsets = getAll(b, op.getMixedOffsets());
  Sizes sizes = getAll(b, op.getMixedSizes());
  Sizes strides = getAll(b, op.getMixedStrides());
  if (!areKnown(offsets) || !areKnown(sizes) || !areAllFrom(strides, 1) ||
      llvm::any_of(offsets,
                   [](Size x) { return x.isStatic() && !areAllFrom(x, 0); }))
    return makeError("its offsets or strides are not known");
  return b.reshape(
      b.slice(b.read(op.getSource()), offsets, sizes, getDims(strides)),
      result);
}

/// This is how a transposed convolution spreads its input.
static Expected<Value> raise(Raiser &b, tensor::InsertSliceOp op,
                             const Sizes &result) {
  Sizes offsets = getAll(b, op.getMixedOffsets());
  Sizes sizes = getAll(b, op.getMixedSizes());
  Sizes strides = getAll(b, op.getMixedStrides());
  std::optional<float> number = matchNumber(b.read(op.getDest()));
  if (!number || !areKnown(sizes) || !areAllFrom(offsets, 0) ||
      !areAllFrom(strides, 1))
    return makeError("it does not put a tensor among copies of a constant");
  Value update = b.reshape(b.read(op.getSource()), sizes);
  Sizes after;
  for (auto [whole, offset, size] : llvm::zip(result, offsets, sizes))
    after.push_back((whole - offset - size).normalize());
  if (countElements(strides) == 1 && areAllFrom(after, 0))
    return b.pad(update, getDims(offsets), getDims(after), *number);
  auto createAll = [&](const Sizes &list) {
    return llvm::map_to_vector(
        list, [&](Size size) { return nn::createSize(b, b.getLoc(), size); });
  };
  SmallVector<Value> first = createAll(offsets), steps = createAll(strides);
  return b.make<nn::UpdateSliceOp>(result, b.number(*number), update, first,
                                   steps);
}

Expected<Value> qopt::raiseTensor(Raiser &b, OpResult result) {
  Operation *op = result.getOwner();
  Sizes sizes = b.values.sizes.getSizes(result);
  return TypeSwitch<Operation *, Expected<Value>>(op)
      .Case<tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::PadOp>(
          [&](auto own) { return raise(b, own, sizes); })
      .Case<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
            tensor::ReshapeOp>(
          [&](auto) { return b.reshape(b.read(op->getOperand(0)), sizes); })
      .Case([&](tensor::SplatOp splat) -> Expected<Value> {
        Expected<Value> number = b.tryToRead(splat.getInput());
        if (!number)
          return number;
        return b.expand(*number, sizes);
      })
      .Case([&](tensor::ConcatOp concat) -> Expected<Value> {
        auto inputs = llvm::map_to_vector(concat.getInputs(),
                                          [&](Value v) { return b.read(v); });
        if (!llvm::all_equal(llvm::map_range(
                inputs, [](Value v) { return getElementTypeOrSelf(v); })))
          return makeError("it joins a layer's sums with other integers");
        return b.concat(inputs, static_cast<int64_t>(concat.getDim()));
      })
      .Default([](Operation *) { return makeError("nn has nothing like it"); });
}
