//===- SaveModel.h - Write a saved model ----------------------------------===//

#ifndef QOPT_LIB_CODEGEN_SAVEMODEL_H
#define QOPT_LIB_CODEGEN_SAVEMODEL_H

#include "WritePlan.h"

#include "qopt/Runtime/Internal.h"

namespace mlir::qopt {

/// Also fills in what `header` says of the weights.
void writeWeightsFile(raw_ostream &os, const Program &program,
                      qopt_runtime::SavedHeader &header);

std::string makePlanFile(const Program &program,
                         qopt_runtime::SavedHeader header, StringRef notes);

/// Replaces the save in `folder` at one stroke, or leaves it as it was.
/// `bitcode` holds the kernels, and is empty if there are none.
llvm::Error saveModel(StringRef folder, const Program &program,
                      StringRef bitcode, StringRef cpu, StringRef notes);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_SAVEMODEL_H
