//===- SizeInference.cpp - Sizes for the dynamic dimensions of plain IR ---===//

#include "SizeInference.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;

static constexpr int64_t unknown = ShapedType::kDynamic;
/// Each reading but the last has found an equality or a bound.
static constexpr int maxReadings = 8;

Value qopt::castTo(OpBuilder &builder, Value value, Type type) {
  if (auto before = value.getDefiningOp<tensor::CastOp>();
      before && before.getSource().getType() == type)
    return before.getSource();
  return value.getType() == type
             ? value
             : tensor::CastOp::create(builder, value.getLoc(), type, value);
}

/// Whether `value` has dynamic dimensions, and does not say what they are.
static bool lacksSizes(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && !type.hasStaticShape() && !type.getEncoding();
}

static bool areKnown(ArrayRef<Size> sizes) {
  return llvm::all_of(sizes, std::mem_fn(&Size::isKnown));
}

Sizes SizeInference::getSizes(Value tensor) const {
  if (auto found = tensors.find(tensor); found != tensors.end())
    return found->second;
  return isa<RankedTensorType>(tensor.getType()) ? qopt::getSizes(tensor)
                                                 : Sizes();
}

void SizeInference::requireEqual(Operation *op, Size lhs, Size rhs) {
  if (isUnconditional(op) && !(lhs.isStatic() && rhs.isStatic()))
    symbols.require(lhs - rhs, /*isEquality=*/true);
}

//===----------------------------------------------------------------------===//
// The sizes of results
//===----------------------------------------------------------------------===//

void SizeInference::requireLoopsFit(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured || !structured.hasDynamicShape())
    return;
  Sizes loops(structured.getNumLoops(), unknown);
  for (OpOperand &use : op->getOpOperands())
    for (auto [index, size] :
         llvm::zip(structured.getMatchingIndexingMap(&use).getResults(),
                   getSizes(use.get())))
      if (auto loop = dyn_cast<AffineDimExpr>(index); loop && size.isKnown())
        requireEqual(op, std::exchange(loops[loop.getPosition()], size), size);
}

/// What the ops of the tensor dialect take for granted.
void SizeInference::requireOperandsFit(Operation *op) {
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
      slice && isUnconditional(op))
    for (auto [whole, offset, count, stride] :
         llvm::zip(getSizes(slice.getSource()), slice.getMixedOffsets(),
                   slice.getMixedSizes(), slice.getMixedStrides()))
      if (Size room = whole - get(offset) - (get(count) - 1) * get(stride) - 1;
          !room.isStatic())
        symbols.require(room, /*isEquality=*/false);
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op);
      reshape && isa<RankedTensorType>(reshape.getSource().getType()) &&
      isa<RankedTensorType>(reshape.getType()) && !lacksSizes(reshape))
    requireEqual(op, countElements(getSizes(reshape.getSource())),
                 countElements(getSizes(reshape)));
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    for (Value input : concat.getInputs().drop_front())
      for (auto [dim, size, other] :
           llvm::enumerate(getSizes(input), getSizes(op->getOperand(0))))
        if (dim != concat.getDim())
          requireEqual(op, size, other);
}

/// Asks the op, which answers in IR. That is read, and thrown away.
Sizes SizeInference::reifySizes(OpResult result) {
  Operation *op = result.getOwner();
  Block scratch;
  OpBuilder builder(op->getContext());
  builder.setInsertionPointToEnd(&scratch);
  ReifiedRankedShapedTypeDims shapes;
  Sizes sizes = qopt::getSizes(result);
  if (succeeded(reifyResultShapes(builder, op, shapes))) {
    if (onOp && isUnconditional(op))
      for (Value index : op->getOperands())
        if (index.getType().isIndex() && !get(index).isKnown() &&
            llvm::is_contained(shapes[result.getResultNumber()],
                               OpFoldResult(index)))
          takeFromData(index);
    for (Operation &made : scratch)
      if (made.getNumResults() == 1 && !made.hasTrait<OpTrait::ConstantLike>())
        scalars[made.getResult(0)] = evaluate(&made);
    sizes = llvm::map_to_vector<4>(shapes[result.getResultNumber()],
                                   [&](OpFoldResult x) { return get(x); });
  }
  for (Operation &made : scratch)
    for (Value value : made.getResults())
      scalars.erase(value);
  return sizes;
}

