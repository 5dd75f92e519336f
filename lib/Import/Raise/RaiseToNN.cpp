//===- RaiseToNN.cpp - The --raise-to-nn pass -----------------------------===//

#include "Import/Linalg/QDQ.h"
#include "Import/Recompose/Recompose.h"
#include "Raising.h"
#include "qopt/Dialect/NN/Transforms/Reasons.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/Transforms/MoveQDQ.h"
#include "qopt/Import/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Rewriting.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSwitch.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_RAISEQDQ
#define GEN_PASS_DEF_RAISETONN
#include "qopt/Import/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

Value Raiser::read(Value tensor) {
  Value raised = values.get(tensor);
  isApproximate |= values.isApproximate(tensor);
  return raised;
}

llvm::Expected<Value> Raiser::tryToRead(Value value) {
  Type type = value.getType();
  if (isa<ShapedType>(type)) {
    if (llvm::Error error = values.check(value))
      return error;
    return read(value);
  }
  Type raised =
      type.isIndex() ? getI64Type() : RaisedValues::getRaisedType(type);
  if (!raised)
    return makeError("nn has no numbers of {0}", type);
  if (APFloat real(0.0);
      type.isF64() && matchPattern(value, m_ConstantFloat(&real)))
    isApproximate |= real.convertToDouble() != *matchNumber(value);
  if (std::optional<float> real = matchNumber(value))
    return number(*real);
  if (Size known = values.sizes.get(value); known.isKnown())
    return convert(size(known), raised);
  if (std::optional<int64_t> whole = matchInteger(value))
    return integer(*whole, raised);
  if (type.isIndex())
    value = arith::IndexCastOp::create(*this, raised, value);
  else if (!type.isF32() && !type.isInteger(64))
    return makeError("it reads a scalar of {0} that is no constant", type);
  return makeOf<nn::FillOp>(raised, {}, value);
}

/// The q/dq ops are raised first, and so without the sizes in their types.
static llvm::Expected<Value> giveSizes(Raiser &b, OpResult result) {
  auto operands = llvm::map_to_vector(result.getOwner()->getOperands(),
                                      [&](Value v) { return b.read(v); });
  Operation *sized = b.clone(*result.getOwner());
  sized->setOperands(operands);
  sized->getResult(0).setType(
      withSizes(result.getType(), getSizes(operands[0])));
  return sized->getResult(0);
}

static decltype(&raiseLinalg) getRaiser(Operation *op) {
  if (isa<quant_pattern::DequantizeOp, quant_pattern::QuantizeOp>(op))
    return hasKnownSizes(op->getResultTypes()[0]) ? nullptr : giveSizes;
  return llvm::StringSwitch<decltype(&raiseLinalg)>(
             op->getName().getDialectNamespace())
      .Cases({"arith", "math"}, raiseElementwise)
      .Case("linalg", raiseLinalg)
      .Case("tensor", raiseTensor)
      .Case("tosa", raiseTosa)
      .Default(nullptr);
}

/// The ops between nn's types and upstream's, and between u8 and i8.
static bool isGlue(Operation *op) {
  auto isOurs = [](Operation *other) {
    return other && llvm::is_contained({"nn", "quant_pattern"},
                                       other->getName().getDialectNamespace());
  };
  if (isa<arith::XOrIOp>(op))
    return getElementTypeOrSelf(op->getResult(0)).isInteger(8);
  return isa<arith::ExtFOp, arith::ExtUIOp, arith::TruncFOp, arith::TruncIOp,
             tensor::CastOp>(op) &&
         (isOurs(op->getOperand(0).getDefiningOp()) ||
          llvm::any_of(op->getUsers(), isOurs));
}

/// The importer gives an origin to the linalg that is to stay on the host.
static bool isCandidate(Operation *op) {
  auto hasEncoding = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && isa_and_present<AffineMapAttr>(tensor.getEncoding());
  };
  return getRaiser(op) && op->isRegistered() && !nn::getOrigin(op) &&
         !isa<tensor::EmptyOp, tensor::FromElementsOp>(op) &&
         !op->hasTrait<OpTrait::ConstantLike>() &&
         llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>) &&
         llvm::none_of(op->getResultTypes(), hasEncoding) &&
         !(isa<tensor::CastOp>(op) && hasEncoding(op->getOperandTypes()[0])) &&
         !isGlue(op);
}

namespace {
/// Raises the ops of one function, or of another op of the module.
class FunctionRaiser : public RewriterBase::Listener {
public:
  FunctionRaiser(Operation *root, Symbols &symbols);

  /// Returns the nn ops that it has made, in order.
  SmallVector<Operation *> run(bool mayChangeSignature, nn::Reasons &reasons);

  DenseSet<Operation *> candidates;

private:
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    built.push_back(op);
  }
  /// The builder erases only what it has just made.
  void notifyOperationErased(Operation *op) override {
    built.erase(std::prev(llvm::find(llvm::reverse(built), op).base()));
  }
  llvm::Error raise(Operation *op);
  llvm::Expected<Value> raise(Raiser &b, OpResult result);

