//===- RaiseTosa.cpp - TOSA's ops around the layers -----------------------===//

#include "RaiseTosa.h"
#include "Import/Raise/Integers.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Utils/ConversionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;

std::optional<SmallVector<int64_t>> qopt::readShape(Value shape) {
  SmallVector<int64_t> values;
  return tosa::getConstShapeValues(shape.getDefiningOp(), values)
             ? std::optional(values)
             : std::nullopt;
}

std::array<SmallVector<int64_t>, 2>
qopt::splitPadding(ArrayRef<int64_t> padding) {
  std::array<SmallVector<int64_t>, 2> ends;
  for (auto [index, size] : llvm::enumerate(padding))
    ends[index % 2].push_back(size);
  return ends;
}

template <typename OpT>
static bool ignoresNaN(OpT op) {
  return op.getNanMode() == tosa::NanPropagationMode::IGNORE;
}

namespace {
/// Each `raise` gives null where nn has no such form of the op.
class TosaRaiser {
public:
  TosaRaiser(Raiser &b, Operation *op);

  Value raise();

private:
  template <typename OpT>
  Value unary() {
    return isFloat ? b.unary<OpT>(x[0]) : nullptr;
  }
  template <typename OpT>
  Value binary() {
    return b.binary<OpT>(x[0], x[1]);
  }
  template <typename OpT>
  Value bitwise() {
    return holdsSums ? nullptr : binary<OpT>();
  }
  template <typename OpT>
  Value compare() {
    return holdsSums ? nullptr : b.compare<OpT>(x[0], x[1]);
  }

  Value raise(tosa::CastOp cast);
  Value raise(tosa::ClampOp clamp);
  Value raise(tosa::GatherOp gather);
  Value raise(tosa::PadOp pad);
  Value raise(tosa::RescaleOp rescale);
  Value raise(tosa::ReshapeOp);
  Value raise(tosa::SliceOp slice);
  Value raise(tosa::TileOp tile);
  Value raiseGatherByDimensions(tosa::GatherOp gather);

  Raiser &b;
  Operation *op;
  /// The tensors among the operands.
  SmallVector<Value> x;
  bool isFloat;
  /// Whether integers are the sums of a layer, which nn has as floats.
  bool holdsSums = false;
};
} // namespace

TosaRaiser::TosaRaiser(Raiser &b, Operation *op)
    : b(b), op(op),
      isFloat(isa<FloatType>(getElementTypeOrSelf(op->getOperand(0)))) {
  for (Value operand : op->getOperands()) {
    if (!isa<TensorType>(operand.getType()))
      continue;
    x.push_back(b.read(operand));
    holdsSums |= !isa<FloatType>(getElementTypeOrSelf(operand)) &&
                 getElementTypeOrSelf(x.back()).isF32();
  }
  if (holdsSums && isa<tosa::AddOp, tosa::ConcatOp, tosa::MaximumOp,
                       tosa::MinimumOp, tosa::MulOp, tosa::SubOp>(op))
    for (Value &operand : x)
      operand = toFloats(b, operand);
}

Value TosaRaiser::raise(tosa::CastOp cast) {
  Type from = getElementTypeOrSelf(cast.getInput());
  Type to = getElementTypeOrSelf(cast),
       raised = RaisedValues::getRaisedType(to);
  if (!raised || (holdsSums && !isa<FloatType>(to)))
    return nullptr;
  if (to.isInteger(1))
    return b.compare<nn::NeOp>(
        x[0], b.convert(b.number(0), getElementTypeOrSelf(x[0])));
  if (isFloat && raised.isInteger()) {
    // It rounds to the nearest, and saturates. The bounds of a wide integer
    // are no floats.
    unsigned width = raised.getIntOrFloatBitWidth();
    float limit = std::ldexp(1.0f, static_cast<int>(width) - 1);
    Value whole = b.convert(b.clamp(b.unary<nn::RoundOp>(x[0]), -limit,
                                    std::floor(std::nextafter(limit, 0.0f)), 0),
                            raised);
    return b.where(b.compare<nn::GeOp>(x[0], b.number(limit)),
                   b.integer(llvm::maxIntN(width), raised), whole);
  }
  b.isApproximate |= to.isF64() && !isFloat;
  if (isFloat && to.getIntOrFloatBitWidth() == 16 && from != to &&
      b.values.keepsHalfRounding)
    return b.unary<nn::RoundToHalfOp>(x[0], to.isBF16());
  return b.convert(x[0], raised);
}

