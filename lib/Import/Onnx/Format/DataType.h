//===- DataType.h - ONNX's element types ----------------------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_FORMAT_DATATYPE_H
#define QOPT_LIB_IMPORT_ONNX_FORMAT_DATATYPE_H

#include "mlir/IR/Types.h"

namespace mlir::qopt::onnx {

/// Those that qopt computes with, by ONNX's numbers.
enum class DataType : uint8_t {
  Float = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Double = 11,
  BFloat16 = 16,
  UInt4 = 21,
  Int4 = 22,
};

std::optional<DataType> findDataType(int64_t number);
/// Nothing for a type that a model cannot take or give.
std::optional<DataType> findPortType(StringRef name);

/// NumPy's name, for any of ONNX's numbers.
std::string getTypeName(int64_t number);
inline std::string getTypeName(DataType type) {
  return getTypeName(static_cast<int64_t>(type));
}

/// The elements that hold `type` in nn. All floats are `f32`. A `uint8` keeps
/// its bits in `i8`, and the other integers their values.
Type getStorage(DataType type, MLIRContext *context);

/// In the file.
unsigned countBits(DataType type);
bool isFloat(DataType type);
/// Of an integer type.
std::pair<int64_t, int64_t> getLimits(DataType type);

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_FORMAT_DATATYPE_H
