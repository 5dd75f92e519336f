//===- InsertQDQ.cpp - The --quant-insert-qdq pass ------------------------===//
//
//                                     %dx = dequantize(quantize(%x))
//   %y = fused { linear %x, %w }  =>  %dw = dequantize(quantize(%w))
//                                     %f  = fused { linear %dx, %dw }
//                                     %y  = dequantize(quantize(%f))
//
// Groups are rewritten in the order they run, so that each finds the q/dq pairs
// on the results before it.
//
//===----------------------------------------------------------------------===//

#include "ChoosePrecisions.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Rewriting.h"
#include "qopt/Support/Verification.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTINSERTQDQ
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using Activations = Precision::Activations;

static QuantSpec withWholeRange(QuantSpec spec) {
  spec.observer = ObserverMethod::MinMax;
  spec.observerArguments.clear();
  return spec;
}

namespace {
/// Creates q/dq pairs and their observers, and finds them again.
class QDQBuilder {
public:
  /// With `namesDynamicInputs`, statistics describe those of convs too.
  QDQBuilder(ModuleOp module, bool namesDynamicInputs);

  /// Lets `use` read its value through a q/dq pair. One that is there already
  /// serves if its type agrees, as in PyTorch; with `exactly`, its range and
  /// symmetry must too.
  void roundInput(RewriterBase &rewriter, OpOperand &use, const QuantSpec &spec,
                  bool exactly, ArrayRef<int64_t> scaleShape = {});
  /// Each use of a weight has its own observer, since the scale also depends on
  /// that layer's bias.
  void roundWeight(RewriterBase &rewriter, const Precision::Weight &weight,
                   const Twine &observer);
  /// Lets all users read `result` through a q/dq pair.
  void roundResult(RewriterBase &rewriter, Value result, const QuantSpec &spec,
                   const Twine &observer);

  /// The spec of the q/dq pair, if `value` is a rounded result; else null.
  const QuantSpec *getSpecOfResult(Value value) const;

private:
  struct QDQPair {
    Value rounded;
    QuantSpec spec;
    SmallVector<int64_t> scaleShape;
  };

  std::string nameValue(Value value, OpOperand &reader) const;
  ObserverOp createObserver(const Twine &name, const QuantSpec &spec);
  /// `key` is what statistics call the value, and empty for a constant.
  DequantizeOp createQDQ(RewriterBase &rewriter, Value value,
                         const QuantSpec &spec, ArrayRef<int64_t> scaleShape,
                         const Twine &observer, StringRef key);

  ModuleOp module;
  bool namesDynamicInputs;
  SymbolTable symbols;
  Block::iterator observersEnd;
  /// Names that do not follow from the op that makes the value.
  DenseMap<Value, std::string> names;
  /// A rounded result is the first in its own list.
  DenseMap<Value, SmallVector<QDQPair, 1>> pairs;
};
} // namespace

QDQBuilder::QDQBuilder(ModuleOp module, bool namesDynamicInputs)
    : module(module), namesDynamicInputs(namesDynamicInputs), symbols(module),
      observersEnd(module.begin()) {
  module.walk([&](Operation *op) {
    if (auto summary = dyn_cast<SummaryOp>(op))
      names[summary.getInput()] = summary.getKey();
    else if (auto fused = dyn_cast<FusedOp>(op))
      if (std::optional<StringRef> name = fused.getResultName())
        names[fused.getResult(0)] = *name;
  });
}

/// Names a value after what makes it, else after the op that reads it.
std::string QDQBuilder::nameValue(Value value, OpOperand &reader) const {
  if (auto given = names.find(value); given != names.end())
    return given->second;
  value = lookIntoGroup(value);
  if (Operation *clamp = value.getDefiningOp(); nn::isFiniteClamp(clamp))
    return nameValue(clamp->getOperand(0), reader);
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto function =
        dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
    if (function &&
        function->hasAttr(nn::NNDialect::EntryAttrHelper::getNameStr()))
      return llvm::formatv("{0}.input{1}", function.getName(),
                           argument.getArgNumber());
    if (function && function.isPublic())
      return llvm::formatv("input{0}", argument.getArgNumber());
  } else if (Operation *producer = value.getDefiningOp();
             nn::isReported(producer) && value == producer->getResult(0)) {
    return (nn::getLayerName(producer) + ".out").str();
  }
  return llvm::formatv("{0}.in{1}", nn::getLayerName(reader.getOwner()),
                       reader.getOperandNumber());
}