Value TosaRaiser::raise(tosa::ClampOp clamp) {
  if (auto least = dyn_cast<IntegerAttr>(clamp.getMinValAttr())) {
    int64_t min = least.getValue().getSExtValue();
    int64_t max =
        cast<IntegerAttr>(clamp.getMaxValAttr()).getValue().getSExtValue();
    if (Value bytes = clampQuantized(b, x[0], min, max))
      return bytes;
    auto bound = [&](int64_t value) {
      return b.convert(b.size(value), getElementTypeOrSelf(x[0]));
    };
    return b.extremum(b.extremum(x[0], bound(min), /*isMaximum=*/true),
                      bound(max),
                      /*isMaximum=*/false);
  }
  auto getBound = [](Attribute bound) {
    return static_cast<float>(cast<FloatAttr>(bound).getValueAsDouble());
  };
  float min = getBound(clamp.getMinValAttr());
  return b.clamp(x[0], min, getBound(clamp.getMaxValAttr()),
                 ignoresNaN(clamp) ? std::optional(min) : std::nullopt);
}

/// TOSA gathers along one dimension. So front ends flatten a tensor, and sum up
/// the indices along its dimensions, each times its stride.
Value TosaRaiser::raiseGatherByDimensions(tosa::GatherOp gather) {
  auto skipMoves = [](Value value) {
    while (auto reshape = value.getDefiningOp<tosa::ReshapeOp>())
      value = reshape.getInput1();
    return value;
  };
  auto sum = skipMoves(gather.getIndices()).getDefiningOp<tosa::ReduceSumOp>();
  auto product = sum ? sum.getInput().getDefiningOp<tosa::MulOp>() : nullptr;
  auto all =
      product ? skipMoves(product.getInput1()).getDefiningOp<tosa::ConcatOp>()
              : nullptr;
  if (!all || getShape(x[0])[0] != 1 || matchInteger(product.getShift()) != 0)
    return nullptr;
  auto count = static_cast<int64_t>(all.getNumOperands());
  std::optional<std::vector<int64_t>> strides =
      readIntegers(product.getInput2());
  if (!strides ||
      getShape(product.getInput2()) != ArrayRef<int64_t>{1, count} ||
      sum.getAxis() != 1 || getShape(product.getInput1())[1] != count ||
      getShape(all).back() != count ||
      all.getAxis() + 1 != getShape(all).size() || strides->back() != 1)
    return nullptr;

  Sizes from, to = getSizes(b.read(all.getOperand(0)));
  int64_t rest = getShape(x[0])[1];
  SmallVector<Value> indices;
  for (auto [part, stride] : llvm::zip(all.getOperands(), *strides)) {
    if (rest <= 0 || stride <= 0 || rest % stride != 0 ||
        getShape(part).back() != 1)
      return nullptr;
    from.push_back(std::exchange(rest, stride) / stride);
    // Only an index within its dimension stays apart from the others.
    indices.push_back(b.read(part));
    std::optional<std::vector<int64_t>> places =
        readIntegers(b.getCompact(indices.back()));
    if (!places || llvm::any_of(*places, [&](int64_t place) {
          return place < 0 || place >= from.back().getDim();
        }))
      return nullptr;
  }
  from.push_back(getSizes(x[0])[2]);
  indices.push_back(b.iota(from.back(), to.size() - 1, to.size()));
  return b.reshape(b.index(b.reshape(x[0], from), indices),
                   {1, getSizes(x[1])[1], from.back()});
}

Value TosaRaiser::raise(tosa::GatherOp gather) {
  if (Value result = raiseGatherByDimensions(gather))
    return result;
  Sizes table = getSizes(x[0]), rows = getSizes(x[1]);
  rows.push_back(1);
  Value batch = b.iota(table[0], 0, 3), places = b.reshape(x[1], rows);
  return b.index(x[0], {batch, places, b.iota(table[2], 2, 3)});
}

