//===- TosaBuilder.cpp - TOSA's ops on nn's layout ------------------------===//

#include "TosaBuilder.h"

#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Utils/ConversionUtils.h"

using namespace mlir;
using namespace mlir::qopt;

static constexpr int64_t maxRank = 6;

bool TosaBuilder::canHold(Operation *op) {
  auto fits = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && tensor.hasStaticShape() && tensor.getNumElements() != 0 &&
           tensor.getRank() <= maxRank && tensor.getElementTypeBitWidth() <= 32;
  };
  if (auto pool = dyn_cast<nn::MaxPoolOp>(op);
      pool && (pool.getKernel().size() > 2 ||
               llvm::product_of(pool.getDilations()) != 1))
    return false;
  return llvm::all_of(op->getOperandTypes(), fits) &&
         llvm::all_of(op->getResultTypes(), fits);
}

static TypedAttr getNumberAttr(Builder &b, double value, Type element) {
  if (isa<FloatType>(element))
    return b.getFloatAttr(element, value);
  return b.getIntegerAttr(element, static_cast<int64_t>(value));
}

Value TosaBuilder::number(double value, Type element) {
  return createConstant(
      b, b.getLoc(),
      DenseElementsAttr::get(RankedTensorType::get(1, element),
                             getNumberAttr(b, value, element)));
}

Value TosaBuilder::shape(ArrayRef<int64_t> values) {
  return tosa::getTosaConstShape(b, values);
}

Value TosaBuilder::cast(Value value, Type element) {
  return tosa::CastOp::create(b, getTensorType(getSizes(value), element),
                              value);
}

Value TosaBuilder::clamp(Value value, double min, double max, bool ignoresNaN) {
  Type element = getElementTypeOrSelf(value);
  return tosa::ClampOp::create(
      b, value.getType(), value, getNumberAttr(b, min, element),
      getNumberAttr(b, max, element),
      ignoresNaN ? tosa::NanPropagationMode::IGNORE
                 : tosa::NanPropagationMode::PROPAGATE);
}

static SmallVector<int64_t> interleave(ArrayRef<int64_t> before,
                                       ArrayRef<int64_t> after) {
  SmallVector<int64_t> both;
  for (auto [low, high] : llvm::zip(before, after))
    both.append({low, high});
  return both;
}

Value TosaBuilder::pad(Value value, ArrayRef<int64_t> before,
                       ArrayRef<int64_t> after, double padding) {
  Sizes sizes = getSizes(value);
  for (auto [size, low, high] : llvm::zip(sizes, before, after))
    size = size + (low + high);
  if (sizes == getSizes(value))
    return value;
  // MLIR 22 validates the list of twice the rank as if it were a rank.
  if (2 * static_cast<int64_t>(sizes.size()) > maxRank) {
    for (size_t dim : llvm::seq(sizes.size())) {
      Sizes own = getSizes(value);
      if (own[dim] == sizes[dim])
        continue;
      value = b.reshape(value,
                        {countElements(ArrayRef(own).take_front(dim)), own[dim],
                         countElements(ArrayRef(own).drop_front(dim + 1))});
      own[dim] = sizes[dim];
      value = b.reshape(
          pad(value, {0, before[dim], 0}, {0, after[dim], 0}, padding), own);
    }
    return value;
  }
  Value counts = shape(interleave(before, after));
  return tosa::PadOp::create(b, withSizes(value.getType(), sizes), value,
                             counts,
                             number(padding, getElementTypeOrSelf(value)));
}

static Type getSumType(Value input) {
  Type element = getElementTypeOrSelf(input);
  return element.isF32() ? element : IntegerType::get(input.getContext(), 32);
}

Value TosaBuilder::matmul(Value lhs, int32_t zeroPoint, Value rhs,
                          MarkWeight mark) {
  Sizes left = getSizes(lhs), right = getSizes(rhs);
  Sizes batch =
      broadcastSizes(ArrayRef(left).drop_back(2), ArrayRef(right).drop_back(2));
  auto flatten = [&](Value value) {
    Sizes own = getSizes(value), whole = batch;
    whole.append(own.end() - 2, own.end());
    return b.reshape(b.expand(value, whole),
                     {countElements(batch), own.end()[-2], own.back()});
  };
  lhs = flatten(lhs);
  rhs = flatten(rhs);
  if (mark)
    mark(rhs, 2);
  Type element = getElementTypeOrSelf(lhs);
  Value zero = number(0, element);
  Value product = tosa::MatMulOp::create(
      b,
      getTensorType({countElements(batch), left.end()[-2], right.back()},
                    getSumType(lhs)),
      lhs, rhs, number(zeroPoint, element), zero);
  batch.append({left.end()[-2], right.back()});
  return b.reshape(product, batch);
}

static Value rotate(NNBuilder &b, Value value, bool toChannelsLast) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(getShape(value).size()));
  std::rotate(order.begin() + 1,
              toChannelsLast ? order.begin() + 2 : order.end() - 1,
              order.end());
  return b.permute(value, order);
}

