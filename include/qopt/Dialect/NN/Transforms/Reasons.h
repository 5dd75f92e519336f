//===- Reasons.h - Why nothing came of a pass -----------------------------===//

#ifndef QOPT_DIALECT_NN_TRANSFORMS_REASONS_H
#define QOPT_DIALECT_NN_TRANSFORMS_REASONS_H

#include "qopt/Dialect/NN/IR/NNOps.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::qopt::nn {

/// Counts the reasons why ops are left out.
class Reasons {
public:
  void add(Operation *op, StringRef reason) {
    ++groups
          .try_emplace(reason.str(),
                       Group{op->getLoc(), getLayerName(op).str()})
          .first->second.count;
  }

  /// Warns of `outcome` with the commonest reason, if there is any.
  void warn(StringRef outcome) const {
    const auto *top =
        llvm::max_element(groups, [](const auto &x, const auto &y) {
          return x.second.count < y.second.count;
        });
    if (top == groups.end())
      return;
    const auto &[loc, name, count] = top->second;
    InFlightDiagnostic warning = mlir::emitWarning(loc)
                                 << outcome << "; for '" << name << "'";
    if (count > 1)
      warning << " and " << count - 1 << " more";
    warning << ": " << top->first;
  }

private:
  struct Group {
    Location loc;
    std::string name;
    size_t count = 0;
  };
  llvm::MapVector<std::string, Group, llvm::StringMap<unsigned>> groups;
};

} // namespace mlir::qopt::nn

#endif // QOPT_DIALECT_NN_TRANSFORMS_REASONS_H
