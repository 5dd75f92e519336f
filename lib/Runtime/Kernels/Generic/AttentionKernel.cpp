//===- AttentionKernel.cpp - Attention for a block of queries -------------===//
//
// The queries of a block are the lanes of the vectors. Then both GEMMs read
// keys and values where they lie, one number at a time, and the softmax needs
// no sum across lanes. A lone query has its depth in the lanes instead.
//
//===----------------------------------------------------------------------===//

#include "AttentionKernel.h"

#include <cfloat>
#include <cstdint>
#include <utility>

#ifdef __AVX512F__
#include <immintrin.h>
#endif

using namespace qopt_runtime;

static constexpr size_t lanes = QOPT_LANES;
/// A tile's sums, up to two vectors for each of its rows, stay in registers.
static constexpr size_t tileRows = lanes == 16 ? 8 : 6;
static constexpr float infinity = __builtin_inff();

using Floats = float __attribute__((vector_size(4 * lanes)));
using Ints = int32_t __attribute__((vector_size(4 * lanes)));

static Floats load(const float *from) {
  Floats x;
  __builtin_memcpy(&x, from, sizeof(x));
  return x;
}

static Floats store(float *to, Floats x) {
  __builtin_memcpy(to, &x, sizeof(x));
  return x;
}

static Floats greater(Floats x, Floats y) {
#ifdef __AVX512F__
  // The portable form would be two instructions, and three times as slow.
  return _mm512_max_ps(x, y);
#else
  return x > y ? x : y;
#endif
}

static float sumLanes(Floats x) {
#pragma GCC unroll 4
  for (size_t half = lanes / 2; half > 0; half /= 2) {
    Floats shifted = x;
#pragma GCC unroll 16
    for (size_t i = 0; i < lanes; ++i)
      shifted[i] = x[i ^ half];
    x += shifted;
  }
  return x[0];
}

/// For `x <= 0`. What would be too small to count is exactly 0.
static Floats exponential(Floats x) {
  // Adding this leaves a whole number in the low bits.
  constexpr float rounder = 0x1.8p23f;
  Floats shifted = x * 1.44269504f + rounder, whole = shifted - rounder;
  Floats r = x - whole * 0.693359375f + whole * 2.12194440e-4f;
  Floats series = r * (1 / 720.0f) + 1 / 120.0f;
  series =
      ((((series * r + 1 / 24.0f) * r + 1 / 6.0f) * r + 0.5f) * r + 1) * r + 1;
  auto power = reinterpret_cast<Floats>(
      ((reinterpret_cast<Ints>(shifted) + 127) & 0xff) << 23);
  return x < -80.0f ? Floats{} : series * power;
}

/// Interleaves a half of `x` with the same half of `y`.
template <size_t Half, size_t... Lane>
static Floats zip(Floats x, Floats y, std::index_sequence<Lane...>) {
  return __builtin_shufflevector(
      x, y, (Half * lanes + Lane) / 2 + Lane % 2 * lanes...);
}

static void transposeSquare(const float *from, size_t fromStride, float *to,
                            size_t toStride) {
  Floats now[lanes], next[lanes];
  for (size_t i = 0; i < lanes; ++i)
    now[i] = load(from + i * fromStride);
#pragma GCC unroll 4
  for (size_t done = 1; done < lanes; done *= 2) {
#pragma GCC unroll 8
    for (size_t i = 0; i < lanes / 2; ++i) {
      next[2 * i] =
          zip<0>(now[i], now[i + lanes / 2], std::make_index_sequence<lanes>());
      next[2 * i + 1] =
          zip<1>(now[i], now[i + lanes / 2], std::make_index_sequence<lanes>());
    }
    __builtin_memcpy(now, next, sizeof(now));
  }
  for (size_t i = 0; i < lanes; ++i)
    store(to + i * toStride, now[i]);
}

static void transpose(const float *from, size_t rows, size_t columns,
                      size_t fromStride, float *to, size_t toStride) {
  for (size_t top = 0; top < rows; top += lanes) {
    size_t left = 0;
    for (; top + lanes <= rows && left + lanes <= columns; left += lanes)
      transposeSquare(from + top * fromStride + left, fromStride,
                      to + left * toStride + top, toStride);
    for (size_t i = top; i < top + lanes && i < rows; ++i)
      for (size_t j = left; j < columns; ++j)
        to[j * toStride + i] = from[i * fromStride + j];
  }
}

