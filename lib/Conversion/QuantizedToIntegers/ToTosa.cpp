//===- ToTosa.cpp - The --convert-quantized-to-tosa pass ------------------===//

#include "IntegerBuilder.h"

#include "Conversion/NNToTosa/TosaBuilder.h"
#include "qopt/Conversion/Passes.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTQUANTIZEDTOTOSA
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

namespace {
struct TosaTarget : IntegerBuilder {
  bool canLower(Operation *op) const override {
    return TosaBuilder::canHold(op);
  }
  bool takesDynamicLayers() const override { return false; }

  Value multiply(NNBuilder &b, Value input, int32_t zeroPoint,
                 const IntegerWeight &weight, Value bias) const override {
    Value sums = TosaBuilder(b).matmul(
        input, zeroPoint, b.transpose(weight.bytes),
        [&](Value moved, int32_t axis) { weight.mark(moved, axis); });
    return bias ? b.binary<nn::AddOp>(sums, bias) : sums;
  }
  Value convolve(NNBuilder &b, Value input, int32_t zeroPoint,
                 const IntegerWeight &weight, Value bias,
                 ArrayRef<Window> windows, int64_t groups) const override {
    return TosaBuilder(b).conv(
        input, zeroPoint, weight.bytes, bias, windows, groups,
        [&](Value moved, int32_t axis) { weight.mark(moved, axis); });
  }
  Value rescale(NNBuilder &b, Value input, const Rescaling &how) const override;
  Value maxPool(NNBuilder &b, Value bytes,
                ArrayRef<Window> windows) const override {
    return TosaBuilder(b).pool(bytes, windows, /*isMaximum=*/true);
  }
  Value pad(NNBuilder &b, Value bytes, ArrayRef<int64_t> before,
            ArrayRef<int64_t> after, int32_t padding) const override {
    return TosaBuilder(b).pad(bytes, before, after, padding);
  }
  Value lookUp(NNBuilder &b, Value bytes, Value table) const override {
    return tosa::TableOp::create(b, bytes.getType(), bytes, table);
  }
};
} // namespace

/// Upstream's lowering reads only dense constants.
template <typename T>
static Value createDense(NNBuilder &b, ArrayRef<T> values) {
  auto type = RankedTensorType::get(static_cast<int64_t>(values.size()),
                                    b.getIntegerType(8 * sizeof(T)));
  return createConstant(b, b.getLoc(), DenseElementsAttr::get(type, values));
}

Value TosaTarget::rescale(NNBuilder &b, Value input,
                          const Rescaling &how) const {
  // TOSA's channels are the last dimension.
  bool isPerChannel = how.factors.size() != 1;
  auto order = llvm::to_vector(llvm::seq<int64_t>(getShape(input).size()));
  if (isPerChannel)
    std::rotate(order.begin() + how.axis, order.begin() + how.axis + 1,
                order.end());
  input = b.permute(input, order);

  TosaBuilder tosa(b);
  Type element = how.toBytes ? b.getI8Type() : b.getI32Type();
  Value multipliers = createDense<int32_t>(
      b,
      llvm::map_to_vector(how.factors, std::mem_fn(&FixedPoint::multiplier)));
  Value shifts = createDense<int8_t>(
      b, llvm::map_to_vector(how.factors, std::mem_fn(&FixedPoint::shift)));
  Value from = tosa.number(how.inputZeroPoint, getElementTypeOrSelf(input));
  Value result = tosa::RescaleOp::create(
      b, getTensorType(getSizes(input), element), input, multipliers, shifts,
      from, tosa.number(how.zeroPoint, element), /*scale32=*/true,
      tosa::RoundingMode::SINGLE_ROUND, isPerChannel, /*input_unsigned=*/false,
      /*output_unsigned=*/false);
  if (how.min != INT8_MIN || how.max != INT8_MAX)
    result = tosa.clamp(result, how.min, how.max);
  return b.permute(result, invertPermutationVector(order));
}

namespace {
struct ConvertQuantizedToTosaPass
    : qopt::impl::ConvertQuantizedToTosaBase<ConvertQuantizedToTosaPass> {
  using Base::Base;
  void runOnOperation() override {
    lowerToIntegers(getOperation(), TosaTarget(), keepsEncodings);
  }
};
} // namespace
