//===- Outcome.cpp - The report of a compile and its repair ---------------===//

#include "qopt/Driver/Repair.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
namespace json = llvm::json;

static constexpr size_t maxNamesShown = 3;

namespace {
/// A layer whose precision was raised.
struct Raised {
  StringRef name, from, to;
  /// Of the model's MACs.
  double share;
};
} // namespace

/// The heaviest come first.
static std::vector<Raised> listRaised(const Outcome &outcome) {
  ArrayRef<nn::Decision> decisions = outcome.trial.report.getDecisions();
  double macs = 0;
  for (const nn::Decision &decision : decisions)
    macs += static_cast<double>(decision.macs);
  std::vector<Raised> raised;
  for (const nn::Decision &decision : decisions)
    if (auto found = outcome.precisionsBefore.find(decision.name);
        found != outcome.precisionsBefore.end())
      raised.push_back(
          {decision.name, found->second, decision.execution.precision,
           static_cast<double>(decision.macs) / std::max(macs, 1.0)});
  llvm::stable_sort(raised, [](const Raised &a, const Raised &b) {
    return a.share > b.share;
  });
  return raised;
}

json::Value Outcome::toJSON() const {
  json::Value result = trial.report.toJSON();
  json::Object &object = *result.getAsObject();
  object["outputs"] = verdict.toJSON();
  object["config"] = config.toJSON();
  json::Array layers;
  for (const auto &[name, from, to, share] : listRaised(*this))
    layers.push_back(json::Object{{"name", name.str()},
                                  {"from", from.str()},
                                  {"to", to.str()},
                                  {"macs_share", share}});
  object["repair"] = nullptr;
  if (!changes.empty())
    object["repair"] =
        json::Object{{"score_before_db", std::round(10 * decibelsBefore) / 10},
                     {"layers", std::move(layers)}};
  return result;
}

void Outcome::print(raw_ostream &os) const {
  trial.report.print(os);
  if (!changes.empty())
    os << llvm::formatv("\nRepaired, since the score was {0:f1} dB:",
                        decibelsBefore);
  llvm::MapVector<std::pair<StringRef, StringRef>, std::vector<Raised>> groups;
  for (const Raised &layer : listRaised(*this))
    groups[{layer.from, layer.to}].push_back(layer);
  for (const auto &[precisions, layers] : groups) {
    double share = 0;
    for (const Raised &layer : layers)
      share += layer.share;
    auto names =
        llvm::map_range(ArrayRef(layers).take_front(maxNamesShown),
                        [](const Raised &layer) { return layer.name; });
    os << llvm::formatv(
        "\n  from {0} to {1}, {2} op{3}, {4:P1} of the MACs: {5}{6}",
        precisions.first, precisions.second, layers.size(),
        layers.size() == 1 ? "" : "s", share, llvm::join(names, ", "),
        layers.size() > maxNamesShown ? ", ..." : "");
  }
  verdict.print(os);
}

std::string Outcome::describeShortfall() const {
  const Verdict::Output *worst = verdict.getWorst();
  if (meetsGoal || !worst)
    return "";
  return llvm::formatv(
      "the quantized model is far from the float one: '{0}' scores {1:f1} dB, "
      "where the floor is {2:f1}. A compile repairs only what a recipe "
      "decides, "
      "with the guard on and a backend that has one. Use those, or let tune "
      "change your rules too",
      worst->name, toDecibels(worst->noise), minDecibels);
}
