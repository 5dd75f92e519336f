//===- Backend.h - What a backend can fuse and quantize -------------------===//

#ifndef QOPT_CONFIG_BACKEND_H
#define QOPT_CONFIG_BACKEND_H

#include "qopt/Config/OpPattern.h"
#include "qopt/Config/QConfig.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringMap.h"

#include <functional>
#include <memory>

namespace mlir {
class RewriterBase;
} // namespace mlir

namespace mlir::qopt {

/// Types that a backend can run a pattern in. Each role lists its choices.
struct DTypeConfig {
  using Choices = SmallVector<DType, 3>;

  /// An op that reads only integers has no activation to agree on.
  bool fits(const QConfig &qconfig, bool hasWeight, bool hasFloatInput) const;

  Choices input{DType::F32}, output{DType::F32};
  Choices weight{DType::F32}, bias{DType::F32};
  bool dynamic = false;
  /// A dynamic activation is quantized per token, whatever the qconfig says.
  bool perToken = false;
};

/// A list whose copies share their items: one line of a backend file may give
/// the same long list to many patterns.
class DTypeConfigs {
public:
  DTypeConfigs(std::vector<DTypeConfig> configs = {})
      : items(std::make_shared<std::vector<DTypeConfig>>(std::move(configs))) {}
  DTypeConfigs(std::initializer_list<DTypeConfig> configs)
      : DTypeConfigs(std::vector(configs)) {}

  auto begin() const { return items->begin(); }
  auto end() const { return items->end(); }

private:
  std::shared_ptr<const std::vector<DTypeConfig>> items;
};

/// Ops that run as one, with nothing observed between them. They are quantized
/// as the quantization pattern for just these ops says, else as the first op's.
struct FusionPattern {
  OpPattern ops;
  /// May rewrite the matched ops, and then leaves those that remain in the
  /// list. If it fails it must change nothing, and the pattern does not match.
  std::function<LogicalResult(RewriterBase &, SmallVectorImpl<Operation *> &)>
      fold;
};

/// Ops that are quantized as one.
struct QuantPattern {
  enum class Observation : uint8_t {
    /// The result has an observer of its own.
    Own,
    /// The result and the inputs share one, so the ops are quantized only where
    /// an input already is.
    Shared,
  };

  OpPattern ops;
  DTypeConfigs dtypeConfigs;
  Observation observation = Observation::Own;
  /// Positions among the operands of the first op.
  std::optional<unsigned> weight, bias;
};

/// Patterns in the order they are tried.
template <typename Pattern>
class PatternRegistry {
public:
  /// Puts `pattern` after the others that were added, and before those that
  /// were inherited. One for the same ops is replaced in its place instead.
  void add(Pattern pattern) {
    std::string key = pattern.ops.str();
    if (auto found = inherited.find(key); found != inherited.end())
      return void(patterns[added.size() + found->second] = std::move(pattern));
    auto [entry, isNew] = added.try_emplace(key, added.size());
    if (isNew)
      patterns.emplace(patterns.begin() + entry->second);
    patterns[entry->second] = std::move(pattern);
  }

  void markAsInherited() {
    added.clear();
    for (auto [index, pattern] : llvm::enumerate(patterns))
      inherited[pattern.ops.str()] = index;
  }

  ArrayRef<Pattern> getPatterns() const { return patterns; }

private:
  std::vector<Pattern> patterns;
  /// By the text of its ops, where a pattern stands among those of its part.
  llvm::StringMap<size_t> added, inherited;
};

/// docs/backends.md describes its file.
struct Backend {
  /// "xnnpack" or "executorch"; null for any other name. A plugin adds its
  /// patterns to one of these when it is loaded.
  static Backend *lookUpBuiltin(StringRef name);

  /// Takes the name of a built-in backend, or the path of a file.
  static llvm::Expected<Backend> load(StringRef nameOrPath);
  /// `text` is YAML, JSON or a name; `path` is only for errors.
  static llvm::Expected<Backend> parse(StringRef text, StringRef path);

  /// Fails if a pattern of the backend's file names something that is neither a
  /// known op or module type, nor in `root`, nor among the file's `types`.
  llvm::Error checkNamesExist(Operation *root) const;

  std::string name;
  /// What `parse` makes this backend from.
  std::string source;
  std::vector<std::pair<std::string, DTypeConfig>> dtypeConfigs;
  PatternRegistry<FusionPattern> fusions;
  PatternRegistry<QuantPattern> patterns;
  /// Whether `--quant-convert` may depart from the config to keep accuracy.
  bool guardsAccuracy = false;
  /// Whether it may then fit weights to chains, for which AVX2 is faster.
  bool fitsChains = true;
  /// The names that `checkNamesExist` looks for, with their place in the file.
  llvm::MapVector<std::string, std::string, llvm::StringMap<unsigned>>
      unknownNames;
};

} // namespace mlir::qopt

#endif // QOPT_CONFIG_BACKEND_H