Sizes SizeInference::inferSizes(OpResult result) {
  Operation *op = result.getOwner();
  Sizes sizes = qopt::getSizes(result);
  if (auto passing = dyn_cast<DestinationStyleOpInterface>(op))
    return getSizes(passing.getTiedOpOperand(result)->get());
  if (isa<quant_pattern::DequantizeOp, quant_pattern::QuantizeOp,
          quant::DequantizeCastOp, quant::QuantizeCastOp, quant::StorageCastOp>(
          op))
    return getSizes(op->getOperand(0));
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op)) {
    if (auto list = reshape.getShape().getDefiningOp<tensor::FromElementsOp>())
      for (auto [size, element] : llvm::zip(sizes, list.getElements())) {
        if (onOp && isUnconditional(op) && !size.isStatic() &&
            !get(element).isKnown())
          takeFromData(element);
        size = get(element);
      }
    return sizes;
  }
  if (!isa<tensor::CastOp>(op) && !op->hasTrait<OpTrait::Elementwise>() &&
      !op->hasTrait<OpTrait::SameOperandsAndResultShape>())
    return op->getName().getDialectNamespace() == "tosa" ? sizes
                                                         : reifySizes(result);
  for (Value operand : op->getOperands())
    if (Sizes own = getSizes(operand); own.size() == sizes.size())
      for (auto [size, other] : llvm::zip(sizes, own)) {
        requireEqual(op, size, other);
        size = size.isKnown() ? size : other;
      }
  return sizes;
}

//===----------------------------------------------------------------------===//
// Sizes that only a run knows
//===----------------------------------------------------------------------===//

Size SizeInference::takeFromData(Value index) {
  ImplicitLocOpBuilder b(index.getLoc(), index.getContext());
  b.setInsertionPointAfterValue(index);
  Type i64 = b.getI64Type();
  Value wide =
      index.getType().isIndex() ? b.createOrFold<arith::IndexCastOp>(i64, index)
      : index.getType() == i64  ? index
                                : b.createOrFold<arith::ExtSIOp>(i64, index);
  auto fill = nn::FillOp::create(b, RankedTensorType::get({}, i64), wide,
                                 /*origin=*/nullptr);
  unsigned symbol = symbols.addFromData();
  nn::SetSizeOp::create(b, symbol, fill);
  Size size(b.getAffineSymbolExpr(symbol));
  if (index.getType().isIndex())
    index.replaceUsesWithIf(nn::createSize(b, b.getLoc(), size),
                            [&](OpOperand &use) {
                              return use.getOwner() != wide.getDefiningOp() &&
                                     use.getOwner()->getParentOp();
                            });
  takenFromData.insert(index);
  return scalars[index] = size;
}

/// An op that does not tell its sizes is asked for them once it has run.
void SizeInference::completeSizes(OpResult result) {
  Sizes sizes = getSizes(result);
  if (areKnown(sizes) || result.use_empty())
    return;
  for (Operation *user : result.getUsers())
    if (isa<tensor::CastOp>(user) && hasKnownSizes(user->getResultTypes()[0]) &&
        user->getBlock() == result.getParentBlock())
      return setSizes(result, qopt::getSizes(user->getResult(0)));
  if (!isUnconditional(result.getOwner()))
    return;
  ImplicitLocOpBuilder b(result.getLoc(), result.getContext());
  b.setInsertionPointAfterValue(result);
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (!size.isKnown())
      size = takeFromData(tensor::DimOp::create(b, result, dim));
  setSizes(result, sizes);
}

//===----------------------------------------------------------------------===//
// Regions
//===----------------------------------------------------------------------===//

