//===- Padding.cpp - The positions that a mask hides ----------------------===//
//
// A position is padding if the others affect it, and it affects none of them.
//
//===----------------------------------------------------------------------===//

#include "Padding.h"

#include "llvm/ADT/Sequence.h"

#include <cstring>

using namespace mlir;
using namespace mlir::qopt;

/// Whether `array` has the mask's dimensions first.
static bool hasPositions(const Array &array, const Array &mask) {
  return ArrayRef(array.shape).take_front(mask.shape.size()) ==
         ArrayRef(mask.shape);
}

/// Empty unless `mask` is a matrix of zero and one other value.
static llvm::BitVector findZeros(const Array &mask) {
  if (mask.shape.size() != 2)
    return {};
  std::vector<double> numbers(llvm::product_of(mask.shape));
  readNumbers(mask.view(), 0, numbers);
  llvm::BitVector zeros(numbers.size());
  double other = 0;
  for (auto [index, number] : llvm::enumerate(numbers)) {
    other = other == 0 ? number : other;
    if (number != 0 && number != other)
      return {};
    zeros[index] = number == 0;
  }
  return zeros;
}

llvm::BitVector PaddingMask::getHidden(const Sample &sample,
                                       size_t result) const {
  if (!hasPositions(sample.results[result], sample.inputs[input]))
    return {};
  llvm::BitVector hidden = findZeros(sample.inputs[input]);
  return zeroHides ? hidden : hidden.flip();
}

namespace {
/// A sample, and a matrix among its inputs that may be a mask.
struct Probe {
  /// Whether other data at the positions `from` changes a result elsewhere.
  /// Nothing if the model refuses that data.
  std::optional<bool> reachesOthers(const llvm::BitVector &from) const;

  qopt_runtime::Session &model;
  const Sample &sample;
  size_t mask;
};
} // namespace

std::optional<bool> Probe::reachesOthers(const llvm::BitVector &from) const {
  std::vector<Array> inputs = sample.inputs;
  for (auto [index, input] : llvm::enumerate(inputs)) {
    if (index == mask || !hasPositions(input, sample.inputs[mask]) ||
        !findZeros(input).empty())
      continue;
    size_t bytes = input.data.size() / from.size();
    for (unsigned position : from.set_bits())
      std::memcpy(&input.data[position * bytes],
                  &input.data[from.find_first_unset() * bytes], bytes);
  }

  // The sample's own results are those of the float model.
  std::vector<Array> before;
  bool differs = false;
  auto keep = [&](ArrayRef<QoptTensor> results) {
    llvm::append_range(before, llvm::map_range(results, Array::copy));
  };
  auto compare = [&](ArrayRef<QoptTensor> results) {
    for (auto [old, result] : llvm::zip(before, results)) {
      if (!hasPositions(old, sample.inputs[mask]) ||
          old.data.size() != qoptByteSize(&result))
        continue;
      size_t bytes = old.data.size() / from.size();
      for (size_t position = 0; position < from.size(); ++position)
        differs |= !from[position] &&
                   std::memcmp(old.data.data() + position * bytes,
                               static_cast<const char *>(result.data) +
                                   position * bytes,
                               bytes) != 0;
    }
  };
  if (llvm::errorToBool(runNext(model, sample.inputs, keep, sample.entry)) ||
      llvm::errorToBool(runNext(model, inputs, compare, sample.entry)))
    return std::nullopt;
  return differs;
}

std::optional<PaddingMask> PaddingMask::find(qopt_runtime::Session &model,
                                             const Samples &samples,
                                             size_t entry) {
  if (samples.isSequence || samples.kept.empty())
    return std::nullopt;
  for (size_t mask : llvm::seq(model.getInputs(entry).size())) {
    for (const Sample &sample : samples.kept) {
      if (sample.entry != entry)
        continue;
      llvm::BitVector zeros = findZeros(sample.inputs[mask]);
      if (zeros.none() || zeros.all() ||
          llvm::none_of(sample.results, [&](const Array &result) {
            return hasPositions(result, sample.inputs[mask]);
          }))
        continue;
      Probe probe{model, sample, mask};
      std::optional<bool> ofZeros = probe.reachesOthers(zeros);
      std::optional<bool> ofOthers = probe.reachesOthers(zeros.flip());
      if (ofZeros && ofOthers && *ofZeros != *ofOthers)
        return PaddingMask{entry, mask, /*zeroHides=*/*ofOthers};
      break;
    }
  }
  return std::nullopt;
}
