//===- LayerWeights.h - A weight as rows ----------------------------------===//

#ifndef QOPT_QUANTIZATION_LAYERWEIGHTS_H
#define QOPT_QUANTIZATION_LAYERWEIGHTS_H

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Constants.h"

namespace mlir::qopt::quant_pattern {

/// The constant float weight of a layer, with a row for each output channel. A
/// row has `taps` neighbouring weights for each input channel of its group.
class LayerWeights {
public:
  /// Nothing for a transposed conv, or unless weight and bias are constants.
  static std::optional<LayerWeights> read(nn::WeightedOpInterface layer);

  /// The dimension of the input that counts the channels.
  static int64_t getInputAxis(nn::WeightedOpInterface layer);

  int64_t getNumInputs() const { return groups * columns / taps; }
  ArrayRef<float> getValues() const { return values; }
  ArrayRef<float> getRow(int64_t row) const {
    return values.slice(row * columns, columns);
  }

  /// Repeats a number of each input channel for its taps.
  std::vector<float> spread(ArrayRef<float> byInput) const;
  /// The part of such numbers that lines up with a row.
  ArrayRef<float> alignWithRow(ArrayRef<float> spread, int64_t row) const {
    return spread.slice(row / (rows / groups) * columns, columns);
  }

  /// For each input channel, the sum of the squares of its weights.
  std::vector<float> sumSquares() const;

  /// Gives the layer new constants, since others may share its old ones.
  /// Several threads may call `writeRow` at once.
  void setRows(function_ref<void(int64_t, float *)> writeRow);
  void setBias(const std::vector<float> &changed);
  /// Zeros if the layer has none.
  std::vector<float> getBias();

  nn::WeightedOpInterface layer;
  int64_t rows = 0, columns = 0, groups = 1, taps = 1;

private:
  LayerWeights(nn::WeightedOpInterface layer, ConstantData data)
      : layer(layer), data(std::move(data)) {}

  ConstantData data;
  /// Holds the rows of a weight that is stored by columns.
  std::vector<char> transposed;
  ArrayRef<float> values;
};

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_QUANTIZATION_LAYERWEIGHTS_H
