//===- ConvKernel.h - A float conv on a block of planes -------------------===//
//
// ConvKernel.cpp is compiled once for each vector width.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_PLANAR_CONVKERNEL_H
#define QOPT_LIB_RUNTIME_KERNELS_PLANAR_CONVKERNEL_H

#include "Runtime/Kernels/Generic/GemmKernel.h"

namespace qopt_runtime {

/// A conv on channels-first volumes. An image or a signal is a flat volume.
struct ConvProblem {
  /// The channels are those of one group.
  size_t batch, groups, inChannels, outChannels;
  GemmAxis z, y, x;
  bool hasBias;
};

/// Neighbouring pixels in one plane of each of a group's results.
///
/// A *sheet* has the lines that one channel, one plane and one column of the
/// window read for a block. Where the window moves by one element at a time,
/// its rows may share the lines, and its columns the sheet.
struct ConvBlock {
  size_t image, group, plane, firstRow, rows, firstColumn, columns;
  /// Unless the columns share, a block is whole rows or a part of one. If they
  /// do, it is one row, or its rows share too and the group has one result.
  bool rowsShare, columnsShare;
};

/// How many rows of one result a tile has, if the columns share.
inline constexpr size_t rowsOfSlide = 8;

static inline size_t countLines(const ConvProblem &p, const ConvBlock &block) {
  return block.rowsShare ? block.rows + (p.y.size - 1) * p.y.dilation
                         : block.rows * p.y.size;
}

static inline size_t getLineLength(const ConvProblem &p,
                                   const ConvBlock &block) {
  return block.columns +
         (block.columnsShare ? (p.x.size - 1) * p.x.dilation : 0);
}

static inline size_t countSheets(const ConvProblem &p, const ConvBlock &block) {
  return p.inChannels * p.z.size * (block.columnsShare ? 1 : p.x.size);
}

/// An odd number of cache lines spreads the sheets over the cache's sets.
static inline size_t getSheetStride(const ConvProblem &p,
                                    const ConvBlock &block) {
  return (divideUp(countLines(p, block) * getLineLength(p, block), 16) | 1) *
         16;
}

/// The buffers are the input, the weight, the result and any bias. `offsets`
/// has room for each weight of a channel, and `sheets` for those of the block
/// and one more vector.
using ConvKernel = void(const ConvProblem &problem, const ConvBlock &block,
                        void *const *buffers, size_t *offsets, float *sheets);
ConvKernel convolveBlock4, convolveBlock8, convolveBlock16;

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_PLANAR_CONVKERNEL_H
