//===- SizeValues.cpp - Small tensors as sizes ----------------------------===//

#include "SizeValues.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Import/NNBuilder.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;
using Fraction = SizeValues::Fraction;
using Elements = SizeValues::Elements;

static constexpr int64_t maxElements = 64;
static constexpr int maxDepth = 64;
/// Floats are exact on sizes with such a denominator.
static constexpr int64_t maxBottom = 1 << 10;
static constexpr int64_t unknown = ShapedType::kDynamic;

bool SizeValues::isSmall(Type any) {
  auto type = dyn_cast<RankedTensorType>(any);
  return type && type.hasStaticShape() && type.getNumElements() <= maxElements;
}

static Fraction reduce(Size top, int64_t bottom) {
  if (top.isStatic()) {
    int64_t common = std::gcd(top.getDim(), bottom);
    return {top.getDim() / common, bottom / common};
  }
  return bottom <= maxBottom ? Fraction{top, bottom} : Fraction();
}

static Elements readConstant(Value value) {
  Elements elements;
  if (auto integers = readIntegers(value))
    for (int64_t number : *integers)
      elements.push_back({number});
  else if (auto floats = readFloats(value, getShape(value)))
    for (float number : *floats) {
      float top = number * maxBottom;
      bool isExact = std::abs(number) < 0x1p24F && top == std::floor(top);
      elements.push_back(isExact ? reduce(static_cast<int64_t>(top), maxBottom)
                                 : Fraction());
    }
  return elements;
}

Elements SizeValues::get(Value value, int depth) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  Elements elements;
  if (op && depth < maxDepth && op->getNumRegions() == 0)
    elements = matchConstant(value) ? readConstant(value) : compute(op, depth);
  elements.resize(llvm::product_of(getShape(value)));

  // Integers wrap around. A size is taken to fit 32 bits.
  Type element = getElementTypeOrSelf(value);
  unsigned width = element.getIntOrFloatBitWidth();
  for (Fraction &x : elements) {
    if (SizeSolver::isTooLong(x.top))
      x = {};
    x.top = solver.resolve(x.top);
    bool isTruth =
        isa_and_present<AndOp, EqOp, GeOp, GtOp, LeOp, LtOp, NeOp, OrOp, XorOp>(
            op) ||
        has<DataMovement>(op);
    if (x.top.isStatic()
            ? !element.isF32() && !llvm::isIntN(width, x.top.getDim())
            : width < 32 && !isTruth)
      x = {};
  }
  if (op)
    known[value] = elements;
  return elements;
}

/// Runs `op` on tensors that number the elements of `data`.
Elements SizeValues::move(Operation *op, ValueRange data, int depth) {
  if (!llvm::all_of(op->getOperandTypes(), isSmall))
    return {};
  Block scratch;
  OpBuilder b(op->getContext());
  b.setInsertionPointToEnd(&scratch);
  auto asNumbers = [&](Value value) {
    return RankedTensorType::get(getShape(value), b.getI64Type());
  };
  Elements all;
  SmallVector<Value> operands(op->getOperands());
  for (auto [operand, source] : llvm::zip(operands, data)) {
    int64_t count = llvm::product_of(getShape(source));
    auto numbers =
        generateElements<int64_t>(asNumbers(source), [&](int64_t *to) {
          std::iota(to, to + count, all.size());
        });
    llvm::append_range(all, get(source, depth + 1));
    operand = createConstant(b, op->getLoc(), numbers);
  }
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(asNumbers(op->getResult(0)));
  Elements moved;
  if (ElementsAttr places = evaluate(copy))
    for (int64_t place : places.getValues<int64_t>())
      moved.push_back(all[place]);
  return moved;
}

Elements SizeValues::compute(Operation *op, int depth) {
  if (isa<CatOp>(op))
    return move(op, op->getOperands(), depth);
  if (isa<ExpandOp, IndexOp, PermuteOp, ReshapeOp, ReverseOp, SliceOp>(op))
    return move(op, op->getOperand(0), depth);
  if (auto fill = dyn_cast<FillOp>(op)) {
    auto cast = fill.getValue().getDefiningOp<arith::IndexCastOp>();
    Size size = cast ? matchSize(cast.getIn()) : unknown;
    return {{atExamples ? solver.getExample(size).value_or(unknown) : size}};
  }
  if (!llvm::all_of(op->getOperandTypes(), isSmall) ||
      op->getNumOperands() == 0)
    return {};
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value value) { return get(value, depth + 1); });
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (isa<AllOp, AmaxOp, AminOp, AnyOp, ProdOp, SumOp>(op)) {
    if (llvm::product_of(shape) != 1 || operands[0].empty())
      return {};
    return {llvm::accumulate(
        llvm::drop_begin(operands[0]), operands[0][0],
        [&](Fraction x, Fraction y) { return computeOne(op, {x, y}); })};
  }
  if (!op->hasTrait<Pointwise>() &&
      !isa<AddOp, DivOp, MaximumOp, MinimumOp, MulOp, NegOp, SubOp>(op))
    return {};

  SmallVector<std::vector<char>> places;
  for (auto [value, elements] : llvm::zip(op->getOperands(), operands))
    places.push_back(
        broadcastBytes(llvm::to_vector_of<char>(llvm::seq(elements.size())), 1,
                       getShape(value), shape));
  Elements result;
  for (int64_t i : llvm::seq(llvm::product_of(shape))) {
    Elements own;
    for (auto [elements, place] : llvm::zip(operands, places))
      own.push_back(elements[place[i]]);
    result.push_back(computeOne(op, own));
  }
  return result;
}

