//===- Report.cpp - What became of each layer -----------------------------===//

#include "qopt/Pipeline/Report.h"

#include "qopt/Support/Error.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace mlir;
using namespace mlir::qopt;
using nn::Decision;
namespace json = llvm::json;

static constexpr size_t maxReasonsShown = 6, maxNamesShown = 3;

namespace {

class DecisionStreamer : public remark::detail::MLIRRemarkStreamerBase {
public:
  explicit DecisionStreamer(std::function<Decision &(StringRef)> lookUp)
      : lookUp(std::move(lookUp)) {}

  void streamOptimizationRemark(const remark::detail::Remark &remark) override {
    nn::readDecision(remark, lookUp);
  }

private:
  std::function<Decision &(StringRef)> lookUp;
};

/// A number of layers, and their MACs.
struct Tally {
  void add(const Decision &decision) {
    ++layers;
    macs += decision.macs;
  }

  int64_t layers = 0, macs = 0;
};

struct Totals {
  explicit Totals(ArrayRef<Decision> decisions) {
    for (const Decision &decision : decisions) {
      all.add(decision);
      if (decision.execution.precision != nn::floatPrecision)
        byPrecision[decision.execution.precision].add(decision);
      if (std::optional<unsigned> delegate = decision.execution.delegate)
        delegates = std::max(delegates, *delegate + 1);
    }
  }

  Tally all;
  /// All but float.
  std::map<StringRef, Tally> byPrecision;
  unsigned delegates = 0;
};

} // namespace

llvm::Error Report::startRecording(MLIRContext &context) {
  auto lookUp = [this](StringRef name) -> Decision & {
    auto [entry, isNew] = indexOf.try_emplace(name, decisions.size());
    return isNew ? decisions.emplace_back() : decisions[entry->second];
  };
  remark::RemarkCategories categories;
  categories.all = categories.passed = categories.missed = ".*";
  if (failed(remark::enableOptimizationRemarks(
          context, std::make_unique<DecisionStreamer>(lookUp),
          std::make_unique<remark::RemarkEmittingPolicyAll>(), categories)))
    return makeError("cannot enable MLIR's remarks");
  return llvm::Error::success();
}

llvm::Error Report::record(MLIRContext &context,
                           function_ref<llvm::Error()> passes) {
  if (llvm::Error error = startRecording(context))
    return error;
  llvm::Error result = passes();
  context.setRemarkEngine(nullptr);
  return result;
}

void Report::setReason(StringRef layer, StringRef reason) {
  if (auto found = indexOf.find(layer); found != indexOf.end())
    decisions[found->second].quantization.reason = reason;
}

StringRef Report::getEngine(const Decision &decision) const {
  const nn::Execution &execution = decision.execution;
  auto found = engines.find(execution.fusedInto.empty() ? decision.name
                                                        : execution.fusedInto);
  if (found != engines.end())
    return found->second;
  return execution.delegate ? "xnnpack" : "llvm";
}

/// Why a layer is not quantized as its rule asks, or not in a delegate.
static std::string getReason(const Decision &decision) {
  const auto &[rule, isQuantized, whyNotAsAsked] = decision.quantization;
  const auto &[delegate, precision, whyNotRun, _] = decision.execution;
  if (whyNotAsAsked.empty())
    return whyNotRun;
  if (whyNotRun.empty() || whyNotRun == whyNotAsAsked ||
      (!isQuantized && delegate))
    return whyNotAsAsked;
  return whyNotAsAsked + "; " + whyNotRun;
}

json::Value Report::toJSON() const {
  json::Array ops;
  for (const Decision &decision : decisions) {
    std::string reason = getReason(decision);
    ops.push_back(json::Object{
        {"name", decision.name},
        {"kind", decision.kind},
        {"precision", decision.execution.precision},
        {"rule", decision.quantization.rule},
        {"delegate", decision.execution.delegate},
        {"engine", getEngine(decision)},
        {"reason", reason.empty() ? json::Value(nullptr) : reason}});
  }
  return json::Object{{"delegates", Totals(decisions).delegates},
                      {"ops", std::move(ops)}};
}

static std::string formatCount(int64_t count, StringRef noun) {
  return llvm::formatv("{0} {1}{2}", count, noun, count == 1 ? "" : "s");
}

static std::string formatShare(Tally part, Tally whole) {
  std::string text = formatCount(part.layers, "op");
  if (whole.macs == 0)
    return text;
  // Rounding down keeps 100% for when nothing is left out.
  int64_t tenths = part.macs * 1000 / whole.macs;
  return llvm::formatv("{0}, {1}.{2}% of the MACs", text, tenths / 10,
                       tenths % 10);
}

static void printLeftBehind(raw_ostream &os, ArrayRef<Decision> decisions,
                            Tally whole) {
  struct Group {
    Tally tally;
    SmallVector<StringRef> names;
  };
  SmallVector<const Decision *> heaviestFirst(
      llvm::make_pointer_range(decisions));
  llvm::stable_sort(heaviestFirst, [](const Decision *a, const Decision *b) {
    return a->macs > b->macs;
  });
  llvm::MapVector<std::string, Group, llvm::StringMap<unsigned>> byReason;
  for (const Decision *decision : heaviestFirst) {
    std::string reason = getReason(*decision);
    if (reason.empty())
      continue;
    const nn::Execution &execution = decision->execution;
    std::string where = execution.precision == nn::floatPrecision
                            ? "In float: "
                            : "In " + execution.precision + ": ";
    Group &group =
        byReason[(execution.delegate ? where : "On the host: ") + reason];
    group.tally.add(*decision);
    group.names.push_back(decision->name);
  }

  auto groups = byReason.takeVector();
  llvm::stable_sort(groups, [](const auto &a, const auto &b) {
    return a.second.tally.macs > b.second.tally.macs;
  });
  for (const auto &[reason, group] :
       ArrayRef(groups).take_front(maxReasonsShown))
    os << "\n"
       << reason << "\n  " << formatShare(group.tally, whole) << ": "
       << llvm::join(ArrayRef(group.names).take_front(maxNamesShown), ", ")
       << (group.names.size() > maxNamesShown ? ", ..." : "");
  if (groups.size() > maxReasonsShown)
    os << "\nto_dict() has the ops with other reasons.";
}

void Report::print(raw_ostream &os) const {
  Totals totals(decisions);
  os << formatCount(totals.all.layers, "op") << ", "
     << formatCount(totals.delegates, "delegate");
  auto printShare = [&](const Twine &label, Tally part) {
    os << llvm::formatv("\n  {0,-20} {1}", (label + ":").str(),
                        formatShare(part, totals.all));
  };
  for (auto [precision, tally] : totals.byPrecision)
    printShare("in " + precision, tally);
  if (totals.byPrecision.empty())
    printShare("in int8", {});
  llvm::StringMap<Tally> byEngine;
  for (const Decision &decision : decisions)
    byEngine[getEngine(decision)].add(decision);
  if (byEngine.contains("qopt"))
    printShare("on qopt's kernels", byEngine["qopt"]);
  if (llvm::any_of(decisions, [&](const Decision &decision) {
        return decision.execution.delegate && getEngine(decision) == "llvm";
      }))
    printShare("in generated code", byEngine["llvm"]);
  printShare("on XNNPACK", byEngine["xnnpack"]);
  printLeftBehind(os, decisions, totals.all);
}
