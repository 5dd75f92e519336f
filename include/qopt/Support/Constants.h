//===- Constants.h - Read and create constant tensors ---------------------===//
//
// A tensor constant may be dense, sparse, a splat, or a resource blob whose
// data may be missing. Everything in qopt reads and creates constants through
// this file.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_SUPPORT_CONSTANTS_H
#define QOPT_SUPPORT_CONSTANTS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::qopt {

/// The elements of a constant tensor, in row-major order. It views the
/// attribute's own storage where it can. An `i1` takes a byte.
class ConstantData {
public:
  static llvm::Expected<ConstantData> read(ElementsAttr attr);

  ConstantData(ConstantData &&) = default;
  ConstantData &operator=(ConstantData &&) = default;

  ArrayRef<char> getBytes() const { return bytes; }

  template <typename T>
  ArrayRef<T> getValues() const {
    return {reinterpret_cast<const T *>(bytes.data()),
            bytes.size() / sizeof(T)};
  }

private:
  ConstantData() = default;

  ArrayRef<char> bytes;
  std::vector<char> storage;
};

/// The bytes that one element takes in memory; 0 unless `elementType` is an
/// integer or a float of whole bytes.
int64_t getElementSize(Type elementType);

/// The value of `value` if a constant op defines it, else null.
ElementsAttr matchConstant(Value value);

/// An attribute whose bytes `fill` writes: for a small tensor a dense one,
/// which prints readably, and for a large one a blob, which is never hashed.
ElementsAttr generateBytes(RankedTensorType type,
                           function_ref<void(char *)> fill);

template <typename T, typename Fill>
ElementsAttr generateElements(RankedTensorType type, Fill fill) {
  return generateBytes(
      type, [&](char *bytes) { fill(reinterpret_cast<T *>(bytes)); });
}

/// The same with a copy of `bytes`.
ElementsAttr createElements(RankedTensorType type, ArrayRef<char> bytes);

template <typename T>
ElementsAttr createElements(RankedTensorType type, const std::vector<T> &data) {
  return createElements(type, {reinterpret_cast<const char *>(data.data()),
                               data.size() * sizeof(T)});
}

/// The same without copying a large tensor, whose bytes must then not change.
/// `owner` is dropped when they are no longer needed.
ElementsAttr borrowElements(RankedTensorType type, ArrayRef<char> bytes,
                            std::shared_ptr<void> owner);

/// Creates an `arith.constant`.
Value createConstant(OpBuilder &builder, Location loc, ElementsAttr value);

/// The same elements in another shape.
llvm::Expected<ElementsAttr> reshapeElements(ElementsAttr attr,
                                             ArrayRef<int64_t> shape);

/// Along each dimension, `shape` elements from `offsets`, `strides` apart.
llvm::Expected<ElementsAttr> sliceElements(ElementsAttr attr,
                                           ArrayRef<int64_t> offsets,
                                           ArrayRef<int64_t> shape,
                                           ArrayRef<int64_t> strides);

/// The elements of a float constant, repeated until they have `shape`; nothing
/// if `value` is no constant, or its data is missing.
std::optional<std::vector<float>> readFloats(Value value,
                                             ArrayRef<int64_t> shape);

/// A fold may make this many elements, or as many as its operands store. Else a
/// small file could fill the memory by the sizes that it declares.
inline constexpr int64_t maxNewElements = 1 << 20;

/// `readFloats` for a fold: nothing if it would make more than a fold may.
std::optional<std::vector<float>> readFloatsToFold(Value value,
                                                   ArrayRef<int64_t> shape);

/// Dimension `i` of the result is dimension `permutation[i]` of `attr`.
llvm::Expected<ElementsAttr> permuteElements(ElementsAttr attr,
                                             ArrayRef<int64_t> permutation);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_CONSTANTS_H
