//===- RestToUpstream.cpp - Leave no trace of qopt ------------------------===//

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/IR/NNOps.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IntegerSet.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTRESTTOUPSTREAM
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;
using arith::CmpIPredicate;

static bool isOurs(StringRef name) {
  return llvm::is_contained({"nn", "plan", "quant_pattern", "xnn"},
                            name.split('.').first);
}

static void createAssert(ImplicitLocOpBuilder &b, CmpIPredicate predicate,
                         Value lhs, Value rhs, const Twine &message) {
  cf::AssertOp::create(b, arith::CmpIOp::create(b, predicate, lhs, rhs),
                       message.str());
}

/// Leaves `b` within loops over `tensor`, and returns the element there.
static Value enterLoops(ImplicitLocOpBuilder &b,
                        TypedValue<RankedTensorType> tensor) {
  Value zero = arith::ConstantIndexOp::create(b, 0),
        one = arith::ConstantIndexOp::create(b, 1);
  SmallVector<Value> place;
  for (int64_t dim : llvm::seq(tensor.getType().getRank())) {
    auto loop = scf::ForOp::create(
        b, zero, b.createOrFold<tensor::DimOp>(tensor, dim), one);
    b.setInsertionPointToStart(loop.getBody());
    place.push_back(loop.getInductionVar());
  }
  return tensor::ExtractOp::create(b, tensor, place);
}

static void lowerRangeCheck(nn::CheckRangeOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value element = enterLoops(b, op.getInput());
  auto compare = [&](arith::CmpFPredicate predicate, FloatAttr bound) {
    return arith::CmpFOp::create(b, predicate, element,
                                 arith::ConstantOp::create(b, bound));
  };
  Value isAbove = compare(arith::CmpFPredicate::OGE, op.getMinAttr());
  Value isBelow = compare(arith::CmpFPredicate::OLE, op.getMaxAttr());
  cf::AssertOp::create(
      b, arith::AndIOp::create(b, isAbove, isBelow),
      ("'" + op.getLayer() + "': " +
       op.getMessage().value_or("it cannot compute with NaN or infinity"))
          .str());
  op.erase();
}

static void lowerIndexCheck(nn::CheckIndicesOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value least =
      op.getWraps() ? arith::SubIOp::create(b, zero, op.getSize()) : zero;
  Value index = arith::IndexCastOp::create(b, b.getIndexType(),
                                           enterLoops(b, op.getInput()));
  std::string message =
      ("'" + op.getLayer() + "' got an index outside its range").str();
  createAssert(b, CmpIPredicate::sge, index, least, message);
  createAssert(b, CmpIPredicate::slt, index, op.getSize(), message);
  op.erase();
}

/// `--expand-strided-metadata` crashes where one dimension becomes several
/// dynamic ones.
static void replaceWithReshape(tensor::ExpandShapeOp op) {
  if (op.getType().getNumDynamicDims() < 2)
    return;
  IRRewriter rewriter(op);
  Value shape = tensor::FromElementsOp::create(
      rewriter, op.getLoc(),
      getValueOrCreateConstantIndexOp(rewriter, op.getLoc(),
                                      op.getMixedOutputShape()));
  rewriter.replaceOpWithNewOp<tensor::ReshapeOp>(op, op.getType(), op.getSrc(),
                                                 shape);
}

namespace {
/// Computes the sizes of one function. A symbol that depends on the data lives
/// in memory, since it may be set within a region.
class SizeLowering {
public:
  explicit SizeLowering(func::FuncOp function)
      : function(function), module(function->getParentOfType<ModuleOp>()),
        declared(nn::getSymbols(module)),
        fromData(nn::getDataSymbols(function)),
        b(ImplicitLocOpBuilder::atBlockBegin(function.getLoc(),
                                             &function.front())) {}

