//===- WeightsCache.cpp - Lend XNNPACK the packed weights -----------------===//

#include "WeightsCache.h"

using namespace qopt_runtime;

using Key = xnn_weights_cache_look_up_key;

/// What XNNPACK calls an offset is an address here.
static constexpr size_t notFound = SIZE_MAX;

WeightsCache::WeightsCache(PackedWeights &weights) : weights(weights) {
  provider.context = this;
  provider.look_up = [](void *self, const Key *key) {
    return static_cast<WeightsCache *>(self)->lookUp(key->kernel);
  };
  provider.reserve_space = [](void *self, size_t bytes) {
    return static_cast<WeightsCache *>(self)->reserve(bytes);
  };
  provider.look_up_or_insert = [](void *self, const Key *key, void *, size_t) {
    return static_cast<WeightsCache *>(self)->insert(key->kernel);
  };
  provider.is_finalized = [](void *) { return true; };
  provider.offset_to_addr = [](void *, size_t offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<void *>(offset);
  };
  provider.delete_cache = [](void *) { return xnn_status_success; };
}

bool WeightsCache::expect(const void *data, const std::string &key,
                          bool repacks) {
  return filters.try_emplace(data, Filter{key, repacks}).first->second.key ==
         key;
}

size_t WeightsCache::lookUp(const void *data) const {
  auto found = filters.find(data);
  const char *packed = found == filters.end() || found->second.repacks
                           ? nullptr
                           : weights.find(found->second.key);
  return packed ? reinterpret_cast<size_t>(packed) : notFound;
}

void *WeightsCache::reserve(size_t bytes) noexcept {
  try {
    pending = Memory(getPaddedSize(bytes));
    return pending.get();
  } catch (const std::bad_alloc &) {
    return nullptr;
  }
}

/// A convolution calls this even after it has found its weights, and a
/// depthwise one packs without looking. The block that is there already then
/// stays.
size_t WeightsCache::insert(const void *data) noexcept {
  try {
    return reinterpret_cast<size_t>(
        weights.add(filters.at(data).key, std::exchange(pending, Memory())));
  } catch (const std::exception &) {
    hasFailed = true;
    return notFound;
  }
}
