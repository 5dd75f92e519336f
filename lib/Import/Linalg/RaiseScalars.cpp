//===- RaiseScalars.cpp - The ops of arith and math -----------------------===//

#include "Import/Raise/Integers.h"
#include "Import/Raise/Raising.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

static Type getFrom(Operation *op) {
  return getElementTypeOrSelf(op->getOperands().back());
}

static Type getTo(Operation *op) {
  return getElementTypeOrSelf(op->getResult(0));
}

template <typename OpT>
static Value buildUnary(NNBuilder &b, ArrayRef<Value> x) {
  return b.unary<OpT>(x[0]);
}

template <typename OpT>
static Value buildBinary(NNBuilder &b, ArrayRef<Value> x) {
  return b.binary<OpT>(x[0], x[1]);
}

/// For the ops that nn has just as they are.
static auto *findBuilder(Operation *op) {
  using namespace nn;
  return llvm::StringSwitch<Value (*)(NNBuilder &, ArrayRef<Value>)>(
             op->getName().getStringRef())
      .Cases({"arith.addf", "arith.addi"}, buildBinary<AddOp>)
      .Case("arith.andi", buildBinary<AndOp>)
      .Case("arith.divf", buildBinary<DivOp>)
      .Cases({"arith.mulf", "arith.muli"}, buildBinary<MulOp>)
      .Case("arith.negf", buildUnary<NegOp>)
      .Case("arith.ori", buildBinary<OrOp>)
      .Case("arith.shli", buildBinary<ShiftLeftOp>)
      .Case("arith.shrsi", buildBinary<ShiftRightOp>)
      .Cases({"arith.subf", "arith.subi"}, buildBinary<SubOp>)
      .Case("arith.xori", buildBinary<XorOp>)
      .Case("math.absf", buildUnary<AbsOp>)
      .Case("math.ceil", buildUnary<CeilOp>)
      .Case("math.cos", buildUnary<CosOp>)
      .Case("math.erf", buildUnary<ErfOp>)
      .Case("math.erfc", buildUnary<ErfcOp>)
      .Case("math.exp", buildUnary<ExpOp>)
      .Case("math.expm1", buildUnary<Expm1Op>)
      .Case("math.floor", buildUnary<FloorOp>)
      .Case("math.log", buildUnary<LogOp>)
      .Case("math.log1p", buildUnary<Log1pOp>)
      .Case("math.roundeven", buildUnary<RoundOp>)
      .Case("math.rsqrt", buildUnary<RsqrtOp>)
      .Case("math.sin", buildUnary<SinOp>)
      .Case("math.sqrt", buildUnary<SqrtOp>)
      .Case("math.tanh", buildUnary<TanhOp>)
      .Default(nullptr);
}

static Value compareFloats(NNBuilder &b, arith::CmpFPredicate predicate,
                           ArrayRef<Value> x) {
  using Predicate = arith::CmpFPredicate;
  switch (predicate) {
  case Predicate::OEQ:
    return b.compare<nn::EqOp>(x[0], x[1]);
  case Predicate::UNE:
    return b.compare<nn::NeOp>(x[0], x[1]);
  case Predicate::OLT:
    return b.compare<nn::LtOp>(x[0], x[1]);
  case Predicate::OLE:
    return b.compare<nn::LeOp>(x[0], x[1]);
  case Predicate::OGT:
    return b.compare<nn::GtOp>(x[0], x[1]);
  case Predicate::OGE:
    return b.compare<nn::GeOp>(x[0], x[1]);
  case Predicate::ONE:
    return b.binary<nn::OrOp>(compareFloats(b, Predicate::OLT, x),
                              compareFloats(b, Predicate::OGT, x));
  case Predicate::ULT:
    return b.logicalNot(compareFloats(b, Predicate::OGE, x));
  case Predicate::ULE:
    return b.logicalNot(compareFloats(b, Predicate::OGT, x));
  case Predicate::UGT:
    return b.logicalNot(compareFloats(b, Predicate::OLE, x));
  case Predicate::UGE:
    return b.logicalNot(compareFloats(b, Predicate::OLT, x));
  default:
    return nullptr;
  }
}

