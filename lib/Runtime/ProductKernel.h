//===- ProductKernel.h - Products of bytes with AVX2 ------------*- C++ -*-===//

#ifndef QOPT_LIB_RUNTIME_PRODUCTKERNEL_H
#define QOPT_LIB_RUNTIME_PRODUCTKERNEL_H

#include <cstddef>
#include <cstdint>

namespace qopt_runtime {

/// A tile's sums fill the registers. A vector has `panelWidth` words.
inline constexpr size_t tileHeight = 6, panelWidth = 16;

/// Starts the weights of `panelWidth` output channels. For each pair of inputs,
/// the two weights of each channel follow.
struct alignas(32) PanelHeader {
  float scales[panelWidth];
  /// Floats in a dynamic product, else integers.
  uint32_t biases[panelWidth];
};

struct ProductAxis {
  size_t input, output, size, stride, dilation, padding;
};

/// A conv on channels-last tensors. A linear is one on a single row of pixels.
struct ProductProblem {
  size_t batch, inChannels, outChannels;
  ProductAxis y, x;
  /// The input and the result are floats, and each row is quantized as it is
  /// read.
  bool isDynamic;
  int32_t inputZero, outputZero;
  /// Of the result; for an integer one, less its zero point.
  float min, max;
  const char *panels;
  size_t panelBytes;
  /// The words between two rows in the scratch memory.
  size_t rowStride;
};

/// A block of rows. A row is a pixel of the result, or 2 x 2 for Winograd's
/// method.
struct ProductBlock {
  const void *input;
  void *output;
  size_t firstRow, rows;
  int16_t *scratch;
};

struct ProductKernel {
  /// Fills the scratch memory with the block's inputs, in 16 bits.
  void (*gather)(const ProductProblem &problem, const ProductBlock &block);
  void (*multiply)(const ProductProblem &problem, const ProductBlock &block,
                   size_t panel);
};

/// Needs `rowStride` words for each row, of which the last `2 * panelWidth` are
/// spare.
extern const ProductKernel directKernel;

/// For 3 x 3 windows with a stride of 1, and whole vectors of input channels.
/// `rowStride` is at least 16 for each of them. After the rows it needs
/// `winogradWordsOfRow` for each row, and `winogradWordsOfChannel` for each
/// input channel.
extern const ProductKernel winogradKernel;
inline constexpr size_t winogradWordsOfRow = 16 * panelWidth * 2,
                        winogradWordsOfChannel = 4 * panelWidth;

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_PRODUCTKERNEL_H
