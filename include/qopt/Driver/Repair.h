//===- Repair.h - Raise the precision of what does harm -------------------===//

#ifndef QOPT_DRIVER_REPAIR_H
#define QOPT_DRIVER_REPAIR_H

#include "qopt/Driver/Judge.h"
#include "qopt/Driver/Trials.h"

namespace mlir::qopt {

/// What a model must reach, and what may be changed to get there.
struct Goal {
  /// The least score of the judge. By default it depends on the recipe.
  std::optional<double> minDecibels;
  /// If set, this gives a model's loss in the judge's place, which must be
  /// `maxLoss` at most.
  std::function<llvm::Expected<double>(Trial &)> measureLoss;
  double maxLoss = 0;
  /// Whether to change what the user's rules or `guard=false` have asked for.
  bool overridesRules = false;
  /// By default, as many as take about half a minute.
  std::optional<int> maxTrials;
  /// Called before each trial, with the number so far and the limit.
  std::function<llvm::Error(int, int)> reportProgress;
};

struct Outcome {
  /// The report's rows and totals, with the verdict, the repair and the config.
  llvm::json::Value toJSON() const;
  void print(raw_ostream &os) const;
  /// Says why the goal is not met, and what to do; empty if it is.
  std::string describeShortfall() const;

  Trial trial;
  Changes changes;
  Config config;
  Verdict verdict;
  bool meetsGoal = true;
  /// The goal, and the score without the changes.
  double minDecibels = 0, decibelsBefore = 0;
  /// The precision that each changed layer had.
  std::map<std::string, std::string> precisionsBefore;
};

/// Compiles the model, and where it falls short of `goal`, raises the precision
/// of the least work that it can find to meet it.
llvm::Expected<Outcome> compileAndRepair(const Trials &trials, Judge &judge,
                                         const Goal &goal);

} // namespace mlir::qopt

#endif // QOPT_DRIVER_REPAIR_H
