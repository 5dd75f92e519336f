//===- Product.cpp - A conv or linear that the runtime computes -----------===//

#include "Product.h"

#include <algorithm>
#include <cmath>
#include <cpuinfo.h>
#include <cstring>

using namespace qopt_plan;
using namespace qopt_runtime;

/// A block's inputs stay in the second cache while the panels pass by.
static constexpr size_t wordsOfBlock = size_t(1) << 17;
static constexpr size_t minRowsOfBlock = 24, maxRowsOfBlock = 132;
/// More tasks than threads let a thread that is done help a slower one.
static constexpr size_t tasksOfThread = 8;
/// What Winograd's method halves is up to four times a sum of the direct form.
static constexpr size_t maxWinogradChannels = INT32_MAX / (4 * 9 * 255 * 128);

static size_t divideUp(size_t x, size_t y) { return (x + y - 1) / y; }
static size_t roundUp(size_t x, size_t y) { return divideUp(x, y) * y; }

bool qopt_runtime::prefersOwnProducts() {
  uint32_t level = getProcessorLevel();
  if (const char *forced = std::getenv("QOPT_AVX2_KERNELS"); forced && *forced)
    return level >= 3 && std::strcmp(forced, "0") != 0;
  return level == 3 && !cpuinfo_has_x86_avxvnni();
}

bool Product::canTake(const DelegateT &delegate, const NodeT &node) {
  bool isLinear = node.op == Operator::FullyConnected;
  if (!isLinear && (node.op != Operator::Convolution || node.groups != 1))
    return false;
  const ValueT &input = *delegate.values.at(node.inputs.at(0)),
               &filter = *delegate.values.at(node.inputs.at(1));
  ValueType output = delegate.values.at(node.output)->type;
  return filter.type == ValueType::FilterInt8 && !filter.widen &&
         !filter.scales_are_bf16 &&
         ((input.type == ValueType::Int8 && output == ValueType::Int8) ||
          (input.type == ValueType::DynamicRows && output == ValueType::Float &&
           isLinear));
}

static ProductAxis describeAxis(const Window &window, size_t input,
                                size_t output, size_t size) {
  size_t padded = input + window.pad_begin() + std::max(window.pad_end(), 0);
  size_t reach = (size - 1) * window.dilation() + 1;
  require(size == window.size() && window.stride() != 0 && padded >= reach &&
              output == (padded - reach) / window.stride() + 1,
          "at these sizes, the tensors of a delegate do not fit together");
  return {input,
          output,
          size,
          window.stride(),
          window.dilation(),
          window.pad_begin()};
}

static ProductProblem describeSizes(const NodeT &node, const Shape &input,
                                    const Shape &filter, const Shape &output) {
  bool isLinear = node.op == Operator::FullyConnected;
  require(!input.empty() && !output.empty() && filter.size() >= 2 &&
              input.back() == filter.back() && output.back() == filter[0] &&
              (isLinear ? filter.size() == 2 &&
                              getByteSize(input, 1) / input.back() ==
                                  getByteSize(output, 1) / output.back()
                        : input[0] == output[0] && input.size() == 4 &&
                              filter.size() == 4 && output.size() == 4),
          "at these sizes, the tensors of a delegate do not fit together");
  ProductProblem p{};
  p.inChannels = input.back();
  p.outChannels = output.back();
  p.batch = isLinear ? 1 : input[0];
  size_t rows = getByteSize(input, 1) / input.back();
  p.y = isLinear
            ? ProductAxis{1, 1, 1, 1, 1, 0}
            : describeAxis(node.windows.at(0), input[1], output[1], filter[1]);
  p.x = isLinear
            ? ProductAxis{rows, rows, 1, 1, 1, 0}
            : describeAxis(node.windows.at(1), input[2], output[2], filter[2]);
  return p;
}

/// Moves 8 pairs from each of 8 rows.
static void interleaveSquare(const char *rows, size_t depth, char *to) {
  using Pairs = int16_t __attribute__((vector_size(16)));
  std::array<Pairs, 8> now, next;
  for (size_t i = 0; i < 8; ++i)
    std::memcpy(&now[i], rows + i * depth, sizeof(Pairs));
  for (int round = 0; round < 3; ++round, now = next) {
    for (size_t i = 0; i < 4; ++i) {
      Pairs x = now[i], y = now[i + 4];
      next[2 * i] = __builtin_shufflevector(x, y, 0, 8, 1, 9, 2, 10, 3, 11);
      next[2 * i + 1] =
          __builtin_shufflevector(x, y, 4, 12, 5, 13, 6, 14, 7, 15);
    }
  }
  for (size_t i = 0; i < 8; ++i)
    std::memcpy(to + 2 * i * panelWidth, &now[i], sizeof(Pairs));
}

/// Lays out `count` rows of `depth` weights as `PanelHeader` says.
static void interleave(const char *rows, size_t count, size_t depth, char *to) {
  if (count < panelWidth || depth % 2 != 0)
    std::memset(to, 0, roundUp(depth, 2) * panelWidth);
  size_t k = 0;
  for (; count == panelWidth && k + 16 <= depth; k += 16, to += 16 * panelWidth)
    for (size_t row = 0; row < count; row += 8)
      interleaveSquare(rows + row * depth + k, depth, to + 2 * row);
  for (; k + 1 < depth; k += 2, to += 2 * panelWidth)
    for (size_t row = 0; row < count; ++row)
      std::memcpy(to + 2 * row, rows + row * depth + k, 2);
  if (depth % 2 != 0)
    for (size_t row = 0; row < count; ++row)
      to[2 * row] = rows[(row + 1) * depth - 1];
}

