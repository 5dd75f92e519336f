//===- Executable.h - A model, compiled to run in this process ------------===//

#ifndef QOPT_CODEGEN_EXECUTABLE_H
#define QOPT_CODEGEN_EXECUTABLE_H

#include "qopt/Quantization/Statistics.h"
#include "qopt/Runtime/Internal.h"

#include "mlir/IR/BuiltinOps.h"

#include <memory>

namespace mlir::qopt {

class Executable {
public:
  enum class Mode : uint8_t {
    /// Delegates run on XNNPACK, and all else on the host.
    AsItStands,
    /// Everything runs on the host, `quantize` and `dequantize` included.
    Reference,
    /// A prepared model runs in float, and its observers gather statistics. It
    /// reads the weights in the module's context, which must outlive it.
    Calibrate,
  };

  /// Compiles a copy of `module`, from its only public function or else from
  /// `@main`. Unbound observers leave their values in float. With 0 `threads`,
  /// it takes one for each processor.
  static llvm::Expected<std::unique_ptr<Executable>>
  compile(ModuleOp module, Mode mode, size_t threads);
  static llvm::Expected<std::unique_ptr<Executable>> load(StringRef folder,
                                                          size_t threads);
  ~Executable();

  /// What a model is saved for unless the user says otherwise.
  static constexpr StringRef portableCPU = "x86-64-v3";

  /// `notes` are the front end's own.
  llvm::Error save(StringRef folder, StringRef cpu, StringRef notes) const;
  StringRef getNotes() const;

  /// Without data, and with -1 for each dynamic size.
  SmallVector<QoptTensor> getInputs() const;
  SmallVector<QoptTensor> getOutputs() const;

  /// The positions of the inputs that the model changes.
  SmallVector<size_t> getWrittenInputs() const;

  /// The bytes of the weights and the plan.
  size_t getSize() const;

  /// Hands `consume` the outputs and then the new value of each written input,
  /// after which they are gone. Concurrent calls take turns.
  llvm::Error run(ArrayRef<QoptTensor> inputs,
                  function_ref<llvm::Error(ArrayRef<QoptTensor>)> consume);

  /// Returns the state to its initial value.
  llvm::Error reset();

  /// The mean time of each step and node, in runs that leave the state alone.
  llvm::Expected<std::vector<qopt_runtime::Timing>>
  profile(ArrayRef<QoptTensor> inputs, size_t runs) const;

  /// How many runs have succeeded.
  uint64_t getNumRuns() const;

  /// What the observers have seen in all runs so far.
  Statistics getStatistics() const;

private:
  struct Loaded;
  Executable();

  ModelDigests digests;
  std::unique_ptr<Loaded> loaded;
};

} // namespace mlir::qopt

#endif // QOPT_CODEGEN_EXECUTABLE_H
