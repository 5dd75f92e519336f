//===- Mean.cpp - A mean that sums in 64 bits -----------------------------===//

#include "Mean.h"

#include "qopt/Support/Clones.h"

#include <algorithm>
#include <cmath>

using namespace qopt_plan;
using namespace qopt_runtime;

/// For fewer elements, handing tasks over takes longer than they do.
static constexpr size_t minParallelElements = 1 << 16;

Mean::Mean(const SizedDelegate &sized, Engine &engine)
    : node(*sized.delegate.nodes.back()),
      from(*sized.delegate.values[node.inputs[0]]),
      to(*sized.delegate.values[node.output]),
      inputShape(sized.shapes[node.inputs[0]]),
      outputShape(sized.shapes[node.output]), engine(engine),
      outputBuffer(sized.getBuffer(node.output)), blockStart(inputShape.size()),
      sums(getByteSize(outputShape, 1)) {
  if (from.data < 0)
    inputBuffer = sized.getBuffer(node.inputs[0]);
  else
    constant =
        sized.model.getConstant(from.data, getByteSize(from, inputShape));
  while (blockStart > 0 &&
         outputShape[blockStart - 1] == inputShape[blockStart - 1])
    columns *= inputShape[--blockStart];
  while (blockStart > 0 && outputShape[blockStart - 1] == 1)
    rows *= inputShape[--blockStart];
}

void Mean::appendTimings(std::vector<Timing> &timings,
                         double microseconds) const {
  timings.push_back({node.layer, "Mean", ownEngine, true, microseconds});
}

/// Adds each column to its sum. A few elements at a time are summed in
/// `Partial`, which is faster.
template <typename Partial, typename T>
[[gnu::always_inline]] static inline void
addColumns(const T *block, size_t rows, size_t columns, double *sums) {
  constexpr size_t maxWidth = 256, maxTerms = 32;
  // Short rows lie side by side, so that they fill the vectors.
  size_t abreast = std::clamp<size_t>(64 / columns, 1, rows);
  size_t stride = abreast * columns, count = rows * columns;
  for (size_t first = 0; first < count; first += maxTerms * stride)
    for (size_t left = 0; left < stride; left += maxWidth) {
      size_t width = std::min(maxWidth, stride - left);
      Partial partial[maxWidth];
      std::fill_n(partial, width, 0);
      for (size_t at = first + left;
           at < std::min(first + maxTerms * stride, count); at += stride)
        for (size_t i = 0, end = std::min(width, count - at); i < end; ++i)
          partial[i] += block[at + i];
      for (size_t i = 0; i < width; i += columns)
        for (size_t j = 0; j < std::min(columns, width); ++j)
          sums[left + j] += partial[i + j];
    }
}

QOPT_VECTOR_CLONES static void addBytes(const int8_t *block, size_t rows,
                                        size_t columns, double *sums) {
  addColumns<int32_t>(block, rows, columns, sums);
}

QOPT_VECTOR_CLONES static void addFloats(const float *block, size_t rows,
                                         size_t columns, double *sums) {
  addColumns<float>(block, rows, columns, sums);
}

void Mean::addBlock(const void *input, size_t block) {
  size_t place = 0, stride = columns, rest = block;
  for (size_t dim = blockStart; dim-- > 0; rest /= inputShape[dim]) {
    place += rest % inputShape[dim] % outputShape[dim] * stride;
    stride *= outputShape[dim];
  }
  size_t first = block * rows * columns;
  if (from.type == ValueType::Float)
    addFloats(static_cast<const float *>(input) + first, rows, columns,
              &sums[place]);
  else
    addBytes(static_cast<const int8_t *>(input) + first, rows, columns,
             &sums[place]);
}

void Mean::run(void *const *buffers) {
  const void *input = constant ? constant : buffers[inputBuffer];
  size_t elements = getByteSize(inputShape, 1),
         blocks = elements / (rows * columns);
  std::fill(sums.begin(), sums.end(), 0);
  // Threads must not share a sum.
  size_t tasks =
      blocks * columns == sums.size()
          ? std::clamp<size_t>(elements / minParallelElements, 1, blocks)
          : 1;
  engine.pool.forEach(tasks, [&](size_t, size_t task) {
    for (size_t block = task * blocks / tasks;
         block < (task + 1) * blocks / tasks; ++block)
      addBlock(input, block);
  });

  size_t terms = elements / sums.size();
  for (size_t i = 0; i < sums.size(); ++i) {
    double mean = sums[i] / static_cast<double>(terms);
    if (to.type == ValueType::Float) {
      static_cast<float *>(buffers[outputBuffer])[i] = static_cast<float>(mean);
      continue;
    }
    double stored =
        std::nearbyint((mean - from.zero_point) * from.scale / to.scale) +
        to.zero_point;
    static_cast<int8_t *>(buffers[outputBuffer])[i] =
        static_cast<int8_t>(std::fmin(std::fmax(stored, INT8_MIN), INT8_MAX));
  }
}
