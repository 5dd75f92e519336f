//===- Vectors.h - Vectors of the width that a file is compiled for -------===//
//
// A kernel that is written with these is compiled once for each instruction
// set, with `QOPT_LANES` floats in a vector. Everything here is static, since
// the linker could pick the wide copy of an inline function for all.
//
// On Arm, a vector is two of NEON's 32 registers. So the tiles that fill AVX2's
// 16 fill those too.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_VECTORS_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_VECTORS_H

#include <cstddef>
#include <cstdint>
#include <type_traits>

#ifdef __SSE2__
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

#ifndef QOPT_LANES
#define QOPT_LANES 8
#endif
#define QOPT_PASTE(name, lanes) name##lanes
#define QOPT_WITH_LANES(name, lanes) QOPT_PASTE(name, lanes)
/// Appends the number of lanes, which keeps the compiled copies apart.
#define QOPT_KERNEL(name) QOPT_WITH_LANES(name, QOPT_LANES)
#define QOPT_QUOTE(name) #name
#define QOPT_EXPAND_AND_QUOTE(name) QOPT_QUOTE(name)
/// The same as a string. Each width packs its weights in its own way.
#define QOPT_KERNEL_NAME(name) QOPT_EXPAND_AND_QUOTE(QOPT_KERNEL(name))

namespace qopt_runtime {

static constexpr size_t lanes = QOPT_LANES;

template <typename Element, size_t Count = lanes>
using Vector [[gnu::vector_size(sizeof(Element) * Count)]] = Element;
using Floats = Vector<float>;
using Ints = Vector<int32_t>;
using Bits = Vector<uint32_t>;
using Shorts = Vector<int16_t, 2 * lanes>;
using Bytes = Vector<int8_t, 4 * lanes>;
#ifdef __ARM_NEON
using Half = __fp16;
#else
using Half = _Float16;
#endif

template <typename V = Floats>
static inline V load(const void *from) {
  V x;
  __builtin_memcpy(&x, from, sizeof(x));
  return x;
}

template <typename V>
static inline V store(void *to, V x) {
  __builtin_memcpy(to, &x, sizeof(x));
  return x;
}

/// The four bytes at `from`, in each lane.
static inline Ints broadcast(const void *from) {
  return Ints{} + load<int32_t>(from);
}

/// Unlike adding zero, subtracting it changes no number, and costs nothing.
static inline Floats splat(float x) { return x - Floats{}; }

static inline Floats toFloats(Ints x) {
  return __builtin_convertvector(x, Floats);
}

/// Those from `end` on are zero.
static inline Floats loadFloats(const float *row, size_t index, size_t end) {
  if (index + lanes <= end)
    return load(row + index);
  Floats rest{};
  for (size_t i = index; i < end; ++i)
    rest[i - index] = row[i];
  return rest;
}

/// Stores the first `count` lanes, or all.
static inline void storeFloats(float *to, Floats x, size_t count) {
  if (count >= lanes)
    store(to, x);
  else
    for (size_t i = 0; i < count; ++i)
      to[i] = x[i];
}

/// `y` if either is NaN.
static inline Floats greater(Floats x, Floats y) {
#ifdef __AVX512F__
  // The portable form would be two instructions, and three times as slow.
  return _mm512_max_ps(x, y);
#else
  return x > y ? x : y;
#endif
}

static inline Floats lesser(Floats x, Floats y) {
#ifdef __AVX512F__
  return _mm512_min_ps(x, y);
#else
  return x < y ? x : y;
#endif
}

/// Folds the lanes with `combine`.
template <typename V, typename Combine>
static inline auto reduce(V x, Combine combine) {
#pragma GCC unroll 4
  for (size_t half = lanes / 2; half > 0; half /= 2) {
    V shifted = x;
#pragma GCC unroll 16
    for (size_t i = 0; i < lanes; ++i)
      shifted[i] = x[i ^ half];
    x = combine(x, shifted);
  }
  return x[0];
}

template <typename V>
static inline auto sumLanes(V x) {
  return reduce(x, [](V a, V b) { return a + b; });
}

/// Ties go to even. The magnitudes must be below 2^22.
static inline Ints roundToInts(Floats x) {
#if QOPT_LANES == 16 && defined(__AVX512F__)
  return Ints(_mm512_cvtps_epi32(x));
#elif QOPT_LANES == 8 && defined(__AVX__)
  return Ints(_mm256_cvtps_epi32(x));
#elif QOPT_LANES == 8 && defined(__ARM_NEON)
  auto halves = load<float32x4x2_t>(&x);
  int32x4_t rounded[] = {vcvtnq_s32_f32(halves.val[0]),
                         vcvtnq_s32_f32(halves.val[1])};
  return load<Ints>(rounded);
#else
  constexpr float rounder = 0x1.8p23f;
  return Ints(x + rounder) - Ints(splat(rounder));
#endif
}

// Given intrinsics, compilers would do all the products first, or copy the
// sums from register to register.

/// Adds the two products of 16-bit numbers in each lane.
static inline void addPairs(Ints &sums, Ints x, Ints y) {
#if QOPT_LANES == 16 && defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(y));
#elif QOPT_LANES == 8 && defined(__AVX2__)
  Ints products;
  asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
               : "+x"(sums), "=&x"(products)
               : "x"(x), "x"(y));
#elif QOPT_LANES == 4 && defined(__SSE2__)
  sums += Ints(_mm_madd_epi16(__m128i(x), __m128i(y)));
#else
  auto low = [](Ints pairs) { return Ints(Bits(pairs) << 16) >> 16; };
  sums += low(x) * low(y) + (x >> 16) * (y >> 16);
#endif
}