/// Rounds towards zero.
Size SizeValues::truncate(Size top, Size bottom) {
  if (solver.getRange(bottom).min < 0)
    return unknown;
  Size quotient = floorDivide(top, bottom);
  if (quotient * bottom == top)
    return quotient;
  Size isNatural = solver.isNatural(top);
  return floorDivide(top + (Size(1) - isNatural) * (bottom - 1), bottom);
}

Size SizeValues::computeWhole(Operation *op, Size x, Size y) {
  auto isTruth = [&](Size size) {
    return getElementTypeOrSelf(op->getResult(0)).isInteger(8) &&
           (!size.isStatic() || size == 0 || size == 1);
  };
  auto divide = [&](auto division) {
    if (!division.getFloor())
      return truncate(x, y);
    return solver.getRange(y).min >= 0 ? floorDivide(x, y) : Size(unknown);
  };
  bool areTruths = isTruth(x) && isTruth(y);
  return TypeSwitch<Operation *, Size>(op)
      .Case<AmaxOp, AnyOp, MaximumOp>(
          [&](auto) { return solver.maximum(x, y); })
      .Case<AllOp, AminOp, MinimumOp>(
          [&](auto) { return solver.minimum(x, y); })
      .Case([&](QuotientOp own) { return divide(own); })
      .Case([&](RemainderOp own) { return x - divide(own) * y; })
      .Case([&](AndOp) { return areTruths ? x * y : unknown; })
      .Case([&](OrOp) { return areTruths ? x + y - x * y : unknown; })
      .Case([&](XorOp) { return areTruths ? x + y - x * y * 2 : unknown; })
      .Default(Size(unknown));
}

Fraction SizeValues::computeOne(Operation *op, ArrayRef<Fraction> operands) {
  Fraction x = operands.front(), y = operands.back();
  if (isa<WhereOp>(op) && x.top.isStatic())
    return x.top == 0 ? y : operands[1];
  // The huge numbers that stand for "to the end" would overflow.
  auto isUsable = [&](Fraction z) {
    return z.top.isKnown() && !SizeSolver::isTooLong(z.top) &&
           (!z.top.isStatic() || llvm::isInt<33>(z.top.getDim()) ||
            isa<ConvertOp, MaximumOp, MinimumOp>(op));
  };
  if (!llvm::all_of(operands, isUsable))
    return {};

  int64_t bottom = x.bottom * y.bottom;
  Size lead = x.top * y.bottom - y.top * x.bottom;
  // A quotient by another number has been rounded.
  bool areExact = llvm::isPowerOf2_64(bottom);
  return TypeSwitch<Operation *, Fraction>(op)
      .Case<AddOp, SumOp>([&](auto) {
        return reduce(x.top * y.bottom + y.top * x.bottom, bottom);
      })
      .Case([&](SubOp) { return reduce(lead, bottom); })
      .Case([&](NegOp) { return Fraction{x.top * -1, x.bottom}; })
      .Case<MulOp, ProdOp>([&](auto) {
        return areExact ? reduce(x.top * y.top, bottom) : Fraction();
      })
      .Case([&](DivOp) {
        return areExact && y.top.getDim() > 0 && y.top.getDim() <= maxBottom
                   ? reduce(x.top * y.bottom, x.bottom * y.top.getDim())
                   : Fraction();
      })
      .Case([&](FloorOp) { return Fraction{floorDivide(x.top, x.bottom)}; })
      .Case([&](CeilOp) { return Fraction{ceilDivide(x.top, x.bottom)}; })
      .Case([&](ConvertOp own) {
        if (own.getIsUnsigned() && solver.getRange(x.top).min < 0)
          return Fraction();
        if (!own.getType().getElementType().isF32())
          return Fraction{truncate(x.top, x.bottom)};
        return !x.top.isStatic() || llvm::isInt<25>(x.top.getDim())
                   ? x
                   : Fraction();
      })
      .Case([&](EqOp) { return Fraction{solver.isZero(lead)}; })
      .Case([&](NeOp) { return Fraction{Size(1) - solver.isZero(lead)}; })
      .Case([&](GeOp) { return Fraction{solver.isNatural(lead)}; })
      .Case([&](GtOp) { return Fraction{solver.isNatural(lead - 1)}; })
      .Case([&](LeOp) { return Fraction{solver.isNatural(lead * -1)}; })
      .Case([&](LtOp) { return Fraction{solver.isNatural(lead * -1 - 1)}; })
      .Case([&](WhereOp) {
        return operands[1].bottom * y.bottom == 1
                   ? Fraction{y.top + x.top * (operands[1].top - y.top)}
                   : Fraction();
      })
      .Default([&](Operation *) {
        return bottom == 1 ? Fraction{computeWhole(op, x.top, y.top)}
                           : Fraction();
      });
}
