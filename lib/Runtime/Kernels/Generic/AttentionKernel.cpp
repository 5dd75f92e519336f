//===- AttentionKernel.cpp - Attention for a block of queries -------------===//
//
// The queries of a block are the lanes of the vectors. Then both GEMMs read
// keys and values where they lie, one number at a time, and the softmax needs
// no sum across lanes. A lone query has its depth in the lanes instead.
//
// In 16 bits, each query, key and value has a scale of its own, so a hidden key
// has no effect. A lane then holds a pair of numbers, and does twice the work.
//
//===----------------------------------------------------------------------===//

#include "AttentionKernel.h"
#include "Vectors.h"

#include <cfloat>
#include <type_traits>
#include <utility>

using namespace qopt_runtime;

/// A tile's sums, up to two vectors for each of its rows, stay in registers.
static constexpr size_t tileRows = lanes == 16 ? 8 : 6;
static constexpr float infinity = __builtin_inff();
/// The values of this many keys stay in the first cache while they are summed.
static constexpr size_t keysAtATime = 32;

/// In 16 bits, values go up to the first, and the probabilities of a query add
/// up to the second. So their products add up to less than 2^31.
static constexpr float maxValue = 4095,
                       maxProbabilities = (1 << 19) - maxKeysInInt16;
/// The scale of smaller numbers would have no finite inverse.
static constexpr float leastMagnitude = 1e-25f;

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

