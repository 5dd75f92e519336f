//===- PackedWeights.cpp - A delegate's weights, packed once --------------===//

#include "PackedWeights.h"

#include <algorithm>

using namespace qopt_runtime;

using Key = xnn_weights_cache_look_up_key;

static constexpr size_t notFound = SIZE_MAX;

PackedWeights::PackedWeights() {
  provider.context = this;
  provider.look_up = [](void *self, const Key *key) {
    return static_cast<PackedWeights *>(self)->lookUp(key->kernel);
  };
  provider.reserve_space = [](void *self, size_t bytes) {
    return static_cast<PackedWeights *>(self)->reserve(bytes);
  };
  provider.look_up_or_insert = [](void *self, const Key *, void *packed,
                                  size_t) {
    return static_cast<PackedWeights *>(self)->insert(packed);
  };
  provider.is_finalized = [](void *) { return true; };
  provider.offset_to_addr = [](void *self, size_t index) -> void * {
    return static_cast<PackedWeights *>(self)->blocks[index].get();
  };
  provider.delete_cache = [](void *) { return xnn_status_success; };
}

PackedWeights::Session::Session(PackedWeights &weights)
    : weights(weights), lock(weights.mutex) {
  weights.next = 0;
  weights.repacked.clear();
  if (!weights.isComplete)
    weights.blocks.clear();
}

char *PackedWeights::Session::takeBlock(size_t bytes) {
  if (!weights.isComplete)
    weights.blocks.emplace_back(bytes);
  return weights.blocks[weights.next++].get();
}

size_t PackedWeights::lookUp(const void *data) {
  bool repacks =
      std::find(repacked.begin(), repacked.end(), data) != repacked.end();
  return isComplete && !repacks ? next++ : notFound;
}

void *PackedWeights::reserve(size_t bytes) noexcept {
  try {
    Memory &block = isComplete ? scratch : blocks.emplace_back();
    block.reserve(getPaddedSize(bytes));
    return block.get();
  } catch (const std::bad_alloc &) {
    return nullptr;
  }
}

size_t PackedWeights::insert(const void *packed) {
  // A convolution calls this without data after it has found its weights.
  return packed ? next++ : next - 1;
}
