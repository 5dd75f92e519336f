//===- Raising.h - The steps of --raise-to-nn -----------------------------===//

#ifndef QOPT_LIB_IMPORT_RAISING_H
#define QOPT_LIB_IMPORT_RAISING_H

#include "qopt/Import/NNBuilder.h"

#include "llvm/Support/Error.h"

namespace mlir::qopt {

/// nn has no op that repeats elements. For a value that only does, this gives
/// the elements that it repeats, with size 1 along the repeats.
class Repeats {
public:
  Value getCompact(Value value) const {
    return compact.lookup_or(value, value);
  }
  void setCompact(Value value, Value elements) { compact[value] = elements; }

private:
  DenseMap<Value, Value> compact;
};

// Each gives the op's result, which may be compact, or says why it cannot. What
// it has built by then is left unused.
llvm::Expected<Value> raiseLinalg(NNBuilder &b, Operation *op,
                                  const Repeats &repeats);
llvm::Expected<Value> raiseTensor(NNBuilder &b, Operation *op,
                                  const Repeats &repeats);
llvm::Expected<Value> raiseTosa(NNBuilder &b, Operation *op,
                                const Repeats &repeats);

/// Null unless `op` only looks up rows of a table.
Value raiseEmbedding(NNBuilder &b, Operation *op);

/// Computes on whole tensors what `scalar` computes in the body of a linalg op.
/// `tensors` has those of the block's arguments, and gains the others.
llvm::Expected<Value> raiseScalar(NNBuilder &b, Value scalar,
                                  DenseMap<Value, Value> &tensors);

/// Joins raised ops into layers.
void populateRecomposePatterns(RewritePatternSet &patterns);

} // namespace mlir::qopt

#endif // QOPT_LIB_IMPORT_RAISING_H
