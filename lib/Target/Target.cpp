//===- Target.cpp - The processors that a model is compiled for -----------===//

#include "qopt/Target/Target.h"

#include "qopt/Support/Error.h"
#include "qopt/Support/Suggest.h"

#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace mlir::qopt;

/// The levels of the System V ABI, by their number.
static constexpr std::array<StringRef, 5> names{"native", "x86-64", "x86-64-v2",
                                                "x86-64-v3", "x86-64-v4"};

Target Target::forHost(uint32_t level) {
  return {llvm::Triple(llvm::sys::getProcessTriple()),
          level == 0 ? "generic" : names[level].str()};
}

llvm::Expected<Target> Target::forCPU(StringRef name, uint32_t hostLevel) {
  std::optional<size_t> level = findChoice(name, names);
  if (!level)
    return makeError("{0}", describeUnknown("cpu", name, names));
  Target target = forHost(*level == 0 ? hostLevel : *level);
  if (target.triple.getArch() != llvm::Triple::x86_64)
    return makeError("models can be saved only on x86-64");
  return target;
}

uint32_t Target::getLevel() const {
  const StringRef *found = llvm::find(names, cpu);
  return found == names.end() ? 0 : found - names.begin();
}

Quirks Target::getQuirks() const {
  return triple.getArch() == llvm::Triple::x86_64 ? x86Quirks : Quirks();
}
