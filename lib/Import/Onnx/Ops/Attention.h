//===- Attention.h - What the attention ops share -------------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_OPS_ATTENTION_H
#define QOPT_LIB_IMPORT_ONNX_OPS_ATTENTION_H

#include "Converters.h"

namespace mlir::qopt::onnx {

/// From `batch x tokens x features` to `batch x heads x tokens x width`.
Tensor splitHeads(const Tensor &x, Size heads);
Tensor joinHeads(const Tensor &x);

/// `cos` and `sin` are `batch x tokens x pairs`, and `x` has its heads first.
/// Features beyond the pairs stay as they are.
Tensor rotate(const Tensor &x, const Tensor &cos, const Tensor &sin,
              bool isInterleaved);

/// The tensors have their heads first.
struct Attention {
  /// Hides the keys where `sees` does not hold.
  void restrict(const Tensor &sees);
  void addBias(const Tensor &more);
  /// Each key's place less that of the query, the first of which is `offset`.
  Tensor getDistances(const Operand &offset) const;

  enum class Stage : uint8_t { Products, Capped, Biased, Weights };
  /// The scores, in primitives.
  Tensor score(Stage last) const;
  Tensor run() const;

  Tensor query, key, value;
  /// With 0, it is one over the root of the width.
  float scale = 0;
  float softCap = 0;
  /// Whether query `i` sees the keys up to `i`.
  bool isCausal = false;
  Tensor visible = {}, bias = {};

private:
  float getScale() const;
  /// All masks as one, of booleans if that does. Null if there is none.
  Tensor joinMasks(bool withCausal) const;
};

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_OPS_ATTENTION_H
