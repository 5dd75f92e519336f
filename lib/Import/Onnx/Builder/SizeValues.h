//===- SizeValues.h - Small tensors as sizes ------------------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_BUILDER_SIZEVALUES_H
#define QOPT_LIB_IMPORT_ONNX_BUILDER_SIZEVALUES_H

#include "SizeSolver.h"

namespace mlir::qopt::onnx {

/// ONNX computes shapes with the same ops as data. Converters build nn ops for
/// both, and this works out what each element of a small tensor is in terms of
/// the size symbols.
class SizeValues {
public:
  /// Exporters halve and round sizes in floats.
  struct Fraction {
    Size top = ShapedType::kDynamic;
    int64_t bottom = 1;
  };
  using Elements = SmallVector<Fraction, 4>;

  /// With `atExamples`, the symbols stand for their examples.
  SizeValues(SizeSolver &solver, bool atExamples)
      : solver(solver), atExamples(atExamples) {}

  static bool isSmall(Type type);

  /// `value` is small. An element that depends on the data is unknown.
  Elements get(Value value, int depth = 0);
  /// `value` has the elements of `constant`.
  void assume(Value value, Value constant) { known[value] = get(constant); }

private:
  Elements compute(Operation *op, int depth);
  Elements move(Operation *op, ValueRange data, int depth);
  Fraction computeOne(Operation *op, ArrayRef<Fraction> operands);
  Size computeWhole(Operation *op, Size x, Size y);
  Size truncate(Size top, Size bottom);

  SizeSolver &solver;
  bool atExamples;
  DenseMap<Value, Elements> known;
};

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_BUILDER_SIZEVALUES_H
