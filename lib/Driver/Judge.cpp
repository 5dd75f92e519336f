//===- Judge.cpp - Compare a model with its source ------------------------===//

#include "qopt/Driver/Judge.h"

#include "Padding.h"
#include "Scores.h"
#include "Selections.h"

#include "qopt/Dialect/NN/Transforms/Vocabulary.h"
#include "qopt/Driver/Executable.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <map>

using namespace mlir;
using namespace mlir::qopt;
namespace json = llvm::json;

/// JSON has no infinity.
static constexpr double maxDecibels = 200;
static constexpr size_t maxOutputsShown = 4;

double qopt::toDecibels(double noise) {
  return std::clamp(-10 * std::log10(noise), -maxDecibels, maxDecibels);
}

double qopt::toNoise(double decibels) { return std::pow(10, -decibels / 10); }

const Verdict::Output *Verdict::getWorst() const {
  auto worst = llvm::max_element(outputs, [](const Output &a, const Output &b) {
    return a.noise < b.noise;
  });
  return worst == outputs.end() ? nullptr : &*worst;
}

json::Value Verdict::toJSON() const {
  auto write = [](double noise) {
    return std::round(10 * toDecibels(noise)) / 10;
  };
  json::Array rows;
  for (const Output &output : outputs)
    rows.push_back(json::Object{{"name", output.name},
                                {"sqnr_db", write(output.plainNoise)},
                                {"score_db", write(output.noise)},
                                {"agreement", output.agreement}});
  return rows;
}

void Verdict::print(raw_ostream &os) const {
  std::vector<Output> sorted = outputs;
  llvm::stable_sort(sorted, [](const Output &a, const Output &b) {
    return a.noise > b.noise;
  });
  for (auto [index, output] :
       llvm::enumerate(ArrayRef(sorted).take_front(maxOutputsShown))) {
    os << (index == 0 ? "\nSQNR against float: " : ", ");
    if (output.agreement)
      os << llvm::formatv("{0:P1} equal", *output.agreement);
    else
      os << llvm::formatv("{0:f1} dB (score {1:f1} dB)",
                          toDecibels(output.plainNoise),
                          toDecibels(output.noise));
    if (sorted.size() > 1)
      os << " in " << output.name;
  }
  if (sorted.size() > maxOutputsShown)
    os << ", ...";
}

Judge::Judge(Samples given, ModuleOp module) : samples(std::move(given)) {
  module.walk([&](nn::EmbeddingOp lookUp) {
    if (std::optional<int64_t> size = nn::getVocabularySize(lookUp))
      vocabularySizes.push_back(*size);
  });
  for (const Sample &sample : samples.kept)
    padding.emplace_back(sample.results.size());
  for (func::FuncOp entry : listDefaultEntries(module))
    selectedRanks.push_back(findSelectedRanks(entry));
}

void Judge::findPadding(qopt_runtime::Session &model) {
  for (size_t entry : llvm::seq(model.getEntryNames().size()))
    if (auto mask = PaddingMask::find(model, samples, entry))
      for (auto [sample, results] : llvm::zip(samples.kept, padding))
        for (auto [result, hidden] : llvm::enumerate(results))
          if (sample.entry == entry)
            hidden = mask->getHidden(sample, result);
}

/// Of the outputs, and then of the written inputs.
static std::vector<std::string> nameResults(const qopt_runtime::Session &model,
                                            size_t entry) {
  std::vector<QoptTensor> results = model.getOutputs(entry),
                          inputs = model.getInputs(entry);
  for (size_t index : model.getWrittenInputs(entry))
    results.push_back(inputs[index]);
  std::vector<std::string> entries = model.getEntryNames(), names;
  names.reserve(results.size());
  for (const QoptTensor &result : results)
    names.push_back((entries.size() > 1 ? entries[entry] + "." : "") +
                    result.name);
  return names;
}

llvm::Expected<Verdict> Judge::measure(qopt_runtime::Session &model,
                                       ArrayRef<size_t> chosen) const {
  Verdict verdict;
  std::map<size_t, std::vector<OutputScore>> scores;
  auto all = llvm::to_vector(llvm::seq(samples.kept.size()));
  for (size_t index : chosen.empty() ? all : chosen) {
    const Sample &sample = samples.kept[index];
    std::vector<OutputScore> &own =
        scores
            .try_emplace(sample.entry, sample.results.size(),
                         OutputScore(vocabularySizes))
            .first->second;
    double &worst = verdict.noiseOfSamples.emplace_back();
    auto compare = [&](ArrayRef<QoptTensor> actual) {
      for (auto [result, exact] : llvm::enumerate(sample.results)) {
        QoptTensor got = actual[result];
        size_t rank = sample.entry < selectedRanks.size() &&
                              result < selectedRanks[sample.entry].size()
                          ? selectedRanks[sample.entry][result]
                          : 0;
        Array matched;
        if (rank != 0 ||
            ArrayRef(got.shape, got.rank) != ArrayRef(exact.shape)) {
          matched = matchItems(exact.view(), got, rank != 0 ? rank : got.rank);
          got = matched.view();
        }
        worst = std::max(
            worst, own[result].add(exact.view(), got, padding[index][result]));
      }
    };
    if (llvm::Error error =
            runNext(model, sample.inputs, compare, sample.entry))
      return error;
  }
  if (llvm::Error error = checkRuntime(model.reset()))
    return error;
  for (const auto &[entry, own] : scores) {
    std::vector<std::string> names = nameResults(model, entry);
    for (auto [name, score] : llvm::zip(names, own))
      verdict.outputs.push_back({name, score.getPlainNoise(), score.getNoise(),
                                 score.getAgreement()});
  }
  return verdict;
}
