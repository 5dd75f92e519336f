//===- TensorReader.h - The data of a file's tensors ----------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_FORMAT_TENSORREADER_H
#define QOPT_LIB_IMPORT_ONNX_FORMAT_TENSORREADER_H

#include "GraphDef.h"

#include "llvm/Support/MemoryBuffer.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
} // namespace onnx

namespace mlir::qopt::onnx {

/// Makes constants, which share the file's bytes where their type allows it.
class TensorReader {
public:
  TensorReader(StringRef modelPath, MLIRContext *context, bool mapsData)
      : modelPath(modelPath), context(context), mapsData(mapsData) {}

  /// Call this for each message whose tensors are read.
  void keepAlive(std::shared_ptr<void> message) {
    owner->push_back(std::move(message));
  }

  llvm::Expected<ConstantDef> read(const ::onnx::TensorProto &tensor);
  llvm::Expected<ConstantDef> read(const ::onnx::SparseTensorProto &tensor);

private:
  struct Bytes {
    StringRef data;
    std::shared_ptr<void> owner;
  };

  llvm::Expected<RankedTensorType> getType(ArrayRef<int64_t> shape,
                                           DataType type) const;
  llvm::Expected<Bytes> findBytes(const ::onnx::TensorProto &tensor,
                                  DataType type);
  llvm::Expected<Bytes> findExternalBytes(const ::onnx::TensorProto &tensor);
  llvm::Expected<std::shared_ptr<llvm::MemoryBuffer>>
  openBeside(StringRef location);

  std::string modelPath;
  MLIRContext *context;
  bool mapsData;
  using Messages = std::vector<std::shared_ptr<void>>;
  std::shared_ptr<Messages> owner = std::make_shared<Messages>();
  /// By their real paths.
  llvm::StringMap<std::shared_ptr<llvm::MemoryBuffer>> files;
};

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_FORMAT_TENSORREADER_H
