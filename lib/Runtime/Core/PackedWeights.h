//===- PackedWeights.h - Weights in the layouts that kernels read ---------===//

#ifndef QOPT_LIB_RUNTIME_CORE_PACKEDWEIGHTS_H
#define QOPT_LIB_RUNTIME_CORE_PACKEDWEIGHTS_H

#include "Memory.h"

#include <map>
#include <mutex>
#include <string>

namespace qopt_runtime {

/// Names a packed weight: the constants of `node`, and all else that decides
/// what a kernel makes of them. `layout` tells one kernel from another.
std::string getPackingKey(std::string_view layout,
                          const qopt_plan::DelegateT &delegate,
                          const qopt_plan::NodeT &node,
                          const std::vector<size_t> &filterShape);

/// Each is packed once for a model, whichever step, entry, size or context asks
/// first. Hold `mutex` from looking for one until it is added.
class PackedWeights {
public:
  /// Null if it is not packed yet.
  char *find(const std::string &key) const {
    auto found = blocks.find(key);
    return found == blocks.end() ? nullptr : found->second.get();
  }
  char *add(const std::string &key, Memory packed) {
    return blocks.try_emplace(key, std::move(packed)).first->second.get();
  }
  size_t getCount() const { return blocks.size(); }

  std::mutex mutex;

private:
  std::map<std::string, Memory> blocks;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_PACKEDWEIGHTS_H
