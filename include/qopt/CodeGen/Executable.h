//===- Executable.h - A model, compiled to run in this process ------------===//

#ifndef QOPT_CODEGEN_EXECUTABLE_H
#define QOPT_CODEGEN_EXECUTABLE_H

#include "qopt/Config/Statistics.h"

#include "mlir/IR/BuiltinOps.h"

#include <memory>

namespace mlir::qopt {

/// The type of an input or an output, without a tie to an MLIR context.
struct TensorSpec {
  /// As NumPy and PyTorch name it, such as "float32".
  std::string dtype;
  std::vector<int64_t> shape;
  size_t byteSize = 0;
};

class Executable {
public:
  enum class Mode : uint8_t {
    /// Delegates run on XNNPACK, and all else on the host.
    AsItStands,
    /// Everything runs on the host, `quantize` and `dequantize` included.
    Reference,
    /// A prepared model runs in float, and its observers gather statistics.
    Calibrate,
  };

  /// Compiles a copy of `module`, from its only public function or else from
  /// `@main`. Unbound observers leave their values in float. With 0 `threads`,
  /// it takes one for each processor.
  static llvm::Expected<std::unique_ptr<Executable>>
  compile(ModuleOp module, Mode mode, size_t threads);
  ~Executable();

  ArrayRef<TensorSpec> getInputs() const { return inputs; }
  ArrayRef<TensorSpec> getOutputs() const { return outputs; }

  /// The bytes of the weights and the plan.
  size_t getSize() const;

  /// Takes contiguous tensors that match the specs. Concurrent calls take
  /// turns.
  llvm::Error run(ArrayRef<const void *> inputData,
                  ArrayRef<void *> outputData);

  /// How many runs have succeeded.
  uint64_t getNumRuns() const;

  /// What the observers have seen in all runs so far.
  Statistics getStatistics() const;

private:
  struct Loaded;
  Executable();

  std::vector<TensorSpec> inputs, outputs;
  std::string modelDigest;
  std::unique_ptr<Loaded> loaded;
};

/// Whether `module` has observers, which means that it is not converted yet.
bool hasObservers(ModuleOp module);

/// Whether some observer of `module` needs statistics.
bool needsCalibration(ModuleOp module);

} // namespace mlir::qopt

#endif // QOPT_CODEGEN_EXECUTABLE_H
