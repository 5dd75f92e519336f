//===- Converters.h - The ops that can be imported ------------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_OPS_CONVERTERS_H
#define QOPT_LIB_IMPORT_ONNX_OPS_CONVERTERS_H

#include "../Node.h"

namespace mlir::qopt::onnx {

struct Converter {
  /// Returns the first output, or null if it has set that itself.
  using Function = Tensor (*)(Node &n);

  StringRef op;
  Function convert;
  /// What it refuses, for the manual.
  StringRef limits = "";
  /// Whether its result has only elements of its first input.
  bool movesData = false;
};

/// Null for an op that has none.
const Converter *findConverter(StringRef op);

/// Lists all ops, opsets and types of inputs that qopt lacks.
llvm::Error checkSupport(const GraphDef &graph);

ArrayRef<Converter> getAttentionConverters();
ArrayRef<Converter> getBlockConverters();
ArrayRef<Converter> getControlFlowConverters();
ArrayRef<Converter> getDynamicLayerConverters();
ArrayRef<Converter> getElementwiseConverters();
ArrayRef<Converter> getFusedAttentionConverters();
ArrayRef<Converter> getImageConverters();
ArrayRef<Converter> getIndexingConverters();
ArrayRef<Converter> getNormConverters();
ArrayRef<Converter> getProductConverters();
ArrayRef<Converter> getRecurrentConverters();
ArrayRef<Converter> getReductionConverters();
ArrayRef<Converter> getResizeConverters();
ArrayRef<Converter> getRoundingConverters();
ArrayRef<Converter> getShapeConverters();
ArrayRef<Converter> getSignalConverters();
ArrayRef<Converter> getStaticLayerConverters();
ArrayRef<Converter> getWindowConverters();

//===----------------------------------------------------------------------===//
// What converters share
//===----------------------------------------------------------------------===//

/// One of the activations that fused and recurrent ops name. A parameter that
/// is not given has the default of the op of that name.
Tensor activate(const Tensor &x, StringRef name,
                std::optional<float> alpha = {},
                std::optional<float> beta = {});

/// These read the node's attributes. `bias` may be null.
Tensor convolve(Node &n, const Tensor &x, const Tensor &weight,
                const Tensor &bias);
Tensor averageWindows(Node &n, const Tensor &x);
Tensor averagePlanes(const Tensor &x);
Tensor multiplyGeneral(Node &n, Tensor x, Tensor y, const Tensor &addend);

/// A layer norm without parameters along the axes from `first` on. Unless it
/// `centres`, it is an RMS norm.
Tensor normalize(const Tensor &x, int64_t first, float epsilon, bool centres);

/// Before opset 13, a softmax works on all axes from its own on.
Tensor softmaxOfOpset(const Tensor &x, int64_t axis, int64_t opset);

/// ONNX's Gather.
Tensor take(const Tensor &x, const Tensor &indices, int64_t axis = 0);

/// The floats of a quantized weight. `scale` and `zero`, which may be null, are
/// for the whole or for each place along `axis`.
Tensor dequantize(const Tensor &x, const Tensor &scale, const Tensor &zero,
                  int64_t axis, int64_t blockSize = 0);
/// Bytes with their scale, and with a zero point or null.
struct Rounded {
  Tensor bytes, scale, zero;
};
Tensor multiplyRounded(const Rounded &x, const Tensor &weight);
/// Runs `convert` on the floats that a quantized input stands for, so that the
/// layers on either side stay joined.
Tensor moveQuantized(Node &n, Converter::Function convert);

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_OPS_CONVERTERS_H
