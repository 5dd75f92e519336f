//===- Compile.h - From a module to an artifact ---------------------------===//

#ifndef QOPT_DRIVER_COMPILE_H
#define QOPT_DRIVER_COMPILE_H

#include "qopt/CodeGen/Artifact.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt {

enum class CompileMode : uint8_t {
  /// Delegates run as they are partitioned, and all else on the host.
  AsItStands,
  /// Everything runs on the host, `quantize` and `dequantize` included.
  Reference,
  /// A prepared model runs in float, and its observers gather statistics.
  Calibrate,
};

/// Takes the name of a target; "native" for this processor's; or "portable" for
/// that of nearly all processors of its architecture.
llvm::Expected<Target> getTargetForCPU(StringRef name);

/// The functions marked `nn.entry`, or else the only public one, or else
/// `@main`.
SmallVector<func::FuncOp> listDefaultEntries(ModuleOp module);

/// Compiles a copy of `module`, whose context must outlive the result. Without
/// `entries`, that has the default ones. Unbound observers leave their values
/// in float.
llvm::Expected<Artifact> compile(ModuleOp module, CompileMode mode,
                                 ArrayRef<std::string> entries = {});

} // namespace mlir::qopt

#endif // QOPT_DRIVER_COMPILE_H
