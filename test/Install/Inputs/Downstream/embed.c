//===- embed.c - Run qopt's passes through MLIR's C API -------------------===//

#include "qopt-c/Dialects.h"

#include "mlir-c/Pass.h"

#include <stdio.h>

static void print(MlirStringRef text, void *file) {
  fwrite(text.data, 1, text.length, file);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: embed <model.mlir> <passes>\n", stderr);
    return 2;
  }
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  qoptRegisterAllDialects(registry);
  qoptRegisterAllPasses();
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirDialectHandleLoadDialect(mlirGetDialectHandle__nn__(), context);

  MlirModule module =
      mlirModuleCreateParseFromFile(context, mlirStringRefCreateFromCString(argv[1]));
  MlirPassManager passes = mlirPassManagerCreate(context);
  bool succeeded =
      !mlirModuleIsNull(module) &&
      mlirLogicalResultIsSuccess(
          mlirParsePassPipeline(mlirPassManagerGetAsOpPassManager(passes),
                                mlirStringRefCreateFromCString(argv[2]), print, stderr)) &&
      mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module)));
  if (succeeded)
    mlirOperationPrint(mlirModuleGetOperation(module), print, stdout);

  mlirPassManagerDestroy(passes);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  return succeeded ? 0 : 1;
}
