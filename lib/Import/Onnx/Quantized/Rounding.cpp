//===- Rounding.cpp - Quantize and dequantize -----------------------------===//
//
// An op that is already quantized becomes its float op between q/dq pairs with
// the file's parameters, which the partitioner then runs in integers. Unsigned
// bytes are rounded as signed ones, 128 lower, since the kernels take no mix of
// the two.
//
//===----------------------------------------------------------------------===//

#include "Rounding.h"

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Constants.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;
using namespace mlir::qopt::quant_pattern;

/// By how much `type` lies above the signed type of its width.
static int64_t getOffset(DataType type) {
  return type == DataType::UInt8 ? 128 : type == DataType::UInt4 ? 8 : 0;
}

Value qopt::onnx::matchSigned(const Tensor &x) {
  if (x.getType() != DataType::UInt8)
    return x.getType() == DataType::Int8 ? x.getValue() : nullptr;
  auto flip = x.getValue().getDefiningOp<XorOp>();
  return flip && matchInteger(flip.getRhs()) == -128 ? flip.getLhs() : nullptr;
}

static Tensor toSigned(const Tensor &x) {
  if (Value bytes = matchSigned(x))
    return {x.getBuilder(), bytes, DataType::Int8};
  Tensor bytes = x.as(DataType::Int8);
  return x.getType() == DataType::UInt8   ? bytes ^ -128
         : x.getType() == DataType::UInt4 ? bytes - 8
                                          : bytes;
}

static Tensor fromSigned(const Tensor &bytes, DataType type) {
  return (type == DataType::UInt8   ? bytes ^ -128
          : type == DataType::UInt4 ? bytes + 8
                                    : bytes)
      .as(type);
}

static StorageAttr getStorageOf(GraphBuilder &b, DataType type) {
  return countBits(type) == 4
             ? StorageAttr::get(b.getContext(), StorageKind::I8, -8, 7)
             : StorageAttr::get(b.getContext(), StorageKind::I8);
}

namespace {
/// A scale and a zero point in `int32`, with one for each block of a tensor.
struct Parameters {
  Parameters(const Tensor &x, const Tensor &scale, const Tensor &zero,
             int64_t axis, int64_t blockSize);

  /// Whether q/dq ops on `type` can have these.
  bool fitsOps(const Tensor &x, DataType type) const;
  /// `all`, which is one of the two, in a shape that broadcasts to `x`.
  Tensor spread(const Tensor &all, const Tensor &x) const;

  Tensor scale, zero;
  int64_t axis, blockSize;
};
} // namespace

Parameters::Parameters(const Tensor &x, const Tensor &given,
                       const Tensor &offset, int64_t axis, int64_t blockSize)
    : axis(axis), blockSize(given.count() == 1 ? 0 : blockSize) {
  GraphBuilder &b = x.getBuilder();
  auto arrange = [&](const Tensor &all) {
    if (all.count() == 1)
      return all.reshape({});
    if (blockSize > 0)
      return all.restate(
          x.sizesWith(axis, ceilDivide(x.size(axis), blockSize)));
    return all.rank() > 1 ? all.withRank(x.rank())
                          : all.restate({x.size(axis)}).along(axis, x.rank());
  };
  given.checkFloat();
  Tensor both[] = {arrange(given), offset ? arrange(offset.to(DataType::Int32))
                                          : b.number(0, DataType::Int32)};
  Sizes sizes = align(both);
  auto fill = [&](const Tensor &all) {
    return Tensor(b, b.nn.computeConstant(all.expand(sizes).getValue()),
                  all.getType());
  };
  scale = fill(both[0]);
  zero = fill(both[1]);
}

bool Parameters::fitsOps(const Tensor &x, DataType type) const {
  auto scales = scale.isConstant()
                    ? readFloats(scale.getValue(), getDims(scale.sizes()))
                    : std::nullopt;
  return !x.getBuilder().hasFailed() && countBits(type) <= 8 &&
         x.count() != 0 && scales && zero.isConstant() &&
         (blockSize == 0 || scale.size(axis) * blockSize == x.size(axis)) &&
         llvm::all_of(*scales,
                      [](float s) { return s > 0 && std::isnormal(s); });
}

Tensor Parameters::spread(const Tensor &all, const Tensor &x) const {
  return blockSize == 0
             ? all
             : all.index(x.getBuilder().iota(x.size(axis)) / blockSize,
                         x.findAxis(axis));
}

Tensor qopt::onnx::dequantize(const Tensor &x, const Tensor &scale,
                              const Tensor &zero, int64_t axis,
                              int64_t blockSize) {
  GraphBuilder &b = x.getBuilder();
  b.check(!x.isFloat(), "it needs integers, but got floats");
  Parameters given(x, scale, zero, axis, blockSize);
  if (!given.fitsOps(x, x.getType()))
    return ((x.to(DataType::Int32) - given.spread(given.zero, x)).toFloat() *
            given.spread(given.scale, x))
        .as(scale.getType());
  Value bytes = toSigned(x).getValue();
  Value middle = (given.zero - getOffset(x.getType())).getValue();
  return {b,
          DequantizeOp::create(
              b.nn, withSizes(given.scale.getValue().getType(), x.sizes()),
              bytes, given.scale.getValue(), middle,
              getStorageOf(b, x.getType())),
          scale.getType()};
}

