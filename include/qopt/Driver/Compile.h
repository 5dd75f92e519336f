//===- Compile.h - From a module to an artifact ---------------------------===//

#ifndef QOPT_DRIVER_COMPILE_H
#define QOPT_DRIVER_COMPILE_H

#include "qopt/CodeGen/Artifact.h"

namespace mlir::qopt {

enum class CompileMode : uint8_t {
  /// Delegates run as they are partitioned, and all else on the host.
  AsItStands,
  /// Everything runs on the host, `quantize` and `dequantize` included.
  Reference,
  /// A prepared model runs in float, and its observers gather statistics.
  Calibrate,
};

/// Takes the name of a processor as users give it, "native" too.
llvm::Expected<Target> getTargetForCPU(StringRef name);

/// Compiles a copy of `module`, whose context must outlive the result. Without
/// `entries`, that has the only public function, or else `@main`. Unbound
/// observers leave their values in float.
llvm::Expected<Artifact> compile(ModuleOp module, CompileMode mode,
                                 const Target &target,
                                 ArrayRef<std::string> entries = {});

} // namespace mlir::qopt

#endif // QOPT_DRIVER_COMPILE_H
