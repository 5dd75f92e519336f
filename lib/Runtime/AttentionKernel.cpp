//===- AttentionKernel.cpp - Attention for a block of queries -------------===//
//
// The queries of a block are the lanes of the vectors. Then both products read
// keys and values where they lie, one number at a time, and the softmax needs
// no sum across lanes. A lone query has its depth in the lanes instead.
//
//===----------------------------------------------------------------------===//

#include "AttentionKernel.h"

#include <cfloat>
#include <cstdint>

using namespace qopt_runtime;

static constexpr size_t lanes = QOPT_LANES;
/// A tile's sums, two vectors for each of its rows, stay in registers.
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

static Floats greater(Floats x, Floats y) { return x > y ? x : y; }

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

/// Sets `Rows` rows of `out` to the sums, over `count` rows of `columns`, of
/// each such row times one of `numbers`.
template <size_t Rows>
static void multiplyTile(const float *numbers, size_t rowStride,
                         size_t termStride, const float *columns, size_t count,
                         float *out) {
  Floats sums[Rows][2] = {}; // NOLINT(modernize-avoid-c-arrays)
  for (size_t k = 0; k < count;
       ++k, numbers += termStride, columns += 2 * lanes) {
    Floats low = load(columns), high = load(columns + lanes);
#pragma GCC unroll 8
    for (size_t row = 0; row < Rows; ++row) {
      sums[row][0] += low * numbers[row * rowStride];
      sums[row][1] += high * numbers[row * rowStride];
    }
  }
  __builtin_memcpy(out, sums, sizeof(sums));
}

template <size_t Rows = tileRows>
static void multiply(const float *numbers, size_t rows, size_t rowStride,
                     size_t termStride, const float *columns, size_t count,
                     float *out) {
  size_t row = 0;
  for (; row + Rows <= rows; row += Rows)
    multiplyTile<Rows>(numbers + row * rowStride, rowStride, termStride,
                       columns, count, out + row * 2 * lanes);
  if constexpr (Rows > 1)
    multiply<Rows == 6 ? 4 : Rows / 2>(numbers + row * rowStride, rows - row,
                                       rowStride, termStride, columns, count,
                                       out + row * 2 * lanes);
}

namespace {
class Task {
public:
  Task(const AttentionProblem &problem, void *const *buffers, size_t batch,
       size_t head, size_t firstQuery, size_t count, AttentionScratch &scratch);

  void runBlock() const;
  void runQuery() const;

private:
  void layOutMask(const void *mask, size_t offset, size_t firstQuery);

  const AttentionProblem &p;
  AttentionScratch &scratch;
  size_t count, width;
  bool hasBias;
  const float *query, *key, *value;
  float *result;
  /// Rows of `width` floats: two sets with one for each key, and one for the
  /// queries and then the results.
  float *bias, *scores, *columns;
};
} // namespace

Task::Task(const AttentionProblem &problem, void *const *buffers, size_t batch,
           size_t head, size_t firstQuery, size_t count,
           AttentionScratch &scratch)
    : p(problem), scratch(scratch), count(count),
      width(count == 1 ? 1 : 2 * lanes), hasBias(p.hasMask || p.isCausal) {
  auto locate = [&](size_t buffer, const Strides &strides, size_t ownHead,
                    size_t token) {
    return static_cast<float *>(buffers[buffer]) + batch * strides.batch +
           ownHead * strides.head + token * strides.token;
  };
  query = locate(0, p.query, head, firstQuery);
  key = locate(1, p.key, head / p.headsPerKey, 0);
  value = locate(2, p.value, head / p.headsPerKey, 0);
  result = locate(3, p.result, head, firstQuery);
  bias = reinterpret_cast<float *>(&scratch + 1);
  scores = bias + (p.keys + 1) * 2 * lanes;
  columns = scores + (p.keys + 1) * 2 * lanes;

  // The heads mostly share a mask, and come one after the other.
  size_t offset = batch * p.mask.batch + head * p.mask.head;
  if (!hasBias)
    scratch.visibleKeys = p.keys;
  else if (scratch.maskOffset != offset || scratch.firstQuery != firstQuery)
    layOutMask(p.hasMask ? buffers[4] : nullptr, offset, firstQuery);
}

void Task::layOutMask(const void *mask, size_t offset, size_t firstQuery) {
  scratch = {offset, firstQuery, 0};
  auto getBias = [&](size_t row, size_t column) {
    size_t index = offset + row * p.mask.token + column * p.mask.element;
    if (p.isCausal && column > row)
      return -infinity;
    if (mask && p.maskIsFloat)
      return static_cast<const float *>(mask)[index];
    return !mask || static_cast<const char *>(mask)[index] ? 0.0f : -infinity;
  };
  for (size_t i = 0; i < count; ++i) {
    size_t end = p.keys;
    while (end > scratch.visibleKeys &&
           getBias(firstQuery + i, end - 1) == -infinity)
      --end;
    scratch.visibleKeys = end;
  }
  for (size_t t = 0; t < scratch.visibleKeys; ++t)
    for (size_t i = 0; i < width; ++i)
      bias[t * width + i] = i < count ? getBias(firstQuery + i, t) : 0;
}

void Task::runBlock() const {
  constexpr size_t stride = 2 * lanes;
  size_t keys = scratch.visibleKeys;
  if (count < stride)
    __builtin_memset(columns, 0, p.depth * stride * sizeof(float));
  for (size_t i = 0; i < count; ++i)
    for (size_t d = 0; d < p.depth; ++d)
      columns[d * stride + i] = query[i * p.query.token + d];
  multiply(key, keys, p.key.token, 1, columns, p.depth, scores);

  Floats factors[2]; // NOLINT(modernize-avoid-c-arrays)
  for (size_t half = 0; half < 2; ++half) {
    Floats greatest = Floats{} - FLT_MAX, sum{};
    for (size_t i = half * lanes; i < keys * stride; i += stride) {
      store(scores + i,
            load(scores + i) * p.scale + (hasBias ? load(bias + i) : Floats{}));
      greatest = greater(load(scores + i), greatest);
    }
    for (size_t i = half * lanes; i < keys * stride; i += stride)
      sum += store(scores + i, exponential(load(scores + i) - greatest));
    factors[half] = sum == 0.0f ? sum : 1 / sum;
  }

  multiply(value, p.valueDepth, 1, p.value.token, scores, keys, columns);
  for (size_t i = 0; i < 2 * p.valueDepth; ++i)
    store(columns + i * lanes, load(columns + i * lanes) * factors[i % 2]);
  for (size_t i = 0; i < count; ++i)
    for (size_t d = 0; d < p.valueDepth; ++d)
      result[i * p.result.token + d] = columns[d * stride + i];
}

void Task::runQuery() const {
  size_t keys = scratch.visibleKeys;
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
    scores[t] = score = score * p.scale + (hasBias ? bias[t] : 0);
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
                AttentionScratch &scratch) {
  Task task(problem, buffers, batch, head, firstQuery, count, scratch);
  if (count == 1)
    task.runQuery();
  else
    task.runBlock();
}

const AttentionKernel qopt_runtime::QOPT_KERNEL_NAME{2 * lanes, run};