/// Sets `Rows` rows of `out` to the sums, over `count` rows of `columns`, of
/// each such row times one of `numbers`.
template <size_t Vectors, size_t Rows>
static void multiplyTile(const float *numbers, size_t rowStride,
                         size_t termStride, const float *columns, size_t count,
                         float *out) {
  Floats sums[Rows][Vectors] = {};
  for (size_t k = 0; k < count;
       ++k, numbers += termStride, columns += Vectors * lanes)
#pragma GCC unroll 8
    for (size_t row = 0; row < Rows; ++row)
      for (size_t i = 0; i < Vectors; ++i)
        sums[row][i] += load(columns + i * lanes) * numbers[row * rowStride];
  __builtin_memcpy(out, sums, sizeof(sums));
}

template <size_t Vectors, size_t Rows = tileRows>
static void multiply(const float *numbers, size_t rows, size_t rowStride,
                     size_t termStride, const float *columns, size_t count,
                     float *out) {
  size_t row = 0;
  for (; row + Rows <= rows; row += Rows)
    multiplyTile<Vectors, Rows>(numbers + row * rowStride, rowStride,
                                termStride, columns, count,
                                out + row * Vectors * lanes);
  if constexpr (Rows > 1)
    multiply<Vectors, Rows == 6 ? 4 : Rows / 2>(
        numbers + row * rowStride, rows - row, rowStride, termStride, columns,
        count, out + row * Vectors * lanes);
}

namespace {
class Task {
public:
  Task(const AttentionProblem &problem, void *const *buffers, size_t batch,
       size_t head, size_t firstQuery, size_t count, BlockMask &mask,
       float *scratch);

  template <size_t Vectors>
  void runBlock() const;
  void runQuery() const;

private:
  void layOutMask(const void *data, size_t offset, size_t firstQuery);

  const AttentionProblem &p;
  BlockMask &mask;
  size_t count, width;
  const float *query, *key, *value;
  float *result;
  /// Rows of `width` floats: two sets with one for each key, and one for the
  /// queries and then the results.
  float *bias, *scores, *columns;
};
} // namespace

Task::Task(const AttentionProblem &problem, void *const *buffers, size_t batch,
           size_t head, size_t firstQuery, size_t count, BlockMask &mask,
           float *scratch)
    : p(problem), mask(mask), count(count),
      width(count == 1       ? 1
            : count <= lanes ? lanes
                             : 2 * lanes) {
  auto locate = [&](size_t buffer, const Strides &strides, size_t ownHead,
                    size_t token) {
    return static_cast<float *>(buffers[buffer]) + batch * strides.batch +
           ownHead * strides.head + token * strides.token;
  };
  query = locate(0, p.query, head, firstQuery);
  key = locate(1, p.key, head / p.headsPerKey, 0);
  value = locate(2, p.value, head / p.headsPerKey, 0);
  result = locate(3, p.result, head, firstQuery);
  bias = reinterpret_cast<float *>(&mask + 1);
  scores = scratch;
  columns = scores + (p.keys + 1) * 2 * lanes;

  size_t offset = batch * p.mask.batch + head * p.mask.head;
  if ((p.hasMask || p.isCausal) &&
      (mask.offset != offset || mask.firstQuery != firstQuery))
    layOutMask(p.hasMask ? buffers[4] : nullptr, offset, firstQuery);
}

/// Sets the first `count` of `row` to what the mask adds to a query's scores.
static void readMask(const AttentionProblem &p, const void *data, size_t start,
                     size_t count, float *__restrict row) {
  auto read = [&](auto get) {
    if (p.mask.element == 0)
      for (size_t t = 0; t < count; ++t)
        row[t] = get(start);
    else
      for (size_t t = 0; t < count; ++t)
        row[t] = get(start + t);
  };
  if (!data)
    read([](size_t) { return 0.0f; });
  else if (p.maskIsFloat)
    read([=](size_t i) { return static_cast<const float *>(data)[i]; });
  else
    read([=](size_t i) {
      return static_cast<const char *>(data)[i] ? 0.0f : -infinity;
    });
}

