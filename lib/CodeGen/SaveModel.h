//===- SaveModel.h - Write a saved model ----------------------------------===//

#ifndef QOPT_LIB_CODEGEN_SAVEMODEL_H
#define QOPT_LIB_CODEGEN_SAVEMODEL_H

#include "WritePlan.h"

namespace mlir::qopt {

/// Makes or replaces `folder` at one stroke, or leaves it as it was. `bitcode`
/// holds the kernels, and is empty if there are none.
llvm::Error saveModel(StringRef folder, const Program &program,
                      StringRef bitcode, StringRef cpu, StringRef notes);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_SAVEMODEL_H
