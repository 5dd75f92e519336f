//===- Extents.cpp - Where NaN and infinity can be ------------------------===//

#include "qopt/Dialect/QuantPattern/Analysis/Extents.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Clones.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// Sums of greater terms may overflow, so these count as infinite.
static constexpr float maxTerm = 0x1p100f;
static constexpr float maxModerate = 0x1p32f;

static bool holdsFloats(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

//===----------------------------------------------------------------------===//
// Valid ranges
//===----------------------------------------------------------------------===//

/// Rounding saturates infinity, which does no harm where the readers would too.
/// A function that returns the rounded value asks for just what the op does.
static std::optional<Interval> getValidRange(QuantizeOp op, bool isDelegated) {
  Interval range{-INFINITY, INFINITY};
  bool isRead = false;
  auto narrow = [&](Operation *reader) {
    if (!isDelegated && isa<func::ReturnOp>(reader))
      return;
    isRead = true;
    std::pair<float, float> bounds{-INFINITY, INFINITY};
    if (auto clamp = dyn_cast<nn::ClampOpInterface>(reader))
      bounds = clamp.getBounds();
    else if (nn::has<nn::Saturating>(reader))
      bounds = {-1, 1};
    if (bounds.first < -maxTerm)
      range.min = -maxTerm;
    if (bounds.second > maxTerm)
      range.max = maxTerm;
  };
  for (Operation *user : op->getUsers()) {
    if (isa<DequantizeOp>(user))
      llvm::for_each(user->getUsers(), narrow);
    else
      narrow(user);
  }
  return isRead ? std::optional(range) : std::nullopt;
}

std::optional<Interval> quant_pattern::getValidRange(OpOperand &use,
                                                     bool isDelegated) {
  constexpr Interval terms{-maxTerm, maxTerm};
  Operation *op = use.getOwner();
  if (!getElementTypeOrSelf(use.get()).isF32())
    return std::nullopt;
  if (auto quantize = dyn_cast<QuantizeOp>(op);
      quantize && use == quantize.getInputMutable() &&
      !quantize.getStorage().isFloat())
    return ::getValidRange(quantize, isDelegated);
  // The last two skip what has the weight 0, where PyTorch multiplies by it.
  if (isa<ChooseQParamsOp, nn::ResizeBilinearOp>(op) ||
      (isa<nn::AttentionOp>(op) && use.getOperandNumber() < 3))
    return terms;

  if (!isDelegated || !isa<nn::LayerOpInterface>(op) ||
      nn::has<nn::DataMovement, nn::PlainArithmetic>(op))
    return std::nullopt;
  // A bias may well rule a class out with infinity.
  auto layer = dyn_cast<nn::WeightedOpInterface>(op);
  bool isBias = layer && use.get() == layer.getBias();
  if (isBias && layer.getFactors().second == 0)
    return std::nullopt;
  if (isBias || nn::has<nn::Comparing, nn::Saturating>(op))
    return Interval{-INFINITY, INFINITY};
  if (isa<nn::SoftmaxOp>(op))
    return Interval{-INFINITY, FLT_MAX};
  if (nn::has<nn::Rectifying>(op))
    return Interval{-FLT_MAX, FLT_MAX};
  return terms;
}

//===----------------------------------------------------------------------===//
// The extent of each kind of value
//===----------------------------------------------------------------------===//

/// Magnitudes order as their bits do, with NaN beyond infinity.
QOPT_VECTOR_CLONES static float findGreatestMagnitude(ArrayRef<uint32_t> bits) {
  uint32_t greatest = 0;
  for (uint32_t value : bits)
    greatest = std::max(greatest, value & INT32_MAX);
  return llvm::bit_cast<float>(greatest);
}

static Extent classify(double number) {
  if (!std::isfinite(number))
    return std::isnan(number) ? Extent::NaN : Extent::Infinite;
  return std::abs(number) > maxModerate ? Extent::Finite : Extent::Moderate;
}

static Extent classify(Attribute constant) {
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(constant))
    constant = splat.getSplatValue<Attribute>();
  if (auto number = dyn_cast_if_present<FloatAttr>(constant))
    return classify(number.getValueAsDouble());
  auto elements = dyn_cast_if_present<ElementsAttr>(constant);
  auto data = elements && elements.getElementType().isF32()
                  ? llvm::expectedToOptional(ConstantData::read(elements))
                  : std::nullopt;
  return data ? classify(findGreatestMagnitude(data->getValues<uint32_t>()))
              : Extent::NaN;
}

