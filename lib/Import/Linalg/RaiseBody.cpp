//===- RaiseBody.cpp - The bodies of linalg ops ---------------------------===//

#include "Import/Raise/Raising.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Expected;
using Predicate = arith::CmpIPredicate;

/// `size == 1 ? 0 : i` broadcasts a dynamic dimension. That is just `i` if the
/// loop has the same size.
Value BodyRaiser::skipBroadcastGuard(Value index) {
  auto select = index.getDefiningOp<arith::SelectOp>();
  if (!select)
    return index;
  auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
  auto loop = select.getFalseValue().getDefiningOp<linalg::IndexOp>();
  const SizeInference &known = b.values.sizes;
  const auto *dim = loop ? llvm::find(loops, loop.getDim()) : loops.end();
  return test && dim != loops.end() && test.getPredicate() == Predicate::eq &&
                 known.get(test.getRhs()) == 1 &&
                 known.get(select.getTrueValue()) == 0 &&
                 known.get(test.getLhs()) == sizes[dim - loops.begin()]
             ? loop
             : index;
}

Expected<Value> BodyRaiser::raise(Operation *op) {
  if (auto loop = dyn_cast<linalg::IndexOp>(op)) {
    size_t dim = llvm::find(loops, loop.getDim()) - loops.begin();
    if (dim == loops.size())
      return makeError("its body reads the place within a window");
    return b.iota(sizes[dim], dim, sizes.size());
  }
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    if (llvm::Error error = raise(skipBroadcastGuard(operand))
                                .moveInto(operands.emplace_back()))
      return error;
  if (isa<tensor::ExtractOp>(op)) {
    for (Value &index : llvm::drop_begin(operands)) {
      if (!getElementTypeOrSelf(index).isInteger())
        return makeError("it indexes by the sums of a layer");
      index = b.withRank(index, sizes.size());
    }
    return b.index(operands.front(), ArrayRef(operands).drop_front());
  }
  Value result =
      op->getNumResults() == 1 && !operands.empty() && op->getNumRegions() == 0
          ? raiseArithmetic(b, op, operands)
          : nullptr;
  if (!result)
    return makeError("nn has nothing for the {0} in its body", op->getName());
  return result;
}

/// Each op of the body is raised once, and the caller limits their number.
Expected<Value> BodyRaiser::raise(Value scalar) {
  if (Value known = tensors.lookup(scalar))
    return known;
  Operation *op = scalar.getDefiningOp();
  bool isOwn = op && op->getBlock() == &body &&
               !op->hasTrait<OpTrait::ConstantLike>() &&
               !b.values.sizes.get(scalar).isKnown();
  // A constant of f64 that is narrowed at once is one of f32.
  if (isa_and_present<arith::TruncFOp>(op) && matchNumber(scalar))
    isOwn = false;
  if (!op && scalar.getParentBlock() == &body)
    return makeError("its body reads an operand that no layer has");
  Expected<Value> result = isOwn ? raise(op) : b.tryToRead(scalar);
  if (result)
    tensors[scalar] = *result;
  return result;
}

/// The integer that `value` is a cast of.
static Value skipIndexCast(Value value) {
  auto cast = value.getDefiningOp<arith::IndexCastOp>();
  return cast && cast.getType().isIndex() ? cast.getIn() : value;
}

/// A reciprocal asserts that its operand is not zero, which a clamp may ensure.
bool BodyRaiser::isKnownToHold(Value condition) {
  auto test = condition.getDefiningOp<arith::CmpFOp>();
  Value tensor = test ? tensors.lookup(test.getLhs()) : nullptr;
  auto clamp = tensor
                   ? skipReshapes(tensor).getDefiningOp<nn::ClampOpInterface>()
                   : nullptr;
  return clamp && test.getPredicate() == arith::CmpFPredicate::ONE &&
         matchNumber(test.getRhs()) == 0 && clamp.getBounds().first > 0;
}

llvm::Error BodyRaiser::raiseChecks() {
  // The two ends of an index's range make one check, which can name the index.
  llvm::MapVector<Value, std::pair<Size, cf::AssertOp>> below;
  DenseMap<Value, cf::AssertOp> notNegative;
  SetVector<Operation *> others;
  for (Operation &op : body) {
    if (isMemoryEffectFree(&op))
      continue;
    auto check = dyn_cast<cf::AssertOp>(op);
    if (!check)
      return makeError("its body has side effects");
    if (!isKnownToHold(check.getArg()))
      others.insert(check);
    auto test = check.getArg().getDefiningOp<arith::CmpIOp>();
    Size bound =
        test ? b.values.sizes.get(test.getRhs()) : ShapedType::kDynamic;
    if (bound == 0 && test.getPredicate() == Predicate::sge)
      notNegative[skipIndexCast(test.getLhs())] = check;
    else if (bound.isKnown() && test.getPredicate() == Predicate::slt)
      below[skipIndexCast(test.getLhs())] = {bound, check};
  }
  for (auto [index, upper] : below) {
    if (!notNegative.contains(index))
      continue;
    Expected<Value> indices = raise(index);
    if (!indices)
      return indices.takeError();
    b.checks.emplace_back(*indices, upper.first);
    others.remove(upper.second);
    others.remove(notNegative[index]);
  }
  for (Operation *op : others) {
    Expected<Value> truth = raise(op->getOperand(0));
    if (!truth)
      return truth.takeError();
    b.assertions.emplace_back(*truth, cast<cf::AssertOp>(op).getMsgAttr());
  }
  return llvm::Error::success();
}
