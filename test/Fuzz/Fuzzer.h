//===- Fuzzer.h - What libFuzzer calls, and how a check fails -------------===//

#ifndef QOPT_TEST_FUZZ_FUZZER_H
#define QOPT_TEST_FUZZ_FUZZER_H

#include <cstdio>
#include <cstdlib>
#include <string_view>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size);

/// libFuzzer keeps the input that makes this fail.
inline void expect(bool condition, std::string_view problem) {
  if (condition)
    return;
  std::fprintf(stderr, "%.*s\n", static_cast<int>(problem.size()),
               problem.data());
  std::abort();
}

#endif // QOPT_TEST_FUZZ_FUZZER_H
