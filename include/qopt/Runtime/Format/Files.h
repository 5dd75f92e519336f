//===- Files.h - The files of a saved model -------------------------------===//

#ifndef QOPT_RUNTIME_FORMAT_FILES_H
#define QOPT_RUNTIME_FORMAT_FILES_H

#include "qopt/Runtime/Runtime.h"
#include "qopt/Target/Target.h"

#include <array>
#include <string>

namespace qopt_runtime {

/// Host code that does the tasks from `begin` up to, and without, `end`.
using Kernel = void (*)(void *const *buffers, const int64_t *symbols,
                        int64_t begin, int64_t end);

inline constexpr const char *planFile = "plan.bin";
inline constexpr const char *weightsFile = "weights.bin";
inline constexpr const char *kernelsFile = "kernels.so";
/// A new save is complete once it lies in this subfolder. Its files then move
/// up one by one, the plan last, so a reader looks here first.
inline constexpr const char *incomingFolder = ".qopt-incoming";
/// An array of `Kernel`s that ends in null.
inline constexpr const char *kernelsSymbol = "qopt_kernels";

/// The start of the plan's file, in little-endian order. The plan follows, and
/// then the notes. Digests are XXH3's of 64 bits.
struct SavedHeader {
  static constexpr std::array<char, 8> expectedMagic{'Q', 'O', 'P', 'T',
                                                     'M', 'O', 'D', 'L'};
  static constexpr uint32_t latestVersion = 2;

  std::array<char, 8> magic = expectedMagic;
  uint32_t version = latestVersion;
  /// That of the target that the kernels need; 0 if there are none.
  uint32_t level = 0;
  uint64_t planBytes = 0, weightsBytes = 0;
  /// The digest of the digests of the constants, in their order.
  uint64_t weightsDigest = 0;
  uint64_t kernelsDigest = 0;
  /// Of the whole file, with 0 in this place.
  uint64_t digest = 0;
  mlir::qopt::Architecture architecture = mlir::qopt::hostArchitecture;
  uint32_t reserved = 0;
};

/// Whether the file `name` is the plan of the model saved in `folder`, or one
/// that this plan has the digest of. It does not look at an incoming save.
QOPT_API bool isPartOfSave(const std::string &folder, const char *name);

} // namespace qopt_runtime

#endif // QOPT_RUNTIME_FORMAT_FILES_H
