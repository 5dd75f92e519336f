//===- Mean.cpp - An int8 mean that sums in 64 bits -----------------------===//

#include "Mean.h"

#include "qopt/Support/Clones.h"

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace qopt_plan;
using namespace qopt_runtime;

/// The first of the trailing dimensions that the result has one element of.
static size_t findRunStart(const Shape &output) {
  size_t start = output.size();
  while (start > 0 && output[start - 1] == 1)
    --start;
  return start;
}

static size_t countFrom(const Shape &shape, size_t start) {
  return std::accumulate(shape.begin() + start, shape.end(), size_t{1},
                         std::multiplies<>());
}

Mean::Mean(const SizedDelegate &sized)
    : node(*sized.delegate.nodes.back()),
      from(*sized.delegate.values[node.inputs[0]]),
      to(*sized.delegate.values[node.output]),
      inputShape(sized.shapes[node.inputs[0]]),
      outputShape(sized.shapes[node.output]),
      outputBuffer(sized.getBuffer(node.output)),
      sums(countFrom(outputShape, 0)) {
  if (from.data < 0)
    inputBuffer = sized.getBuffer(node.inputs[0]);
  else
    constant = sized.model.getConstant(from.data, getByteSize(inputShape, 1));
}

void Mean::appendTimings(std::vector<Timing> &timings,
                         double microseconds) const {
  timings.push_back({node.layer, "Mean", ownEngine, true, microseconds});
}

QOPT_VECTOR_CLONES static int64_t sumBytes(const int8_t *bytes, size_t count) {
  // Sums in 32 bits are faster, and hold this many.
  constexpr size_t chunk = 1 << 23;
  int64_t sum = 0;
  for (size_t first = 0; first < count; first += chunk)
    sum += std::accumulate(bytes + first,
                           bytes + std::min(first + chunk, count), int32_t{0});
  return sum;
}

void Mean::run(void *const *buffers) {
  const void *input = constant ? constant : buffers[inputBuffer];
  void *output = buffers[outputBuffer];
  size_t start = findRunStart(outputShape), run = countFrom(inputShape, start);
  size_t elements = countFrom(inputShape, 0);
  std::fill(sums.begin(), sums.end(), 0);
  for (size_t row = 0; row < elements / run; ++row) {
    size_t place = 0, stride = 1, rest = row;
    for (size_t dim = start; dim-- > 0; rest /= inputShape[dim]) {
      place += rest % inputShape[dim] % outputShape[dim] * stride;
      stride *= outputShape[dim];
    }
    sums[place] +=
        sumBytes(static_cast<const int8_t *>(input) + row * run, run);
  }

  size_t terms = elements / sums.size();
  std::transform(
      sums.begin(), sums.end(), static_cast<int8_t *>(output), [&](double sum) {
        double mean =
            (sum / static_cast<double>(terms) - from.zero_point) * from.scale;
        double stored = std::nearbyint(mean / to.scale) + to.zero_point;
        return static_cast<int8_t>(
            std::fmin(std::fmax(stored, INT8_MIN), INT8_MAX));
      });
}
