//===- GemmKernel.h - What each kernel for GEMMs does ---------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMMKERNEL_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMMKERNEL_H

// A kernel's file is compiled for its own instructions. It must use no inline
// function of the other files, since the linker could pick its copy for all.
// So what the kernels share is static, or in an anonymous namespace.

#include <cstddef>
#include <cstdint>

namespace qopt_runtime {

static inline size_t divideUp(size_t x, size_t y) { return (x + y - 1) / y; }
static inline size_t roundUp(size_t x, size_t y) { return divideUp(x, y) * y; }

/// A *tile* of this many rows keeps its sums in registers.
inline constexpr size_t tileHeight = 6;

struct GemmAxis {
  size_t input, output, size, stride, dilation, padding;
};

/// Of a line with its padding.
static inline size_t countColumns(const GemmAxis &x) {
  size_t reach = (x.output - 1) * x.stride + (x.size - 1) * x.dilation + 1;
  return reach > x.padding + x.input ? reach : x.padding + x.input;
}

/// How a kernel divides its work.
struct GemmLayout {
  /// A *panel* has the weights of `panelWidth` output channels. It starts with
  /// a scale for each, and then a bias: a float if the result is one, else
  /// an integer. These two sizes must not depend on those of the input.
  size_t panelWidth, panelBytes;
  /// A *row* is the unit of work on the result: one pixel, for most kernels.
  size_t rows;
  /// Blocks have a multiple of this many rows, or one row each if it is 1.
  size_t rowsOfTile;
  /// The bytes between two gathered rows.
  size_t rowStride;
  /// What the kernel needs after the gathered rows: for each, and once.
  size_t spareBytesOfRow, spareBytes;
  /// The neighbouring pixels of the result that a row makes; 0 if they are no
  /// neighbours.
  size_t pixelsOfRow = 1;
  /// By default, a block's inputs stay in the second cache while the panels
  /// pass by.
  size_t bytesOfBlock = size_t(1) << 18;
};

enum class WeightType : uint8_t { Int8, Int4, Half, Float };

/// A conv on channels-last tensors. A linear is one on a single line of pixels.
struct GemmProblem {
  size_t batch, inChannels, outChannels, groups;
  GemmAxis y, x;
  WeightType weights;
  /// How many neighbouring weights share a scale.
  size_t groupSize;
  /// The plan declares that chains of this length are safe.
  size_t chainLength;
  /// The input is in float, and each row is quantized as it is read.
  bool isDynamic;
  /// It is one image of a dynamic conv, so the input's parameters change.
  bool isOneImage;
  /// That of a dynamic GEMM always is.
  bool hasFloatResult;
  float inputScale;
  int32_t inputZero, outputZero;
  /// Of the result; for an integer one, less its zero point.
  float min, max;
  GemmLayout layout;
  const char *panels;
};

/// The number of products in one sum of a layer in one group.
static inline size_t getDepth(const GemmProblem &p) {
  return p.y.size * p.x.size * p.inChannels;
}

static inline size_t countPixels(const GemmProblem &p) {
  return p.batch * p.y.output * p.x.output;
}

/// Rows that one thread gathers, and then multiplies by panels.
struct GemmBlock {
  const void *input;
  void *output;
  size_t firstRow, rows;
  char *scratch;
};

/// The weights of a panel's `count` channels, as the plan stores them.
struct GemmFilters {
  const int8_t *data;
  size_t count;
  /// Those of each channel's groups; null if it is one group.
  const float *scales;
};

struct GemmKernel {
  /// Also names the layout of its panels.
  const char *name;
  GemmLayout (*layOut)(const GemmProblem &problem);
  /// Completes a panel, which has its scales and biases, from its filters.
  /// Fails if they break what the plan declares.
  bool (*pack)(const GemmProblem &problem, const GemmFilters &filters,
               char *panel);
  /// Fills the scratch memory with the block's inputs. Linears with one input
  /// and the same function here share that work.
  void (*gather)(const GemmProblem &problem, const GemmBlock &block);
  void (*multiply)(const GemmProblem &problem, const GemmBlock &block,
                   size_t panel);
};

extern const GemmKernel avx2Chains, avx2Direct, avx2Winograd, vnniDirect,
    vnniDepthwise, vnniWinograd;
/// For vectors of 8 and of 16 floats.
extern const GemmKernel byteDepthwise8, byteDepthwise16, floatDepthwise8,
    floatDepthwise16, fourBits8, fourBits16, narrowConv8, narrowConv16,
    weightOnly8, weightOnly16;

/// Quantizes one image of `problem`, and gives that its parameters.
void quantizeImage8(const float *image, char *bytes, GemmProblem &problem);
void quantizeImage16(const float *image, char *bytes, GemmProblem &problem);

/// Whether Winograd's method can take the place of the direct one, and is
/// faster.
bool suitsAvx2Winograd(const GemmProblem &problem, const int8_t *filters);
bool suitsVnniWinograd(const GemmProblem &problem, const int8_t *filters);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMMKERNEL_H