ObserverOp QDQBuilder::createObserver(const Twine &name,
                                      const QuantSpec &spec) {
  OpBuilder builder(module.getContext());
  auto observer =
      ObserverOp::create(builder, module.getLoc(), name.str(), spec.observer,
                         spec.observerArguments,
                         spec.getStorage(module.getContext()), spec.symmetric);
  if (spec.minScale != 0)
    QuantPatternDialect::MinScaleAttrHelper(module.getContext())
        .setAttr(observer, builder.getF32FloatAttr(spec.minScale));
  symbols.insert(observer, observersEnd);
  return observer;
}

DequantizeOp QDQBuilder::createQDQ(RewriterBase &rewriter, Value value,
                                   const QuantSpec &spec,
                                   ArrayRef<int64_t> scaleShape,
                                   const Twine &observer, StringRef key) {
  rewriter.setInsertionPointAfterValue(value);
  ImplicitLocOpBuilder b(value.getLoc(), rewriter);
  auto type = cast<RankedTensorType>(value.getType());
  Sizes blocks = getSizes(scaleShape);
  for (auto [count, size] : llvm::zip(blocks, getSizes(type)))
    count = count.isStatic() ? count : size;
  RankedTensorType scaleType = withSizes(type, blocks);
  Type zeroPointType = scaleType.clone(b.getI32Type());
  StorageAttr storage = spec.getStorage(b.getContext());

  Operation *params = nullptr;
  if (spec.dynamic) {
    params = ChooseQParamsOp::create(
        b, scaleType, zeroPointType, value, storage, spec.symmetric,
        key.empty() ? nullptr : b.getStringAttr(key));
  } else {
    StringRef symbol = createObserver(observer, spec).getName();
    params = QParamsOp::create(
        b, scaleType, zeroPointType, symbol,
        key.empty() || key == symbol ? nullptr : b.getStringAttr(key));
  }
  Value scale = params->getResult(0), zeroPoint = params->getResult(1);
  Value quantized = QuantizeOp::create(b, type.clone(storage.getElementType()),
                                       value, scale, zeroPoint, storage);
  return DequantizeOp::create(b, type, quantized, scale, zeroPoint, storage);
}

void QDQBuilder::roundInput(RewriterBase &rewriter, OpOperand &use,
                            const QuantSpec &spec, bool exactly,
                            ArrayRef<int64_t> scaleShape) {
  Value value = use.get();
  SmallVector<QDQPair, 1> &own = pairs[value];
  const QDQPair *found = llvm::find_if(own, [&](const QDQPair &pair) {
    const QuantSpec &other = pair.spec;
    return other.type == spec.type && other.dynamic == spec.dynamic &&
           ArrayRef(pair.scaleShape) == scaleShape &&
           (!exactly || std::tie(other.min, other.max, other.symmetric) ==
                            std::tie(spec.min, spec.max, spec.symmetric));
  });
  if (found == own.end()) {
    // A fixed range is that of an op's result, and says nothing of its input.
    bool isConstant = static_cast<bool>(matchConstant(value));
    bool takesAll = isConstant || spec.observer == ObserverMethod::Fixed;
    QDQPair pair{nullptr, takesAll ? withWholeRange(spec) : spec,
                 llvm::to_vector(scaleShape)};
    std::string name = nameValue(value, use);
    bool isObserved = !spec.dynamic ||
                      (namesDynamicInputs && isa<nn::ConvOp>(use.getOwner()));
    pair.rounded = createQDQ(rewriter, value, pair.spec, scaleShape, name,
                             isObserved && !isConstant ? name : "");
    found = &own.emplace_back(std::move(pair));
  }
  rewriter.modifyOpInPlace(use.getOwner(), [&] { use.set(found->rounded); });
}

void QDQBuilder::roundWeight(RewriterBase &rewriter,
                             const Precision::Weight &weight,
                             const Twine &observer) {
  Value rounded = createQDQ(rewriter, weight.use->get(), weight.spec,
                            weight.scaleShape, observer, /*key=*/"");
  rewriter.modifyOpInPlace(weight.use->getOwner(),
                           [&] { weight.use->set(rounded); });
}

void QDQBuilder::roundResult(RewriterBase &rewriter, Value result,
                             const QuantSpec &spec, const Twine &observer) {
  if (!isRead(result))
    return;
  std::string name = nameValue(result, *result.use_begin());
  DequantizeOp rounded = createQDQ(rewriter, result, spec, {}, observer, name);
  rewriter.replaceUsesWithIf(result, rounded, [&](OpOperand &use) {
    return !isa<SummaryOp>(use.getOwner()) &&
           use.getOwner() != rounded.getInput().getDefiningOp();
  });
  names[rounded] = name;
  pairs[rounded] = {QDQPair{rounded, spec, {}}};
}