/// For an op in which infinities can cancel, or meet a zero.
static Extent mayCancel(Extent extent) {
  return extent >= Extent::Infinite ? Extent::NaN : extent;
}

/// For an op whose result is small, whatever number goes in.
static Extent bound(Extent extent) {
  return extent == Extent::NaN ? extent : Extent::Moderate;
}

Extent Extents::get(Value value) {
  if (!holdsFloats(value))
    return Extent::Moderate;
  value = lookIntoGroup(value);
  if (auto found = extents.find(value); found != extents.end())
    return found->second;
  Attribute constant;
  if (!matchPattern(value, m_Constant(&constant)))
    return Extent::NaN;
  auto [entry, isNew] = constants.try_emplace(constant);
  if (isNew)
    entry->second = classify(constant);
  return entry->second;
}

Extent &Extents::getState(Operation *user, SymbolRefAttr name) {
  auto [entry, isNew] = state.try_emplace(name, Extent::NaN);
  auto global =
      symbols.lookupNearestSymbolFrom<ml_program::GlobalOp>(user, name);
  if (isNew && global.isPrivate())
    entry->second = classify(global.getValueAttr());
  return entry->second;
}

Extent Extents::join(ValueRange values) {
  Extent extent = Extent::Moderate;
  for (Value value : values)
    extent = std::max(extent, get(value));
  return extent;
}

Extent Extents::multiply(Value lhs, Value rhs) {
  Extent extent = mayCancel(join({lhs, rhs}));
  bool overflows = std::min(get(lhs), get(rhs)) == Extent::Finite;
  return overflows ? std::max(extent, Extent::Infinite) : extent;
}

Extent Extents::divide(Value lhs, Value rhs) {
  auto isSafe = [](double divisor) {
    return std::abs(divisor) >= 1 / maxModerate && std::isfinite(divisor);
  };
  if (APFloat number(0.0); matchPattern(rhs, m_ConstantFloat(&number)))
    return isSafe(number.convertToDouble()) ? get(lhs) : Extent::NaN;
  auto numbers = matchConstant(rhs) && getElementTypeOrSelf(rhs).isF32()
                     ? readFloats(rhs, getShape(rhs))
                     : std::nullopt;
  return numbers && llvm::all_of(*numbers, isSafe) ? get(lhs) : Extent::NaN;
}

Extent Extents::findForLayer(Operation *op) {
  if (auto layer = dyn_cast<nn::WeightedOpInterface>(op)) {
    // Before partitioning, to read all weights would not be worth its time.
    if (!isDelegate)
      return std::min(get(layer.getInput()), Extent::Finite);
    Extent sums = mayCancel(multiply(layer.getInput(), layer.getWeight()));
    return layer.getBias() && layer.getFactors().second != 0
               ? std::max(sums, get(layer.getBias()))
               : sums;
  }
  if (isa<nn::EmbeddingOp>(op) && !isDelegate)
    return Extent::Moderate;
  if (isa<nn::MatmulOp>(op))
    return mayCancel(multiply(op->getOperand(0), op->getOperand(1)));
  if (auto attention = dyn_cast<nn::AttentionOp>(op)) {
    Extent scores = multiply(attention.getQuery(), attention.getKey());
    Extent mask = attention.getMask() ? get(attention.getMask()) : scores;
    return std::max({bound(mayCancel(scores)), bound(mask),
                     mayCancel(get(attention.getValue()))});
  }

  Extent all = join(op->getOperands());
  if (auto pad = dyn_cast<nn::PadOp>(op))
    return std::max(all, classify(pad.getValueAttr()));
  if (std::optional<float> number = nn::getNaNAs(op);
      number && all == Extent::NaN)
    all = std::max(Extent::Infinite, classify(*number));
  if (auto clamp = dyn_cast<nn::ClampOpInterface>(op)) {
    auto [min, max] = clamp.getBounds();
    return all == Extent::NaN
               ? all
               : std::min(all, std::max(classify(min), classify(max)));
  }
  if (nn::has<nn::Saturating>(op))
    return bound(all);
  if (nn::has<nn::RowNorm>(op))
    return op->getAttrOfType<FloatAttr>("epsilon").getValueAsDouble() > 0
               ? std::max(bound(mayCancel(all)),
                          join(op->getOperands().drop_front()))
               : Extent::NaN;
  if (nn::has<nn::Normalizing>(op))
    return bound(mayCancel(all));
  if (nn::has<nn::DataMovement, nn::KeepsMagnitude>(op))
    return all;
  // Each of qopt's other layers makes finite results of finite inputs.
  bool isKnown = nn::has<nn::PlainArithmetic>(op) ||
                 (isa<nn::NNDialect>(op->getDialect()) &&
                  !nn::has<nn::Primitive, nn::Singular>(op));
  return isKnown ? mayCancel(all) : Extent::NaN;
}

