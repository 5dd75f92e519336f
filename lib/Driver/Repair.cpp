//===- Repair.cpp - Raise the precision of what does harm -----------------===//

#include "qopt/Driver/Repair.h"

#include "Search.h"
#include "Steps.h"

#include "qopt/Quantization/Passes.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;
using llvm::Expected;

/// docs/accuracy.md says how these were chosen. Who asks for 4 bits accepts
/// more noise.
static constexpr double defaultDecibels = 15, defaultDecibelsOfFourBits = 5;
/// A repair aims this far beyond its goal, since other data will differ. A
/// model that fails the default floor is fragile, and differs more.
static constexpr double marginDecibels = 1, defaultMarginDecibels = 5;
/// A result that misses the aim by no more than this factor is not worth
/// further trials.
static constexpr double tolerance = 1.125;
/// The rates of a small machine. The number of trials follows from these and
/// not from a clock, so that a compile gives the same result each time.
static constexpr double macsPerSecond = 4e10, weightsPerSecond = 1e8,
                        opsPerSecond = 1500, secondsOfRepair = 25,
                        secondsOfSamples = 0.25;
static constexpr int leastTrials = 8, mostTrials = 160, maxRounds = 4;

namespace {
class Repairer {
public:
  Repairer(const Trials &trials, const Judge &judge, const Goal &goal,
           Outcome &best)
      : trials(trials), judge(judge), goal(goal), best(best),
        maxLoss(goal.measureLoss ? goal.maxLoss : toNoise(best.minDecibels)),
        aim(maxLoss * toNoise(goal.minDecibels || goal.measureLoss
                                  ? marginDecibels
                                  : defaultMarginDecibels)) {}

  /// `best` is the model without changes, and becomes the repaired one.
  Error run(ArrayRef<Step> steps);

private:
  void planWork();
  Expected<Trial> compile(const Changes &changes);
  Expected<double> estimate(const Changes &changes);
  Expected<double> tryOnAllSamples(const Changes &changes, double bound);
  Error takeBack(ArrayRef<Step> steps, int allowed);

  const Trials &trials;
  const Judge &judge;
  const Goal &goal;
  Outcome &best;
  double maxLoss, aim, lossOfBest = 0;
  /// The samples that the search fits. The others only check its result.
  std::vector<size_t> fitted;
  /// What is left of the steps that have been taken back.
  Changes settled;
  int used = 0, limit = 0;
};
} // namespace

static void apply(const Step::Unit &unit, Changes &changes) {
  for (const std::string &layer : unit.layers)
    changes[layer] = unit.recipe;
}

static Changes applyAll(ArrayRef<Step> steps) {
  Changes changes;
  for (const Step &step : steps)
    for (const Step::Unit &unit : step.units)
      apply(unit, changes);
  return changes;
}

void Repairer::planWork() {
  double macs = 1, seconds = 0;
  for (const nn::Decision &decision : best.trial.report.getDecisions()) {
    macs += static_cast<double>(decision.macs);
    seconds += 1 / opsPerSecond;
  }
  seconds += static_cast<double>(
                 qopt_runtime::getSize(best.trial.executable->getModel())) /
             weightsPerSecond;

  ArrayRef<double> noises = best.verdict.noiseOfSamples;
  fitted.resize(noises.size());
  std::iota(fitted.begin(), fitted.end(), 0);
  if (!judge.getSamples().isSequence && !fitted.empty()) {
    llvm::stable_sort(
        fitted, [&](size_t a, size_t b) { return noises[a] > noises[b]; });
    double affordable =
        std::max(seconds, secondsOfSamples) * macsPerSecond / macs;
    fitted.resize(static_cast<size_t>(std::clamp<double>(
        affordable, 1,
        static_cast<double>(llvm::divideCeil(fitted.size(), 2)))));
  }
  seconds += static_cast<double>(fitted.size()) * macs / macsPerSecond;
  limit = goal.maxTrials.value_or(static_cast<int>(
      std::clamp<double>(secondsOfRepair / seconds, leastTrials, mostTrials)));
}

