//===- SizeArithmetic.cpp - Integers that follow from the sizes -----------===//

#include "SizeInference.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using Predicate = arith::CmpIPredicate;

static constexpr int64_t unknown = ShapedType::kDynamic;

Size SizeInference::get(OpFoldResult scalar) const {
  auto value = dyn_cast<Value>(scalar);
  if (auto found = scalars.find(value); value && found != scalars.end())
    return found->second;
  // A resize scales its sizes in f64.
  if (APFloat real(0.0); value && value.getType().isF64() &&
                         matchPattern(value, m_ConstantFloat(&real))) {
    double number = real.convertToDouble();
    return real.isInteger() && std::abs(number) <= INT32_MAX
               ? static_cast<int64_t>(number)
               : unknown;
  }
  if (value && !value.getType().isIntOrIndex())
    return unknown;
  if (value && value.getType().isInteger(1) && matchPattern(value, m_One()))
    return 1;
  if (value && value.getType().isInteger() &&
      value.getType().getIntOrFloatBitWidth() > 64)
    return unknown;
  return nn::matchSize(scalar);
}

/// The size that must be 0, or else not negative, for a comparison to hold.
static Size getSlack(Predicate predicate, Size lhs, Size rhs) {
  switch (predicate) {
  case Predicate::slt:
  case Predicate::ult:
    return rhs - lhs - 1;
  case Predicate::sle:
  case Predicate::ule:
    return rhs - lhs;
  case Predicate::sgt:
  case Predicate::ugt:
    return lhs - rhs - 1;
  default:
    return lhs - rhs;
  }
}

static bool isSigned(Predicate predicate) { return predicate < Predicate::ult; }

Size SizeInference::compare(Operation *op) {
  Predicate predicate = cast<arith::CmpIOp>(op).getPredicate();
  Size lhs = get(op->getOperand(0)), rhs = get(op->getOperand(1));
  auto [min, max] = symbols.getRange(getSlack(predicate, lhs, rhs));
  if (predicate == Predicate::eq || predicate == Predicate::ne)
    return min == 0 && max == 0 ? predicate == Predicate::eq
           : min > 0 || max < 0 ? predicate == Predicate::ne
                                : unknown;
  if (op->getOperand(0).getType().isInteger(1) ||
      (!isSigned(predicate) &&
       std::min(symbols.getRange(lhs).min, symbols.getRange(rhs).min) < 0))
    return unknown;
  return min >= 0 ? 1 : max < 0 ? 0 : unknown;
}

bool SizeInference::require(Operation *op, Value condition) {
  if (get(condition) == 1)
    return true;
  if (!isUnconditional(op))
    return false;
  auto comparison = condition.getDefiningOp<arith::CmpIOp>();
  if (!comparison || comparison.getPredicate() == Predicate::ne ||
      !isSigned(comparison.getPredicate()))
    return false;
  Size slack = getSlack(comparison.getPredicate(), get(comparison.getLhs()),
                        get(comparison.getRhs()));
  if (!slack.isKnown() || symbols.resolve(slack).isStatic())
    return false;
  symbols.require(slack, comparison.getPredicate() == Predicate::eq);
  return true;
}

Size SizeInference::choose(Size lhs, Size rhs, bool isMaximum) {
  auto [min, max] = symbols.getRange(lhs - rhs);
  if (min >= 0 || max <= 0)
    return (min >= 0) == isMaximum ? lhs : rhs;
  return lhs.isKnown() && rhs.isKnown() && symbols.hasDrafts()
             ? symbols.addChoice(lhs, rhs, isMaximum)
             : unknown;
}

static Sizes apply(AffineMap map, const Sizes &operands) {
  if (!llvm::all_of(operands, std::mem_fn(&Size::isKnown)))
    return {unknown};
  auto values = llvm::map_to_vector(
      operands, [&](Size size) { return size.getExpr(map.getContext()); });
  return llvm::map_to_vector<4>(map.getResults(), [&](AffineExpr result) {
    return Size(result.replaceDimsAndSymbols(
        ArrayRef(values).take_front(map.getNumDims()),
        ArrayRef(values).drop_front(map.getNumDims())));
  });
}