  Operation *root;
  SizeInference sizes;
  RaisedValues values;
  SmallVector<Operation *> built, replaced;
};
} // namespace

static bool isModelOfHalves(Operation *root) {
  auto isHalf = [](Value value) {
    Type element = getElementTypeOrSelf(value);
    return isa<TensorType>(value.getType()) &&
           (element.isF16() || element.isBF16());
  };
  bool found = false;
  root->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      found |= isHalf(operand) &&
               (isa<BlockArgument>(operand) || matchConstant(operand));
  });
  return found;
}

FunctionRaiser::FunctionRaiser(Operation *root, Symbols &symbols)
    : root(root), sizes(root, symbols),
      values(sizes, this, /*keepsHalfRounding=*/!isModelOfHalves(root)) {
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isCandidate(op))
      return WalkResult::advance();
    candidates.insert(op);
    return op->getName().getDialectNamespace() == "tosa" ? WalkResult::advance()
                                                         : WalkResult::skip();
  });
}

static bool readsF64(Operation *root) {
  auto isWide = [](Value value) {
    return getElementTypeOrSelf(value).isF64() && !matchNumber(value);
  };
  return root
      ->walk([&](Operation *op) {
        return llvm::any_of(op->getOperands(), isWide) ||
                       (!isa<arith::TruncFOp>(op) &&
                        llvm::is_contained(op->getOperandTypes(),
                                           Float64Type::get(op->getContext())))
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

static bool isQuantized(Value value) {
  while (nn::has<nn::Relayout>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value.getDefiningOp<quant_pattern::QuantizeOp>() != nullptr;
}

llvm::Expected<Value> FunctionRaiser::raise(Raiser &b, OpResult result) {
  Operation *op = result.getOwner();
  // TOSA's ops get their sizes from nn's.
  if (op->getName().getDialectNamespace() != "tosa" ||
      cast<ShapedType>(result.getType()).hasStaticShape())
    if (llvm::Error error = values.check(result))
      return error;
  llvm::Expected<Value> raised = getRaiser(op)(b, result);
  if (!raised)
    return raised;
  if (failed(verifyCompatibleShape(raised->getType(), result.getType())))
    return makeError("its operands do not give its result's shape");

  // What is approximate may end in floats only where f32 is known to do.
  Type element = getElementTypeOrSelf(result);
  bool staysApproximate =
      element.isF64() ||
      (!isa<FloatType>(element) && getElementTypeOrSelf(*raised).isF32());
  if (b.isApproximate && !staysApproximate) {
    if (readsF64(op) && !isVariance(*raised) &&
        !(isa<FloatType>(element) && matchConstant(*raised)))
      return makeError("it computes in f64");
    b.isApproximate = false;
  }
  return raised;
}

llvm::Error FunctionRaiser::raise(Operation *op) {
  // A reshape's second operand is sizes, and no data.
  for (Value operand :
       op->getOperands().drop_back(isa<tensor::ReshapeOp>(op) ? 1 : 0))
    if (llvm::Error error = values.check(operand))
      return error;
  // Such as the places of the maxima, beside the maxima.
  auto used = llvm::filter_to_vector(op->getResults(),
                                     [](Value v) { return !v.use_empty(); });
  if (used.empty())
    return llvm::Error::success();
  if (used.size() > 1 || !isa<RankedTensorType>(used[0].getType()))
    return makeError("it has more than one result, or one of unknown rank");

  OpBuilder builder(op, this);
  Raiser b(op->getLoc(), builder, values);
  size_t first = built.size();
  llvm::Expected<Value> raised = raise(b, used[0]);
  if (!raised)
    return raised.takeError();
  bool asserts = !isMemoryEffectFree(op);
  if (b.isApproximate && asserts)
    return makeError("its body has side effects");
  if (Operation *heir = findMainOp(ArrayRef(built).drop_front(first)))
    inheritAttributes(heir, op);
  auto named = op->getLoc()->findInstanceOf<NameLoc>();
  // The assertions would end the process, where these end the run.
  for (auto [indices, size] : b.checks)
    if (auto numbers = readIntegers(b.getCompact(indices));
        !numbers || llvm::any_of(*numbers, [bound = size.getDim()](int64_t i) {
          return i < 0 || i >= bound;
        }))
      nn::CheckIndicesOp::create(
          b, named ? named.getName().getValue() : "embedding",
          b.convert(b.getCompact(indices), b.getI64Type()),
          nn::createSize(b, op->getLoc(), size), /*wraps=*/false);
  for (auto [truth, message] : b.assertions)
    if (matchInteger(truth) != 1)
      nn::CheckRangeOp::create(b, nn::getLayerName(op),
                               b.convert(b.getCompact(truth), b.getF32Type()),
                               APFloat(1.0f), APFloat(1.0f), message);

  // An op that is not raised goes on reading the integers, the fills and the
  // repeats that it knows.
  Operation *source = raised->getDefiningOp();
  bool isLayer =
      isa<FloatType>(getElementTypeOrSelf(used[0]))
          ? !matchNumber(*raised) && !isa_and_present<nn::ExpandOp>(source)
          : isQuantized(*raised);
  if (b.isApproximate || (!isLayer && !asserts)) {
    values.set(used[0], *raised, b.isApproximate);
  } else {
    values.replace(used[0], *raised);
    replaced.push_back(op);
  }
  return llvm::Error::success();
}

SmallVector<Operation *> FunctionRaiser::run(bool mayChangeSignature,
                                             nn::Reasons &reasons) {
  if (mayChangeSignature)
    sizes.nameArguments();
  DenseMap<Operation *, std::string> refusals;
  sizes.rewrite([&](Operation *op) {
    if (!candidates.contains(op))
      return;
    if (llvm::Error error = raise(op))
      refusals[op] = llvm::toString(std::move(error));
    else if (values.isApproximate(op->getResult(0)))
      refusals[op] = readsF64(op)
                         ? "it computes in f64"
                         : "its sums are not rescaled in a way that qopt knows";
  });
  for (Operation *op : llvm::reverse(replaced))
    op->erase();
  root->walk([](tensor::CastOp op) {
    if (auto before = op.getSource().getDefiningOp<tensor::CastOp>();
        before && before.getSource().getType() == op.getType())
      op.replaceAllUsesWith(before.getSource());
  });
  nn::eraseDeadOps(root);

  DenseSet<Operation *> made(llvm::from_range, built);
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (made.contains(op))
      return ops.push_back(op);
    if (auto found = refusals.find(op); found != refusals.end()) {
      explainNotRaised(op, found->second);
      reasons.add(op, found->second);
    }
  });
  return ops;
}

/// Returns whether there was anything to raise.
static bool raiseLayers(ModuleOp module, nn::Reasons &reasons) {
  Symbols symbols(module);
  std::optional<SymbolUserMap> users;
  SymbolTableCollection tables;
  SmallVector<Operation *> raised;
  for (Operation &root : module) {
    if (nn::isForeignScope(&root, module))
      continue;
    FunctionRaiser raiser(&root, symbols);
    auto function = dyn_cast<func::FuncOp>(root);
    bool lacksSizes =
        function && !function.isExternal() &&
        llvm::any_of(function.getArgumentTypes(), [](Type type) {
          return isa<RankedTensorType>(type) && !hasKnownSizes(type);
        });
    if (raiser.candidates.empty() && !lacksSizes)
      continue;
    if (!users)
      users.emplace(tables, module);
    raised.append(raiser.run(function && users->useEmpty(function), reasons));
  }
  if (!users)
    return false;
  symbols.record();
  recomposeLayers(raised);
  nn::eraseDeadOps(module);
  return true;
}

/// Without its data, a weight would not fold and seem to be no constant.
static LogicalResult checkWeightsArePresent(Operation *root) {
  WalkResult result = root->walk([](Operation *op) -> WalkResult {
    if (!isCandidate(op))
      return WalkResult::advance();
    for (Value operand : op->getOperands()) {
      ElementsAttr attr = matchConstant(operand);
      if (isa_and_present<DenseResourceElementsAttr>(attr) &&
          getElementSize(attr.getElementType()) != 0 &&
          failed(
              diagnose(operand.getLoc(), ConstantData::read(attr).takeError())))
        return WalkResult::interrupt();
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult checkIsNoPlan(Operation *root) {
  WalkResult result = root->walk([](Operation *op) -> WalkResult {
    if (op->getName().getDialectNamespace() == "plan")
      return emitError(op->getLoc(), "the model is already lowered to a plan; "
                                     "quantize and partition it before that");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

namespace {
struct RaiseToNNPass : qopt::impl::RaiseToNNBase<RaiseToNNPass> {
  using Base::Base;

  void runOnOperation() override {
    Operation *root = getOperation();
    if (failed(checkIsNoPlan(root)))
      return signalPassFailure();
    bool hasExposed = exposeLayers(getOperation());
    if (failed(checkWeightsArePresent(root)))
      return signalPassFailure();
    nn::Reasons reasons;
    bool hasQDQ = raiseQDQ(root),
         hasLayers = raiseLayers(getOperation(), reasons);
    if (warnsOfNoLayer && !root->walk([](nn::WeightedOpInterface) {
                                 return WalkResult::interrupt();
                               })
                               .wasInterrupted())
      reasons.warn("there is no convolution or matrix product to quantize");
    if (hasQDQ || hasLayers)
      quant_pattern::bringQDQToLayers(root);
    if (!hasExposed && !hasQDQ && !hasLayers)
      markAllAnalysesPreserved();
  }
};

struct RaiseQDQPass : qopt::impl::RaiseQDQBase<RaiseQDQPass> {
  void runOnOperation() override { raiseQDQ(getOperation()); }
};
} // namespace
