//===- SaveFolder.h - Replace the save in a folder ------------------------===//

#ifndef QOPT_LIB_CODEGEN_SAVEFOLDER_H
#define QOPT_LIB_CODEGEN_SAVEFOLDER_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt {

/// Has `write` fill an empty folder with the files of a saved model, and makes
/// those the save in `folder`. Whenever this stops, even by a kill, `folder`
/// loads as the old model or as the new one. Other files stay as they are.
/// For a model without kernels, `write` leaves their file empty.
llvm::Error replaceSave(StringRef folder,
                        function_ref<llvm::Error(const std::string &)> write);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_SAVEFOLDER_H