Size SizeInference::evaluate(Operation *op) {
  Sizes x = llvm::map_to_vector<4>(op->getOperands(),
                                   [&](Value value) { return get(value); });
  auto isNatural = [&](Size size) { return symbols.getRange(size).min >= 0; };
  // Truncating is rounding down, unless the quotient is negative and not exact.
  auto divide = [&](AffineExprKind kind, bool truncates) -> Size {
    Size quotient = x[0].apply(AffineExprKind::FloorDiv, x[1]).normalize();
    bool isExact = quotient * x[1] == x[0];
    if (x[1] == 0 || !isNatural(x[1]) ||
        (truncates && !isExact && !isNatural(x[0])))
      return unknown;
    return x[0].apply(kind, x[1]);
  };
  bool isBoolean = op->getResult(0).getType().isInteger(1);
  using Kind = AffineExprKind;
  Size result =
      TypeSwitch<Operation *, Size>(op)
          .Case([&](tensor::DimOp dim) -> Size {
            Sizes sizes = getSizes(dim.getSource());
            auto index = static_cast<size_t>(x[1].getDim());
            return index < sizes.size() ? sizes[index] : unknown;
          })
          .Case<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp,
                arith::SIToFPOp, arith::FPToSIOp, math::FloorOp>([&](auto) {
            return op->getOperand(0).getType().isInteger(1) ? unknown : x[0];
          })
          .Case<arith::ExtUIOp, arith::IndexCastUIOp>(
              [&](auto) { return isNatural(x[0]) ? x[0] : unknown; })
          .Case<arith::AddIOp, arith::AddFOp>([&](auto) { return x[0] + x[1]; })
          .Case<arith::SubIOp, arith::SubFOp>([&](auto) { return x[0] - x[1]; })
          .Case<arith::MulIOp, arith::MulFOp>([&](auto) { return x[0] * x[1]; })
          .Case([&](arith::DivSIOp) { return divide(Kind::FloorDiv, true); })
          .Case([&](arith::RemSIOp) { return divide(Kind::Mod, true); })
          .Case([&](arith::FloorDivSIOp) {
            return divide(Kind::FloorDiv, false);
          })
          .Case(
              [&](arith::CeilDivSIOp) { return divide(Kind::CeilDiv, false); })
          .Case([&](arith::DivUIOp) {
            return isNatural(x[0]) ? divide(Kind::FloorDiv, false) : unknown;
          })
          .Case<arith::MaxSIOp, arith::MinSIOp>([&](auto) {
            return isBoolean ? unknown
                             : choose(x[0], x[1], isa<arith::MaxSIOp>(op));
          })
          .Case([&](arith::CmpIOp) { return compare(op); })
          .Case<arith::AndIOp, arith::OrIOp>([&](auto) -> Size {
            Size decisive = isa<arith::OrIOp>(op);
            return !isBoolean                             ? unknown
                   : x[0] == decisive || x[1] == decisive ? decisive
                   : x[0] == x[1]                         ? x[0]
                                                          : unknown;
          })
          .Case([&](arith::SelectOp select) -> Size {
            if (x[0].isStatic() || x[1] == x[2])
              return x[0] == 0 ? x[2] : x[1];
            auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
            Predicate predicate = test ? test.getPredicate() : Predicate::ult;
            if (!isSigned(predicate))
              return unknown;
            Size lead = get(test.getLhs()) - get(test.getRhs());
            bool inOrder = lead == x[1] - x[2];
            if (!inOrder && lead != x[2] - x[1])
              return unknown;
            if (predicate == Predicate::eq || predicate == Predicate::ne)
              return x[predicate == Predicate::eq ? 2 : 1];
            return choose(x[1], x[2], inOrder == (predicate >= Predicate::sgt));
          })
          .Case([&](affine::AffineApplyOp own) {
            return apply(own.getMap(), x).front();
          })
          .Case<affine::AffineMaxOp, affine::AffineMinOp>([&](auto own) {
            Sizes all = apply(own.getMap(), x);
            return llvm::accumulate(all, all.front(), [&](Size a, Size b) {
              return choose(a, b, isa<affine::AffineMaxOp>(op));
            });
          })
          .Default(Size(unknown));

  // A narrow integer may wrap around.
  result = symbols.resolve(result);
  auto [min, max] = symbols.getRange(result);
  Type type = op->getResult(0).getType();
  unsigned width = type.isInteger() ? type.getIntOrFloatBitWidth() : 64;
  bool fits = isBoolean ? result == 0 || result == 1
                        : width <= 64 && llvm::isIntN(width, min) &&
                              llvm::isIntN(width, max);
  return fits ? result : unknown;
}
