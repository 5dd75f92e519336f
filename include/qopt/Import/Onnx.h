//===- Onnx.h - Import an ONNX file ---------------------------------------===//

#ifndef QOPT_IMPORT_ONNX_H
#define QOPT_IMPORT_ONNX_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::qopt::onnx {

struct GraphDef;

/// An input or an output, as the file declares it.
struct Port {
  struct Dimension {
    /// `ShapedType::kDynamic` if the file leaves it open.
    int64_t size;
    std::string name;
  };

  std::string name;
  /// As NumPy names it, or else as ONNX does.
  std::string type;
  std::optional<std::vector<Dimension>> shape;
};

/// A typical input. It decides what the file leaves open, such as whether a
/// dynamic dimension is a 1 that broadcasts.
struct Example {
  SmallVector<int64_t> shape;
  /// May be empty. Floats have 32 bits.
  ArrayRef<char> bytes;
};

/// A file that is well-formed, and has only ops that qopt knows.
class Model {
public:
  /// With `mapsData`, external data stays in its file, which must not change
  /// while the context lives.
  static llvm::Expected<Model> read(StringRef path, MLIRContext *context,
                                    bool mapsData);

  ArrayRef<Port> getInputs() const;

  /// Fills an empty module of that context. There is an example for each input,
  /// or none. Returns the outputs.
  llvm::Expected<std::vector<Port>> import(ModuleOp module,
                                           ArrayRef<Example> examples) const;

private:
  std::shared_ptr<const GraphDef> graph;
};

/// Prints the ops that can be imported, as a page of Markdown.
void describeOps(raw_ostream &os);

} // namespace mlir::qopt::onnx

#endif // QOPT_IMPORT_ONNX_H
