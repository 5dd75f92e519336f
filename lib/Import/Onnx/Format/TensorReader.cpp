//===- TensorReader.cpp - The data of a file's tensors --------------------===//

#include "TensorReader.h"

#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <onnx/onnx_pb.h>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;
using ::onnx::TensorProto;
namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

static constexpr int64_t maxElements = int64_t(1) << 34;
/// A sparse tensor declares its size at no cost.
static constexpr int64_t maxSparseElements = int64_t(1) << 28;

//===----------------------------------------------------------------------===//
// External data
//===----------------------------------------------------------------------===//

static bool isWithin(StringRef file, StringRef folder) {
  return std::mismatch(path::begin(folder), path::end(folder),
                       path::begin(file), path::end(file))
             .first == path::end(folder);
}

llvm::Expected<std::shared_ptr<llvm::MemoryBuffer>>
TensorReader::openBeside(StringRef location) {
  auto refuse = [&] {
    return makeError("its data is in '{0}', outside the model's folder",
                     location);
  };
  if (path::is_absolute(location) || location.contains('\0') ||
      std::find(path::begin(location), path::end(location), "..") !=
          path::end(location))
    return refuse();
  auto cannotRead = [&](std::error_code code) {
    return makeError("its data is in '{0}' beside the model, which cannot be "
                     "read: {1}",
                     location, code.message());
  };
  SmallString<128> folder(path::parent_path(modelPath));
  SmallString<128> realFolder, realModel, realFile;
  path::append(folder, ".");
  for (std::error_code code :
       {fs::real_path(folder, realFolder), fs::real_path(modelPath, realModel),
        fs::real_path(folder + "/" + location, realFile)})
    if (code)
      return cannotRead(code);
  // In a download cache, the model and its data are links into one folder.
  if (!isWithin(realFile, realFolder) &&
      path::parent_path(realFile) != path::parent_path(realModel))
    return refuse();
  if (!fs::is_regular_file(realFile))
    return makeError("its data is in '{0}', which is not a file", location);

  std::shared_ptr<llvm::MemoryBuffer> &file = files[realFile];
  if (!file) {
    auto opened =
        llvm::MemoryBuffer::getFile(realFile, /*IsText=*/false,
                                    /*RequiresNullTerminator=*/!mapsData,
                                    /*IsVolatile=*/!mapsData);
    if (!opened)
      return cannotRead(opened.getError());
    file = std::move(*opened);
  }
  return file;
}

