//===- Vocabulary.h - Tables of tokens ------------------------------------===//

#ifndef QOPT_DIALECT_NN_TRANSFORMS_VOCABULARY_H
#define QOPT_DIALECT_NN_TRANSFORMS_VOCABULARY_H

#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt::nn {

/// The rows of the table, if they are likely to be tokens. A smaller table is
/// of positions or kinds, and may match a classifier by chance.
inline std::optional<int64_t> getVocabularySize(EmbeddingOp lookUp) {
  constexpr int64_t minRows = 256;
  ArrayRef<int64_t> table = lookUp.getTable().getType().getShape();
  if (table[0] < minRows || table[0] <= table[1])
    return std::nullopt;
  return table[0];
}

} // namespace mlir::qopt::nn

#endif // QOPT_DIALECT_NN_TRANSFORMS_VOCABULARY_H
