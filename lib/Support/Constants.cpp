//===- Constants.cpp - Read and create constant tensors -------------------===//

#include "qopt/Support/Constants.h"

#include "qopt/Support/Error.h"
#include "qopt/Support/Memory.h"
#include "qopt/Support/Permute.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qopt;

static constexpr int64_t maxDenseElements = 64;
/// A splat or an attribute without data can declare any size at no cost.
static constexpr int64_t maxConstantBytes = int64_t(1) << 34;

int64_t qopt::getElementSize(Type elementType) {
  if (!elementType.isIntOrFloat())
    return 0;
  unsigned bits = elementType.getIntOrFloatBitWidth();
  return bits >= 8 && llvm::isPowerOf2_32(bits) ? bits / 8 : 0;
}

llvm::Expected<ConstantData> ConstantData::read(ElementsAttr attr) {
  ShapedType type = attr.getShapedType();
  bool holdsBits = type.getElementType().isInteger(1);
  int64_t elementSize = holdsBits ? 1
                        : type.getElementType().isIndex()
                            ? sizeof(int64_t)
                            : getElementSize(type.getElementType());
  if (!elementSize)
    return makeError("constants of type {0} are not supported", type);
  int64_t size = elementSize;
  for (int64_t dim : type.getShape())
    if (llvm::MulOverflow(size, dim, size) || size > maxConstantBytes)
      return makeError("a constant of type {0} exceeds 16 GiB", type);

  ConstantData data;
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(attr)) {
    StringRef name = resource.getRawHandle().getKey();
    AsmResourceBlob *blob = resource.getRawHandle().getBlob();
    if (!blob)
      return makeError("the data of resource '{0}' is missing; was the IR "
                       "printed with its constants elided?",
                       name);
    data.bytes = blob->getData();
    if (static_cast<int64_t>(data.bytes.size()) != size)
      return makeError("resource '{0}' holds {1} bytes, but {2} needs {3}",
                       name, data.bytes.size(), type, size);
    if (!llvm::isAddrAligned(llvm::Align(elementSize), data.bytes.data())) {
      data.storage = data.bytes.vec();
      data.bytes = data.storage;
    }
    return data;
  }

  if (auto sparse = dyn_cast<SparseElementsAttr>(attr)) {
    llvm::Expected<ConstantData> values = read(sparse.getValues());
    if (!values)
      return values.takeError();
    data.storage.resize(size);
    // As in MLIR, the first value at a place counts.
    auto indices = sparse.getIndices().getValues<uint64_t>();
    for (int64_t i : llvm::reverse(llvm::seq(sparse.getValues().size()))) {
      uint64_t place = 0;
      for (auto [dim, extent] : llvm::enumerate(type.getShape()))
        place = place * extent + indices[i * type.getRank() + dim];
      llvm::copy(values->bytes.slice(i * elementSize, elementSize),
                 data.storage.data() + place * elementSize);
    }
    data.bytes = data.storage;
    return data;
  }

  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attr);
  if (!dense)
    return makeError(
        "a constant of type {0} is not dense, sparse or a resource", type);
  if (holdsBits) {
    llvm::append_range(data.storage, dense.getValues<bool>());
    data.bytes = data.storage;
    return data;
  }
  data.bytes = dense.getRawData();
  if (dense.isSplat()) {
    data.storage.reserve(size);
    for (int64_t i = 0; i < size; i += elementSize)
      llvm::append_range(data.storage, data.bytes);
    data.bytes = data.storage;
  }
  return data;
}

ElementsAttr qopt::matchConstant(Value value) {
  ElementsAttr attr;
  return matchPattern(value, m_Constant(&attr)) ? attr : ElementsAttr();
}

/// Resolving a clash of names takes linear time, so name blobs by a sample.
static std::string nameBlob(ArrayRef<char> bytes) {
  return llvm::formatv(
      "blob_{0:x-8}",
      static_cast<uint32_t>(llvm::xxh3_64bits(
          StringRef(bytes.data(), bytes.size()).take_front(4096))));
}

ElementsAttr qopt::generateBytes(RankedTensorType type,
                                 function_ref<void(char *)> fill) {
  size_t size = type.getNumElements() * getElementSize(type.getElementType());
  // Many weights fill whole pages. They would need a copy if they ended with
  // one, since XNNPACK reads past the end.
  auto memory = std::make_shared<Memory>(cacheLine + size);
  fill(memory->get() + cacheLine);
  return borrowElements(type, {memory->get() + cacheLine, size}, memory);
}