static Value compareIntegers(NNBuilder &b, arith::CmpIOp op,
                             ArrayRef<Value> x) {
  using From = arith::CmpIPredicate;
  using To = arith::CmpFPredicate;
  // Front ends ask this of each index, since it may count from the end.
  if (op.getPredicate() == From::slt && matchInteger(x[1]) == 0 &&
      skipReshapes(b.getCompact(x[0])).getDefiningOp<nn::IotaOp>() &&
      !getFrom(op).isInteger(1))
    return b.expand(b.integer(0, b.getI8Type()), broadcastSizes(x));
  for (auto [from, to] :
       {std::pair(From::eq, To::OEQ), std::pair(From::ne, To::UNE),
        std::pair(From::slt, To::OLT), std::pair(From::sle, To::OLE),
        std::pair(From::sgt, To::OGT), std::pair(From::sge, To::OGE)})
    if (from == op.getPredicate() &&
        (from <= From::ne || !getFrom(op).isInteger(1)))
      return compareFloats(b, to, x);
  return nullptr;
}

/// `x` has the condition, and then the two values.
static Value select(NNBuilder &b, arith::SelectOp op, ArrayRef<Value> x) {
  using Predicate = arith::CmpFPredicate;
  auto compare = op.getCondition().getDefiningOp<arith::CmpFOp>();
  Predicate predicate = compare ? compare.getPredicate() : Predicate::OEQ;
  bool isGreater = llvm::is_contained(
      {Predicate::OGT, Predicate::OGE, Predicate::UGT, Predicate::UGE},
      predicate);
  bool isLess = llvm::is_contained(
      {Predicate::OLT, Predicate::OLE, Predicate::ULT, Predicate::ULE},
      predicate);
  auto compares = [&](Value lhs, Value rhs) {
    auto same = [](Value a, Value b) {
      return a == b || (matchNumber(a) && matchNumber(a) == matchNumber(b));
    };
    return isGreater != isLess && same(compare.getLhs(), lhs) &&
           same(compare.getRhs(), rhs);
  };
  bool inOrder = compares(op.getTrueValue(), op.getFalseValue());
  if (!inOrder && !compares(op.getFalseValue(), op.getTrueValue()))
    return b.where(x[0], x[1], x[2]);
  // With NaN, an ordered comparison fails and an unordered one holds. So the op
  // then picks one fixed value, which hides NaN in the other.
  APFloat nan = APFloat::getNaN(APFloat::IEEEsingle());
  bool picksFirst = arith::applyCmpPredicate(predicate, nan, nan);
  return b.extremum(x[1], x[2], inOrder == isGreater,
                    {!picksFirst, picksFirst});
}

static Value convert(Raiser &b, Operation *op, Value x) {
  Type from = getFrom(op), to = getTo(op);
  bool isUnsigned =
      isa<arith::ExtUIOp, arith::IndexCastUIOp, arith::UIToFPOp>(op);
  Type raised = to.isIndex() ? b.getI64Type() : RaisedValues::getRaisedType(to);
  if (!raised || to.isInteger(1) || (from.isInteger(1) && !isUnsigned))
    return nullptr;
  b.isApproximate |=
      to.isF64() && from.isInteger() && from.getIntOrFloatBitWidth() > 16;
  if (isa<arith::TruncFOp>(op) && to.getIntOrFloatBitWidth() == 16 &&
      b.values.keepsHalfRounding)
    return b.unary<nn::RoundToHalfOp>(x, to.isBF16());
  // These may be a weight's bytes, whose scale is yet to come.
  if (ArrayRef<int64_t> shape = getShape(x);
      isa<arith::SIToFPOp>(op) && from.isInteger(8) && matchConstant(x) &&
      shape.size() > 1 && shape.back() > 1)
    return nn::ConvertOp::create(b, getTensorType(getSizes(x), raised), x,
                                 false, false, nn::OriginAttr());
  return b.convert(x, raised, isUnsigned && !from.isInteger(1));
}