const QuantSpec *QDQBuilder::getSpecOfResult(Value value) const {
  auto found = pairs.find(value);
  return found != pairs.end() && found->second.front().rounded == value
             ? &found->second.front().spec
             : nullptr;
}

namespace {
struct InsertQDQ : OpRewritePattern<FusedOp> {
  InsertQDQ(MLIRContext *context, Precisions &pending, QDQBuilder &pairs)
      : OpRewritePattern(context), pending(pending), pairs(pairs) {}

  LogicalResult matchAndRewrite(FusedOp fused,
                                PatternRewriter &rewriter) const override {
    auto found = pending.find(fused);
    if (found == pending.end())
      return rewriter.notifyMatchFailure(fused,
                                         "is in float, or has its q/dq pairs");
    Precision precision = std::move(found->second);
    pending.erase(found);

    QuantSpec spec = roundInputs(rewriter, precision);
    Operation *first = &fused.getBody()->front();
    StringRef name = nn::getLayerName(first);
    for (const Precision::Weight &weight : precision.weights)
      pairs.roundWeight(rewriter, weight, name + ".weight");
    bool shares = precision.activations == Activations::Shared;
    if (precision.roundsResult)
      pairs.roundResult(rewriter, precision.operands.result, spec,
                        name + ".out");
    else if (precision.hasStaticInputs())
      rewriter.modifyOpInPlace(first, [&] {
        first->setAttr(QuantPatternDialect::FloatResultAttrHelper::getNameStr(),
                       rewriter.getUnitAttr());
      });
    rewriter.modifyOpInPlace(fused, [&] { fused.setShares(shares); });
    return success();
  }

  /// Returns the spec for the result.
  QuantSpec roundInputs(RewriterBase &rewriter,
                        const Precision &precision) const {
    ArrayRef<OpOperand *> inputs = precision.operands.inputs;
    QuantSpec spec = precision.activation;
    if (precision.activations == Activations::Shared)
      for (OpOperand *use : llvm::reverse(inputs))
        if (const QuantSpec *earlier = pairs.getSpecOfResult(use->get()))
          spec = *earlier;

    for (OpOperand *use : inputs) {
      switch (precision.activations) {
      case Activations::Float:
        break;
      case Activations::Dynamic:
        pairs.roundInput(rewriter, *use, spec, /*exactly=*/true,
                         precision.perToken
                             ? getTokenScaleShape(*use, precision.perPixel)
                             : SmallVector<int64_t>());
        break;
      case Activations::Static:
        pairs.roundInput(rewriter, *use, spec, /*exactly=*/false);
        break;
      case Activations::Shared:
        // A number would only widen the range.
        if (!matchConstant(use->get()) || !getShape(use->get()).empty())
          pairs.roundInput(rewriter, *use, spec, /*exactly=*/true);
      }
    }
    return spec;
  }

  Precisions &pending;
  QDQBuilder &pairs;
};

struct QuantInsertQDQPass
    : quant_pattern::impl::QuantInsertQDQBase<QuantInsertQDQPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    // The driver would erase dead groups, to which the choices still point.
    nn::eraseDeadOps(module);
    SmallVector<FusedOp> groups;
    module.walk([&](FusedOp op) { groups.push_back(op); });
    if (groups.empty())
      return;
    auto &rules = getAnalysis<Rules>();
    if (failed(rules.update()))
      return signalPassFailure();
    FailureOr<Precisions> precisions = choosePrecisions(
        module, groups, rules, spare && rules.backend.guardsAccuracy);
    if (failed(precisions))
      return signalPassFailure();

    SmallVector<Operation *> quantized, inFloat;
    for (FusedOp fused : groups) {
      if (precisions->contains(fused))
        quantized.push_back(fused);
      else
        llvm::append_range(inFloat, getMembers(fused));
    }
    QDQBuilder pairs(module, rules.backend.guardsAccuracy);
    RewritePatternSet patterns(&getContext());
    patterns.add<InsertQDQ>(&getContext(), *precisions, pairs);
    applyPatternsInOrder(quantized, std::move(patterns));

    // Between its neighbours' pairs, a float op would look quantized.
    QuantPatternDialect::KeepFloatAttrHelper keepFloat(&getContext());
    for (Operation *op : inFloat)
      if (llvm::all_of(nn::getDataUses(op), [](OpOperand &use) {
            return use.get().getDefiningOp<DequantizeOp>();
          }))
        keepFloat.setAttr(op, UnitAttr::get(&getContext()));
  }
};
} // namespace
