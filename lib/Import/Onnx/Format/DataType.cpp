//===- DataType.cpp - ONNX's element types --------------------------------===//

#include "DataType.h"

#include "mlir/IR/BuiltinTypes.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

static constexpr StringLiteral typeNames[] = {"undefined",
                                              "float32",
                                              "uint8",
                                              "int8",
                                              "uint16",
                                              "int16",
                                              "int32",
                                              "int64",
                                              "string",
                                              "bool",
                                              "float16",
                                              "float64",
                                              "uint32",
                                              "uint64",
                                              "complex64",
                                              "complex128",
                                              "bfloat16",
                                              "float8_e4m3fn",
                                              "float8_e4m3fnuz",
                                              "float8_e5m2",
                                              "float8_e5m2fnuz",
                                              "uint4",
                                              "int4",
                                              "float4_e2m1fn",
                                              "float8_e8m0fnu",
                                              "uint2",
                                              "int2",
                                              "float6_e2m3fn",
                                              "float6_e3m2fn"};

static constexpr DataType portTypes[] = {
    DataType::Float, DataType::Float16, DataType::BFloat16,
    DataType::Bool,  DataType::UInt8,   DataType::Int8,
    DataType::Int16, DataType::Int32,   DataType::Int64};
static constexpr DataType innerTypes[] = {DataType::Double, DataType::UInt16,
                                          DataType::UInt4, DataType::Int4};

std::optional<DataType> qopt::onnx::findDataType(int64_t number) {
  for (DataType type : llvm::concat<const DataType>(portTypes, innerTypes))
    if (static_cast<int64_t>(type) == number)
      return type;
  return std::nullopt;
}

std::optional<DataType> qopt::onnx::findPortType(StringRef name) {
  for (DataType type : portTypes)
    if (getTypeName(type) == name)
      return type;
  return std::nullopt;
}

std::string qopt::onnx::getTypeName(int64_t number) {
  return static_cast<uint64_t>(number) < std::size(typeNames)
             ? typeNames[number].str()
             : "type " + std::to_string(number);
}

unsigned qopt::onnx::countBits(DataType type) {
  switch (type) {
  case DataType::Int4:
  case DataType::UInt4:
    return 4;
  case DataType::Bool:
  case DataType::Int8:
  case DataType::UInt8:
    return 8;
  case DataType::BFloat16:
  case DataType::Float16:
  case DataType::Int16:
  case DataType::UInt16:
    return 16;
  case DataType::Float:
  case DataType::Int32:
    return 32;
  case DataType::Double:
  case DataType::Int64:
    return 64;
  }
  llvm_unreachable("every type is handled");
}

bool qopt::onnx::isFloat(DataType type) {
  return llvm::is_contained({DataType::Float, DataType::Float16,
                             DataType::BFloat16, DataType::Double},
                            type);
}

Type qopt::onnx::getStorage(DataType type, MLIRContext *context) {
  if (isFloat(type))
    return Float32Type::get(context);
  return IntegerType::get(
      context, type == DataType::UInt16 ? 32 : std::max(countBits(type), 8u));
}

std::pair<int64_t, int64_t> qopt::onnx::getLimits(DataType type) {
  if (type == DataType::Bool)
    return {0, 1};
  unsigned bits = countBits(type);
  if (llvm::is_contained({DataType::UInt4, DataType::UInt8, DataType::UInt16},
                         type))
    return {0, static_cast<int64_t>(llvm::maxUIntN(bits))};
  return {llvm::minIntN(bits), llvm::maxIntN(bits)};
}
