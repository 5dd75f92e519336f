//===- WeightsCache.h - Lend XNNPACK the packed weights -------------------===//
//
// XNNPACK's own cache packs at every create, to compare the result. Its keys
// hold only addresses, so each filter gets an address of its own, and is then
// known by its packing key.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_RUNTIME_XNNPACK_WEIGHTSCACHE_H
#define QOPT_LIB_RUNTIME_XNNPACK_WEIGHTSCACHE_H

#include "Runtime/Core/PackedWeights.h"

#include <xnnpack.h>

namespace qopt_runtime {

/// It must outlive the XNNPACK runtime that it is given to.
class WeightsCache {
public:
  explicit WeightsCache(PackedWeights &weights);
  WeightsCache(const WeightsCache &) = delete;
  WeightsCache &operator=(const WeightsCache &) = delete;

  xnn_weights_cache_t get() { return &provider; }

  /// Says that the filter at `data` packs to `key`. Fails if that address
  /// stands for another key already. With `repacks`, XNNPACK packs it even so,
  /// and the copy is dropped.
  bool expect(const void *data, const std::string &key, bool repacks);

  /// XNNPACK does not notice if a weight could not be kept.
  bool hasFailed = false;

private:
  struct Filter {
    std::string key;
    bool repacks;
  };

  size_t lookUp(const void *data) const;
  void *reserve(size_t bytes) noexcept;
  size_t insert(const void *data) noexcept;

  PackedWeights &weights;
  xnn_weights_cache_provider provider{};
  std::map<const void *, Filter> filters;
  /// What XNNPACK is packing into.
  Memory pending;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_XNNPACK_WEIGHTSCACHE_H
