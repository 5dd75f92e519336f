//===- Permute.cpp - Reorder the dimensions of raw data -------------------===//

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

std::vector<char> qopt::permuteBytes(ArrayRef<char> bytes, int64_t elementSize,
                                     ArrayRef<int64_t> shape,
                                     ArrayRef<int64_t> permutation) {
  if (bytes.empty() || keepsElementOrder(shape, permutation))
    return bytes.vec();

  SmallVector<int64_t> sizes = applyPermutation(shape, permutation);
  SmallVector<int64_t> strides =
      applyPermutation(computeStrides(shape), permutation);
  int64_t rowSize = sizes.pop_back_val(), rowStride = strides.pop_back_val();

  std::vector<char> result(bytes.size());
  int64_t rows = static_cast<int64_t>(bytes.size()) / elementSize / rowSize;
  for (int64_t row = 0; row < rows; ++row) {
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
