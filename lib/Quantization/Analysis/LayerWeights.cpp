//===- LayerWeights.cpp - A weight as rows --------------------------------===//

#include "qopt/Quantization/LayerWeights.h"

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Parallel.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

int64_t LayerWeights::getInputAxis(nn::WeightedOpInterface layer) {
  return isa<nn::ConvOp>(layer)
             ? 1
             : static_cast<int64_t>(getShape(layer.getInput()).size()) - 1;
}

std::optional<LayerWeights> LayerWeights::read(nn::WeightedOpInterface layer) {
  auto conv = dyn_cast<nn::ConvOp>(*layer);
  ElementsAttr weight = matchConstant(getUnrounded(layer.getWeight()));
  if (!isa<nn::NNDialect>(layer->getDialect()) ||
      (conv && conv.getTransposed()) || !weight || weight.empty() ||
      (layer.getBias() &&
       !readFloats(layer.getBias(), getShape(layer.getBias()))))
    return std::nullopt;
  auto data = llvm::expectedToOptional(ConstantData::read(weight));
  if (!data)
    return std::nullopt;

  LayerWeights result(layer, std::move(*data));
  ArrayRef<int64_t> shape = weight.getShapedType().getShape();
  result.rows = shape[layer.hasWeightByColumns()];
  result.columns = weight.getNumElements() / result.rows;
  result.taps = llvm::product_of(shape.drop_front(2));
  result.groups = conv ? conv.getGroupsAttr().getInt() : 1;
  result.values = result.data.getValues<float>();
  if (layer.hasWeightByColumns()) {
    result.transposed =
        permuteBytes(result.data.getBytes(), sizeof(float), shape, {1, 0});
    result.values = {reinterpret_cast<const float *>(result.transposed.data()),
                     result.values.size()};
  }
  return result;
}

std::vector<float> LayerWeights::spread(ArrayRef<float> byInput) const {
  std::vector<float> result;
  for (float number : byInput)
    result.insert(result.end(), taps, number);
  return result;
}

std::vector<float> LayerWeights::sumSquares() const {
  std::vector<float> byColumn(groups * columns), byInput(getNumInputs());
  for (int64_t row : llvm::seq(rows)) {
    float *sums = &byColumn[row / (rows / groups) * columns];
    const float *weights = getRow(row).data();
    for (int64_t i = 0, count = columns; i < count; ++i)
      sums[i] += weights[i] * weights[i];
  }
  for (auto [column, sum] : llvm::enumerate(byColumn))
    byInput[column / taps] += sum;
  return byInput;
}

/// Keeps the origin, by which rules find the module that owns a parameter.
static Value createLike(OpBuilder &builder, Value old, ElementsAttr value) {
  Value result = createConstant(builder, old.getLoc(), value);
  if (nn::OriginAttr owner = nn::getOrigin(old.getDefiningOp()))
    nn::setOrigin(result.getDefiningOp(), owner);
  return result;
}

void LayerWeights::setRows(function_ref<void(int64_t, float *)> writeRow) {
  auto writeRows = [&](float *all) {
    forEachInParallel(rows, rows * columns,
                      [&](int64_t row) { writeRow(row, all + row * columns); });
  };
  Value old = getUnrounded(layer.getWeight());
  ElementsAttr changed =
      generateBytes(cast<RankedTensorType>(old.getType()), [&](char *bytes) {
        if (!layer.hasWeightByColumns())
          return writeRows(reinterpret_cast<float *>(bytes));
        std::vector<char> byRows(values.size() * sizeof(float));
        writeRows(reinterpret_cast<float *>(byRows.data()));
        permuteBytes(byRows, sizeof(float), {rows, columns}, {1, 0}, bytes);
      });
  OpBuilder builder(layer);
  Value weight = createLike(builder, old, changed);
  if (auto dequantize = layer.getWeight().getDefiningOp<DequantizeOp>()) {
    IRMapping mapping;
    mapping.map(old, weight);
    builder.clone(*dequantize.getInput().getDefiningOp(), mapping);
    weight = builder.clone(*dequantize, mapping)->getResult(0);
  }
  layer.getWeightMutable().set(weight);
}

std::vector<float> LayerWeights::getBias() {
  return layer.getBias() ? *readFloats(layer.getBias(), rows)
                         : std::vector<float>(rows);
}

void LayerWeights::setBias(const std::vector<float> &changed) {
  OpBuilder builder(layer);
  ElementsAttr value = createElements(
      RankedTensorType::get(rows, builder.getF32Type()), changed);
  if (Value old = layer.getBias())
    layer->setOperand(isa<nn::AddmmOp>(layer) ? 0 : 2,
                      createLike(builder, old, value));
  else
    layer->insertOperands(2, createConstant(builder, layer.getLoc(), value));
}
