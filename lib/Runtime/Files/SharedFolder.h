//===- SharedFolder.h - Packed weights that processes share ---------------===//
//
// The processes of one user that load one model keep its packed weights in a
// temporary folder, a file for each, and map them. Each holds a lock on the
// folder. One that nobody holds is deleted unread, so its files need no digest.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_RUNTIME_FILES_SHAREDFOLDER_H
#define QOPT_LIB_RUNTIME_FILES_SHAREDFOLDER_H

#include "MappedFile.h"

#include <filesystem>
#include <memory>

namespace qopt_runtime {

/// Sharing only saves memory, so whatever fails gives null.
class SharedFolder {
public:
  /// `identity` stands for the model's plan, its weights and its kernels.
  static std::unique_ptr<SharedFolder> open(uint64_t identity);
  ~SharedFolder();
  SharedFolder(const SharedFolder &) = delete;
  SharedFolder &operator=(const SharedFolder &) = delete;

  std::unique_ptr<MappedFile> find(const std::string &key) const;
  /// Gives another process's file if that was first.
  std::unique_ptr<MappedFile> add(const std::string &key,
                                  std::string_view bytes) const;

private:
  explicit SharedFolder(const std::filesystem::path &path);

  std::filesystem::path parent;
  std::unique_ptr<OpenFile> folder;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_FILES_SHAREDFOLDER_H
