//===- InitAll.h - Register qopt's dialects and passes --------------------===//

#ifndef QOPT_INITALL_H
#define QOPT_INITALL_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::qopt {

/// Adds qopt's own dialects, which is all that a full MLIR tool lacks.
void registerDialects(DialectRegistry &registry);

/// Adds the upstream dialects and interfaces that models and lowerings use.
void registerUpstreamDialects(DialectRegistry &registry);

/// Registers qopt's passes and pipelines.
void registerPasses();

} // namespace mlir::qopt

#endif // QOPT_INITALL_H