/// The same within 1e-4, which is finer than the probabilities in 16 bits.
static Floats roughExponential(Floats x) {
  constexpr float exponentBias = 127, rounder = 0x1.8p23f + exponentBias;
  x = greater(Floats{} - exponentBias, x * 1.44269504f);
  Floats shifted = x + rounder, r = x - (shifted - rounder);
  return (((r * 5.5171669e-2f + 2.4261113e-1f) * r + 6.9326099e-1f) * r +
          9.9992807e-1f) *
         Floats(Bits(shifted) << 23);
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

namespace {
/// Each row of the result is the sum, over `count` rows of `columns`, of each
/// such row times one of `numbers`.
struct Product {
  const float *numbers;
  size_t rows, rowStride, termStride;
  const float *columns;
  size_t count;
  float *result;
  /// Whether the result has a part of the sums already.
  bool adds = false;
};
} // namespace

/// With `Ints`, the operands hold pairs.
template <typename Sum, size_t Vectors, size_t Rows = tileRows>
static void multiply(Product p) {
  for (; p.rows >= Rows; p.rows -= Rows, p.numbers += Rows * p.rowStride) {
    Sum sums[Rows][Vectors];
#pragma GCC unroll 16
    for (size_t i = 0; i < Rows * Vectors; ++i)
      sums[i / Vectors][i % Vectors] =
          p.adds ? load<Sum>(p.result + i * lanes) : Sum{};
    const float *numbers = p.numbers, *columns = p.columns;
    // On Arm, unrolling would copy the sums from register to register.
#ifndef __ARM_NEON
#pragma GCC unroll 2
#endif
    for (size_t k = 0; k < p.count;
         ++k, numbers += p.termStride, columns += Vectors * lanes) {
      Sum loaded[Vectors];
      for (size_t i = 0; i < Vectors; ++i)
        loaded[i] = load<Sum>(columns + i * lanes);
#pragma GCC unroll 8
      for (size_t row = 0; row < Rows; ++row) {
        auto number = Sum(broadcast(numbers + row * p.rowStride));
        for (size_t i = 0; i < Vectors; ++i) {
          if constexpr (std::is_same_v<Sum, Ints>)
            addPairs(sums[row][i], number, loaded[i]);
          else
            sums[row][i] += loaded[i] * number;
        }
      }
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < Rows * Vectors; ++i, p.result += lanes)
      store(p.result, sums[i / Vectors][i % Vectors]);
  }
  if constexpr (Rows > 1)
    if (p.rows != 0)
      multiply<Sum, Vectors, Rows == 6 ? 4 : Rows / 2>(p);
}

/// A head's rows lie too far apart for the processor to fetch them on its own.
static void prefetchRow(const float *row, size_t count) {
  for (size_t i = 0; i < count; i += 16)
    __builtin_prefetch(row + i);
}

/// The greater magnitude, where NaN is the greatest.
static Ints includeMagnitude(Ints greatest, Floats x) {
  Ints bits = Ints(x) & INT32_MAX;
  return bits > greatest ? bits : greatest;
}

static float findMagnitude(const float *row, size_t count) {
  auto greatest = Ints(splat(leastMagnitude));
  for (size_t i = 0; i < count; i += lanes)
    greatest = includeMagnitude(greatest, loadFloats(row, i, count));
  int32_t bits = reduce(greatest, [](Ints x, Ints y) { return x > y ? x : y; });
  return load<float>(&bits);
}

static Bits makePairs(Floats first, Floats second) {
  return (Bits(roundToInts(first)) & 0xffff) | Bits(roundToInts(second)) << 16;
}

namespace {
class Task {
public:
  Task(const AttentionProblem &problem, void *const *buffers, size_t batch,
       size_t head, size_t firstQuery, size_t count, BlockMask &mask,
       float *scratch);

  template <size_t Vectors>
  void runBlock() const;
  template <size_t Vectors>
  void runBlockInInt16(RoundedHead &head) const;
  void runQuery() const;

private:
  void layOutMask(const void *data, size_t offset, size_t firstQuery);
  void round(RoundedHead &head) const;
  template <size_t Vectors>
  void loadQueries() const;
  template <size_t Vectors, typename Read, typename Write>
  void forEachScore(Read read, Write write) const;
  template <size_t Vectors>
  void sumValues(size_t d, float factor) const;

  const AttentionProblem &p;
  BlockMask &mask;
  /// `later` counts the queries from this block's first on.
  size_t count, later, width;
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
    : p(problem), mask(mask), count(count), later(problem.queries - firstQuery),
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
    // Many models hide keys with the least float. That hides nothing in a row
    // of nothing else.
    size_t seen = end;
    while (seen != 0 && row[seen - 1] <= -FLT_MAX)
      --seen;
    while (end > seen && (row[end - 1] == -infinity ||
                          (seen != 0 && row[seen - 1] > -FLT_MAX / 2)))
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
void Task::loadQueries() const {
  constexpr size_t stride = Vectors * lanes;
  if (count < stride)
    __builtin_memset(columns, 0, p.depth * stride * sizeof(float));
  transpose(query, count, p.depth, p.query.token, columns, stride);
}

/// `read` gives a score from its key, its vector and its product's place. Then
/// `write` gets the same, and the masked score less its query's greatest.
template <size_t Vectors, typename Read, typename Write>
void Task::forEachScore(Read read, Write write) const {
  constexpr size_t stride = Vectors * lanes;
  // Stores could change members, for all that the compiler knows.
  size_t keys = mask.visibleKeys;
  float *all = scores;
  const float *added = mask.hasBias ? bias : nullptr;
  Floats greatest[Vectors];
  for (Floats &x : greatest)
    x = Floats{} - FLT_MAX;
  for (size_t t = 0; t < keys; ++t) {
    for (size_t i = 0, at = t * stride; i < Vectors; ++i, at += lanes) {
      Floats score =
          read(t, i, all + at) + (added ? load(added + at) : Floats{});
      greatest[i] = greater(store(all + at, score), greatest[i]);
    }
  }
  for (size_t t = 0; t < keys; ++t)
    for (size_t i = 0, at = t * stride; i < Vectors; ++i, at += lanes)
      write(t, i, all + at, load(all + at) - greatest[i]);
}

static Floats divideUnlessZero(Floats x, Floats y, float otherwise = 0) {
  return y == 0.0f ? splat(otherwise) : x / y;
}

template <size_t Vectors>
void Task::runBlock() const {
  constexpr size_t stride = Vectors * lanes;
  size_t keys = mask.visibleKeys;
  loadQueries<Vectors>();
  multiply<Floats, Vectors>(
      {key, keys, p.key.token, 1, columns, p.depth, scores});
  Floats sums[Vectors] = {};
  forEachScore<Vectors>(
      [scale = p.scale](size_t, size_t, const float *x) {
        return load(x) * scale;
      },
      [&](size_t, size_t i, float *to, Floats x) {
        sums[i] += store(to, exponential(x));
      });

  for (size_t t = 0; t == 0 || t < keys; t += keysAtATime)
    multiply<Floats, Vectors>({value + t * p.value.token, p.valueDepth, 1,
                               p.value.token, scores + t * stride,
                               keys - t < keysAtATime ? keys - t : keysAtATime,
                               columns, t != 0});
  for (size_t i = 0; i < Vectors; ++i) {
    Floats factor = divideUnlessZero(splat(1), sums[i], p.blindResult);
    for (size_t at = i * lanes; at < p.valueDepth * stride; at += stride)
      store(columns + at, load(columns + at) * factor);
  }
  transpose(columns, p.valueDepth, count, stride, result, p.result.token);
}

/// Two vectors of this magnitude have a product below 2^31.
static float getMaxElement(size_t depth) {
  return __builtin_floorf(32767 /
                          __builtin_sqrtf(static_cast<float>(depth) / 2));
}

/// Brings `head` up to the keys that this block sees.
void Task::round(RoundedHead &head) const {
  if (head.key != key)
    head.count = 0;
  head.key = key;
  constexpr size_t keysAhead = 8;
  float maxElement = getMaxElement(p.depth);
  for (; head.count < mask.visibleKeys; head.count += 2) {
    const float *rows[2];
    float factors[2];
    for (size_t i = 0; i < 2; ++i) {
      // A last key without a partner is paired with itself, at no weight.
      size_t t = head.count + i < p.keys ? head.count + i : head.count;
      const float *row = key + t * p.key.token;
      if (t + keysAhead < p.keys) {
        prefetchRow(row + keysAhead * p.key.token, p.depth);
        prefetchRow(value + (t + keysAhead) * p.value.token, p.valueDepth);
      }
      head.keyScales[t] = findMagnitude(row, p.depth) / maxElement;
      float factor = 1 / head.keyScales[t];
      for (size_t d = 0; d < p.depth; d += lanes)
        store(reinterpret_cast<int16_t *>(head.keys) + t * p.depth + d,
              __builtin_convertvector(
                  roundToInts(loadFloats(row, d, p.depth) * factor),
                  Vector<int16_t>));
      rows[i] = value + t * p.value.token;
      head.valueScales[t] = findMagnitude(rows[i], p.valueDepth) / maxValue;
      factors[i] = 1 / head.valueScales[t];
    }
    for (size_t d = 0; d < p.valueDepth; d += lanes)
      store(head.values + head.count / 2 * p.valueDepth + d,
            makePairs(loadFloats(rows[0], d, p.valueDepth) * factors[0],
                      loadFloats(rows[1], d, p.valueDepth) * factors[1]));
  }
}

template <size_t Vectors>
void Task::runBlockInInt16(RoundedHead &head) const {
  constexpr size_t stride = Vectors * lanes;
  size_t keys = mask.visibleKeys, depth = p.depth, pairs = (keys + 1) / 2;
  round(head);
  loadQueries<Vectors>();
  // The next task is likely to be the next block of this head.
  for (size_t i = 0; i < count; ++i) {
    prefetchRow(result + i * p.result.token, p.valueDepth);
    if (count + i < later)
      prefetchRow(query + (count + i) * p.query.token, depth);
  }
  Floats scales[Vectors], sums[Vectors] = {};
  for (size_t i = 0; i < Vectors; ++i) {
    float *own = columns + i * lanes;
    auto greatest = Ints(splat(leastMagnitude));
    for (size_t d = 0; d < depth; ++d)
      greatest = includeMagnitude(greatest, load(own + d * stride));
    Floats factor = getMaxElement(depth) / Floats(greatest);
    scales[i] = p.scale / factor;
    for (size_t d = 0; d < depth; d += 2)
      store(own + d / 2 * stride,
            makePairs(load(own + d * stride) * factor,
                      load(own + (d + 1) * stride) * factor));
  }
  multiply<Ints, Vectors>(
      {head.keys, keys, depth / 2, 1, columns, depth / 2, scores});
  Floats totals[Vectors] = {}, greatest[Vectors] = {}, factors[Vectors];
  forEachScore<Vectors>(
      [&, ofKeys = head.keyScales](size_t t, size_t i, const float *x) {
        return toFloats(load<Ints>(x)) * scales[i] * ofKeys[t];
      },
      // The probabilities take on the scales of the values.
      [&, ofValues = head.valueScales](size_t t, size_t i, float *to,
                                       Floats x) {
        Floats numerator = roughExponential(x),
               weight = store(to, numerator * ofValues[t]);
        sums[i] += numerator;
        totals[i] += weight;
        greatest[i] = greater(weight, greatest[i]);
      });

  float *all = scores;
  for (size_t i = 0; i < Vectors; ++i) {
    store(all + keys * stride + i * lanes, Floats{});
    scales[i] = greater(greatest[i] / INT16_MAX, totals[i] / maxProbabilities);
    factors[i] = divideUnlessZero(splat(1), scales[i]);
  }
  for (size_t pair = 0; pair < pairs; ++pair)
    for (size_t i = 0, at = pair * stride; i < Vectors; ++i, at += lanes)
      store(all + at,
            makePairs(load(all + at + pair * stride) * factors[i],
                      load(all + at + (pair + 1) * stride) * factors[i]));

  constexpr size_t step = 2 * keysAtATime;
  for (size_t pair = 0; pair == 0 || pair < pairs; pair += step)
    multiply<Ints, Vectors>({head.values + pair * p.valueDepth, p.valueDepth, 1,
                             p.valueDepth, scores + pair * stride,
                             pairs - pair < step ? pairs - pair : step, columns,
                             pair != 0});
  for (size_t i = 0; i < Vectors; ++i) {
    Floats factor = divideUnlessZero(scales[i], sums[i], p.blindResult);
    for (size_t at = i * lanes; at < p.valueDepth * stride; at += stride)
      store(columns + at, toFloats(load<Ints>(columns + at)) * factor);
  }
  transpose(columns, p.valueDepth, count, stride, result, p.result.token);
}

/// Finishes a lone query's result from element `d` on.
template <size_t Vectors>
void Task::sumValues(size_t d, float factor) const {
  for (; d + Vectors * lanes <= p.valueDepth; d += Vectors * lanes) {
    Floats sums[Vectors] = {};
    for (size_t t = 0; t < mask.visibleKeys; ++t)
#pragma GCC unroll 8
      for (size_t i = 0; i < Vectors; ++i)
        sums[i] += load(value + t * p.value.token + d + i * lanes) * scores[t];
    for (size_t i = 0; i < Vectors; ++i)
      store(result + d + i * lanes, sums[i] * factor);
  }
  if constexpr (Vectors > 1)
    return sumValues<Vectors / 2>(d, factor);
  for (; d < p.valueDepth; ++d) {
    float total = 0;
    for (size_t t = 0; t < mask.visibleKeys; ++t)
      total += value[t * p.value.token + d] * scores[t];
    result[d] = total * factor;
  }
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
  float sum = sumLanes(sums);
  sumValues<8>(0, sum == 0 ? p.blindResult : 1 / sum);
}

static void run(const AttentionProblem &problem, void *const *buffers,
                size_t batch, size_t head, size_t firstQuery, size_t count,
                BlockMask &mask, RoundedHead *rounded, float *scratch) {
  Task task(problem, buffers, batch, head, firstQuery, count, mask, scratch);
  if (count == 1)
    task.runQuery();
  else if (rounded)
    count <= lanes ? task.runBlockInInt16<1>(*rounded)
                   : task.runBlockInInt16<2>(*rounded);
  else
    count <= lanes ? task.runBlock<1>() : task.runBlock<2>();
}

const AttentionKernel qopt_runtime::QOPT_KERNEL(attentionKernel){2 * lanes,
                                                                 run};
