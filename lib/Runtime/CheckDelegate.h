//===- CheckDelegate.h - What XNNPACK takes on trust ----------------------===//

#ifndef QOPT_LIB_RUNTIME_CHECKDELEGATE_H
#define QOPT_LIB_RUNTIME_CHECKDELEGATE_H

#include "Sizes.h"

namespace qopt_runtime {

/// Throws unless each value is made once and before it is read, and each node
/// has operands of the number and the types that it takes.
void checkDataFlow(const qopt_plan::DelegateT &delegate);

/// Throws unless the operands of each node give its result's shape. `shapes`
/// has one for each value, and none of them is empty.
void checkShapes(const qopt_plan::DelegateT &delegate,
                 const std::vector<Shape> &shapes);

inline bool isDynamic(const qopt_plan::ValueT &value) {
  return value.type == qopt_plan::ValueType::DynamicRows ||
         value.type == qopt_plan::ValueType::DynamicImages;
}

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CHECKDELEGATE_H
