//===- RaiseScalars.cpp - The bodies of elementwise ops -------------------===//

#include "Import/Raising.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using llvm::Expected;

static bool isNumber(Value value, float wanted) {
  std::optional<float> number = matchNumber(value);
  return number && std::abs(*number - wanted) <= std::abs(wanted) * 0x1p-22f;
}

/// The other operand of a commutative `OpT` that has `number` as one; or null.
template <typename OpT>
static Value matchWith(Value value, float number) {
  auto op = value ? value.getDefiningOp<OpT>() : nullptr;
  return !op                             ? nullptr
         : isNumber(op.getRhs(), number) ? op.getLhs()
         : isNumber(op.getLhs(), number) ? op.getRhs()
                                         : nullptr;
}

template <typename OpT>
static Value matchUnary(Value value) {
  auto op = value ? value.getDefiningOp<OpT>() : nullptr;
  return op ? op->getOperand(0) : nullptr;
}

/// The `x` of `1 / (1 + exp(-x))`.
static Value matchSigmoid(Value value) {
  auto quotient = value.getDefiningOp<arith::DivFOp>();
  if (!quotient || !isNumber(quotient.getLhs(), 1))
    return nullptr;
  return matchUnary<arith::NegFOp>(
      matchUnary<math::ExpOp>(matchWith<arith::AddFOp>(quotient.getRhs(), 1)));
}

/// The `x` of the product, in any order, of `x`, 0.5 and `1 + erf(x /
/// sqrt(2))`.
static Value matchGelu(Value value) {
  auto outer = value.getDefiningOp<arith::MulFOp>();
  if (!outer)
    return nullptr;
  SmallVector<Value> factors;
  for (Value operand : outer.getOperands()) {
    if (auto inner = operand.getDefiningOp<arith::MulFOp>())
      llvm::append_range(factors, inner.getOperands());
    else
      factors.push_back(operand);
  }
  if (factors.size() != 3 ||
      llvm::none_of(factors, [](Value v) { return isNumber(v, 0.5); }))
    return nullptr;
  for (Value factor : factors) {
    Value scaled = matchUnary<math::ErfOp>(matchWith<arith::AddFOp>(factor, 1));
    Value x = matchWith<arith::MulFOp>(scaled, llvm::numbers::inv_sqrt2f);
    if (auto quotient =
            scaled ? scaled.getDefiningOp<arith::DivFOp>() : nullptr;
        quotient && isNumber(quotient.getRhs(), llvm::numbers::sqrt2f))
      x = quotient.getLhs();
    if (x && llvm::is_contained(factors, x))
      return x;
  }
  return nullptr;
}

/// Whether `op` picks the greater of its two values, or else the lesser.
static std::optional<bool> picksGreater(arith::SelectOp op) {
  using Predicate = arith::CmpFPredicate;
  auto compare = op.getCondition().getDefiningOp<arith::CmpFOp>();
  if (!compare)
    return std::nullopt;
  auto compares = [&](Value lhs, Value rhs) {
    auto same = [](Value a, Value b) {
      return a == b || (matchNumber(a) && matchNumber(a) == matchNumber(b));
    };
    return same(compare.getLhs(), lhs) && same(compare.getRhs(), rhs);
  };
  Predicate predicate = compare.getPredicate();
  bool isGreater = llvm::is_contained(
      {Predicate::OGT, Predicate::OGE, Predicate::UGT, Predicate::UGE},
      predicate);
  bool isLess = llvm::is_contained(
      {Predicate::OLT, Predicate::OLE, Predicate::ULT, Predicate::ULE},
      predicate);
  if (isGreater == isLess)
    return std::nullopt;
  if (compares(op.getTrueValue(), op.getFalseValue()))
    return isGreater;
  return compares(op.getFalseValue(), op.getTrueValue()) ? std::optional(isLess)
                                                         : std::nullopt;
}

/// With NaN, an ordered comparison fails and an unordered one holds. So `op`
/// then picks one fixed value, which hides NaN in the other.
static NNBuilder::SkipsNaN findSkippedNaN(arith::SelectOp op) {
  APFloat nan = APFloat::getNaN(APFloat::IEEEsingle());
  bool picksFirst = arith::applyCmpPredicate(
      op.getCondition().getDefiningOp<arith::CmpFOp>().getPredicate(), nan,
      nan);
  return {!picksFirst, picksFirst};
}

/// Null if nn has nothing for `op`.
static Value build(NNBuilder &b, Operation *op, ArrayRef<Value> x) {
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::AddFOp) { return b.binary<nn::AddOp>(x[0], x[1]); })
      .Case([&](arith::SubFOp) { return b.binary<nn::SubOp>(x[0], x[1]); })
      .Case([&](arith::MulFOp) { return b.binary<nn::MulOp>(x[0], x[1]); })
      .Case([&](arith::DivFOp) { return b.binary<nn::DivOp>(x[0], x[1]); })
      .Case([&](arith::NegFOp) {
        return b.make<nn::NegOp>(getShape(x[0]), x[0]);
      })
      .Case(
          [&](math::AbsFOp) { return b.make<nn::AbsOp>(getShape(x[0]), x[0]); })
      .Case([&](math::TanhOp) {
        return b.make<nn::TanhOp>(getShape(x[0]), x[0]);
      })
      .Case<arith::MaximumFOp, arith::MaxNumFOp, arith::MinimumFOp,
            arith::MinNumFOp>([&](auto) {
        return b.extremum(x[0], x[1],
                          isa<arith::MaximumFOp, arith::MaxNumFOp>(op),
                          NNBuilder::SkipsNaN::both(
                              isa<arith::MaxNumFOp, arith::MinNumFOp>(op)));
      })
      .Case([&](arith::SelectOp select) {
        std::optional<bool> greater = picksGreater(select);
        return greater
                   ? b.extremum(x[0], x[1], *greater, findSkippedNaN(select))
                   : nullptr;
      })
      .Case([&](math::SqrtOp) {
        return b.mapConstant(x[0], [](float v) { return std::sqrt(v); });
      })
      .Case([&](math::RsqrtOp) {
        return b.mapConstant(x[0], [](float v) { return 1 / std::sqrt(v); });
      })
      .Default(Value());
}

Expected<Value> qopt::raiseScalar(NNBuilder &b, Value scalar,
                                  DenseMap<Value, Value> &tensors) {
  if (Value known = tensors.lookup(scalar))
    return known;
  if (std::optional<float> number = matchNumber(scalar))
    return b.number(*number);
  // Each op in the body is raised once, and the caller limits how many there
  // are.
  Operation *op = scalar.getDefiningOp();
  if (!op || !isa_and_present<DestinationStyleOpInterface>(op->getParentOp()))
    return makeError("its body reads a scalar that is no constant");

  Value sigmoid = matchSigmoid(scalar), gelu = matchGelu(scalar);
  SmallVector<Value> operands(
      op->getOperands().drop_front(isa<arith::SelectOp>(op)));
  if (sigmoid || gelu)
    operands = {sigmoid ? sigmoid : gelu};
  Value result;
  if (llvm::all_of(operands, [](Value v) { return v.getType().isF32(); })) {
    for (Value &operand : operands)
      if (llvm::Error error =
              raiseScalar(b, operand, tensors).moveInto(operand))
        return error;
    result = sigmoid ? b.make<nn::SigmoidOp>(getShape(operands[0]), operands[0])
             : gelu
                 ? b.make<nn::GeluOp>(getShape(operands[0]), operands[0], false)
                 : build(b, op, operands);
  }
  if (!result)
    return makeError("nn has nothing for the {0} in its body", op->getName());
  return tensors[scalar] = result;
}
