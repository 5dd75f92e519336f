//===- NamedProperties.h - Bytecode that outlives changes to ops ----------===//

#ifndef QOPT_SUPPORT_NAMEDPROPERTIES_H
#define QOPT_SUPPORT_NAMEDPROPERTIES_H

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/OpDefinition.h"

namespace mlir::qopt {

/// The op's bytecode holds its attributes by name. By default it holds them by
/// position, and then a new optional attribute makes old files unreadable.
template <typename ConcreteType>
class NamedProperties
    : public OpTrait::TraitBase<ConcreteType, NamedProperties> {
protected:
  static LogicalResult readNamedProperties(DialectBytecodeReader &reader,
                                           OperationState &state) {
    auto &properties =
        state.getOrAddProperties<typename ConcreteType::Properties>();
    Attribute dictionary;
    if (failed(reader.readOptionalAttribute(dictionary)))
      return failure();
    return !dictionary ? success()
                       : ConcreteType::setPropertiesFromAttr(
                             properties, dictionary,
                             [&] { return reader.emitError(); });
  }
};

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_NAMEDPROPERTIES_H
