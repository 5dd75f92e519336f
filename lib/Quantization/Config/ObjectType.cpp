//===- ObjectType.cpp - The names of module types and functions -----------===//

#include "ObjectType.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::qopt;

bool qopt::namesClass(StringRef name, StringRef qualified) {
  if (qualified.empty() || getUnqualified(name) != getUnqualified(qualified))
    return false;
  for (StringRef part : llvm::split(qualified, '.'))
    if (name.split('.').first == part)
      name = name.split('.').second;
  return name.empty();
}

static StringRef normalizeFunction(StringRef name) {
  name = getUnqualified(name).trim('_');
  return llvm::StringSwitch<StringRef>(name)
      .Cases({"iadd", "radd"}, "add")
      .Cases({"isub", "rsub", "subtract"}, "sub")
      .Cases({"imul", "rmul", "multiply"}, "mul")
      .Cases({"truediv", "itruediv", "rdiv", "divide", "true_divide"}, "div")
      .Cases({"concat", "concatenate"}, "cat")
      .Case("clip", "clamp")
      .Default(name);
}

/// Whether `name` is bare, or in PyTorch or Python's `operator`.
static bool mayBeTorchs(StringRef name) {
  StringRef scope = name.drop_back(getUnqualified(name).size()).rtrim('.');
  return scope.empty() ||
         llvm::is_contained({"torch", "nn", "F", "Tensor", "operator"},
                            scope.split('.').first);
}

bool qopt::namesFunction(StringRef name, StringRef call) {
  return mayBeTorchs(name) &&
         normalizeFunction(name) == normalizeFunction(call);
}

bool qopt::isInTorchLayer(nn::OriginAttr origin) {
  StringRef type = origin.getType() ? origin.getType().getValue() : "";
  return origin.getModule() && type.starts_with("torch.nn.") &&
         !type.contains(".container.");
}

ArrayRef<StringRef> qopt::getKnownTypes() {
  static const SmallVector<StringRef> names = [] {
    SmallVector<StringRef> all;
    llvm::SplitString(
#include "TorchNames.inc"
        , all);
    llvm::append_range(all, llvm::make_first_range(nn::getLayerKinds()));
    return all;
  }();
  return names;
}

bool qopt::isKnownType(StringRef name) {
  return mayBeTorchs(name) &&
         llvm::is_contained(getKnownTypes(), normalizeFunction(name));
}
