//===- Artifact.h - A compiled model that is not loaded -------------------===//

#ifndef QOPT_CODEGEN_ARTIFACT_H
#define QOPT_CODEGEN_ARTIFACT_H

#include "qopt/CodeGen/WeightTable.h"
#include "qopt/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt {

/// Making one runs nothing. It is for no processor in particular, until its
/// kernels are compiled.
struct Artifact {
  /// `module` holds the steps that `--qopt-lower-to-plan` leaves. The weights
  /// stay in its context, until `weights.finish` copies them.
  static llvm::Expected<Artifact> generate(ModuleOp module);

  StringRef getPlan() const {
    return {reinterpret_cast<const char *>(plan.data()), plan.size()};
  }

  /// The kernels as an object file, for `cpu`.
  llvm::Expected<std::string> compileKernels(const Target &cpu) const;

  /// Replaces the save in `folder` at one stroke, or leaves it as it was.
  /// `notes` are the front end's own.
  llvm::Error save(StringRef folder, const Target &cpu, StringRef notes) const;

  /// The contents of the plan's and the weights' file, for one without kernels.
  std::pair<std::string, std::string> getFiles() const;

  flatbuffers::DetachedBuffer plan;
  WeightTable weights;
  /// LLVM bitcode of the kernels; empty if there are none.
  std::string bitcode;
};

} // namespace mlir::qopt

#endif // QOPT_CODEGEN_ARTIFACT_H