/// Its users go on seeing the plain type.
void SizeInference::putSizesInType(Value value) {
  Type plain = value.getType();
  Sizes sizes = getSizes(value);
  if (!lacksSizes(value) || !areKnown(sizes))
    return;
  value.setType(withSizes(plain, sizes));
  OpBuilder b(value.getContext());
  b.setInsertionPointAfterValue(value);
  Value cast = tensor::CastOp::create(b, value.getLoc(), plain, value);
  value.replaceAllUsesExcept(cast, cast.getDefiningOp());
  setSizes(cast, sizes);
}

/// The operands that become a result of an `scf` op, and the arguments that
/// hold it on the way.
static std::pair<SmallVector<OpOperand *>, SmallVector<Value>>
findCarriers(Operation *op, unsigned result) {
  auto getYield = [&](Region &region) {
    return &region.front().getTerminator()->getOpOperand(result);
  };
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return {{&loop.getInitArgsMutable()[result], getYield(loop.getRegion())},
            {loop.getRegionIterArg(result)}};
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return {
        {getYield(branch.getThenRegion()), getYield(branch.getElseRegion())},
        {}};
  if (auto loop = dyn_cast<scf::WhileOp>(op);
      loop && loop.getInits().getTypes() == loop.getResultTypes())
    return {
        {&op->getOpOperand(result), getYield(loop.getAfter()),
         &loop.getConditionOp().getArgsMutable()[result]},
        {loop.getBeforeArguments()[result], loop.getAfterArguments()[result]}};
  return {};
}

/// A loop is taken to keep the sizes of what it carries, until a reading shows
/// that it does not.
void SizeInference::visitRegions(Operation *op) {
  auto carried = llvm::filter_to_vector(op->getResults(), lacksSizes);
  for (OpResult result : carried) {
    auto [uses, arguments] = findCarriers(op, result.getResultNumber());
    for (Value argument : arguments)
      if (!varying.contains(result))
        setSizes(argument, getSizes(uses.front()->get()));
  }
  for (Region &region : op->getRegions())
    for (Block &block : region)
      visit(block);

  for (OpResult result : carried) {
    auto [uses, arguments] = findCarriers(op, result.getResultNumber());
    if (uses.empty() || varying.contains(result))
      continue;
    Sizes sizes = getSizes(uses.front()->get());
    if (llvm::any_of(uses, [&](OpOperand *use) {
          return getSizes(use->get()) != sizes;
        })) {
      hasFoundVarying |= !arguments.empty() && areKnown(sizes) &&
                         varying.insert(result).second;
      continue;
    }
    setSizes(result, sizes);
    if (!onOp)
      continue;
    arguments.push_back(result);
    for (Value value : arguments)
      putSizesInType(value);
    for (OpOperand *use : uses) {
      OpBuilder b(use->getOwner());
      use->set(castTo(b, use->get(), result.getType()));
    }
  }
}

//===----------------------------------------------------------------------===//
// Reading the function
//===----------------------------------------------------------------------===//

void SizeInference::visit(Operation *op) {
  if (nn::isForeignScope(op, root))
    return;
  if (auto assertion = dyn_cast<cf::AssertOp>(op);
      assertion && require(op, assertion.getArg()) && onOp)
    provenAssertions.push_back(op);
  visitRegions(op);
  requireLoopsFit(op);
  requireOperandsFit(op);

  for (OpResult result : op->getResults()) {
    if (lacksSizes(result) && !tensors.contains(result)) {
      Sizes sizes = inferSizes(result);
      for (auto [size, own] : llvm::zip(sizes, qopt::getSizes(result))) {
        requireEqual(op, size, own);
        size = own.isStatic() ? own : symbols.resolve(size);
      }
      setSizes(result, sizes);
    } else if (isa<tensor::CastOp>(op) && !lacksSizes(result) &&
               isa<RankedTensorType>(result.getType())) {
      inferSizes(result);
    }
  }
  Type type = op->getNumResults() == 1 ? op->getResultTypes()[0] : nullptr;
  if (type && (type.isIntOrIndex() || type.isF64()) &&
      op->getNumOperands() != 0)
    if (Size size = evaluate(op); size.isKnown())
      scalars[op->getResult(0)] = size;

  if (!onOp)
    return;
  onOp(op);
  for (OpResult result : op->getResults())
    if (lacksSizes(result))
      completeSizes(result);
}