llvm::Expected<TensorReader::Bytes>
TensorReader::findExternalBytes(const TensorProto &tensor) {
  StringRef location;
  uint64_t offset = 0, length = 0;
  for (const auto &entry : tensor.external_data()) {
    StringRef key = entry.key(), value = entry.value();
    if (key == "location")
      location = value;
    else if ((key == "offset" || key == "length") &&
             value.getAsInteger(10, key == "offset" ? offset : length))
      return makeError("the {0} of its data is not a count of bytes", key);
  }
  auto file = openBeside(location);
  if (!file)
    return file.takeError();
  StringRef whole = (*file)->getBuffer();
  if (offset > whole.size() || length > whole.size() - offset)
    return makeError("its data lies beyond the end of '{0}', which may be cut "
                     "short",
                     location);
  return Bytes{whole.substr(offset, length ? length : StringRef::npos), *file};
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

template <typename T>
static StringRef viewBytes(const google::protobuf::RepeatedField<T> &field) {
  return {reinterpret_cast<const char *>(field.data()),
          field.size() * sizeof(T)};
}

llvm::Expected<TensorReader::Bytes>
TensorReader::findBytes(const TensorProto &tensor, DataType type) {
  if (tensor.data_location() == TensorProto::EXTERNAL)
    return findExternalBytes(tensor);
  if (tensor.has_raw_data())
    return Bytes{tensor.raw_data(), owner};
  if (type == DataType::Float)
    return Bytes{viewBytes(tensor.float_data()), owner};
  if (type == DataType::Double)
    return Bytes{viewBytes(tensor.double_data()), owner};
  if (type == DataType::Int64)
    return Bytes{viewBytes(tensor.int64_data()), owner};
  // Each of these holds the bits of one element, or of two of four bits.
  auto packed = std::make_shared<std::string>();
  for (const int32_t &word : tensor.int32_data())
    packed->append(reinterpret_cast<const char *>(&word),
                   llvm::divideCeil(countBits(type), 8));
  return Bytes{*packed, packed};
}

/// Stores `read(i)` in each element.
template <typename T, typename Read>
static ElementsAttr decode(RankedTensorType type, Read read) {
  return generateElements<T>(type, [&](T *to) {
    for (int64_t i = 0, count = type.getNumElements(); i < count; ++i)
      to[i] = static_cast<T>(read(i));
  });
}

/// Null if the file's bytes already are nn's elements.
static ElementsAttr widen(RankedTensorType tensor, DataType type,
                          const char *bytes) {
  using namespace llvm::support::endian;
  auto readShort = [&](int64_t i) { return read16le(bytes + 2 * i); };
  auto readNibble = [&](int64_t i) { return bytes[i / 2] >> (i % 2 * 4) & 15; };
  switch (type) {
  case DataType::Bool:
    return decode<int8_t>(tensor, [&](int64_t i) { return bytes[i] != 0; });
  case DataType::UInt4:
    return decode<int8_t>(tensor, readNibble);
  case DataType::Int4:
    return decode<int8_t>(tensor, [&](int64_t i) {
      return llvm::SignExtend32<4>(readNibble(i));
    });
  case DataType::UInt16:
    return decode<int32_t>(tensor, readShort);
  case DataType::Double:
    return decode<float>(tensor, [&](int64_t i) {
      return llvm::bit_cast<double>(read64le(bytes + 8 * i));
    });
  case DataType::BFloat16:
    return decode<uint32_t>(
        tensor, [&](int64_t i) { return uint32_t(readShort(i)) << 16; });
  case DataType::Float16:
    return decode<float>(tensor, [&](int64_t i) {
      return llvm::bit_cast<_Float16>(readShort(i));
    });
  default:
    return nullptr;
  }
}

llvm::Expected<RankedTensorType> TensorReader::getType(ArrayRef<int64_t> shape,
                                                       DataType type) const {
  int64_t count = 1;
  for (int64_t size : shape)
    if (size < 0 ||
        llvm::MulOverflow(count, std::max<int64_t>(size, 1), count) ||
        count > maxElements)
      return makeError("its shape has a negative size, or more than 2^34 "
                       "elements");
  return RankedTensorType::get(shape, getStorage(type, context));
}

static ArrayRef<int64_t>
viewDims(const google::protobuf::RepeatedField<int64_t> &dims) {
  return {dims.data(), static_cast<size_t>(dims.size())};
}

llvm::Expected<ConstantDef> TensorReader::read(const TensorProto &tensor) {
  ConstantDef constant{tensor.data_type(), nullptr};
  std::optional<DataType> element = findDataType(constant.type);
  if (!element)
    return constant;
  llvm::Expected<RankedTensorType> type =
      getType(viewDims(tensor.dims()), *element);
  if (!type)
    return type.takeError();
  llvm::Expected<Bytes> bytes = findBytes(tensor, *element);
  if (!bytes)
    return bytes.takeError();
  size_t size =
      llvm::divideCeil(type->getNumElements() * countBits(*element), 8);
  // External data need not say where it ends.
  if (tensor.data_location() == TensorProto::EXTERNAL
          ? bytes->data.size() < size
          : bytes->data.size() != size)
    return makeError("it has {0} bytes, but {1} of shape {2} needs {3}",
                     bytes->data.size(), getTypeName(*element),
                     formatShape(type->getShape()), size);
  ArrayRef<char> own(bytes->data.begin(), size);
  constant.value = widen(*type, *element, own.data());
  if (!constant.value)
    constant.value = borrowElements(*type, own, bytes->owner);
  return constant;
}

llvm::Expected<ConstantDef>
TensorReader::read(const ::onnx::SparseTensorProto &tensor) {
  llvm::Expected<ConstantDef> values = read(tensor.values());
  if (!values || !values->value)
    return values;
  llvm::Expected<ConstantDef> indices = read(tensor.indices());
  if (!indices)
    return indices;
  llvm::Expected<RankedTensorType> type =
      getType(viewDims(tensor.dims()), static_cast<DataType>(values->type));
  if (!type)
    return type.takeError();
  if (type->getNumElements() > maxSparseElements)
    return makeError("a sparse tensor may have 2^28 elements at most");

  // A value has its place among all elements, or along each dimension.
  int64_t count = values->value.size();
  SmallVector<int64_t> shape(type->getShape());
  if (indices->value && indices->value.getShapedType().getRank() == 1)
    shape = {type->getNumElements()};
  if (indices->type != TensorProto::INT64 ||
      indices->value.size() != count * static_cast<int64_t>(shape.size()))
    return makeError("its indices do not fit its values");
  ConstantData places = llvm::cantFail(ConstantData::read(indices->value));
  ConstantData data = llvm::cantFail(ConstantData::read(values->value));
  size_t width = getElementSize(type->getElementType());
  std::vector<char> dense(type->getNumElements() * width);
  const int64_t *index = places.getValues<int64_t>().data();
  for (int64_t i = 0; i < count; ++i) {
    int64_t place = 0;
    for (int64_t size : shape) {
      if (*index < 0 || *index >= size)
        return makeError("an index lies outside its shape");
      place = place * size + *index++;
    }
    llvm::copy(data.getBytes().slice(i * width, width), &dense[place * width]);
  }
  return ConstantDef{values->type, createElements(*type, dense)};
}