Expected<Trial> Repairer::compile(const Changes &changes) {
  if (goal.reportProgress)
    if (Error error = goal.reportProgress(used, std::max(limit, used + 1)))
      return error;
  ++used;
  return trials.compile(changes);
}

/// A ruined model's noise may be infinite, and is then of no use in a sum.
static double getLoss(const Verdict &verdict) {
  return std::min(verdict.getNoise(), 1e6);
}

Expected<double> Repairer::estimate(const Changes &changes) {
  Expected<Trial> trial = compile(changes);
  if (!trial)
    return trial.takeError();
  if (goal.measureLoss)
    return goal.measureLoss(*trial);
  Expected<Verdict> verdict = judge.measure(*trial->executable, fitted);
  if (!verdict)
    return verdict.takeError();
  return getLoss(*verdict);
}

/// Returns the loss. The trial becomes the best if that is within `bound`.
Expected<double> Repairer::tryOnAllSamples(const Changes &changes,
                                           double bound) {
  Expected<Trial> trial = compile(changes);
  if (!trial)
    return trial.takeError();
  Expected<Verdict> verdict = judge.measure(*trial->executable);
  if (!verdict)
    return verdict.takeError();
  Expected<double> loss =
      goal.measureLoss ? goal.measureLoss(*trial) : getLoss(*verdict);
  if (loss && *loss <= bound) {
    best.trial = std::move(*trial);
    best.verdict = std::move(*verdict);
    best.changes = changes;
    lossOfBest = *loss;
  }
  return loss;
}

/// The best model has all of `steps`, and what is `settled` on top. This takes
/// as much of the last step back as the goal allows.
Error Repairer::takeBack(ArrayRef<Step> steps, int allowed) {
  const Step &step = steps.back();
  // Units that a later step has raised further are out of the question.
  std::vector<const Step::Unit *> units;
  std::vector<CulpritSearch::Item> items;
  for (const Step::Unit &unit : step.units) {
    if (!settled.count(unit.layers.front())) {
      units.push_back(&unit);
      items.push_back(unit.item);
    }
  }
  auto makeChanges = [&](ArrayRef<size_t> listed, bool areRaised) {
    Changes changes = settled;
    for (auto [index, unit] : llvm::enumerate(units))
      if (llvm::is_contained(listed, index) == areRaised)
        apply(*unit, changes);
    return changes;
  };
  auto withEarlier = [&](Changes changes) {
    changes.merge(applyAll(steps.drop_back()));
    return changes;
  };
  Changes raised = makeChanges({}, /*areRaised=*/false);
  double room = aim - lossOfBest;
  if (units.empty() || room < 0 || allowed <= 0) {
    settled = std::move(raised);
    return Error::success();
  }

  Expected<double> base = estimate(withEarlier(raised));
  if (!base)
    return base.takeError();
  auto measure = [&](ArrayRef<size_t> kept) -> Expected<double> {
    Expected<double> loss = estimate(withEarlier(makeChanges(kept, false)));
    return loss ? Expected<double>(*loss - *base) : std::move(loss);
  };
  Expected<double> total = measure(llvm::to_vector(llvm::seq(units.size())));
  if (!total)
    return total.takeError();
  CulpritSearch search(std::move(items), *total, measure);

  // The search sees only some samples, and losses do not quite add up. So what
  // all samples then show corrects its budget.
  int end = used + allowed;
  double budget = room, lossOfAll = lossOfBest;
  for (int round = 0; round < maxRounds; ++round) {
    Expected<std::vector<size_t>> chosen = search.solve(
        budget, round == 0 ? (end - used) * 3 / 4 : end - used - 1);
    if (!chosen)
      return chosen.takeError();
    if (chosen->size() == units.size())
      break;
    Changes changes = makeChanges(*chosen, /*areRaised=*/true);
    Expected<double> loss = tryOnAllSamples(withEarlier(changes),
                                            std::min(tolerance * aim, maxLoss));
    if (!loss)
      return loss.takeError();
    if (*loss <= std::min(tolerance * aim, maxLoss)) {
      raised = std::move(changes);
      break;
    }
    budget *= std::clamp(room / (*loss - lossOfAll), 0.1, 0.7);
  }
  settled = std::move(raised);
  return Error::success();
}