/// TOSA's last window must end where the padded input does. Gives the input
/// with its channels last.
Value TosaBuilder::fitStrides(Value input, MutableArrayRef<Window> windows) {
  input = rotate(b, input, /*toChannelsLast=*/true);
  Sizes sizes = getSizes(input);
  for (auto [size, window] : llvm::zip(llvm::drop_begin(sizes), windows)) {
    window.padEnd -=
        (size.getDim() + window.padBegin + window.padEnd - window.getExtent()) %
        window.stride;
    if (window.padEnd < 0)
      size = size + std::exchange(window.padEnd, 0);
  }
  return b.slice(input, Sizes(sizes.size()), sizes);
}

/// The result's sizes, with its channels last.
static Sizes slide(Value input, Size channels, ArrayRef<Window> windows) {
  Sizes sizes = getSizes(input);
  sizes.back() = channels;
  for (auto [size, window] : llvm::zip(llvm::drop_begin(sizes), windows))
    size = window.getOutputSize(size.getDim());
  return sizes;
}

/// A line becomes an image of one column, and back.
static Value toggleColumn(NNBuilder &b, Value value) {
  Sizes sizes = getSizes(value);
  sizes.resize(sizes.size() == 3 ? 4 : 3, 1);
  return b.reshape(value, sizes);
}

Value TosaBuilder::convByGroups(Value input, int32_t zeroPoint, Value weight,
                                Value bias, ArrayRef<Window> windows,
                                int64_t groups, MarkWeight mark) {
  SmallVector<Value> parts;
  for (int64_t group = 0; group < groups; ++group) {
    auto take = [&](Value value, size_t axis) {
      Sizes sizes = getSizes(value), offsets(sizes.size());
      sizes[axis] = sizes[axis].getDim() / groups;
      offsets[axis] = sizes[axis] * group;
      return b.slice(value, offsets, sizes);
    };
    Value planes = take(input, 1), filters = take(weight, 0);
    parts.push_back(
        conv(planes, zeroPoint, filters, take(bias, 0), windows, 1, mark));
  }
  // TOSA joins so many tensors at most.
  constexpr size_t maxJoined = 64;
  while (parts.size() > maxJoined) {
    parts.front() = b.concat(ArrayRef(parts).take_front(maxJoined), 1);
    parts.erase(parts.begin() + 1, parts.begin() + maxJoined);
  }
  return b.concat(parts, 1);
}

Value TosaBuilder::conv(Value input, int32_t zeroPoint, Value weight,
                        Value bias, ArrayRef<Window> given, int64_t groups,
                        MarkWeight mark) {
  SmallVector<Window> windows(given);
  if (windows.size() == 1) {
    windows.emplace_back();
    input = toggleColumn(b, input);
    return toggleColumn(b, conv(input, zeroPoint, toggleColumn(b, weight), bias,
                                windows, groups, mark));
  }
  Type element = getElementTypeOrSelf(input), sums = getSumType(input);
  Sizes filters = getSizes(weight);
  if (!bias)
    bias = b.expand(number(0, sums), {filters[0]});
  bool isDepthwise = groups != 1 && filters[1] == 1 && windows.size() == 2;
  if (groups != 1 && !isDepthwise)
    return convByGroups(input, zeroPoint, weight, bias, windows, groups, mark);

  input = fitStrides(input, windows);
  weight = isDepthwise ? b.reshape(b.permute(weight, {2, 3, 0, 1}),
                                   {filters[2], filters[3], groups,
                                    filters[0].getDim() / groups})
                       : rotate(b, weight, /*toChannelsLast=*/true);
  if (mark)
    mark(weight, isDepthwise ? 2 : 0);
  WindowLists lists(windows);
  OperationState state(
      b.getLoc(), isDepthwise ? tosa::DepthwiseConv2DOp::getOperationName()
                  : windows.size() == 2 ? tosa::Conv2DOp::getOperationName()
                                        : tosa::Conv3DOp::getOperationName());
  state.addOperands(
      {input, weight, bias, number(zeroPoint, element), number(0, element)});
  state.addTypes(getTensorType(slide(input, filters[0], windows), sums));
  state.addAttribute(
      "pad", b.getDenseI64ArrayAttr(interleave(lists.padBegin, lists.padEnd)));
  state.addAttribute("stride", b.getDenseI64ArrayAttr(lists.strides));
  state.addAttribute("dilation", b.getDenseI64ArrayAttr(lists.dilations));
  state.addAttribute("acc_type", TypeAttr::get(sums));
  return rotate(b, static_cast<OpBuilder &>(b).create(state)->getResult(0),
                /*toChannelsLast=*/false);
}

Value TosaBuilder::pool(Value input, ArrayRef<Window> given, bool isMaximum) {
  SmallVector<Window> windows(given);
  if (windows.size() == 1) {
    windows.emplace_back();
    return toggleColumn(b, pool(toggleColumn(b, input), windows, isMaximum));
  }
  input = fitStrides(input, windows);
  WindowLists lists(windows);
  Type type =
      withSizes(input.getType(), slide(input, getSizes(input).back(), windows));
  SmallVector<int64_t> padding = interleave(lists.padBegin, lists.padEnd);
  Value zero = isMaximum ? nullptr : number(0, b.getF32Type());
  Value result =
      isMaximum
          ? Value(tosa::MaxPool2dOp::create(b, type, input, lists.kernel,
                                            lists.strides, padding))
          : tosa::AvgPool2dOp::create(b, type, input, zero, zero, lists.kernel,
                                      lists.strides, padding, b.getF32Type());
  return rotate(b, result, /*toChannelsLast=*/false);
}