Tensor qopt::onnx::quantize(const Tensor &input, const Tensor &scale,
                            const Tensor &zero, DataType type, int64_t axis,
                            int64_t blockSize) {
  GraphBuilder &b = input.getBuilder();
  Tensor x = input.toFloat();
  if (!b.check(!isFloat(type), "it must give integers"))
    return x;
  Parameters given(x, scale, zero, axis, blockSize);
  if (!given.fitsOps(x, type)) {
    auto [min, max] = getLimits(type);
    Tensor steps = b.map<RoundOp>(x / given.spread(given.scale, x));
    int64_t offset = getOffset(type);
    steps = clamp(steps + (given.spread(given.zero, x).toFloat() - offset),
                  min - offset, max - offset);
    return offset ? fromSigned(steps.to(DataType::Int8), type) : steps.to(type);
  }
  Value middle = (given.zero - getOffset(type)).getValue();
  Value bytes = QuantizeOp::create(
      b.nn, NNBuilder::getTensor(x.sizes(), b.nn.getI8Type()), x.getValue(),
      given.scale.getValue(), middle, getStorageOf(b, type));
  return fromSigned({b, bytes, DataType::Int8}, type);
}

Tensor qopt::onnx::moveQuantized(Node &n, Converter::Function convert) {
  Tensor x = n.input(0);
  Value bytes = matchSigned(x);
  auto source = bytes ? bytes.getDefiningOp<QuantizeOp>() : nullptr;
  if (!source || source.getScale().getType().getRank() != 0)
    return convert(n);
  NNBuilder &b = n.b.nn;
  n.replaceInput(0,
                 {n.b,
                  DequantizeOp::create(b, source.getInput().getType(), bytes,
                                       source.getScale(), source.getZeroPoint(),
                                       source.getStorage()),
                  DataType::Float});
  Tensor moved = convert(n);
  if (n.b.hasFailed())
    return x;
  bytes = QuantizeOp::create(
      b, NNBuilder::getTensor(moved.sizes(), b.getI8Type()), moved.getValue(),
      source.getScale(), source.getZeroPoint(), source.getStorage());
  return fromSigned({n.b, bytes, DataType::Int8}, x.getType());
}

/// Rounds to signed bytes, with parameters for each block that each run
/// chooses.
static Rounded chooseAndRound(const Tensor &x, const Sizes &blocks) {
  GraphBuilder &b = x.getBuilder();
  if (!x.checkFloat() || x.count() == 0)
    return {b.zeros(x.sizes(), DataType::Int8), b.number(1),
            b.number(-128, DataType::Int32)};
  StorageAttr storage = getStorageOf(b, DataType::Int8);
  auto chosen = ChooseQParamsOp::create(
      b.nn, NNBuilder::getTensor(blocks, b.nn.getF32Type()),
      NNBuilder::getTensor(blocks, b.nn.getI32Type()), x.getValue(), storage,
      /*symmetric=*/false, /*key=*/nullptr);
  Value bytes = QuantizeOp::create(
      b.nn, NNBuilder::getTensor(x.sizes(), b.nn.getI8Type()), x.getValue(),
      chosen.getScale(), chosen.getZeroPoint(), storage);
  return {{b, bytes, DataType::Int8},
          {b, chosen.getScale(), DataType::Float},
          {b, chosen.getZeroPoint(), DataType::Int32}};
}

Tensor qopt::onnx::roundDynamically(const Tensor &x, const Sizes &blocks) {
  GraphBuilder &b = x.getBuilder();
  auto [bytes, scale, zero] = chooseAndRound(x, blocks);
  return {b,
          DequantizeOp::create(
              b.nn, NNBuilder::getTensor(x.sizes(), b.nn.getF32Type()),
              bytes.getValue(), scale.getValue(), zero.getValue(),
              getStorageOf(b, DataType::Int8)),
          x.getType()};
}

static Tensor quantizeLinear(Node &n) {
  n.ignore({"saturate", "precision"});
  Tensor zero = n.optional(2);
  DataType type =
      n.getType("output_dtype", zero ? zero.getType() : DataType::UInt8);
  return quantize(n.input(0), n.input(1).toFloat(), zero, type,
                  n.getInt("axis", 1), n.getInt("block_size", 0));
}

static Tensor dequantizeLinear(Node &n) {
  Tensor x = dequantize(n.input(0), n.input(1), n.optional(2),
                        n.getInt("axis", 1), n.getInt("block_size", 0));
  return x.to(n.getType("output_dtype", x.getType()));
}

static Tensor dynamicQuantizeLinear(Node &n) {
  auto [bytes, scale, zero] = chooseAndRound(n.input(0), {});
  n.set(1, where(equal(abs(n.input(0)).flatten().greatest(0), 0).reshape({}), 1,
                 scale));
  n.set(2, fromSigned(zero.to(DataType::Int8), DataType::UInt8));
  return fromSigned(bytes, DataType::UInt8);
}

ArrayRef<Converter> qopt::onnx::getRoundingConverters() {
  constexpr StringLiteral integers = "integers of 4 to 16 bits";
  static const Converter all[] = {
      {"DequantizeLinear", dequantizeLinear, "integers"},
      {"DynamicQuantizeLinear", dynamicQuantizeLinear},
      {"QuantizeLinear", quantizeLinear, integers},
      {"com.microsoft.DequantizeLinear", dequantizeLinear, "integers"},
      {"com.microsoft.QuantizeLinear", quantizeLinear, integers},
  };
  return all;
}
