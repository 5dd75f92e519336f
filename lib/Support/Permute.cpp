//===- Permute.cpp - Transpose and broadcast raw data - -------------------===//

#include "qopt/Support/Permute.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cstring>

using namespace mlir;

bool qopt::keepsElementOrder(ArrayRef<int64_t> shape,
                             ArrayRef<int64_t> permutation) {
  return llvm::is_sorted(llvm::filter_to_vector(
      permutation, [&](int64_t dim) { return shape[dim] != 1; }));
}

static void gather(char *to, const char *from, int64_t count, int64_t stride,
                   int64_t elementSize) {
  // With a constant size, memcpy is a single move.
  auto copy = [&](auto size) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to + i * size, from + i * stride * size, size);
  };
  if (elementSize == 1)
    copy(std::integral_constant<int64_t, 1>());
  else if (elementSize == 4)
    copy(std::integral_constant<int64_t, 4>());
  else
    copy(elementSize);
}

/// Copies the view of `bytes` that has these sizes and strides, in elements.
static std::vector<char> copyView(ArrayRef<char> bytes, int64_t elementSize,
                                  ArrayRef<int64_t> sizes,
                                  ArrayRef<int64_t> strides) {
  std::vector<char> result(llvm::product_of(sizes) * elementSize);
  if (result.empty())
    return result;
  int64_t rowSize = sizes.consume_back(), rowStride = strides.consume_back();
  for (int64_t row : llvm::seq(llvm::product_of(sizes))) {
    int64_t offset = 0, rest = row;
    for (auto [size, stride] : llvm::reverse(llvm::zip(sizes, strides))) {
      offset += rest % size * stride;
      rest /= size;
    }
    gather(&result[row * rowSize * elementSize], &bytes[offset * elementSize],
           rowSize, rowStride, elementSize);
  }
  return result;
}

std::vector<char> qopt::permuteBytes(ArrayRef<char> bytes, int64_t elementSize,
                                     ArrayRef<int64_t> shape,
                                     ArrayRef<int64_t> permutation) {
  if (keepsElementOrder(shape, permutation))
    return bytes.vec();
  return copyView(bytes, elementSize, applyPermutation(shape, permutation),
                  applyPermutation(computeStrides(shape), permutation));
}

std::vector<char> qopt::broadcastBytes(ArrayRef<char> bytes,
                                       int64_t elementSize,
                                       ArrayRef<int64_t> from,
                                       ArrayRef<int64_t> to) {
  if (from == to)
    return bytes.vec();
  SmallVector<int64_t> strides(to.size() - from.size(), 0);
  for (auto [size, stride] : llvm::zip(from, computeStrides(from)))
    strides.push_back(size == 1 ? 0 : stride);
  return copyView(bytes, elementSize, to, strides);
}

void qopt::forEachRun(ArrayRef<int64_t> shape, ArrayRef<int64_t> blocks,
                      function_ref<void(int64_t, int64_t, int64_t)> visit) {
  int64_t total = llvm::product_of(shape);
  while (!blocks.empty() && blocks.back() == 1)
    blocks = blocks.drop_back();
  if (total == 0)
    return;
  if (blocks.empty())
    return visit(0, 0, total);

  // Count the last split dimension in runs, and ignore those after it.
  SmallVector<int64_t> runs(shape.take_front(blocks.size()));
  runs.back() = blocks.back();
  int64_t numRuns = llvm::product_of(runs), length = total / numRuns;
  for (int64_t run = 0; run < numRuns; ++run) {
    int64_t block = 0, stride = 1, rest = run;
    for (auto [size, count] : llvm::reverse(llvm::zip(runs, blocks))) {
      block += rest % size / (size / count) * stride;
      rest /= size;
      stride *= count;
    }
    visit(block, run * length, (run + 1) * length);
  }
}

std::vector<char> qopt::sliceBytes(ArrayRef<char> bytes, int64_t elementSize,
                                   ArrayRef<int64_t> shape,
                                   ArrayRef<int64_t> offsets,
                                   ArrayRef<int64_t> sizes,
                                   ArrayRef<int64_t> steps) {
  if (sizes == shape)
    return bytes.vec();
  if (llvm::is_contained(sizes, 0))
    return {};
  SmallVector<int64_t> strides = computeStrides(shape);
  return copyView(bytes.drop_front(linearize(offsets, strides) * elementSize),
                  elementSize, sizes, computeElementwiseMul(strides, steps));
}
