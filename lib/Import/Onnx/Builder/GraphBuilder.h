//===- GraphBuilder.h - One reading of a graph ----------------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_BUILDER_GRAPHBUILDER_H
#define QOPT_LIB_IMPORT_ONNX_BUILDER_GRAPHBUILDER_H

#include "SizeValues.h"
#include "Tensor.h"
#include "qopt/Import/NNBuilder.h"
#include "qopt/Support/Error.h"

namespace mlir::qopt::onnx {

/// Builds the ops of a model, and holds the first failure.
class GraphBuilder {
public:
  GraphBuilder(Block &body, Symbols &symbols, bool hasExamples);

  MLIRContext *getContext() const { return nn.getContext(); }
  bool isInRegion() const { return nn.getBlock() != &body; }

  //===--------------------------------------------------------------------===//
  // Failures
  //===--------------------------------------------------------------------===//

  struct Failure {
    std::string message;
    /// It would not be one if these were constants.
    SmallVector<Value> causes;
  };

  bool hasFailed() const { return failure.has_value(); }
  /// Fails with a message in the format of `llvm::formatv`, unless `holds`.
  /// Returns whether all is well.
  template <typename... Args>
  bool check(bool holds, const char *format, Args &&...args) {
    if (!holds && !failure)
      fail(llvm::formatv(format, std::forward<Args>(args)...));
    return !failure;
  }
  void fail(std::string message, ArrayRef<Value> causes = {});
  void needConstants(ArrayRef<Value> values, StringRef what);
  /// The next failure holds for the example inputs, and maybe not for others.
  void blameExamples() { isAtExamples = true; }

  /// A run fails unless all of the booleans hold.
  void assertThat(const Tensor &truth, const Twine &message);
  /// A run fails unless the indices lie within `size`, counted from either end.
  void checkIndices(const Tensor &indices, Size size);

  //===--------------------------------------------------------------------===//
  // Tensors
  //===--------------------------------------------------------------------===//

  /// An op whose result has these sizes. Its arguments may be tensors.
  template <typename OpT, typename... Args>
  Tensor make(DataType type, const Sizes &sizes, const Args &...args) {
    if (!checkSizes(sizes) || countElements(sizes) == 0)
      return zeros(sizes, type);
    return {
        *this,
        nn.makeOf<OpT>(getStorage(type, getContext()), sizes, unwrap(args)...),
        type};
  }
  /// An elementwise op on floats.
  template <typename OpT, typename... Args>
  Tensor map(const Tensor &x, const Args &...args) {
    if (!x.checkFloat() || x.count() == 0)
      return x;
    return {*this, nn.unary<OpT>(x.getValue(), args...), x.getType()};
  }

  /// Whether a tensor can have these sizes; fails if not.
  bool checkSizes(const Sizes &sizes);

  Tensor constant(ElementsAttr value, DataType type);
  /// These two have rank 0.
  Tensor number(double value, DataType type = DataType::Float);
  Tensor size(Size value);
  /// These two have rank 1.
  Tensor list(ArrayRef<Size> values);
  Tensor floats(ArrayRef<float> values);
  Tensor zeros(const Sizes &sizes, DataType type);
  /// Counts from 0 in `int64`, along one of `rank` dimensions.
  Tensor iota(Size count, int64_t axis = 0, int64_t rank = 1);
  /// The places of the booleans that hold, among all elements.
  Tensor findTrue(const Tensor &booleans);

  /// `x` as a constant, if its elements follow from static sizes.
  Tensor simplify(const Tensor &x);
  /// The elements of a small tensor of integers. Those that depend on the data
  /// are read in each run. All are held to 32 bits.
  Sizes toSizes(const Tensor &x, bool areDimensions);
  Size toSize(const Tensor &x, bool isDimension);
  /// The elements of a tensor that must be the same in each run.
  SmallVector<int64_t> fixIntegers(const Tensor &x, StringRef what);
  SmallVector<float> fixFloats(const Tensor &x, StringRef what);

  //===--------------------------------------------------------------------===//
  // Control flow
  //===--------------------------------------------------------------------===//

  /// What one iteration gives.
  struct Step {
    Tensors carried;
    /// These are stacked along a new first dimension.
    Tensors items = {};
    /// Null, or whether to go on.
    Tensor continues = {};
  };
  using Body = function_ref<Step(const Tensor &turn, ArrayRef<Tensor> carried)>;

  /// Runs `body` up to `count` times, an `int64`, and not at all unless
  /// `starts`. Both may be null. Returns what is carried, and then the stacks.
  Tensors repeat(const Tensor &count, const Tensor &starts,
                 ArrayRef<Tensor> carried, Body body);
  /// Calls `side` with true and with false.
  Tensors branch(const Tensor &condition, function_ref<Tensors(bool)> side);
  /// Gives the dynamic sizes symbols that are set here. What later ops need of
  /// those is checked only in a run that comes here.
  void giveOwnSizes(MutableArrayRef<Tensor> tensors);

  NNBuilder nn;
  SizeSolver solver;
  SizeValues values, examples;
  std::optional<Failure> failure;

private:
  static Value unwrap(const Tensor &tensor) { return tensor.getValue(); }
  template <typename T>
  static T unwrap(const T &argument) {
    return argument;
  }

  Block &body;
  bool isAtExamples = false;
  /// The sizes that have been read from each tensor, and in which block.
  DenseMap<Value, std::pair<Block *, Sizes>> sizesFromData;
};

/// With a question mark for each dynamic size.
inline std::string describe(const Sizes &sizes) {
  return formatShape(getDims(sizes));
}

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_BUILDER_GRAPHBUILDER_H
