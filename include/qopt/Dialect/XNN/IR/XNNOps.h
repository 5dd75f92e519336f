//===- XNNOps.h - The xnn dialect -----------------------------------------===//

#ifndef QOPT_DIALECT_XNN_IR_XNNOPS_H
#define QOPT_DIALECT_XNN_IR_XNNOPS_H

#include "qopt/Support/Groups.h"
#include "qopt/Support/NamedProperties.h"
#include "qopt/Support/Sizes.h"
#include "qopt/Support/Windows.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt::xnn {

/// The op is elementwise, after broadcasting, and so works in any layout.
template <typename ConcreteType>
class AnyLayout : public OpTrait::TraitBase<ConcreteType, AnyLayout> {};

inline constexpr int64_t maxRank = 6;
inline constexpr size_t maxConcatenated = 5;

/// Whether `op` is a function that XNNPACK runs.
bool isDelegate(Operation *op);

/// Whether XNNPACK's sum or mean of `input` along `axes` may lose precision.
bool isLongFloatSum(Value input, ArrayRef<int64_t> axes);

/// The scales of a quantized filter.
struct FilterScales {
  /// Fails unless XNNPACK has the filter's type.
  static llvm::Expected<FilterScales> read(Value filter);

  /// `groups` of them for one output channel after the other.
  std::vector<float> scales;
  int64_t groups = 1;
  bool fitsFourBits = false;
};

namespace detail {
LogicalResult verifyLimits(Operation *op);
} // namespace detail

} // namespace mlir::qopt::xnn

#include "qopt/Dialect/XNN/IR/XNNDialect.h.inc"
#include "qopt/Dialect/XNN/IR/XNNEnums.h.inc"
#include "qopt/Dialect/XNN/IR/XNNInterfaces.h.inc"

#define GET_OP_CLASSES
#include "qopt/Dialect/XNN/IR/XNNOps.h.inc"

#endif // QOPT_DIALECT_XNN_IR_XNNOPS_H
