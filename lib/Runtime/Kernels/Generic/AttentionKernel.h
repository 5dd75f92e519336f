//===- AttentionKernel.h - Attention for a block of queries ---------------===//
//
// AttentionKernel.cpp is compiled once for each vector width. It must use no
// inline function of another file, whose wide copy the linker could pick for
// all.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_ATTENTIONKERNEL_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_ATTENTIONKERNEL_H

#include <cstddef>

namespace qopt_runtime {

/// In elements; 0 along a dimension of size 1.
struct Strides {
  size_t batch, head, token, element;
};

struct AttentionProblem {
  size_t batch, heads, headsPerKey, queries, keys, depth, valueDepth;
  Strides query, key, value, result, mask;
  float scale;
  bool isCausal, hasMask, maskIsFloat;
};

/// The part of the mask for a block of queries, which a thread keeps from head
/// to head. A row of floats for each key follows it in memory.
struct alignas(64) BlockMask {
  /// Which part it is, and after which key it hides all.
  size_t offset, firstQuery, visibleKeys;
  /// Whether it changes any score before that.
  bool hasBias;
};

struct AttentionKernel {
  /// How many queries a task takes, where there are more than a few.
  size_t blockSize;
  /// Attends with `count` queries of one head. `scratch` has a row of floats
  /// for each key and one more, and one for each element of a query or a
  /// result.
  void (*run)(const AttentionProblem &problem, void *const *buffers,
              size_t batch, size_t head, size_t firstQuery, size_t count,
              BlockMask &mask, float *scratch);
};

extern const AttentionKernel attentionKernel4, attentionKernel8,
    attentionKernel16;

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_ATTENTIONKERNEL_H
