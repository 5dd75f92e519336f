//===- AttentionKernel.h - Attention for a block of queries ---------------===//
//
// AttentionKernel.cpp is compiled once for each vector width. It must use no
// inline function of another file, whose wide copy the linker could pick for
// all.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_RUNTIME_ATTENTIONKERNEL_H
#define QOPT_LIB_RUNTIME_ATTENTIONKERNEL_H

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

/// What one thread keeps from task to task. Its floats follow it in memory.
struct alignas(64) AttentionScratch {
  /// Which part of the mask is laid out, and after which key it hides all.
  size_t maskOffset, firstQuery, visibleKeys;
};

struct AttentionKernel {
  /// How many queries a task takes, where there are more than a few.
  size_t blockSize;
  /// Attends with `count` queries of one head.
  void (*run)(const AttentionProblem &problem, void *const *buffers,
              size_t batch, size_t head, size_t firstQuery, size_t count,
              AttentionScratch &scratch);
};

extern const AttentionKernel attentionKernel4, attentionKernel8,
    attentionKernel16;

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_ATTENTIONKERNEL_H
