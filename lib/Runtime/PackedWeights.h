//===- PackedWeights.h - A delegate's weights, packed once ----------------===//
//
// XNNPACK needs a new runtime for each shape and each context. Creating one
// asks for the same weights in the same order every time, so the order is the
// key.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_RUNTIME_PACKEDWEIGHTS_H
#define QOPT_LIB_RUNTIME_PACKEDWEIGHTS_H

#include "Memory.h"

#include <mutex>
#include <vector>
#include <xnnpack.h>

namespace qopt_runtime {

class PackedWeights {
public:
  PackedWeights();

  /// Holds the weights while the delegate is loaded.
  class Session {
  public:
    explicit Session(PackedWeights &weights);

    xnn_weights_cache_t getCache() { return &weights.provider; }

    /// Whether all is packed already, so that the data given to XNNPACK do not
    /// matter.
    bool isReplay() const { return weights.isComplete; }

    /// Makes XNNPACK pack `data` each time, and drops the copy. Its batched
    /// product sets a stride only while it packs.
    void alwaysRepack(const void *data) { weights.repacked.push_back(data); }

    /// The next block, for weights that the caller packs unless `isReplay`.
    char *takeBlock(size_t bytes);

    /// Says that the delegate was loaded.
    void complete() { weights.isComplete = true; }

  private:
    PackedWeights &weights;
    std::unique_lock<std::mutex> lock;
  };

private:
  size_t lookUp(const void *data);
  void *reserve(size_t bytes) noexcept;
  size_t insert(const void *packed);

  xnn_weights_cache_provider provider{};
  std::mutex mutex;
  std::vector<Memory> blocks;
  bool isComplete = false;

  // Of the current session.
  size_t next = 0;
  Memory scratch;
  std::vector<const void *> repacked;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_PACKEDWEIGHTS_H
