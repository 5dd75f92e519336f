//===- PackedWeights.h - Weights in the layouts that kernels read ---------===//

#ifndef QOPT_LIB_RUNTIME_CORE_PACKEDWEIGHTS_H
#define QOPT_LIB_RUNTIME_CORE_PACKEDWEIGHTS_H

#include "Memory.h"
#include "Runtime/Files/SharedFolder.h"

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
  /// From now on, shares with the processes whose model has this `identity`.
  void shareAs(uint64_t identity) { folder = SharedFolder::open(identity); }

  /// Null if it is not packed yet.
  const char *find(const std::string &key);
  /// Keeps the block that `key` has already, if any.
  const char *add(const std::string &key, Memory packed);
  size_t getCount() const { return blocks.size(); }

  std::mutex mutex;

private:
  struct Block {
    const char *get() const { return file ? file->bytes.data() : own.get(); }

    std::unique_ptr<MappedFile> file;
    Memory own;
  };

  std::unique_ptr<SharedFolder> folder;
  std::map<std::string, Block> blocks;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_PACKEDWEIGHTS_H
