//===- ObjectType.h - The names of module types and functions -------------===//

#ifndef QOPT_LIB_QUANTIZATION_CONFIG_OBJECTTYPE_H
#define QOPT_LIB_QUANTIZATION_CONFIG_OBJECTTYPE_H

#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt {

/// Whether `name` stands for the class `qualified`. It may leave out parts
/// before the last: "nn.Linear" is "torch.nn.modules.linear.Linear".
bool namesClass(StringRef name, StringRef qualified);

/// Whether `name` stands for `call`, as a function, a method or an operator,
/// in place or not.
bool namesFunction(StringRef name, StringRef call);

/// Whether the op is part of one of PyTorch's own layers, which counts as a
/// single call that its parent makes.
bool isInTorchLayer(nn::OriginAttr origin);

/// The layers and functions of PyTorch, and the kinds of nn ops.
ArrayRef<StringRef> getKnownTypes();

/// Whether `name` stands for one of those.
bool isKnownType(StringRef name);

/// What follows the last dot.
inline StringRef getUnqualified(StringRef name) {
  return name.substr(name.rfind('.') + 1);
}

} // namespace mlir::qopt

#endif // QOPT_LIB_QUANTIZATION_CONFIG_OBJECTTYPE_H
