//===- Tables.cpp - Look up rows of a quantized table ---------------------===//

#include "Tables.h"

#include "qopt/Conversion/LinalgBuilder.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Packing.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using namespace mlir::arith;

namespace {
/// The constants of a table in their smallest form, and how to read them.
class Table {
public:
  Table(LinalgBuilder &b, DequantizeOp op, const ConstantData &data,
        const BlockQParams &params);

  Value read(Value row, Value column);

private:
  template <typename T>
  Value createMatrix(ArrayRef<int64_t> shape, Type element,
                     const std::vector<T> &data) {
    return createConstant(
        b, b.getLoc(),
        createElements(RankedTensorType::get(shape, element), data));
  }
  Value readBlock(Value parameter, Value row, Value column);
  Value readSteps(Value row, Value column);

  LinalgBuilder &b;
  DequantizeOp op;
  bool isPacked = false;
  /// `zeroPoints` is null if all are 0.
  Value stored, scales, zeroPoints;
};
} // namespace

Table::Table(LinalgBuilder &b, DequantizeOp op, const ConstantData &data,
             const BlockQParams &params)
    : b(b), op(op), stored(op.getInput()), scales(op.getScale()) {
  ArrayRef<int64_t> shape = getShape(stored);
  if (llvm::any_of(params.zeroPoints, [](int32_t z) { return z != 0; }))
    zeroPoints = op.getZeroPoint();
  isPacked = !op.getStorage().isFloat() && op.getStorage().fitsFourBits();
  if (isPacked)
    stored = createMatrix({shape[0], (shape[1] + 1) / 2}, b.getI8Type(),
                          packFourBits(data.getValues<int8_t>(), shape[0]));
  if (isPacked && llvm::all_of(params.scales, isBrainFloat))
    scales = createMatrix(params.shape, b.getI16Type(),
                          packBrainFloats(params.scales));
}

Value Table::readBlock(Value parameter, Value row, Value column) {
  SmallVector<Value> block;
  for (auto [count, size, index] :
       llvm::zip(getShape(parameter), op.getType().getShape(),
                 ValueRange{row, column}))
    block.push_back(DivUIOp::create(b, index, b.createIndex(size / count)));
  return tensor::ExtractOp::create(b, parameter, block);
}

Value Table::readSteps(Value row, Value column) {
  Type wide = b.getI32Type();
  Value two = b.createIndex(2);
  Value value = tensor::ExtractOp::create(
      b, stored,
      ValueRange{row, isPacked ? DivUIOp::create(b, column, two) : column});
  if (op.getStorage().isFloat())
    return ExtFOp::create(b, b.getF32Type(), value);
  value = op.getStorage().isSigned() ? Value(ExtSIOp::create(b, wide, value))
                                     : Value(ExtUIOp::create(b, wide, value));
  if (isPacked) {
    Value shift =
        MulIOp::create(b, RemUIOp::create(b, column, two), b.createIndex(4));
    value = ShRUIOp::create(b, value, IndexCastOp::create(b, wide, shift));
    value = AndIOp::create(b, value, ConstantIntOp::create(b, wide, 0xf));
    value =
        SubIOp::create(b, value, ConstantIntOp::create(b, wide, fourBitOffset));
  }
  if (zeroPoints)
    value = SubIOp::create(b, value, readBlock(zeroPoints, row, column));
  return SIToFPOp::create(b, b.getF32Type(), value);
}

Value Table::read(Value row, Value column) {
  Value scale = readBlock(scales, row, column);
  if (scale.getType().isInteger()) {
    Value bits = ShLIOp::create(b, ExtUIOp::create(b, b.getI32Type(), scale),
                                ConstantIntOp::create(b, 16, 32));
    scale = BitcastOp::create(b, b.getF32Type(), bits);
  }
  return MulFOp::create(b, readSteps(row, column), scale);
}

void quant_pattern::lowerQuantizedLookUp(nn::EmbeddingOp op) {
  auto source = op.getTable().getDefiningOp<DequantizeOp>();
  if (!source || !llvm::all_of(source.getOperands(), matchConstant) ||
      !hasKnownSizes(op.getType()) || llvm::is_contained(getShape(op), 0))
    return;
  // Code generation reports data that are missing.
  auto data = llvm::expectedToOptional(
      ConstantData::read(matchConstant(source.getInput())));
  auto params = llvm::expectedToOptional(BlockQParams::read(
      source.getScale(), source.getZeroPoint(), source.getStorage()));
  if (!data || !params)
    return;

  LinalgBuilder b(op);
  Table table(b, source, *data, *params);
  int64_t rank = op.getType().getRank();
  op.replaceAllUsesWith(b.createGeneric(
      op.getInput(), b.createEmpty(op.getType()),
      {b.getLoops(0, rank - 1), b.getLoops(0, rank)}, [&](ValueRange x) {
        Value row = IndexCastOp::create(b, b.getIndexType(), x[0]);
        row = MinSIOp::create(b, row, b.createIndex(getShape(source)[0] - 1));
        row = MaxSIOp::create(b, row, b.createIndex(0));
        return table.read(row, linalg::IndexOp::create(b, rank - 1));
      }));
  op.erase();
  if (source->use_empty())
    source.erase();
}
