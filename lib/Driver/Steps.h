//===- Steps.h - The ways to raise the precision of layers ----------------===//

#ifndef QOPT_LIB_DRIVER_STEPS_H
#define QOPT_LIB_DRIVER_STEPS_H

#include "Search.h"

#include "qopt/Driver/Trials.h"

namespace mlir::qopt {

/// More precise recipes, and the layers that they suit.
struct Step {
  /// The layers that one rule picks.
  struct Unit {
    std::string recipe;
    std::vector<std::string> layers;
    CulpritSearch::Item item;
  };

  std::vector<Unit> units;
};

/// From the cheapest to the dearest: cheap ops to float, linears to dynamic
/// int8, all layers to float arithmetic, in which linears keep narrow weights,
/// and then those weights to float too. `plain` is the report without changes.
std::vector<Step> listSteps(const Trials &trials, const Report &plain,
                            function_ref<bool(const nn::Decision &)> mayChange);

} // namespace mlir::qopt

#endif // QOPT_LIB_DRIVER_STEPS_H