Value TosaRaiser::raise(tosa::PadOp pad) {
  std::optional<SmallVector<int64_t>> padding = readShape(pad.getPadding());
  if (!padding || llvm::any_of(*padding, [](int64_t size) { return size < 0; }))
    return nullptr;
  auto apply = [&, ends = splitPadding(*padding)](Value floats, float number) {
    return b.pad(floats, ends[0], ends[1], number);
  };
  if (std::optional<float> number = matchNumber(x[1]); number && isFloat)
    return apply(x[0], *number);
  std::optional<int64_t> number = matchInteger(x[1]);
  return number && getElementTypeOrSelf(pad).isInteger(8)
             ? applyToFloats(b, x[0], *number, apply)
             : nullptr;
}

Value TosaRaiser::raise(tosa::RescaleOp rescale) {
  std::optional<int64_t> from = matchInteger(x[3]), to = matchInteger(x[4]);
  Type result = RaisedValues::getRaisedType(getElementTypeOrSelf(rescale));
  if (!from || !to || rescale.getInputUnsigned() ||
      rescale.getOutputUnsigned() || result.isInteger(16) ||
      (!holdsSums && !getElementTypeOrSelf(x[0]).isInteger(8)))
    return nullptr;
  b.isApproximate = true;
  Dequantized input =
      holdsSums ? Dequantized{x[0]} : dequantize(b, x[0], *from);
  Value factor = b.binary<nn::MulOp>(
      toFloats(b, x[1]), b.binary<nn::PowOp>(b.number(0.5), toFloats(b, x[2])));
  Value steps =
      b.binary<nn::MulOp>(input.floats, scale(b, factor, 1 / input.scale));
  return result.isInteger(8) ? quantize(b, steps, 1, *to) : steps;
}

Value TosaRaiser::raise(tosa::ReshapeOp) {
  Sizes sizes = getSizes(op->getResult(0));
  auto *open = llvm::find_if(sizes, [](Size size) { return !size.isKnown(); });
  if (open != sizes.end()) {
    *open = 1;
    *open = countElements(getSizes(x[0]))
                .apply(AffineExprKind::FloorDiv, countElements(sizes));
  }
  return countElements(sizes).isKnown() ? b.reshape(x[0], sizes) : nullptr;
}

Value TosaRaiser::raise(tosa::SliceOp slice) {
  auto offsets = readShape(slice.getStart()),
       counts = readShape(slice.getSize());
  if (!offsets || !counts)
    return nullptr;
  Sizes sizes = getSizes(x[0]);
  for (auto [offset, count, size] : llvm::zip(*offsets, *counts, sizes)) {
    if (offset < 0 || (size.isStatic() && offset + count > size.getDim()))
      return nullptr;
    size = count < 0 ? size - offset : count;
  }
  return b.slice(x[0], getSizes(*offsets), sizes);
}

Value TosaRaiser::raise(tosa::TileOp tile) {
  std::optional<SmallVector<int64_t>> counts = readShape(tile.getMultiples());
  if (!counts || llvm::any_of(*counts, [](int64_t count) { return count < 1; }))
    return nullptr;
  Sizes sizes = getSizes(x[0]);
  bool broadcasts = true;
  for (auto [size, count] : llvm::zip(sizes, *counts)) {
    broadcasts &= size == 1 || count == 1;
    size = size * count;
  }
  return broadcasts ? b.expand(x[0], sizes) : b.make<nn::TileOp>(sizes, x[0]);
}

