//===- FuzzWeights.cpp - Fuzz the files of a saved model ------------------===//
//
// An input is a plan's file without its notes, and then the weights' file. It
// is read as it is, and again with its digests put right.
//
//===----------------------------------------------------------------------===//

#include "Fuzzer.h"
#include "RunModel.h"

#include <algorithm>
#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

using namespace qopt_runtime;

static std::string_view view(const std::vector<char> &bytes) {
  return {bytes.data(), bytes.size()};
}

static void seal(SavedHeader header, std::vector<char> &plan,
                 std::string_view weights) {
  std::vector<uint64_t> digests;
  if (const auto *constants =
          verifyPlan(view(plan).substr(sizeof(header))).constants()) {
    for (const qopt_plan::Constant *constant : *constants) {
      std::string_view bytes =
          weights.substr(constant->offset(), constant->bytes());
      digests.push_back(XXH3_64bits(bytes.data(), bytes.size()));
    }
  }
  header.weightsDigest =
      XXH3_64bits(digests.data(), digests.size() * sizeof(uint64_t));
  header.digest = 0;
  std::memcpy(plan.data(), &header, sizeof(header));
  header.digest = XXH3_64bits(plan.data(), plan.size());
  std::memcpy(plan.data(), &header, sizeof(header));
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  SavedHeader header;
  size_t split = size;
  if (size >= sizeof(header)) {
    std::memcpy(&header, data, sizeof(header));
    split = sizeof(header) + std::min(header.planBytes, size - sizeof(header));
  }
  // Each has its own block, whose ends the sanitizer watches.
  std::vector<char> plan(data, data + split),
      weights(data + split, data + size);
  for (bool seals : {false, true}) {
    try {
      if (seals)
        seal(header, plan, view(weights));
      runModel(openModel(view(plan), view(weights)));
    } catch (const std::exception &error) {
      expect(*error.what(), "a refusal has no message");
    }
  }
  return 0;
}
