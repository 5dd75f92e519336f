//===- Dialects.cpp - qopt in MLIR's C API --------------------------------===//

#include "qopt-c/Dialects.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/InitAll.h"

#include "mlir/CAPI/Registration.h"

using namespace mlir::qopt;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(NN, nn, nn::NNDialect)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Plan, plan, plan::PlanDialect)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(QuantPattern, quant_pattern,
                                      quant_pattern::QuantPatternDialect)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(XNN, xnn, xnn::XNNDialect)

void qoptRegisterAllDialects(MlirDialectRegistry registry) {
  registerUpstreamDialects(*unwrap(registry));
  registerDialects(*unwrap(registry));
}

void qoptRegisterAllPasses() { registerPasses(); }
