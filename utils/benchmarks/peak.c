// Multiplies bytes as fast as one core can, without touching memory. Each
// function returns how many MACs it did.

#include <immintrin.h>

enum { numSums = 12 };

__attribute__((target("avx512vnni"))) long with_avx512_vnni(long rounds) {
  __m512i sums[numSums] = {0}, bytes = _mm512_set1_epi8(1);
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll numSums
    for (int i = 0; i < numSums; ++i)
      __asm__ volatile("vpdpbusd %1, %1, %0" : "+v"(sums[i]) : "v"(bytes));
  }
  return rounds * numSums * (long)sizeof(bytes);
}

/// With chains of six products, the longest that qopt fits weights to.
__attribute__((target("avx2"))) long with_avx2(long rounds) {
  __m256i sums[numSums] = {0}, bytes = _mm256_set1_epi8(1), chain, products;
  for (long round = 0; round < rounds; round += 3) {
#pragma GCC unroll numSums
    for (int i = 0; i < numSums; ++i)
      __asm__ volatile("vpmaddubsw %3, %3, %1;"
                       "vpmaddubsw %3, %3, %2; vpaddw %2, %1, %1;"
                       "vpmaddubsw %3, %3, %2; vpaddw %2, %1, %1;"
                       "vpmaddwd %3, %1, %1; vpaddd %1, %0, %0"
                       : "+x"(sums[i]), "=&x"(chain), "=&x"(products)
                       : "x"(bytes));
  }
  return rounds * numSums * (long)sizeof(bytes);
}
