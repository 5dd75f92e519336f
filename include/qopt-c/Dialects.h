//===- Dialects.h - qopt in MLIR's C API --------------------------*- C -*-===//

#ifndef QOPT_C_DIALECTS_H
#define QOPT_C_DIALECTS_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(NN, nn);
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Plan, plan);
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(QuantPattern, quant_pattern);
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(XNN, xnn);

/// Adds qopt's dialects, and those of upstream that models and lowerings use.
MLIR_CAPI_EXPORTED void qoptRegisterAllDialects(MlirDialectRegistry registry);

/// Registers the passes and pipelines, for `mlirParsePassPipeline`.
MLIR_CAPI_EXPORTED void qoptRegisterAllPasses(void);

#ifdef __cplusplus
}
#endif

#endif // QOPT_C_DIALECTS_H
