//===- RaisedValues.cpp - The nn forms of upstream's tensors --------------===//

#include "RaisedValues.h"

#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qopt;

Type RaisedValues::getRaisedType(Type element) {
  Builder b(element.getContext());
  if (auto quantized = dyn_cast<quant::QuantizedType>(element))
    return quantized.isSigned() && quantized.getStorageTypeIntegralWidth() >= 8
               ? getRaisedType(quantized.getStorageType())
               : nullptr;
  if (element.isF16() || element.isBF16() || element.isF32() || element.isF64())
    return b.getF32Type();
  if (element.isSignlessInteger(1))
    return b.getI8Type();
  return element.isSignlessInteger() && getElementSize(element) != 0 &&
                 getElementSize(element) <= 8
             ? element
             : nullptr;
}

llvm::Error RaisedValues::check(Value value) const {
  if (!isa<ShapedType>(value.getType()) || forms.contains(value))
    return llvm::Error::success();
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type ||
      (type.getEncoding() && (type.hasStaticShape() || !hasKnownSizes(type))))
    return makeError("it is not on plain tensors of known rank");
  if (!getRaisedType(type.getElementType()))
    return makeError("nn has no tensors of {0}", type.getElementType());
  for (Size size : sizes.getSizes(value))
    if (!size.isKnown() || size == 0)
      return makeError("a tensor is empty, or its size does not follow from "
                       "the function's arguments");
  return llvm::Error::success();
}

template <typename Stored>
static void widen(const ConstantData &data, const llvm::fltSemantics &semantics,
                  float *to) {
  for (Stored bits : data.getValues<Stored>())
    *to++ = static_cast<float>(
        APFloat(semantics, APInt(sizeof(Stored) * 8, bits)).convertToDouble());
}

/// Null if the data is missing.
static ElementsAttr convertElements(ElementsAttr attr, Type element) {
  auto type = RankedTensorType::get(attr.getShapedType().getShape(), element);
  if (attr.getElementType() == element && !isa<SparseElementsAttr>(attr))
    return attr;
  if (auto splat = dyn_cast<SplatElementsAttr>(attr); splat && splat.size() > 1)
    return cast<DenseElementsAttr>(
               convertElements(splat.resizeSplat(
                                   splat.getType().clone(ArrayRef<int64_t>())),
                               element))
        .resizeSplat(type);
  auto data = llvm::expectedToOptional(ConstantData::read(attr));
  if (!data)
    return nullptr;
  auto real = dyn_cast<FloatType>(attr.getElementType());
  if (!real || real.isF32())
    return createElements(type, data->getBytes());
  return generateElements<float>(type, [&](float *to) {
    if (real.isF64())
      return widen<uint64_t>(*data, real.getFloatSemantics(), to);
    // There are few enough halves to convert each once.
    std::vector<std::optional<float>> table(1 << 16);
    for (uint16_t bits : data->getValues<uint16_t>()) {
      if (!table[bits])
        table[bits] =
            APFloat(real.getFloatSemantics(), APInt(16, bits)).convertToFloat();
      *to++ = *table[bits];
    }
  });
}

/// Whether f32 holds each number of a tensor of f64.
static bool fitsF32(Value value) {
  ElementsAttr attr = matchConstant(value);
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(attr))
    attr = splat.resizeSplat(splat.getType().clone(ArrayRef<int64_t>()));
  auto data =
      attr ? llvm::expectedToOptional(ConstantData::read(attr)) : std::nullopt;
  return data && llvm::all_of(data->getValues<double>(), [](double x) {
           return static_cast<float>(x) == x;
         });
}

Value RaisedValues::convert(Value value) {
  if (auto cast = value.getDefiningOp<tensor::CastOp>();
      cast && hasKnownSizes(cast.getSource().getType()) &&
      !hasKnownSizes(value.getType()))
    return get(cast.getSource());
  if (auto cast = value.getDefiningOp<quant::StorageCastOp>();
      cast && !llvm::errorToBool(check(cast.getInput())))
    return get(cast.getInput());
  OpBuilder after(value.getContext(), listener);
  after.setInsertionPointAfterValue(value);
  NNBuilder b(value.getLoc(), after);
  Type from = getElementTypeOrSelf(value), to = getRaisedType(from);
  if (from.isF64() && !fitsF32(value))
    approximate.insert(value);
  if (ElementsAttr attr = matchConstant(value)) {
    ElementsAttr converted = convertElements(attr, to);
    if (converted && (converted != attr || from != to ||
                      !value.getDefiningOp<arith::ConstantOp>()))
      return createConstant(b, b.getLoc(), converted);
  }

  Sizes own = sizes.getSizes(value);
  if (!hasKnownSizes(value.getType()))
    value = castTo(b, value, NNBuilder::getTensor(own, from));
  Type type = cast<RankedTensorType>(value.getType()).clone(to);
  if (isa<quant::QuantizedType>(from))
    return quant::StorageCastOp::create(b, type, value);
  return from == to          ? value
         : from.isInteger(1) ? Value(arith::ExtUIOp::create(b, type, value))
         : from.isF64()      ? Value(arith::TruncFOp::create(b, type, value))
                             : arith::ExtFOp::create(b, type, value);
}

Value RaisedValues::get(Value value) {
  if (Value known = forms.lookup(value))
    return known;
  Value raised = convert(value);
  // More may be known of the sizes than the type says.
  if (Sizes own = sizes.getSizes(value); getSizes(raised) != own) {
    OpBuilder after(value.getContext(), listener);
    after.setInsertionPointAfterValue(raised);
    raised = NNBuilder(value.getLoc(), after).reshape(raised, own);
  }
  return forms[value] = raised;
}

void RaisedValues::set(Value original, Value raised, bool isApproximate) {
  forms[original] = raised;
  sizes.setSizes(original, getSizes(raised));
  if (isApproximate)
    approximate.insert(original);
}

void RaisedValues::replace(Value original, Value raised) {
  ImplicitLocOpBuilder b(original.getLoc(), original.getDefiningOp());
  Type to = getElementTypeOrSelf(original);
  Type type = cast<RankedTensorType>(raised.getType()).clone(to);
  Value result = raised;
  if (isa<quant::QuantizedType>(to))
    result = quant::StorageCastOp::create(b, type, raised);
  else if (to.isInteger(1))
    result = arith::TruncIOp::create(b, type, raised);
  else if (to.isF64())
    result = arith::ExtFOp::create(b, type, raised);
  else if (type != raised.getType())
    result = arith::TruncFOp::create(b, type, raised);
  result = castTo(b, result, original.getType());
  set(result, raised, /*isApproximate=*/false);
  set(original, raised, /*isApproximate=*/false);
  original.replaceAllUsesWith(result);
}
