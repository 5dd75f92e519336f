//===- FuzzConfigs.cpp - Fuzz the readers of configs and backends ---------===//

#include "Fuzzer.h"

#include "qopt/Config/Backend.h"
#include "qopt/Config/Config.h"

using namespace mlir::qopt;

/// A config is stored in the IR as it serializes, and must read back the same.
static void checkConfig(const Config &config) {
  for (const Rule &rule : config.getRules())
    if (rule.regex)
      llvm::consumeError(rule.regex("layer1.0.conv1").takeError());
  std::string stored = config.serialize();
  llvm::Expected<Config> again = Config::parse(stored, "");
  if (!again)
    return expect(false, stored + ": " + llvm::toString(again.takeError()));
  expect(again->serialize() == stored, stored + " reads back otherwise");
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  if (llvm::Expected<Config> config = Config::parse({data, size}, "config"))
    checkConfig(*config);
  else
    llvm::consumeError(config.takeError());
  llvm::consumeError(Backend::parse({data, size}, "backend").takeError());
  return 0;
}
