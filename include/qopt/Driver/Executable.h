//===- Executable.h - A model, compiled to run in this process ------------===//

#ifndef QOPT_DRIVER_EXECUTABLE_H
#define QOPT_DRIVER_EXECUTABLE_H

#include "qopt/Driver/Compile.h"
#include "qopt/Quantization/Statistics.h"
#include "qopt/Runtime/Session.h"

namespace mlir::qopt {

/// Turns the result of a call to the runtime into an error.
llvm::Error checkRuntime(bool succeeded);

/// Leaves out an observer that has seen nothing.
void addObservation(Statistics &statistics,
                    const qopt_runtime::Observation &seen);

class Executable : public qopt_runtime::Session {
public:
  /// Compiles `module` for this processor, and loads it. With 0 `threads`, it
  /// takes one for each processor. An empty `entry` is the default one. To
  /// calibrate, it reads the weights in the module's context, which must
  /// outlive it.
  static llvm::Expected<std::unique_ptr<Executable>>
  compile(ModuleOp module, CompileMode mode, size_t threads,
          StringRef entry = "");

  /// `notes` are the front end's own.
  llvm::Error save(StringRef folder, StringRef cpu, StringRef notes) const;

  /// What the observers have seen in all runs so far.
  Statistics getStatistics() const;

private:
  const Artifact *artifact = nullptr;
  ModelDigests digests;
};

} // namespace mlir::qopt

#endif // QOPT_DRIVER_EXECUTABLE_H
