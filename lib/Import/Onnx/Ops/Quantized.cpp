//===- Quantized.cpp - Ops that are already quantized ---------------------===//
//
// Each becomes its float op between q/dq pairs with the file's parameters,
// which the partitioner then runs in integers. Unsigned bytes are rounded as
// signed ones, 128 lower, since the kernels take no mix of the two.
//
//===----------------------------------------------------------------------===//

#include "Converters.h"

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Constants.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;
using namespace mlir::qopt::quant_pattern;

//===----------------------------------------------------------------------===//
// Rounding
//===----------------------------------------------------------------------===//

/// By how much `type` lies above the signed type of its width.
static int64_t getOffset(DataType type) {
  return type == DataType::UInt8 ? 128 : type == DataType::UInt4 ? 8 : 0;
}

/// The signed bytes for `x`, if that has just been made of them; else null.
static Value matchSigned(const Tensor &x) {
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

static Tensor quantize(const Tensor &input, const Tensor &scale,
                       const Tensor &zero, DataType type, int64_t axis = 0,
                       int64_t blockSize = 0) {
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

/// `x` as a dynamic layer of qopt's reads it.
static Tensor roundDynamically(const Tensor &x, const Sizes &blocks) {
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

//===----------------------------------------------------------------------===//
// Static layers
//===----------------------------------------------------------------------===//

/// The floats of input `first`, which its scale and its zero point follow.
static Tensor readReal(Node &n, size_t first, int64_t axis = 0) {
  return dequantize(n.input(first), n.input(first + 1), n.optional(first + 2),
                    axis);
}

/// Rounds `y` with the scale at input `first`, and the zero point after it.
static Tensor writeReal(Node &n, const Tensor &y, size_t first,
                        size_t like = 0) {
  Tensor zero = n.optional(first + 1);
  return quantize(y, n.input(first), zero,
                  (zero ? zero : n.input(like)).getType());
}

/// The bias counts units of the product of the scales at inputs 1 and 4.
static Tensor readBias(Node &n, size_t index) {
  Tensor bias = n.optional(index);
  return bias ? bias.toFloat() * (n.input(1).flatten() * n.input(4).flatten())
              : bias;
}

static Tensor linearConv(Node &n) {
  Tensor x = readReal(n, 0), weight = readReal(n, 3);
  return writeReal(n, convolve(n, x, weight, readBias(n, 8)), 6);
}

static Tensor linearMatMul(Node &n) {
  Tensor x = readReal(n, 0, -2);
  return writeReal(n, matmul(x, readReal(n, 3, -1)), 6);
}

static Tensor linearGemm(Node &n) {
  Tensor x = readReal(n, 0),
         weight = readReal(n, 3, n.getFlag("transB") ? 0 : 1);
  Tensor bias = readBias(n, 6);
  Tensor y = multiplyGeneral(n, x, weight,
                             bias ? bias * n.getFloat("alpha", 1) : bias);
  return n.optional(7) ? writeReal(n, y, 7) : y;
}

template <Tensor (*combine)(const Tensor &, const Operand &)>
static Tensor linearBinary(Node &n) {
  Tensor x = readReal(n, 0);
  return writeReal(n, combine(x, readReal(n, 3)), 6);
}

template <bool isGlobal>
static Tensor linearPool(Node &n) {
  bool isLast = n.getFlag("channels_last");
  Tensor x = isLast ? readReal(n, 0).moveAxis(-1, 1) : readReal(n, 0);
  Tensor y = isGlobal ? averagePlanes(x) : averageWindows(n, x);
  return writeReal(n, isLast ? y.moveAxis(1, -1) : y, 3);
}

static Tensor linearConcat(Node &n) {
  Tensors parts{readReal(n, 2)};
  for (size_t first = 5; first < n.countInputs(); first += 3)
    parts.push_back(readReal(n, first));
  return writeReal(n, concat(parts, n.getInt("axis")), 0, 2);
}

//===----------------------------------------------------------------------===//
// Dynamic layers
//===----------------------------------------------------------------------===//

/// Floats hold a sum of so many products of bytes exactly.
static constexpr int64_t exactDepth = 256;

/// `x` less its zero point, which is for the whole or along `axis`.
static Tensor centre(const Tensor &x, const Tensor &zero, int64_t axis) {
  x.getBuilder().check(countBits(x.getType()) == 8, "it needs bytes");
  if (!zero)
    return x.toFloat();
  return x.toFloat() - (zero.rank() == 1 && zero.count() != 1
                            ? zero.along(axis, x.rank())
                            : zero)
                           .toFloat();
}

static Tensor matMulInteger(Node &n) {
  Tensor x = centre(n.input(0), n.optional(2), -2);
  Tensor y = centre(n.input(1), n.optional(3), -1);
  x.checkRank(2, INT64_MAX);
  Size parts = ceilDivide(x.size(-1), exactDepth);
  if (parts != 1) {
    Size missing = parts * exactDepth - x.size(-1);
    x = x.pad(-1, 0, missing, 0).unflatten(-1, parts).moveAxis(-2, -3);
    y = y.pad(-2, 0, missing, 0).unflatten(-2, parts);
  }
  Tensor sums = matmul(x, y, /*isExact=*/true).to(DataType::Int32);
  return parts == 1 ? sums : sums.sum(-3).squeeze(-3);
}

static Tensor convInteger(Node &n) {
  Tensor x = centre(n.input(0), n.optional(2), 1);
  return n.b
      .map<RoundOp>(convolve(n, x, centre(n.input(1), n.optional(3), 0), {}))
      .to(DataType::Int32);
}

/// The floats that DynamicQuantizeLinear has rounded to `x`, or null.
static Tensor findRoundedFloats(const Rounded &x) {
  Value bytes = matchSigned(x.bytes),
        zero = x.zero ? matchSigned(x.zero) : nullptr;
  auto rounding = bytes ? bytes.getDefiningOp<QuantizeOp>() : nullptr;
  auto narrowing = zero ? zero.getDefiningOp<ConvertOp>() : nullptr;
  auto choice = x.scale.getValue().getDefiningOp<WhereOp>();
  if (!rounding || !narrowing || !choice ||
      !rounding.getScale().getDefiningOp<ChooseQParamsOp>() ||
      choice.getNo() != rounding.getScale() ||
      narrowing.getInput() != rounding.getZeroPoint())
    return {};
  return {x.bytes.getBuilder(), rounding.getInput(), DataType::Float};
}

/// `x * weight`, where `x` is rounded as a whole in each run. A dynamic linear
/// layer would round each row on its own, but a conv rounds a whole image.
static Tensor multiplyWhole(const Tensor &x, const Tensor &weight) {
  GraphBuilder &b = x.getBuilder();
  if (weight.rank() != 2 || x.rank() == 0 || x.count() == 0)
    return matmul(roundDynamically(x, {}), weight);
  Size rows = x.count(0, x.rank() - 1), depth = weight.size(0),
       width = weight.size(1);
  Tensor image = x.restate(x.sizesWith(-1, depth))
                     .reshape({1, 1, rows, depth})
                     .moveAxis(3, 1);
  Axes ones{1, 1}, zeros{0, 0};
  return b
      .make<ConvOp>(x.getType(), {1, width, 1, rows},
                    roundDynamically(image, {}),
                    weight.transpose().reshape({width, depth, 1, 1}), Value(),
                    ones, ones, zeros, zeros,
                    /*groups=*/1, /*transposed=*/false)
      .moveAxis(1, 3)
      .reshape(x.sizesWith(-1, width));
}

Tensor qopt::onnx::multiplyRounded(const Rounded &x, const Tensor &weight) {
  Tensor floats = findRoundedFloats(x);
  return floats ? multiplyWhole(floats, weight)
                : matmul(dequantize(x.bytes, x.scale, x.zero, -2), weight);
}

static Tensor addBias(const Tensor &y, const Tensor &bias) {
  return bias ? y + bias : y;
}

static Tensor dynamicMatMul(Node &n) {
  Tensor weight = dequantize(n.input(1), n.input(2), n.optional(3), -1);
  return addBias(multiplyWhole(n.input(0), weight), n.optional(4));
}

static Tensor dynamicConv(Node &n) {
  Tensor x = n.input(0);
  Tensor weight =
      dequantize(n.input(1), n.input(2).flatten(), n.optional(3), 0);
  return convolve(n, roundDynamically(x, {}), weight, {});
}

static Tensor matMulIntegerToFloat(Node &n) {
  Rounded x{n.input(0), n.input(2), n.optional(4)};
  return addBias(
      multiplyRounded(x, dequantize(n.input(1), n.input(3), n.optional(5), -1)),
      n.optional(6));
}

//===----------------------------------------------------------------------===//
// Weights in blocks
//===----------------------------------------------------------------------===//

/// The numbers of `bits` that each byte along the last axis holds, the lowest
/// first. There are `count` in a row.
static Tensor unpack(const Tensor &packed, int64_t bits, Size count) {
  GraphBuilder &b = packed.getBuilder();
  if (!b.check(bits == 2 || bits == 4 || bits == 8,
               "it must have 2, 4 or 8 bits") ||
      !b.check(packed.isConstant() && packed.getType() == DataType::UInt8,
               "its packed weights must be constant bytes") ||
      bits == 8)
    return packed.slice(-1, 0, count);
  ConstantData data =
      llvm::cantFail(ConstantData::read(matchConstant(packed.getValue())));
  auto type = NNBuilder::getTensor(
      packed.sizesWith(-1, packed.size(-1) * (8 / bits)), b.nn.getI8Type());
  if (b.hasFailed())
    return packed;
  ElementsAttr numbers = generateElements<uint8_t>(type, [&](uint8_t *to) {
    for (uint8_t byte : data.getValues<uint8_t>())
      for (int64_t at = 0; at < 8; at += bits)
        *to++ = byte >> at & ((1 << bits) - 1);
  });
  return b.constant(numbers, DataType::UInt4).slice(-1, 0, count);
}

/// The kernels for 4 bits take only positive scales, and no zero points. This
/// rewrites the blocks to that form, and returns what each then lacks.
static Tensor straighten(Tensor &codes, Tensor &scale, const Tensor &zero) {
  GraphBuilder &b = codes.getBuilder();
  SmallVector<float> scales = b.fixFloats(scale, "its scales");
  SmallVector<float> offsets =
      b.fixFloats(zero.expand(scale.sizes()), "its zero points");
  if (b.hasFailed())
    return {};
  ConstantData data =
      llvm::cantFail(ConstantData::read(matchConstant(codes.getValue())));
  size_t blockSize = data.getBytes().size() / scales.size();
  auto type = cast<RankedTensorType>(codes.getValue().getType());
  ElementsAttr flipped = generateElements<int8_t>(type, [&](int8_t *to) {
    for (auto [place, code] : llvm::enumerate(data.getValues<int8_t>())) {
      float own = scales[place / blockSize];
      to[place] = static_cast<int8_t>(own == 0  ? 0
                                      : own > 0 ? code - 8
                                                : 7 - code);
    }
  });
  for (auto [own, offset] : llvm::zip(scales, offsets)) {
    offset = own * ((own > 0 ? 8.0F : 7.0F) - offset);
    own = own == 0 ? 1 : std::abs(own);
  }
  codes = b.constant(flipped, DataType::Int4);
  scale = b.floats(scales).reshape(scale.sizes());
  return llvm::all_of(offsets, [](float offset) { return offset == 0; })
             ? Tensor()
             : b.floats(offsets).reshape(scale.sizes());
}

static Tensor matMulNBits(Node &n) {
  int64_t depth = n.getCount("K"), width = n.getCount("N");
  int64_t bits = n.getInt("bits", 4), blockSize = n.getCount("block_size");
  n.b.check(!n.getFlag("weight_prepacked"),
            "prepacked weights are not supported");
  Size blocks = ceilDivide(depth, blockSize), padded = blocks * blockSize;
  Tensor zero = n.optional(3), scale = n.input(2).reshape({width, blocks});
  Tensor codes = unpack(n.input(1).flatten().unflatten(0, width), bits, padded);
  if (n.b.hasFailed())
    return codes;
  zero = !zero ? n.b.number(1 << (bits - 1), codes.getType())
         : zero.isFloat()
             ? zero.reshape(scale.sizes())
             : unpack(zero.flatten().unflatten(0, width), bits, blocks);
  Tensor offsets;
  if (bits < 8) {
    offsets = straighten(codes, scale, zero);
    zero = {};
  }
  n.b.check(!zero || !zero.isFloat(),
            "with 8 bits, its zero points must be integers");

  // At this level ONNX Runtime rounds the input too.
  Tensor x = n.input(0).pad(-1, 0, padded - depth, 0);
  Tensor y = linear(n.getInt("accuracy_level", 0) == 4
                        ? roundDynamically(x, x.sizesWith(-1, 1))
                        : x,
                    dequantize(codes, scale, zero, 1, blockSize));
  y = addBias(y, n.optional(5));
  return offsets
             ? y + linear(x.unflatten(-1, blocks).sum(-1).squeeze(-1), offsets)
             : y;
}

static Tensor gatherBlockQuantized(Node &n) {
  Tensor table = n.input(0), scale = n.input(2), zero = n.optional(3);
  int64_t bits = n.getInt("bits", 4);
  if (table.getType() == DataType::UInt8 && bits > 0) {
    table = unpack(table, bits, table.size(-1) * (8 / bits));
    zero =
        zero ? unpack(zero, bits, scale.size(-1))
             : n.b.number(1 << std::min<int64_t>(bits - 1, 7), table.getType());
  }
  return take(dequantize(table, scale, zero, n.getInt("quantize_axis", 1),
                         n.getCount("block_size", 128)),
              n.input(1), n.getInt("gather_axis", 0));
}

ArrayRef<Converter> qopt::onnx::getQuantizedConverters() {
  constexpr StringLiteral integers = "integers of 4 to 16 bits";
  static const Converter all[] = {
      {"ConvInteger", convInteger, "sums beyond 2^24 are rounded"},
      {"DequantizeLinear", dequantizeLinear, "integers"},
      {"DynamicQuantizeLinear", dynamicQuantizeLinear},
      {"MatMulInteger", matMulInteger},
      {"QLinearConv", linearConv},
      {"QLinearMatMul", linearMatMul},
      {"QuantizeLinear", quantizeLinear, integers},
      {"com.microsoft.DequantizeLinear", dequantizeLinear, "integers"},
      {"com.microsoft.DynamicQuantizeMatMul", dynamicMatMul},
      {"com.microsoft.GatherBlockQuantized", gatherBlockQuantized,
       "an index outside the table is an error"},
      {"com.microsoft.MatMulIntegerToFloat", matMulIntegerToFloat},
      {"com.microsoft.MatMulNBits", matMulNBits, "no `g_idx`"},
      {"com.microsoft.QGemm", linearGemm},
      {"com.microsoft.QLinearAdd", linearBinary<operator+ >},
      {"com.microsoft.QLinearAveragePool", linearPool<false>},
      {"com.microsoft.QLinearConcat", linearConcat},
      {"com.microsoft.QLinearGlobalAveragePool", linearPool<true>},
      {"com.microsoft.QLinearLeakyRelu",
       [](Node &n) {
         return writeReal(
             n,
             activate(readReal(n, 0), "LeakyRelu", n.getFloat("alpha", 0.01F)),
             3);
       }},
      {"com.microsoft.QLinearMul", linearBinary<operator*>},
      {"com.microsoft.QLinearSigmoid",
       [](Node &n) {
         return writeReal(n, activate(readReal(n, 0), "Sigmoid"), 3);
       }},
      {"com.microsoft.QLinearSoftmax",
       [](Node &n) {
         Tensor x = readReal(n, 0);
         return writeReal(
             n, softmaxOfOpset(x, n.getInt("axis", -1), n.getInt("opset")), 3);
       }},
      {"com.microsoft.QuantizeLinear", quantizeLinear, integers},
      {"qopt.DynamicQuantizeConv", dynamicConv},
      {"qopt.MatMulIntegerToFloat", matMulIntegerToFloat},
  };
  return all;
}
