//===- Windows.h - Arithmetic of sliding windows --------------------------===//

#ifndef QOPT_SUPPORT_WINDOWS_H
#define QOPT_SUPPORT_WINDOWS_H

#include "mlir/IR/BuiltinTypeInterfaces.h"
#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::qopt {

/// How a convolution or a pool slides along one dimension.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padBegin = 0;
  int64_t padEnd = 0;

  /// The distance that the window spans, gaps included.
  int64_t getExtent() const { return dilation * (size - 1) + 1; }

  /// How many times the window fits into the padded input; 0 if it does not.
  int64_t getOutputSize(int64_t inputSize) const {
    if (ShapedType::isDynamic(inputSize) || ShapedType::isDynamic(size))
      return ShapedType::kDynamic;
    int64_t slack = inputSize + padBegin + padEnd - getExtent();
    return slack < 0 ? 0 : slack / stride + 1;
  }

  /// The size that a transposed convolution spreads the input over, less the
  /// padding; 0 if nothing is left.
  int64_t getTransposedSize(int64_t inputSize) const {
    if (ShapedType::isDynamic(inputSize))
      return ShapedType::kDynamic;
    int64_t spread = (inputSize - 1) * stride + getExtent();
    return inputSize == 0 ? 0
                          : std::max<int64_t>(spread - padBegin - padEnd, 0);
  }

  /// The window that, rounding down, gives what PyTorch's `ceil_mode` gives: a
  /// last, partial window counts, unless it would start in the padding.
  /// On a dynamic size it counts even then.
  Window roundedUp(int64_t inputSize) const {
    Window result = *this;
    if (ShapedType::isDynamic(inputSize)) {
      result.padEnd += stride - 1;
      return result;
    }
    int64_t next = getOutputSize(inputSize) * stride;
    int64_t missing = next + getExtent() - (inputSize + padBegin + padEnd);
    if (next < inputSize + padBegin && missing < stride)
      result.padEnd += missing;
    return result;
  }
};

/// Windows as the attributes of an op hold them.
struct WindowLists {
  explicit WindowLists(ArrayRef<Window> windows) {
    for (const Window &window : windows) {
      kernel.push_back(window.size);
      strides.push_back(window.stride);
      dilations.push_back(window.dilation);
      padBegin.push_back(window.padBegin);
      padEnd.push_back(window.padEnd);
    }
  }

  SmallVector<int64_t, 3> kernel, strides, dilations, padBegin, padEnd;
};

/// One window for each position of the lists, which have the same length.
/// Without `dilations`, none is dilated.
inline SmallVector<Window> zipWindows(ArrayRef<int64_t> sizes,
                                      ArrayRef<int64_t> strides,
                                      ArrayRef<int64_t> dilations,
                                      ArrayRef<int64_t> padBegin,
                                      ArrayRef<int64_t> padEnd) {
  SmallVector<Window> windows;
  for (size_t i = 0; i < sizes.size(); ++i)
    windows.push_back({sizes[i], strides[i],
                       dilations.empty() ? 1 : dilations[i], padBegin[i],
                       padEnd[i]});
  return windows;
}

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_WINDOWS_H
