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
  /// What a query gives that sees no key.
  float blindResult;
  /// The GEMMs may round their operands to 16 bits.
  bool isInInt16;
};

/// The part of the mask for a block of queries, which a thread keeps from head
/// to head. A row of floats for each key follows it in memory.
struct alignas(64) BlockMask {
  /// Which part it is, and after which key it hides all.
  size_t offset, firstQuery, visibleKeys;
  /// Whether it changes any score before that.
  bool hasBias;
};

/// Beyond this, 16 bits would give each key too coarse a probability.
inline constexpr size_t maxKeysInInt16 = 4096;

/// The first `count` keys and values of a head in 16 bits, which a thread keeps
/// from block to block. Each array has room for one more key and a vector.
struct RoundedHead {
  /// Tells the head.
  const float *key;
  size_t count;
  float *keyScales, *valueScales;
  /// Pairs: of a key's neighbouring elements, and of one element of
  /// neighbouring values.
  float *keys, *values;
};

struct AttentionKernel {
  /// How many queries a task takes, where there are more than a few.
  size_t blockSize;
  /// Attends with `count` queries of one head. `scratch` has a row of floats
  /// for each key and one more, and one for each element of a query or a
  /// result. With `rounded`, it works in 16 bits.
  void (*run)(const AttentionProblem &problem, void *const *buffers,
              size_t batch, size_t head, size_t firstQuery, size_t count,
              BlockMask &mask, RoundedHead *rounded, float *scratch);
};

extern const AttentionKernel attentionKernel4, attentionKernel8,
    attentionKernel16;

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_ATTENTIONKERNEL_H