Extent Extents::findForOther(Operation *op) {
  if (isa<DequantizeOp>(op)) {
    // A weight in f16 was rounded with a scale that keeps it finite.
    Value stored = op->getOperand(0);
    return holdsFloats(stored) && !matchConstant(stored)
               ? Extent::NaN
               : get(op->getOperand(1));
  }
  if (auto load = dyn_cast<ml_program::GlobalLoadOp>(op))
    return getState(op, load.getGlobal());

  Extent all = join(op->getOperands());
  if (isa<math::AtanOp, math::ErfOp, math::TanhOp>(op))
    return bound(all);
  if (isa<math::CosOp, math::SinOp>(op))
    return bound(mayCancel(all));
  if (isa<ChooseQParamsOp, arith::ExtFOp, arith::MaximumFOp, arith::MaxNumFOp,
          arith::MinimumFOp, arith::MinNumFOp, arith::NegFOp, arith::SelectOp,
          arith::SIToFPOp, arith::UIToFPOp, math::AbsFOp, math::CeilOp,
          math::FloorOp, math::RoundEvenOp, math::TruncOp>(op) ||
      (isa_and_present<tensor::TensorDialect>(op->getDialect()) &&
       !isa<tensor::BitcastOp>(op)))
    return all;
  return Extent::NaN;
}

