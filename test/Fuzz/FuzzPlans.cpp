//===- FuzzPlans.cpp - Fuzz the loading and running of plans --------------===//
//
// An input is a plan's FlatBuffer, which here no digest protects. The constants
// are made to suit it, and the kernels do nothing.
//
//===----------------------------------------------------------------------===//

#include "Fuzzer.h"
#include "RunModel.h"

#include <algorithm>

using namespace qopt_runtime;

static constexpr size_t maxConstantBytes = 1 << 17, numKernels = 64;

static void doNothing(void *const *, const int64_t *, int64_t, int64_t) {}

static void loadAndRun(std::string_view bytes) {
  std::vector<std::vector<char>> weights;
  std::vector<const void *> constants;
  if (const auto *listed = verifyPlan(bytes).constants()) {
    for (const qopt_plan::Constant *constant : *listed) {
      if (constant->bytes() > maxConstantBytes)
        return;
      // As a float, a half or a bfloat, this is a scale that XNNPACK takes.
      weights.emplace_back(getPaddedSize(constant->bytes()), '\x3c');
      constants.push_back(weights.back().data());
    }
  }
  runModel(std::make_shared<Model>(bytes, constants,
                                   std::vector<Kernel>(numKernels, doNothing)));
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // Half of the inputs go to the runtime's own GEMM kernels, where it has them.
  if (size / 8 % 2)
    setenv("QOPT_KERNELS", "xnnpack", /*overwrite=*/1);
  else
    unsetenv("QOPT_KERNELS");
  try {
    loadAndRun({data, size});
  } catch (const std::exception &error) {
    expect(*error.what(), "a refusal has no message");
  }
  return 0;
}