void Task::layOutMask(const void *data, size_t offset, size_t firstQuery) {
  size_t keys = p.keys, visibleKeys = 0;
  for (size_t i = 0, query = firstQuery; i < count; ++i, ++query) {
    float *row = scores + i * keys;
    size_t end = p.isCausal && query < keys ? query + 1 : keys;
    readMask(p, data, offset + query * p.mask.token, end, row);
    for (size_t t = end; t < keys; ++t)
      row[t] = -infinity;
    while (end > visibleKeys && row[end - 1] == -infinity)
      --end;
    visibleKeys = end > visibleKeys ? end : visibleKeys;
  }
  uint32_t hasBias = 0;
  for (size_t i = 0; i < count; ++i)
    for (size_t t = 0; t < visibleKeys; ++t)
      hasBias |= scores[i * keys + t] != 0;
  mask = {offset, firstQuery, visibleKeys, hasBias != 0};
  if (!hasBias)
    return;
  if (count < width)
    __builtin_memset(bias, 0, visibleKeys * width * sizeof(float));
  transpose(scores, count, visibleKeys, keys, bias, width);
}

template <size_t Vectors>
void Task::runBlock() const {
  constexpr size_t stride = Vectors * lanes;
  size_t keys = mask.visibleKeys;
  if (count < stride)
    __builtin_memset(columns, 0, p.depth * stride * sizeof(float));
  transpose(query, count, p.depth, p.query.token, columns, stride);
  multiply<Vectors>(key, keys, p.key.token, 1, columns, p.depth, scores);

  Floats greatest[Vectors], sums[Vectors] = {};
  for (Floats &x : greatest)
    x = Floats{} - FLT_MAX;
  // Stores could change members, for all that the compiler knows.
  auto forEachScore = [keys, scores = scores](auto update) {
    for (size_t at = 0; at < keys * stride; at += stride)
      for (size_t i = 0; i < Vectors; ++i)
        update(scores + at + i * lanes, at + i * lanes, i);
  };
  forEachScore([&, scale = p.scale, added = mask.hasBias ? bias : nullptr](
                   float *x, size_t at, size_t i) {
    greatest[i] = greater(
        store(x, load(x) * scale + (added ? load(added + at) : Floats{})),
        greatest[i]);
  });
  forEachScore([&](float *x, size_t, size_t i) {
    sums[i] += store(x, exponential(load(x) - greatest[i]));
  });

  multiply<Vectors>(value, p.valueDepth, 1, p.value.token, scores, keys,
                    columns);
  for (size_t i = 0; i < Vectors; ++i) {
    Floats factor = sums[i] == 0.0f ? sums[i] : 1 / sums[i];
    for (size_t at = i * lanes; at < p.valueDepth * stride; at += stride)
      store(columns + at, load(columns + at) * factor);
  }
  transpose(columns, p.valueDepth, count, stride, result, p.result.token);
}

void Task::runQuery() const {
  size_t keys = mask.visibleKeys;
  float greatest = -FLT_MAX;
  for (size_t t = 0; t < keys; ++t) {
    const float *row = key + t * p.key.token;
    Floats products{};
    size_t d = 0;
    for (; d + lanes <= p.depth; d += lanes)
      products += load(query + d) * load(row + d);
    float score = sumLanes(products);
    for (; d < p.depth; ++d)
      score += query[d] * row[d];
    scores[t] = score = score * p.scale + (mask.hasBias ? bias[t] : 0);
    greatest = score > greatest ? score : greatest;
  }
  store(scores + keys, Floats{} - infinity);
  Floats sums{};
  for (size_t t = 0; t < keys; t += lanes)
    sums += store(scores + t, exponential(load(scores + t) - greatest));
  float sum = sumLanes(sums), factor = sum == 0 ? 0 : 1 / sum;

  size_t d = 0;
  for (; d + 2 * lanes <= p.valueDepth; d += 2 * lanes) {
    Floats low{}, high{};
    for (size_t t = 0; t < keys; ++t) {
      low += load(value + t * p.value.token + d) * scores[t];
      high += load(value + t * p.value.token + d + lanes) * scores[t];
    }
    store(result + d, low * factor);
    store(result + d + lanes, high * factor);
  }
  for (; d < p.valueDepth; ++d) {
    float total = 0;
    for (size_t t = 0; t < keys; ++t)
      total += value[t * p.value.token + d] * scores[t];
    result[d] = total * factor;
  }
}

static void run(const AttentionProblem &problem, void *const *buffers,
                size_t batch, size_t head, size_t firstQuery, size_t count,
                BlockMask &mask, float *scratch) {
  Task task(problem, buffers, batch, head, firstQuery, count, mask, scratch);
  if (count == 1)
    task.runQuery();
  else if (count <= lanes)
    task.runBlock<1>();
  else
    task.runBlock<2>();
}

const AttentionKernel qopt_runtime::QOPT_KERNEL_NAME{2 * lanes, run};