/// The regions of these ops yield their results, and may get those back as
/// arguments.
Extent Extents::visitRegions(Operation &op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  bool isKnown = structured || isa<scf::ForOp, scf::IfOp>(op);
  bool repeats = !structured || structured.getNumReductionLoops() != 0;
  Extent result = isKnown ? Extent::Moderate : Extent::NaN, before = result;
  if (!structured)
    result = std::max(result, join(op.getOperands()));
  else if (repeats)
    result = join(structured.getDpsInits());

  do {
    before = result;
    for (Region &region : op.getRegions()) {
      for (Block &block : region) {
        for (BlockArgument argument : block.getArguments()) {
          OpOperand *source =
              structured ? structured.getMatchingOpOperand(argument) : nullptr;
          Extent given = source ? get(source->get()) : before;
          bool isCarried = !source || structured.isDpsInit(source);
          extents[argument] = isCarried ? std::max(given, before) : given;
        }
        visit(block, /*isDelegated=*/false);
        if (isKnown)
          result = std::max(result, join(block.back().getOperands()));
      }
    }
  } while (repeats && result != before);
  return result;
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

void Extents::check(OpOperand &use, bool isDelegated) {
  std::optional<Interval> range = getValidRange(use, isDelegated);
  if (!range)
    return;
  bool takesAllNumbers = range->min == -INFINITY && range->max == INFINITY;
  if (get(use.get()) <= (takesAllNumbers ? Extent::Infinite : Extent::Finite))
    return;
  checks.try_emplace(&use, *range);
  // A check within a region may not run.
  if (use.get().getParentBlock() == use.getOwner()->getBlock())
    extents[use.get()] = std::isinf(range->min) || std::isinf(range->max)
                             ? Extent::Infinite
                             : Extent::Finite;
}

void Extents::visit(Operation &op, bool isDelegated) {
  if (op.hasTrait<OpTrait::ConstantLike>())
    return;
  if (isDelegate)
    for (OpOperand &use : op.getOpOperands())
      check(use, isDelegated);

  if (op.hasTrait<OpGroup>())
    return visit(op.getRegion(0).front(), isDelegated);

  auto call = dyn_cast<CallOpInterface>(op);
  if (Operation *callee =
          call && isDelegate ? call.resolveCallableInTable(&symbols) : nullptr;
      callee && isDelegate(callee) && !isDelegated) {
    Block &body = callee->getRegion(0).front();
    auto copy = [&](ValueRange from, ValueRange to) {
      for (auto [source, target] : llvm::zip(from, to)) {
        Extent extent = get(source);
        extents[target] = extent;
      }
    };
    copy(op.getOperands(), body.getArguments());
    visit(body, /*isDelegated=*/true);
    copy(body.back().getOperands(), op.getResults());
    // What the delegate's checks have shown of its inputs holds afterwards too.
    for (auto [argument, operand] :
         llvm::zip(body.getArguments(), op.getOperands()))
      if (operand.getParentBlock() == op.getBlock())
        copy(argument, operand);
    return;
  }
  if (auto store = dyn_cast<ml_program::GlobalStoreOp>(op)) {
    Extent stored = get(store.getValue());
    Extent &known = getState(&op, store.getGlobal());
    hasStateGrown |= stored > known;
    known = std::max(known, stored);
    return;
  }

  Extent extent = Extent::Moderate;
  if (op.getNumRegions() != 0)
    extent = visitRegions(op);
  else if (llvm::none_of(op.getResults(), holdsFloats))
    return;
  else if (nn::has<nn::Additive>(&op) || isa<arith::AddFOp, arith::SubFOp>(op))
    extent = std::min(get(op.getOperand(0)), get(op.getOperand(1))) ==
                     Extent::Infinite
                 ? Extent::NaN
                 : join(op.getOperands());
  else if (isa<nn::MulOp, arith::MulFOp>(op))
    extent = multiply(op.getOperand(0), op.getOperand(1));
  else if (isa<nn::DivOp, arith::DivFOp>(op))
    extent = divide(op.getOperand(0), op.getOperand(1));
  else
    extent = isa<nn::LayerOpInterface>(op) || nn::has<nn::Primitive>(&op)
                 ? findForLayer(&op)
                 : findForOther(&op);
  // In a loop, even moderate factors add up to an overflow.
  if (isa<arith::MulFOp>(op) && !matchPattern(op.getOperand(0), m_Constant()) &&
      !matchPattern(op.getOperand(1), m_Constant()))
    extent = std::max(extent, Extent::Infinite);
  for (Value result : op.getResults())
    extents[result] = extent;
}

void Extents::visit(Block &block, bool isDelegated) {
  for (Operation &op : block)
    visit(op, isDelegated);
}

Extents::Extents(Operation *root, function_ref<bool(Operation *)> isDelegate)
    : isDelegate(isDelegate) {
  SmallVector<Operation *> functions{root};
  if (auto module = dyn_cast<ModuleOp>(root))
    functions = llvm::to_vector_of<Operation *>(module.getOps<func::FuncOp>());
  if (isDelegate)
    llvm::erase_if(functions, isDelegate);
  // State that feeds other state could take a walk for each, so after a few it
  // is assumed to hold anything.
  constexpr int maxWalks = 4;
  int walks = 0;
  do {
    if (++walks == maxWalks)
      for (Extent &extent : llvm::make_second_range(state))
        extent = Extent::NaN;
    hasStateGrown = false;
    extents.clear();
    checks.clear();
    for (Operation *function : functions)
      for (Region &region : function->getRegions())
        for (Block &block : region)
          visit(block, /*isDelegated=*/false);
  } while (hasStateGrown);
}