Error Repairer::run(ArrayRef<Step> steps) {
  Expected<double> before =
      goal.measureLoss ? goal.measureLoss(best.trial) : getLoss(best.verdict);
  if (!before)
    return before.takeError();
  best.meetsGoal = *before <= maxLoss;
  if (best.meetsGoal || steps.empty())
    return Error::success();
  planWork();

  // Each step costs more than those before it, so it is taken only if they
  // fail.
  size_t count = 0;
  double loss = *before;
  while (loss > aim && count < steps.size()) {
    Changes changes = applyAll(steps.take_front(++count));
    // What is forced may keep the goal out of reach. The rest should then add
    // no more than that does.
    bool isLast = count == steps.size();
    if (Error error =
            tryOnAllSamples(changes,
                            isLast ? std::max(maxLoss, *before / 4) : aim)
                .moveInto(loss))
      return error;
  }
  best.meetsGoal = loss <= maxLoss;
  if (best.changes.empty() || (!best.meetsGoal && goal.overridesRules))
    return Error::success();
  if (!best.meetsGoal)
    maxLoss = 2 * loss;
  if (loss > aim)
    aim = std::min(2 * loss, maxLoss);

  for (; count > 0; --count) {
    int allowed = count == 1 ? limit - used : (limit - used) * 4 / 5;
    if (Error error = takeBack(steps.take_front(count), allowed))
      return error;
  }
  return Error::success();
}

static double getDefaultDecibels(const Report &report) {
  bool hasFourBits =
      llvm::any_of(report.getDecisions(), [](const nn::Decision &decision) {
        return StringRef(decision.execution.precision).starts_with("int4");
      });
  return hasFourBits ? defaultDecibelsOfFourBits : defaultDecibels;
}

Expected<Outcome> qopt::compileAndRepair(const Trials &trials, Judge &judge,
                                         const Goal &goal) {
  Outcome outcome;
  if (Error error = trials.compile({}).moveInto(outcome.trial))
    return error;
  judge.findPadding(*outcome.trial.executable);
  if (Error error =
          judge.measure(*outcome.trial.executable).moveInto(outcome.verdict))
    return error;
  Report plain = outcome.trial.report;
  outcome.minDecibels = goal.minDecibels.value_or(getDefaultDecibels(plain));
  outcome.decibelsBefore = toDecibels(outcome.verdict.getNoise());

  auto rules = quant_pattern::getRecordedRules(trials.prepared.getModule());
  if (!rules)
    return rules.takeError();
  const Rule &global = rules->config.getRules().front();
  bool isPlain = rules->guardsAccuracy && trials.options.convert.guard &&
                 global.qconfig.isRecipe();
  auto mayChange = [&](const nn::Decision &decision) {
    return goal.overridesRules ||
           (isPlain && decision.quantization.rule == global.str());
  };
  if (Error error = Repairer(trials, judge, goal, outcome)
                        .run(listSteps(trials, plain, mayChange)))
    return error;

  for (const nn::Decision &decision : plain.getDecisions())
    if (outcome.changes.count(decision.name))
      outcome.precisionsBefore[decision.name] = decision.execution.precision;
  for (const nn::Decision &decision : outcome.trial.report.getDecisions())
    if (outcome.changes.count(decision.name) ||
        outcome.changes.count(decision.execution.fusedInto))
      outcome.trial.report.setReason(decision.name,
                                     "the repair has raised its precision");
  if (Error error = trials.makeConfig(outcome.changes).moveInto(outcome.config))
    return error;
  return outcome;
}
