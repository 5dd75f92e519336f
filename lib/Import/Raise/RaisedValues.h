//===- RaisedValues.h - The nn forms of upstream's tensors ----------------===//

#ifndef QOPT_LIB_IMPORT_RAISE_RAISEDVALUES_H
#define QOPT_LIB_IMPORT_RAISE_RAISEDVALUES_H

#include "SizeInference.h"
#include "qopt/Import/NNBuilder.h"

namespace mlir::qopt {

/// nn has fewer element types than upstream, and has sizes in its types. This
/// keeps the nn form of each tensor, and converts between the two.
///
/// | Upstream  | nn |
/// | f16, bf16 | f32 |
/// | i1        | i8 |
/// | f64       | f32, which is *approximate* once anything is computed |
/// | the sums of an integer layer | f32, which is approximate too |
class RaisedValues {
public:
  RaisedValues(SizeInference &sizes, OpBuilder::Listener *listener,
               bool keepsHalfRounding)
      : sizes(sizes), keepsHalfRounding(keepsHalfRounding), listener(listener) {
  }

  /// Null if nn cannot hold such elements.
  static Type getRaisedType(Type element);

  /// Fails with the reason unless `get` can give `value`.
  llvm::Error check(Value value) const;
  Value get(Value value);
  /// Whether `get` gives only nearly the numbers of `value`.
  bool isApproximate(Value value) const { return approximate.contains(value); }

  /// Gives `original` its nn form, which its present users do not read.
  void set(Value original, Value raised, bool isApproximate);
  /// Makes all users of `original` read `raised`.
  void replace(Value original, Value raised);

  SizeInference &sizes;
  /// In a model of f32, a cast to half and back is meant to round.
  const bool keepsHalfRounding;

private:
  Value convert(Value value);

  OpBuilder::Listener *listener;
  DenseMap<Value, Value> forms;
  DenseSet<Value> approximate;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_IMPORT_RAISE_RAISEDVALUES_H
