// Multiplies bytes as fast as a core with AVX-512 VNNI can, without touching memory.

#include <immintrin.h>

enum { numSums = 12 };

/// Returns how many multiply-adds it did.
__attribute__((target("avx512vnni"))) long multiplyBytes(long rounds) {
  __m512i sums[numSums] = {0}, bytes = _mm512_set1_epi8(1);
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll numSums
    for (int i = 0; i < numSums; ++i)
      __asm__ volatile("vpdpbusd %1, %1, %0" : "+v"(sums[i]) : "v"(bytes));
  }
  return rounds * numSums * (long)sizeof(bytes);
}
