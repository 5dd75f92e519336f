//===- Annotations.h - Encodings on ops and arguments ---------------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_IR_ANNOTATIONS_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_IR_ANNOTATIONS_H

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

namespace mlir::qopt::quant_pattern {

/// Whether `value` is an op's result or a function's argument. Other arguments
/// of blocks have no attributes.
bool canAnnotate(Value value);

/// `value` must be one that `canAnnotate`, and have no encoding yet.
void annotate(Value value, EncodingAttr encoding,
              ArrayRef<RequantizeAttr> requantizations);

/// Verifies the encodings or the requantizations of values of these `types`.
LogicalResult verifyAnnotation(Operation *op, NamedAttribute attr,
                               TypeRange types);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_IR_ANNOTATIONS_H
