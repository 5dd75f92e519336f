//===- Suggest.cpp - What a misspelt name may have meant ------------------===//

#include "qopt/Support/Suggest.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

static constexpr size_t maxSuggestions = 3, maxComparedSize = 256;

std::string qopt::suggest(StringRef given, ArrayRef<StringRef> candidates,
                          bool always) {
  given = given.take_front(maxComparedSize);
  // Letters in the wrong order are one mistake, and letter case breaks ties.
  std::pair<size_t, size_t> least{
      always ? SIZE_MAX : std::max<size_t>(2, given.size() / 3), SIZE_MAX};
  SetVector<StringRef> nearest;
  for (StringRef candidate : candidates) {
    size_t edits = given.edit_distance_insensitive(candidate);
    if (edits == 2 && std::is_permutation(given.begin(), given.end(),
                                          candidate.begin(), candidate.end()))
      edits = 1;
    if (candidate.empty() || edits > least.first)
      continue;
    std::pair<size_t, size_t> distance{edits, given.edit_distance(candidate)};
    if (distance < least)
      nearest.clear();
    if (distance <= least)
      nearest.insert(candidate);
    least = std::min(least, distance);
  }
  if (nearest.empty())
    return "";
  return "; did you mean " +
         formatChoices(nearest.getArrayRef().take_front(maxSuggestions)) + "?";
}

std::string qopt::formatChoices(ArrayRef<StringRef> choices) {
  std::string text;
  for (auto [index, choice] : llvm::enumerate(choices)) {
    if (index != 0)
      text += index + 1 == choices.size() ? " or " : ", ";
    text += "'" + choice.str() + "'";
  }
  return text;
}

std::string qopt::normalizeChoice(StringRef name) {
  std::string result = name.trim().lower();
  llvm::replace(result, '-', '_');
  return result;
}

std::optional<size_t> qopt::findChoice(StringRef given,
                                       ArrayRef<StringRef> choices) {
  std::string wanted = normalizeChoice(given);
  for (auto [index, choice] : llvm::enumerate(choices))
    if (wanted == normalizeChoice(choice))
      return index;
  return std::nullopt;
}

std::string qopt::describeUnknown(StringRef what, StringRef given,
                                  ArrayRef<StringRef> choices) {
  return llvm::formatv("unknown {0} '{1}'; expected {2}{3}", what, given,
                       formatChoices(choices), suggest(given, choices));
}
