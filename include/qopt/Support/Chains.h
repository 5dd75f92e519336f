//===- Chains.h - Weights whose products add up in 16 bits ----------------===//
//
// AVX2 multiplies four bytes in each 32-bit lane, but adds the products in
// pairs, in 16 bits. Adding several such results before they are widened is
// faster still, if the weights rule out an overflow for any input.
//
// A row of weights, with channels last, is split into blocks of 1, 2 or 3
// quads. The first halves of a block's quads are one *chain*, and the second
// halves another. A chain is *safe* if, in units of a power of two that divides
// all its weights, those of each sign add up to at most 128. Widening
// multiplies by that unit, at no cost. So a chain with large weights loses a
// bit or two of precision, and the others lose none.
//
// Compare Colbert et al., "A2Q: Accumulator-Aware Quantization with Guaranteed
// Overflow Avoidance" (2023). The runtime reads this file too, so it uses no
// LLVM.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_SUPPORT_CHAINS_H
#define QOPT_SUPPORT_CHAINS_H

#include <cstdint>

namespace mlir::qopt {

inline constexpr int64_t maxChainLength = 6;

/// 128 times the greatest unsigned byte still fits 16 bits with a sign.
inline constexpr int chainCapacity = 128;

/// 0 stands for weights without any guarantee.
static inline bool isChainLength(int64_t length) {
  return length >= 0 && length <= maxChainLength && length % 2 == 0;
}

/// The place in the row of a member of a chain.
static inline int64_t locateInChain(int64_t length, int64_t chain,
                                    int64_t member) {
  return chain / 2 * 2 * length + chain % 2 * 2 + member / 2 * 4 + member % 2;
}

/// The unit of a chain whose weights of one sign have at most this sum.
static inline int getChainUnit(int magnitude) {
  return magnitude <= chainCapacity       ? 1
         : magnitude <= 2 * chainCapacity ? 2
         : magnitude <= 4 * chainCapacity ? 4
                                          : 8;
}

/// Whether all chains of `length` in a row are safe.
bool hasSafeChains(const int8_t *row, int64_t size, int64_t length);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_CHAINS_H