/// `x` has the sums of an integer layer, or what has become of them, as floats.
static Value raiseOnSums(Raiser &b, Operation *op, SmallVector<Value> x) {
  b.isApproximate = true;
  for (Value &operand : x)
    operand = toFloats(b, operand);
  auto shift = [&](Value value, Value count) {
    return b.binary<nn::MulOp>(value,
                               b.binary<nn::PowOp>(b.number(0.5), count));
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case<arith::AddIOp, arith::MulIOp, arith::SubIOp>(
          [&](auto) { return findBuilder(op)(b, x); })
      .Case<arith::MaxSIOp, arith::MinSIOp>(
          [&](auto) { return b.extremum(x[0], x[1], isa<arith::MaxSIOp>(op)); })
      .Case([&](arith::ShRSIOp) {
        // It rounds down, and what follows rounds to the nearest.
        return b.binary<nn::SubOp>(shift(x[0], x[1]), b.number(0.5));
      })
      .Case([&](tosa::ApplyScaleOp) {
        return b.binary<nn::MulOp>(x[0], shift(x[1], x[2]));
      })
      .Case<arith::ExtSIOp, arith::SIToFPOp>([&](auto) { return x[0]; })
      .Case([&](arith::TruncIOp) {
        return getTo(op).isInteger(8)    ? quantizeClamped(b, x[0])
               : getTo(op).isInteger(32) ? x[0]
                                         : nullptr;
      })
      .Default(Value());
}

Value qopt::raiseArithmetic(Raiser &b, Operation *op, ArrayRef<Value> x) {
  for (auto [operand, raised] : llvm::zip(op->getOperands(), x))
    if (getElementTypeOrSelf(operand).isIntOrIndex() &&
        getElementTypeOrSelf(raised).isF32())
      return raiseOnSums(b, op, SmallVector<Value>(x));
  if (isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp, arith::FPToSIOp,
          arith::IndexCastOp, arith::IndexCastUIOp, arith::SIToFPOp,
          arith::TruncFOp, arith::TruncIOp, arith::UIToFPOp>(op))
    return convert(b, op, x[0]);
  if (getTo(op).isInteger(1) &&
      !isa<arith::AndIOp, arith::CmpFOp, arith::CmpIOp, arith::OrIOp,
           arith::SelectOp, arith::XOrIOp>(op))
    return nullptr;
  b.isApproximate |= getTo(op).isF64();
  if (Value weight =
          isa<arith::MulFOp>(op) ? dequantizeWeight(b, x[0], x[1]) : nullptr)
    return weight;
  if (auto *build = findBuilder(op))
    return build(b, x);
  return TypeSwitch<Operation *, Value>(op)
      .Case<arith::MaximumFOp, arith::MaxNumFOp, arith::MaxSIOp,
            arith::MinimumFOp, arith::MinNumFOp, arith::MinSIOp>([&](auto) {
        return b.extremum(
            x[0], x[1],
            isa<arith::MaximumFOp, arith::MaxNumFOp, arith::MaxSIOp>(op),
            NNBuilder::SkipsNaN::both(
                isa<arith::MaxNumFOp, arith::MinNumFOp>(op)));
      })
      .Case<arith::DivSIOp, arith::FloorDivSIOp>([&](auto) {
        return b.binary<nn::QuotientOp>(x[0], x[1],
                                        isa<arith::FloorDivSIOp>(op));
      })
      .Case([&](arith::RemSIOp) {
        return b.binary<nn::RemainderOp>(x[0], x[1], /*floor=*/false);
      })
      .Case<math::FPowIOp, math::PowFOp>(
          [&](auto) { return b.power(x[0], b.convert(x[1], b.getF32Type())); })
      .Case([&](math::FmaOp) {
        return b.binary<nn::AddOp>(b.binary<nn::MulOp>(x[0], x[1]), x[2]);
      })
      .Case([&](arith::CmpFOp own) {
        return compareFloats(b, own.getPredicate(), x);
      })
      .Case([&](arith::CmpIOp own) { return compareIntegers(b, own, x); })
      .Case([&](arith::SelectOp own) { return select(b, own, x); })
      .Default(Value());
}

llvm::Expected<Value> qopt::raiseElementwise(Raiser &b, OpResult result) {
  SmallVector<Value> operands;
  for (Value operand : result.getOwner()->getOperands())
    if (llvm::Error error =
            b.tryToRead(operand).moveInto(operands.emplace_back()))
      return error;
  if (Value raised = raiseArithmetic(b, result.getOwner(), operands))
    return raised;
  return makeError("nn has nothing like it");
}
