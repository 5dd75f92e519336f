//===- Statistics.h - What calibration saw --------------------------------===//

#ifndef QOPT_CONFIG_STATISTICS_H
#define QOPT_CONFIG_STATISTICS_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <map>
#include <string>

namespace mlir::qopt {

/// The values that one observer saw.
struct ValueStatistics {
  float min = 0;
  float max = 0;
  /// Counts of values, by the upper 16 bits of their `f32` encoding. Such bins
  /// need no range in advance, and are all under 1% of their value wide.
  std::map<uint16_t, uint64_t> histogram;
};

/// The result of calibration. docs/quantization.md describes its file.
struct Statistics {
  static llvm::Expected<Statistics> load(StringRef path);
  llvm::Error save(StringRef path) const;

  /// The digest of the float model; empty if it has none.
  std::string model;
  uint64_t batches = 0;
  std::map<std::string, ValueStatistics, std::less<>> observers;
};

} // namespace mlir::qopt

#endif // QOPT_CONFIG_STATISTICS_H
