//===- Permute.h - Transpose and broadcast raw data -----------------------===//

#ifndef QOPT_SUPPORT_PERMUTE_H
#define QOPT_SUPPORT_PERMUTE_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace mlir::qopt {

/// Transposes a row-major array: dimension `i` of the result is dimension
/// `permutation[i]` of `shape`.
std::vector<char> permuteBytes(ArrayRef<char> bytes, int64_t elementSize,
                               ArrayRef<int64_t> shape,
                               ArrayRef<int64_t> permutation);

/// The same into `result`, which has as many bytes.
void permuteBytes(ArrayRef<char> bytes, int64_t elementSize,
                  ArrayRef<int64_t> shape, ArrayRef<int64_t> permutation,
                  char *result);

/// Takes `sizes` elements of each dimension, from `offsets` and `steps` apart.
std::vector<char> sliceBytes(ArrayRef<char> bytes, int64_t elementSize,
                             ArrayRef<int64_t> shape, ArrayRef<int64_t> offsets,
                             ArrayRef<int64_t> sizes, ArrayRef<int64_t> steps);

/// Repeats a row-major array until it has the shape `to`, as NumPy does.
std::vector<char> broadcastBytes(ArrayRef<char> bytes, int64_t elementSize,
                                 ArrayRef<int64_t> from, ArrayRef<int64_t> to);

/// Splits each dimension of a row-major array into `blocks` equal parts, and
/// calls `visit(block, begin, end)` for consecutive runs that lie in one block.
/// Several threads may call it at once, but never for the same block.
void forEachRun(ArrayRef<int64_t> shape, ArrayRef<int64_t> blocks,
                function_ref<void(int64_t, int64_t, int64_t)> visit);

/// Whether the transposition moves only dimensions of size 1, and so leaves
/// the elements in their order.
bool keepsElementOrder(ArrayRef<int64_t> shape, ArrayRef<int64_t> permutation);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_PERMUTE_H
