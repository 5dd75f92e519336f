//===- Target.h - The processors that a model is compiled for -------------===//

#ifndef QOPT_TARGET_TARGET_H
#define QOPT_TARGET_TARGET_H

#include "qopt/Target/Quirks.h"

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/TargetParser/Triple.h"

namespace mlir::qopt {

struct Target {
  /// What a model is saved for unless the user says otherwise.
  static constexpr StringRef portableCPU = "x86-64-v3";

  /// Takes a level of x86-64, such as "x86-64-v3", or "native" for the one that
  /// `hostLevel` gives.
  static llvm::Expected<Target> forCPU(StringRef name, uint32_t hostLevel);
  /// This machine's architecture at `level`, which is 0 unless that is x86-64.
  static Target forHost(uint32_t level);

  /// 1 to 4 on x86-64, and else 0.
  uint32_t getLevel() const;
  Quirks getQuirks() const;

  llvm::Triple triple;
  /// LLVM's name for the least features.
  std::string cpu;
};

} // namespace mlir::qopt

#endif // QOPT_TARGET_TARGET_H
