//===- qopt-opt.cpp - mlir-opt with qopt's dialects and passes ------------===//

#include "qopt/CodeGen/Passes.h"
#include "qopt/InitAll.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::qopt::registerUpstreamDialects(registry);
  mlir::qopt::registerDialects(registry);
  mlir::registerAllPasses();
  mlir::qopt::registerPasses();
#ifdef QOPT_HAS_RUNTIME
  mlir::qopt::registerCodeGenPasses();
#endif
  return mlir::asMainReturnCode(mlir::MlirOptMain(
      argc, argv, "Quantizes models and partitions them for XNNPACK\n",
      registry));
}