  LogicalResult run();

private:
  Value number(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  Value expand(AffineExpr expression);
  void checkRange(nn::SymbolAttr symbol, Value value);
  void checkArguments();
  /// Those whose last symbol that depends on the data is `last`, or that have
  /// none.
  void checkConditions(std::optional<unsigned> last);

  func::FuncOp function;
  ModuleOp module;
  SmallVector<nn::SymbolAttr> declared;
  SmallVector<unsigned> fromData;
  ImplicitLocOpBuilder b;
  SmallVector<Value> symbols;
  /// Those that no argument gives, since they are another entry's.
  SmallVector<unsigned> missing;
  bool isComplete = true;
};
} // namespace

Value SizeLowering::expand(AffineExpr expression) {
  SmallVector<Value> now = symbols;
  for (unsigned symbol : fromData)
    if (expression.isFunctionOfSymbol(symbol))
      now[symbol] = memref::LoadOp::create(b, symbols[symbol]);
  Value value =
      countSymbols(expression) <= now.size()
          ? affine::expandAffineExpr(b, b.getLoc(), expression, {}, now)
          : nullptr;
  isComplete &= value != nullptr;
  return value ? value : number(0);
}

void SizeLowering::checkRange(nn::SymbolAttr symbol, Value value) {
  std::string message =
      (symbol.getName().getValue() + " is out of its range").str();
  createAssert(b, CmpIPredicate::sge, value, number(symbol.getMin()), message);
  createAssert(b, CmpIPredicate::sle, value, number(symbol.getMax()), message);
}

void SizeLowering::checkArguments() {
  for (Value argument : function.getArguments())
    if (hasKnownSizes(argument.getType()))
      for (auto [dim, size] : llvm::enumerate(getSizes(argument)))
        if (!size.isStatic()) {
          Value given = tensor::DimOp::create(b, argument, dim);
          createAssert(b, CmpIPredicate::eq, given,
                       expand(size.getExpr(b.getContext())),
                       "the shapes of the arguments do not fit together");
        }
}

void SizeLowering::checkConditions(std::optional<unsigned> last) {
  IntegerSetAttr set =
      nn::NNDialect::ConditionsAttrHelper(b.getContext()).getAttr(module);
  if (!set)
    return;
  for (auto [expression, isEquality] : llvm::zip(
           set.getValue().getConstraints(), set.getValue().getEqFlags())) {
    std::optional<unsigned> own;
    for (unsigned symbol : fromData)
      if (expression.isFunctionOfSymbol(symbol))
        own = symbol;
    if (own != last)
      continue;
    Value value = expand(expression);
    createAssert(b, isEquality ? CmpIPredicate::eq : CmpIPredicate::sge, value,
                 number(0), "the model does not take these sizes");
  }
}

LogicalResult SizeLowering::run() {
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (isa<nn::SetSizeOp, nn::SizeOp>(op))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();
  for (auto [index, symbol] : llvm::enumerate(declared)) {
    std::optional<nn::SymbolSource> source =
        nn::findSymbolSource(function.getFunctionType(), index);
    if (symbol.getFromData()) {
      symbols.push_back(
          memref::AllocaOp::create(b, MemRefType::get({}, b.getIndexType())));
    } else if (!source) {
      missing.push_back(index);
      symbols.push_back(number(symbol.getExample()));
    } else {
      Value size = tensor::DimOp::create(b, function.getArgument(source->input),
                                         source->dim);
      size = b.createOrFold<arith::SubIOp>(size, number(source->offset));
      symbols.push_back(
          b.createOrFold<arith::DivSIOp>(size, number(source->factor)));
      checkRange(symbol, symbols.back());
    }
  }
  checkArguments();
  checkConditions(std::nullopt);

  for (Operation *op : ops) {
    OpBuilder::InsertionGuard guard(b);
    if (auto set = dyn_cast<nn::SetSizeOp>(op)) {
      b.setInsertionPoint(op);
      Value value = arith::IndexCastOp::create(
          b, b.getIndexType(),
          tensor::ExtractOp::create(b, set.getInput(), ValueRange()));
      checkRange(declared[set.getSymbol()], value);
      memref::StoreOp::create(b, value, symbols[set.getSymbol()]);
      checkConditions(set.getSymbol());
      continue;
    }
    Size size = nn::matchSize(op->getResult(0));
    for (unsigned symbol : missing)
      if (nn::dependsOn(size, symbol))
        return function.emitError()
               << "no dimension of an argument gives the size "
               << declared[symbol].getName();
    if (nn::dependsOn(size, fromData))
      b.setInsertionPoint(op);
    op->getResult(0).replaceAllUsesWith(expand(size.getExpr(b.getContext())));
  }
  for (Operation *op : ops)
    op->erase();
  return isComplete ? success()
                    : function.emitError(
                          "a size uses a symbol that nn.symbols does not list");
}

static void removeAttributes(Operation *op) {
  auto keepOthers = [&](DictionaryAttr attributes) {
    return DictionaryAttr::get(
        op->getContext(),
        llvm::filter_to_vector(
            attributes, [](NamedAttribute x) { return !isOurs(x.getName()); }));
  };
  op->setDiscardableAttrs(keepOthers(op->getDiscardableAttrDictionary()));
  auto function = dyn_cast<func::FuncOp>(op);
  if (!function)
    return;
  for (unsigned i : llvm::seq(function.getNumArguments()))
    if (DictionaryAttr attributes = function.getArgAttrDict(i))
      function.setArgAttrs(i, keepOthers(attributes));
  for (unsigned i : llvm::seq(function.getNumResults()))
    if (DictionaryAttr attributes = function.getResultAttrDict(i))
      function.setResultAttrs(i, keepOthers(attributes));
}

namespace {
struct ConvertRestToUpstreamPass
    : qopt::impl::ConvertRestToUpstreamBase<ConvertRestToUpstreamPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    module.walk(lowerIndexCheck);
    module.walk(lowerRangeCheck);
    module.walk(replaceWithReshape);
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal() && failed(SizeLowering(function).run()))
        return signalPassFailure();
    if (!nn::getSymbols(module).empty()) {
      AttrTypeReplacer replacer;
      replacer.addReplacement([](RankedTensorType type) {
        return isa_and_present<AffineMapAttr>(type.getEncoding())
                   ? type.dropEncoding()
                   : type;
      });
      replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                            /*replaceLocs=*/false,
                                            /*replaceTypes=*/true);
    }
    WalkResult result = module.walk([](Operation *op) -> WalkResult {
      removeAttributes(op);
      if (isOurs(op->getName().getStringRef()))
        return op->emitError()
               << "cannot lower " << op->getName()
               << " to upstream dialects; give --qopt-lower-to-reference a "
                  "model that is converted, and not yet lowered";
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