ElementsAttr qopt::createElements(RankedTensorType type, ArrayRef<char> bytes) {
  return generateBytes(type, [&](char *to) { llvm::copy(bytes, to); });
}

ElementsAttr qopt::borrowElements(RankedTensorType type, ArrayRef<char> bytes,
                                  std::shared_ptr<void> owner) {
  if (type.getNumElements() <= maxDenseElements)
    return DenseElementsAttr::getFromRawBuffer(type, bytes);
  size_t alignment =
      std::max<int64_t>(getElementSize(type.getElementType()), 1);
  if (!llvm::isAddrAligned(llvm::Align(alignment), bytes.data()))
    return createElements(type, bytes);
  return DenseResourceElementsAttr::get(
      type, nameBlob(bytes),
      UnmanagedAsmResourceBlob::allocateWithAlign(
          bytes, alignment,
          [owner = std::move(owner)](void *, size_t, size_t) {}));
}

Value qopt::createConstant(OpBuilder &builder, Location loc,
                           ElementsAttr value) {
  return arith::ConstantOp::create(builder, loc, value);
}

/// A splat stays one number, however it is moved. Null for any other constant.
static ElementsAttr resizeSplat(ElementsAttr attr, ArrayRef<int64_t> shape) {
  auto splat = dyn_cast<SplatElementsAttr>(attr);
  return splat ? splat.resizeSplat(splat.getType().clone(shape)) : nullptr;
}

llvm::Expected<ElementsAttr> qopt::reshapeElements(ElementsAttr attr,
                                                   ArrayRef<int64_t> shape) {
  if (ElementsAttr splat = resizeSplat(attr, shape))
    return splat;
  auto type = RankedTensorType::get(shape, attr.getElementType());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(attr))
    return DenseResourceElementsAttr::get(type, resource.getRawHandle());
  llvm::Expected<ConstantData> data = ConstantData::read(attr);
  if (!data)
    return data.takeError();
  return createElements(type, data->getBytes());
}

llvm::Expected<ElementsAttr>
qopt::permuteElements(ElementsAttr attr, ArrayRef<int64_t> permutation) {
  ArrayRef<int64_t> shape = attr.getShapedType().getShape();
  SmallVector<int64_t> permuted = applyPermutation(shape, permutation);
  if (keepsElementOrder(shape, permutation) || isa<SplatElementsAttr>(attr))
    return shape == ArrayRef(permuted) ? attr : reshapeElements(attr, permuted);
  llvm::Expected<ConstantData> data = ConstantData::read(attr);
  if (!data)
    return data.takeError();
  Type elementType = attr.getElementType();
  return generateBytes(
      RankedTensorType::get(permuted, elementType), [&](char *result) {
        permuteBytes(data->getBytes(), getElementSize(elementType), shape,
                     permutation, result);
      });
}

llvm::Expected<ElementsAttr> qopt::sliceElements(ElementsAttr attr,
                                                 ArrayRef<int64_t> offsets,
                                                 ArrayRef<int64_t> shape,
                                                 ArrayRef<int64_t> strides) {
  if (ElementsAttr splat = resizeSplat(attr, shape))
    return splat;
  llvm::Expected<ConstantData> data = ConstantData::read(attr);
  if (!data)
    return data.takeError();
  Type elementType = attr.getElementType();
  return createElements(
      RankedTensorType::get(shape, elementType),
      sliceBytes(data->getBytes(), getElementSize(elementType),
                 attr.getShapedType().getShape(), offsets, shape, strides));
}

std::optional<std::vector<float>> qopt::readFloats(Value value,
                                                   ArrayRef<int64_t> shape) {
  ElementsAttr attr = matchConstant(value);
  if (!attr || !attr.getElementType().isF32())
    return std::nullopt;
  llvm::Expected<ConstantData> data = ConstantData::read(attr);
  if (llvm::errorToBool(data.takeError()))
    return std::nullopt;
  ArrayRef<int64_t> own = attr.getShapedType().getShape();
  if (own == shape)
    return data->getValues<float>().vec();
  std::vector<float> values(llvm::product_of(shape));
  llvm::copy(broadcastBytes(data->getBytes(), sizeof(float), own, shape),
             reinterpret_cast<char *>(values.data()));
  return values;
}

std::optional<std::vector<float>>
qopt::readFloatsToFold(Value value, ArrayRef<int64_t> shape) {
  ElementsAttr attr = matchConstant(value);
  int64_t stored =
      attr && !isa<SplatElementsAttr>(attr) ? attr.getNumElements() : 0;
  if (llvm::product_of(shape) > std::max(stored, maxNewElements))
    return std::nullopt;
  return readFloats(value, shape);
}
