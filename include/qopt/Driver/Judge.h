//===- Judge.h - Compare a model with its source --------------------------===//

#ifndef QOPT_DRIVER_JUDGE_H
#define QOPT_DRIVER_JUDGE_H

#include "qopt/Driver/Samples.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/Support/JSON.h"

namespace mlir::qopt {

/// For noise as a share of the signal's power. Equal results have 200 dB.
double toDecibels(double noise);
double toNoise(double decibels);

/// How far a model is from its source.
struct Verdict {
  struct Output {
    std::string name;
    /// Plainly, and as the judge sees it.
    double plainNoise, noise;
    std::optional<double> agreement;
  };

  /// Null if nothing was measured.
  const Output *getWorst() const;
  double getNoise() const { return getWorst() ? getWorst()->noise : 0; }

  llvm::json::Value toJSON() const;
  /// A line for the report; nothing if nothing was measured.
  void print(raw_ostream &os) const;

  std::vector<Output> outputs;
  /// Of the worst output in each sample that was run.
  std::vector<double> noiseOfSamples;
};

class Judge {
public:
  /// `module` is the model in any stage.
  Judge(Samples given, ModuleOp module);

  /// From now on, leaves out the positions that a mask of `model` hides.
  void findPadding(qopt_runtime::Session &model);

  /// On the samples with these numbers, or on all. It leaves the state reset.
  llvm::Expected<Verdict> measure(qopt_runtime::Session &model,
                                  ArrayRef<size_t> chosen = {}) const;

  const Samples &getSamples() const { return samples; }

private:
  Samples samples;
  SmallVector<int64_t> vocabularySizes;
  /// For each entry and result: how many of its first dimensions count items
  /// that a layer's results select, as those of detections do.
  std::vector<std::vector<size_t>> selectedRanks;
  /// For each sample and result.
  std::vector<std::vector<llvm::BitVector>> padding;
};

} // namespace mlir::qopt

#endif // QOPT_DRIVER_JUDGE_H