/// Adds the four products of bytes in each lane; those of `x` are unsigned.
/// With AVX2 each pair has a 16-bit sum of its own, which must not overflow.
/// Either way, `widen` then gives the lanes' sums.
template <bool IsFirst = false>
static inline void addQuads(Ints &sums, Ints x, Ints y) {
#if QOPT_LANES == 8 && defined(__AVX2__)
  Ints products;
  if constexpr (IsFirst)
    asm volatile("vpmaddubsw %2, %1, %0" : "=x"(sums) : "x"(x), "x"(y));
  else
    asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
                 : "+x"(sums), "=&x"(products)
                 : "x"(x), "x"(y));
#else
  if constexpr (IsFirst)
    sums = Ints{};
#if QOPT_LANES == 16 && defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(y));
#else
  for (int shift = 0; shift < 32; shift += 8)
    sums += Ints(Bits(x) << shift >> 24) * (Ints(Bits(y) << shift) >> 24);
#endif
#endif
}

static inline Ints widen(Ints sums) {
#if QOPT_LANES == 8 && defined(__AVX2__)
  return Ints(_mm256_madd_epi16(__m256i(sums), _mm256_set1_epi16(1)));
#else
  return sums;
#endif
}

/// Saturates four vectors to bytes, in order, after it has added `zero`.
static inline Bytes narrow(const Ints (&x)[4], int16_t zero) {
#if QOPT_LANES == 8 && defined(__AVX2__)
  auto toWords = [&](size_t i) {
    return _mm256_adds_epi16(
        _mm256_packs_epi32(__m256i(x[i]), __m256i(x[i + 1])),
        _mm256_set1_epi16(zero));
  };
  // Packing works within each half of a vector, which this makes up for.
  return Bytes(
      _mm256_permutevar8x32_epi32(_mm256_packs_epi16(toWords(0), toWords(2)),
                                  _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
#elif QOPT_LANES == 8 && defined(__ARM_NEON)
  int8x8_t parts[4];
  for (size_t i = 0; i < 4; ++i) {
    auto halves = load<int32x4x2_t>(&x[i]);
    parts[i] = vqmovn_s16(
        vqaddq_s16(vqmovn_high_s32(vqmovn_s32(halves.val[0]), halves.val[1]),
                   vdupq_n_s16(zero)));
  }
  return load<Bytes>(parts);
#else
  Vector<int8_t> parts[4];
  for (size_t i = 0; i < 4; ++i) {
    Ints shifted = x[i] + zero;
    shifted = shifted < INT8_MIN ? INT8_MIN : shifted;
    parts[i] = __builtin_convertvector(shifted > INT8_MAX ? INT8_MAX : shifted,
                                       Vector<int8_t>);
  }
  return load<Bytes>(parts);
#endif
}

/// Covers `rows` with tiles, and calls `run` with each one's height and first
/// row.
template <size_t Height, typename Run>
static void forEachTile(size_t rows, const Run &run, size_t row = 0) {
  for (; row + Height <= rows; row += Height)
    run(std::integral_constant<size_t, Height>(), row);
  if constexpr (Height > 1)
    if (row < rows)
      forEachTile<Height - 1>(rows, run, row);
}

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_VECTORS_H