void SizeInference::visit(Block &block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
    visit(op);
}

/// The report counts MACs at the examples, and the guard weighs them.
static int64_t guessExample(size_t dim, size_t rank) {
  constexpr int64_t tokens = 128, pixels = 224;
  return dim == 0 && rank > 1 ? 1 : rank == 4 ? pixels : tokens;
}

void SizeInference::nameArguments() {
  auto function = cast<func::FuncOp>(root);
  mayChangeSignature = true;
  auto arguments = llvm::filter_to_vector(function.getArguments(), lacksSizes);
  SmallVector<Sizes> shapes;
  for (BlockArgument argument : arguments) {
    Sizes &sizes = shapes.emplace_back(qopt::getSizes(argument));
    for (auto [dim, size] : llvm::enumerate(sizes))
      if (!size.isStatic())
        size = symbols.addDraft("input" + Twine(argument.getArgNumber()) +
                                    ".dim" + Twine(dim),
                                guessExample(dim, sizes.size()));
  }
  auto start = [&] {
    scalars.clear();
    tensors.clear();
    for (auto [argument, sizes] : llvm::zip(arguments, shapes))
      setSizes(argument, llvm::map_to_vector<4>(sizes, [&](Size size) {
                 return symbols.resolve(size);
               }));
  };
  if (arguments.empty())
    return;
  for (int reading = 0; true; ++reading) {
    start();
    visitRegions(root);
    bool hasLearned = symbols.endReading() && reading < maxReadings;
    if (!std::exchange(hasFoundVarying, false) && !hasLearned)
      break;
  }

  // An argument keeps a symbol even where that can have only one value.
  symbols.commit(shapes);
  start();
  for (auto [argument, sizes] : llvm::zip(arguments, shapes)) {
    Sizes resolved = getSizes(argument);
    setSizes(argument, sizes);
    putSizesInType(argument);
    setSizes(argument, resolved);
  }
  tensors.clear();
  function.setType(FunctionType::get(function.getContext(),
                                     function.front().getArgumentTypes(),
                                     function.getResultTypes()));
}

void SizeInference::rewrite(function_ref<void(Operation *)> raise) {
  onOp = raise;
  visitRegions(root);
  onOp = nullptr;
  for (Operation *assertion : provenAssertions)
    assertion->erase();

  // What reads a size then no longer needs the tensor.
  root->walk([&](Operation *op) {
    Value result = op->getNumResults() == 1 ? op->getResult(0) : Value();
    Size size = result ? scalars.lookup_or(result, Size(unknown)) : unknown;
    if (!size.isKnown() || !result.getType().isIndex() ||
        takenFromData.contains(result))
      return;
    OpBuilder b(op);
    result.replaceAllUsesWith(nn::createSize(b, op->getLoc(), size));
  });

  auto function = dyn_cast<func::FuncOp>(root);
  if (!function || !function.getBody().hasOneBlock() ||
      llvm::any_of(function.getArguments(), lacksSizes) ||
      !isa<func::ReturnOp>(function.front().back()) || !mayChangeSignature)
    return;
  Operation *end = function.front().getTerminator();
  OpBuilder b(end);
  for (OpOperand &use : end->getOpOperands())
    if (Sizes sizes = getSizes(use.get());
        lacksSizes(use.get()) && areKnown(sizes))
      use.set(castTo(b, use.get(), withSizes(use.get().getType(), sizes)));
  function.setType(
      b.getFunctionType(function.getArgumentTypes(), end->getOperandTypes()));
}
