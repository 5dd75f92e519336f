//===- Judge.cpp - Compare a model with its source ------------------------===//

#include "qopt/Driver/Judge.h"

#include "Padding.h"
#include "Scores.h"

#include "qopt/Dialect/NN/Transforms/Vocabulary.h"
#include "qopt/Driver/Executable.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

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
}

void Judge::findPadding(qopt_runtime::Session &model) {
  if (std::optional<PaddingMask> mask = PaddingMask::find(model, samples))
    for (auto [sample, results] : llvm::zip(samples.kept, padding))
      for (auto [result, hidden] : llvm::enumerate(results))
        hidden = mask->getHidden(sample, result);
}

llvm::Expected<Verdict> Judge::measure(qopt_runtime::Session &model,
                                       ArrayRef<size_t> chosen) const {
  Verdict verdict;
  if (samples.kept.empty())
    return verdict;
  std::vector<QoptTensor> results = model.getOutputs(),
                          inputs = model.getInputs();
  for (size_t index : model.getWrittenInputs())
    results.push_back(inputs[index]);
  std::vector<OutputScore> scores(results.size(), OutputScore(vocabularySizes));

  auto all = llvm::to_vector(llvm::seq(samples.kept.size()));
  for (size_t index : chosen.empty() ? all : chosen) {
    const Sample &sample = samples.kept[index];
    double &worst = verdict.noiseOfSamples.emplace_back();
    if (llvm::Error error =
            runNext(model, sample.inputs, [&](ArrayRef<QoptTensor> actual) {
              for (auto [score, exact, got, hidden] :
                   llvm::zip(scores, sample.results, actual, padding[index]))
                worst = std::max(worst, score.add(exact.view(), got, hidden));
            }))
      return error;
  }
  if (llvm::Error error = checkRuntime(model.reset()))
    return error;
  for (auto [result, score] : llvm::zip(results, scores))
    verdict.outputs.push_back({result.name, score.getPlainNoise(),
                               score.getNoise(), score.getAgreement()});
  return verdict;
}