Value TosaRaiser::raise() {
  using namespace tosa;
  b.isApproximate |= getElementTypeOrSelf(op->getResult(0)).isF64() &&
                     !isa<CastOp, ReshapeOp, TransposeOp>(op);
  return TypeSwitch<Operation *, Value>(op)
      .Case<CastOp, ClampOp, GatherOp, PadOp, RescaleOp, ReshapeOp, SliceOp,
            TileOp>([&](auto own) { return raise(own); })
      .Case([&](AbsOp) { return unary<nn::AbsOp>(); })
      .Case([&](CeilOp) { return unary<nn::CeilOp>(); })
      .Case([&](CosOp) { return unary<nn::CosOp>(); })
      .Case([&](ErfOp) { return unary<nn::ErfOp>(); })
      .Case([&](ExpOp) { return unary<nn::ExpOp>(); })
      .Case([&](FloorOp) { return unary<nn::FloorOp>(); })
      .Case([&](LogOp) { return unary<nn::LogOp>(); })
      .Case([&](NegateOp) { return unary<nn::NegOp>(); })
      .Case([&](RsqrtOp) { return unary<nn::RsqrtOp>(); })
      .Case([&](SigmoidOp) { return unary<nn::SigmoidOp>(); })
      .Case([&](SinOp) { return unary<nn::SinOp>(); })
      .Case([&](TanhOp) { return unary<nn::TanhOp>(); })
      .Case([&](IdentityOp) { return x[0]; })
      .Case([&](LogicalNotOp) { return b.logicalNot(x[0]); })
      .Case(
          [&](ReciprocalOp) { return b.binary<nn::DivOp>(b.number(1), x[0]); })
      .Case([&](AddOp) { return binary<nn::AddOp>(); })
      .Case([&](SubOp) { return binary<nn::SubOp>(); })
      .Case([&](MulOp mul) {
        return matchInteger(mul.getShift()) == 0 &&
                       getElementTypeOrSelf(mul) ==
                           getElementTypeOrSelf(mul.getInput1())
                   ? binary<nn::MulOp>()
                   : nullptr;
      })
      .Case([&](PowOp) { return isFloat ? b.power(x[0], x[1]) : nullptr; })
      .Case<BitwiseAndOp, LogicalAndOp>(
          [&](auto) { return bitwise<nn::AndOp>(); })
      .Case<BitwiseOrOp, LogicalOrOp>([&](auto) { return bitwise<nn::OrOp>(); })
      .Case<BitwiseXorOp, LogicalXorOp>(
          [&](auto) { return bitwise<nn::XorOp>(); })
      .Case([&](EqualOp) { return compare<nn::EqOp>(); })
      .Case([&](GreaterOp) { return compare<nn::GtOp>(); })
      .Case([&](GreaterEqualOp) { return compare<nn::GeOp>(); })
      .Case([&](SelectOp) {
        return holdsSums ? nullptr : b.where(x[0], x[1], x[2]);
      })
      .Case<MaximumOp, MinimumOp>([&](auto own) {
        return b.extremum(
            x[0], x[1], isa<MaximumOp>(op),
            NNBuilder::SkipsNaN::both(isFloat && ignoresNaN(own)));
      })
      .Case([&](ReduceSumOp own) { return b.sum(x[0], own.getAxis()); })
      .Case([&](ReduceAllOp own) {
        return b.reduce<nn::AllOp>(x[0], own.getAxis());
      })
      .Case([&](ReduceAnyOp own) {
        return b.reduce<nn::AnyOp>(x[0], own.getAxis());
      })
      .Case([&](ReduceMaxOp own) {
        return ignoresNaN(own) ? nullptr
                               : b.reduce<nn::AmaxOp>(x[0], own.getAxis());
      })
      .Case([&](ReduceMinOp own) {
        return ignoresNaN(own) ? nullptr
                               : b.reduce<nn::AminOp>(x[0], own.getAxis());
      })
      .Case([&](ReverseOp own) {
        return b.make<nn::ReverseOp>(getSizes(x[0]), x[0],
                                     ArrayRef<int64_t>(own.getAxis()));
      })
      .Case([&](ConcatOp own) { return b.concat(x, own.getAxis()); })
      .Case([&](TransposeOp own) {
        return b.permute(x[0], llvm::to_vector_of<int64_t>(own.getPerms()));
      })
      .Default([&](Operation *) { return raiseTosaLayer(b, op); });
}

llvm::Expected<Value> qopt::raiseTosa(Raiser &b, OpResult result) {
  Operation *op = result.getOwner();
  if (Value raised =
          op->getNumOperands() != 0 &&
                  RaisedValues::getRaisedType(getElementTypeOrSelf(result))
              ? TosaRaiser(b, op).raise()
              : nullptr)
    return raised;
  return makeError("nn has nothing like it");
}
