//===- Blocks.cpp - Weights with a scale for each block -------------------===//

#include "Rounding.h"

#include "qopt/Support/Constants.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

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
  if (Tensor bias = n.optional(5))
    y = y + bias;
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

ArrayRef<Converter> qopt::onnx::getBlockConverters() {
  static const Converter all[] = {
      {"com.microsoft.GatherBlockQuantized", gatherBlockQuantized,
       "an index outside the table is an error"},
      {"com.microsoft.MatMulNBits", matMulNBits, "no `g_idx`"},
  };
  return all;
}
