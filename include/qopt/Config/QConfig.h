//===- QConfig.h - How one op is quantized --------------------------------===//

#ifndef QOPT_CONFIG_QCONFIG_H
#define QOPT_CONFIG_QCONFIG_H

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "llvm/Support/JSON.h"

namespace mlir::qopt {
class DocNode;

enum class DType : uint8_t { F32, F16, I8, U8, I4 };

/// Indexed by `DType`.
inline constexpr std::array<StringRef, 5> dtypeNames{"f32", "f16", "i8", "u8",
                                                     "i4"};

/// How one kind of tensor is quantized. What does not apply to its type keeps
/// the default, so that specs of equal effect compare equal.
struct QuantSpec {
  enum class Granularity : uint8_t { Tensor, Channel, Token, Group };

  bool isInteger() const { return type != DType::F32 && type != DType::F16; }
  quant_pattern::StorageAttr getStorage(MLIRContext *context) const;
  bool operator==(const QuantSpec &other) const;

  DType type = DType::F32;
  int32_t min = 0, max = 0;
  bool symmetric = false;
  /// The parameters are chosen in every run.
  bool dynamic = false;
  Granularity granularity = Granularity::Tensor;
  int64_t groupSize = 0;
  quant_pattern::ObserverMethod observer =
      quant_pattern::ObserverMethod::MinMax;
  /// The `arguments` of the observer op.
  SmallVector<float, 2> observerArguments;
  /// The dimension of a weight that its channels lie along; by default that of
  /// the layer's output channels.
  std::optional<int64_t> axis;
  /// The least scale of an observer.
  float minScale = 0;
};

/// The default leaves an op in float.
struct QConfig {
  /// The qconfigs that have names, such as "int8-static".
  static ArrayRef<StringRef> getRecipeNames();
  static std::optional<QConfig> lookUpRecipe(StringRef name);

  /// Reads the name of a recipe or of one of `defined`, or a map.
  static QConfig read(const DocNode &node,
                      ArrayRef<std::pair<StringRef, QConfig>> defined);

  /// A recipe's name where one fits, else a map; `read` takes either.
  llvm::json::Value toJSON() const;
  /// The same on one line.
  std::string str() const;

  /// Whether it has a name. One that is spelled out is followed to the letter.
  bool isRecipe() const;
  bool isNone() const { return *this == QConfig(); }
  bool operator==(const QConfig &other) const {
    return activation == other.activation && weight == other.weight;
  }
  bool operator!=(const QConfig &other) const { return !(*this == other); }

  QuantSpec activation, weight;
};

} // namespace mlir::qopt

#endif // QOPT_CONFIG_QCONFIG_H
