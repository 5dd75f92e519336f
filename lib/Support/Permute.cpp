//===- Permute.cpp - Transpose and broadcast raw data ---------------------===//

#include "qopt/Support/Permute.h"

#include "qopt/Support/Parallel.h"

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
static void copyView(ArrayRef<char> bytes, int64_t elementSize,
                     ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides,
                     char *result) {
  int64_t total = llvm::product_of(sizes);
  if (total == 0)
    return;
  int64_t rowSize = sizes.consume_back(), rowStride = strides.consume_back();
  qopt::forEachInParallel(total / rowSize, total, [&](int64_t row) {
    int64_t offset = 0, rest = row;
    for (auto [size, stride] : llvm::reverse(llvm::zip(sizes, strides))) {
      offset += rest % size * stride;
      rest /= size;
    }
    gather(result + row * rowSize * elementSize, &bytes[offset * elementSize],
           rowSize, rowStride, elementSize);
  });
}

static std::vector<char> copyView(ArrayRef<char> bytes, int64_t elementSize,
                                  ArrayRef<int64_t> sizes,
                                  ArrayRef<int64_t> strides) {
  std::vector<char> result(llvm::product_of(sizes) * elementSize);
  copyView(bytes, elementSize, sizes, strides, result.data());
  return result;
}

void qopt::permuteBytes(ArrayRef<char> bytes, int64_t elementSize,
                        ArrayRef<int64_t> shape, ArrayRef<int64_t> permutation,
                        char *result) {
  if (keepsElementOrder(shape, permutation))
    llvm::copy(bytes, result);
  else
    copyView(bytes, elementSize, applyPermutation(shape, permutation),
             applyPermutation(computeStrides(shape), permutation), result);
}

std::vector<char> qopt::permuteBytes(ArrayRef<char> bytes, int64_t elementSize,
                                     ArrayRef<int64_t> shape,
                                     ArrayRef<int64_t> permutation) {
  std::vector<char> result(bytes.size());
  permuteBytes(bytes, elementSize, shape, permutation, result.data());
  return result;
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

  // A row is the runs along the last split dimension. Each is another block.
  int64_t rowSize = blocks.consume_back();
  ArrayRef<int64_t> rows = shape.take_front(blocks.size());
  int64_t numRows = llvm::product_of(rows), length = total / numRows / rowSize;
  if (blocks.empty())
    return forEachInParallel(rowSize, total, [&](int64_t block) {
      visit(block, block * length, (block + 1) * length);
    });
  int64_t rowsOfChunk = numRows / blocks.front();
  forEachInParallel(blocks.front(), total, [&](int64_t chunk) {
    for (int64_t row :
         llvm::seq(chunk * rowsOfChunk, (chunk + 1) * rowsOfChunk)) {
      int64_t first = 0, stride = rowSize, rest = row;
      for (auto [size, count] : llvm::reverse(llvm::zip(rows, blocks))) {
        first += rest % size / (size / count) * stride;
        rest /= size;
        stride *= count;
      }
      for (int64_t i = 0, run = row * rowSize; i < rowSize; ++i, ++run)
        visit(first + i, run * length, (run + 1) * length);
    }
  });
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