Product::Product(const Model &model, const DelegateT &delegate,
                 const NodeT &node, const std::vector<Shape> &shapes,
                 PackedWeights::Session &weights, const ThreadPool &pool)
    : problem(describeSizes(node, shapes[node.inputs[0]],
                            shapes[node.inputs[1]], shapes[node.output])),
      threads(pool.getCount()) {
  const ValueT &input = *delegate.values[node.inputs[0]],
               &filter = *delegate.values[node.inputs[1]],
               &output = *delegate.values[node.output];
  ProductProblem &p = problem;
  p.isDynamic = input.type == ValueType::DynamicRows;
  p.inputZero = input.zero_point;
  p.outputZero = output.zero_point;
  auto toLimit = [&](float limit) {
    auto zero = static_cast<float>(output.zero_point);
    return p.isDynamic ? limit
                       : std::rint(std::clamp(limit / output.scale + zero,
                                              -128.0f, 127.0f)) -
                             zero;
  };
  p.min = toLimit(node.min);
  p.max = toLimit(node.max);

  size_t depth = p.y.size * p.x.size * p.inChannels, width = p.outChannels;
  const auto *data =
      static_cast<const char *>(model.getConstant(filter.data, width * depth));
  const auto *scales =
      static_cast<const float *>(model.getConstant(filter.scales, 4 * width));
  const auto *biases = static_cast<const uint32_t *>(
      node.inputs.size() > 2
          ? model.getConstant(delegate.values.at(node.inputs[2])->data,
                              4 * width)
          : nullptr);
  size_t panels = divideUp(width, panelWidth);
  p.panelBytes = sizeof(PanelHeader) + roundUp(depth, 2) * panelWidth;
  char *packed = weights.takeBlock(panels * p.panelBytes);
  p.panels = packed;
  pool.forEach(weights.isReplay() ? 0 : panels, [&](size_t, size_t panel) {
    size_t first = panel * panelWidth,
           count = std::min(panelWidth, width - first);
    auto *header = new (packed + panel * p.panelBytes) PanelHeader{};
    for (size_t i = 0; i < count; ++i) {
      header->scales[i] = p.isDynamic
                              ? scales[first + i]
                              : input.scale * scales[first + i] / output.scale;
      header->biases[i] = biases ? biases[first + i] : 0;
    }
    interleave(data + first * depth, count, depth,
               reinterpret_cast<char *>(header + 1));
  });
  splitWork();
}

/// Its transform of the weights costs about as much as three rows.
static bool suitsWinograd(const ProductProblem &p, size_t pixels,
                          size_t squares) {
  auto suits = [](const ProductAxis &axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return suits(p.y) && suits(p.x) && p.inChannels % panelWidth == 0 &&
         p.inChannels <= maxWinogradChannels && 20 * (squares + 3) < 9 * pixels;
}

void Product::splitWork() {
  ProductProblem &p = problem;
  size_t pixels = p.batch * p.y.output * p.x.output;
  size_t squares = p.batch * divideUp(p.y.output, 2) * divideUp(p.x.output, 2);
  bool isWinograd = suitsWinograd(p, pixels, squares);
#ifdef __x86_64__
  kernel = isWinograd ? &winogradKernel : &directKernel;
#endif
  rows = isWinograd ? squares : pixels;
  size_t taps = isWinograd ? 16 : p.y.size * p.x.size;
  p.rowStride = roundUp(taps * p.inChannels, panelWidth) + 2 * panelWidth;

  size_t blocks = divideUp(rows, std::clamp(wordsOfBlock / p.rowStride,
                                            minRowsOfBlock, maxRowsOfBlock));
  rowsOfBlock = roundUp(divideUp(rows, blocks), tileHeight);
  shares = threads == 1 ? 1
                        : std::min(divideUp(p.outChannels, panelWidth),
                                   divideUp(tasksOfThread * threads, blocks));
  size_t words = rowsOfBlock * p.rowStride;
  if (isWinograd)
    words += rowsOfBlock * winogradWordsOfRow +
             p.inChannels * winogradWordsOfChannel;
  scratchOfThread = getPaddedSize(cacheLine + words * sizeof(int16_t));
}

void Product::run(const void *input, void *output, const ThreadPool &pool,
                  char *scratch) const {
  // A thread's memory starts with the first row that it has gathered.
  auto getGathered = [&](size_t thread) -> size_t & {
    return *reinterpret_cast<size_t *>(scratch + thread * scratchOfThread);
  };
  for (size_t thread = 0; thread < threads; ++thread)
    getGathered(thread) = SIZE_MAX;
  size_t panels = divideUp(problem.outChannels, panelWidth);
  pool.forEach(
      divideUp(rows, rowsOfBlock) * shares, [&](size_t thread, size_t task) {
        size_t first = task / shares * rowsOfBlock, share = task % shares;
        ProductBlock block{input, output, first,
                           std::min(rowsOfBlock, rows - first),
                           reinterpret_cast<int16_t *>(
                               scratch + thread * scratchOfThread + cacheLine)};
        if (std::exchange(getGathered(thread), first) != first)
          kernel->gather(problem, block);
        for (size_t panel = share * panels / shares;
             panel < (share + 1) * panels / shares; ++panel)
          kernel->multiply(problem, block, panel);
      });
}
