//===- Target.h - The processors that a model is saved for ----------------===//
//
// The runtime reads this too, so it uses no LLVM.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TARGET_TARGET_H
#define QOPT_TARGET_TARGET_H

#include <array>
#include <cstdint>

namespace mlir::qopt {

/// Saved models hold these numbers.
enum class Architecture : uint32_t { X86, AArch64 }; // NOLINT(*-enum-size)

#if defined(__x86_64__)
inline constexpr Architecture hostArchitecture = Architecture::X86;
#elif defined(__aarch64__)
inline constexpr Architecture hostArchitecture = Architecture::AArch64;
#else
#error "qopt runs models on x86-64 and on 64-bit Arm"
#endif

struct Target {
  /// As users give it.
  const char *name;
  Architecture architecture;
  /// From 1. Each level has all that those below it have.
  uint32_t level;
  /// As LLVM names them.
  const char *triple, *cpu, *features;
};

inline constexpr const char *x86Triple = "x86_64-unknown-linux-gnu",
                            *aarch64Triple = "aarch64-unknown-linux-gnu";

/// The levels of x86-64 are those of its System V ABI.
inline constexpr std::array<Target, 7> targets{{
    {"x86-64", Architecture::X86, 1, x86Triple, "x86-64", ""},
    {"x86-64-v2", Architecture::X86, 2, x86Triple, "x86-64-v2", ""},
    {"x86-64-v3", Architecture::X86, 3, x86Triple, "x86-64-v3", ""},
    {"x86-64-v4", Architecture::X86, 4, x86Triple, "x86-64-v4", ""},
    {"aarch64", Architecture::AArch64, 1, aarch64Triple, "generic", ""},
    {"aarch64-dotprod", Architecture::AArch64, 2, aarch64Triple, "generic",
     "+dotprod,+fullfp16"},
    {"aarch64-i8mm", Architecture::AArch64, 3, aarch64Triple, "generic",
     "+dotprod,+fullfp16,+i8mm"},
}};

/// Null if there is none.
constexpr const Target *findTarget(Architecture architecture, uint32_t level) {
  for (const Target &target : targets)
    if (target.architecture == architecture && target.level == level)
      return &target;
  return nullptr;
}

} // namespace mlir::qopt

#endif // QOPT_TARGET_TARGET_H
