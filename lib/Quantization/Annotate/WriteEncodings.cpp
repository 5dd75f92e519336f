//===- WriteEncodings.cpp - The --quant-write-encodings pass --------------===//

#include "Dialect/QuantPattern/IR/Annotations.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Remarks.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTWRITEENCODINGS
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static void explainLeftOut(Operation *op, StringRef reason) {
  remark::missed(
      op->getLoc(),
      remark::RemarkOpts::name("NotAnnotated").category("quant-annotate"))
      << remark::metric("Op", op->getName().getStringRef())
      << remark::metric("Reason", reason);
}

static EncodingAttr describeDynamic(ChooseQParamsOp op, StorageAttr storage) {
  ArrayRef<int64_t> blocks = getShape(op.getScale());
  bool isWhole = llvm::all_of(blocks, [](int64_t n) { return n == 1; });
  return EncodingAttr::get(
      op.getContext(),
      op.getSymmetric() ? EncodingKind::DynamicSymmetric
                        : EncodingKind::Dynamic,
      storage, nullptr, nullptr, std::nullopt,
      isWhole ? nullptr : DenseI64ArrayAttr::get(op.getContext(), blocks));
}

static EncodingAttr describeStatic(const BlockQParams &params,
                                   ArrayRef<int64_t> data,
                                   StorageAttr storage) {
  SmallVector<int64_t> shape = params.shape;
  auto count = static_cast<int64_t>(params.scales.size());
  EncodingKind kind =
      shape.empty() ? EncodingKind::PerTensor : EncodingKind::PerGroup;
  std::optional<int64_t> axis;
  for (size_t dim = 0; dim < shape.size() && !axis; ++dim)
    if (shape[dim] == count && data[dim] == count)
      axis = dim;
  if (axis) {
    kind = EncodingKind::PerChannel;
    shape = {count};
  } else if (count == 1) {
    kind = EncodingKind::PerTensor;
    shape.clear();
  }
  Builder b(storage.getContext());
  return EncodingAttr::get(
      b.getContext(), kind, storage,
      DenseElementsAttr::get(RankedTensorType::get(shape, b.getF32Type()),
                             ArrayRef(params.scales)),
      DenseElementsAttr::get(RankedTensorType::get(shape, b.getI32Type()),
                             ArrayRef(params.zeroPoints)),
      axis, nullptr);
}

/// Null if the parameters are neither constants nor chosen for this value.
template <typename QDQOp>
static llvm::Expected<EncodingAttr> describe(QDQOp op) {
  if (auto unbound = op.getScale().template getDefiningOp<QParamsOp>())
    return makeError("observer '{0}' is not bound; run --quant-convert first",
                     unbound.getObserver());
  if (auto choose = op.getScale().template getDefiningOp<ChooseQParamsOp>()) {
    Value source = op.getInput();
    if (auto quantize = source.getDefiningOp<QuantizeOp>())
      source = quantize.getInput();
    return choose.getInput() == source &&
                   choose.getZeroPoint() == op.getZeroPoint() &&
                   choose.getStorage() == op.getStorage()
               ? describeDynamic(choose, op.getStorage())
               : nullptr;
  }
  if (!matchConstant(op.getScale()) || !matchConstant(op.getZeroPoint()))
    return nullptr;
  llvm::Expected<BlockQParams> params =
      BlockQParams::read(op.getScale(), op.getZeroPoint(), op.getStorage());
  if (!params)
    return params.takeError();
  return describeStatic(*params, getShape(op.getInput()), op.getStorage());
}

namespace {
class Annotator {
public:
  explicit Annotator(bool comparesOnlyTypes)
      : comparesOnlyTypes(comparesOnlyTypes) {}

  /// Finds the encoding of each q/dq op, and changes nothing.
  LogicalResult readQDQ(ModuleOp module);
  LogicalResult foldConstants();
  void annotateProducers(ModuleOp module);
  void removePairs();

private:
  /// What is known of a value that q/dq ops have made.
  struct Chain {
    /// The value that the first q/dq op reads.
    Value source;
    EncodingAttr first, last;
  };
  struct Annotation {
    EncodingAttr encoding;
    SmallVector<RequantizeAttr> requantizations;
  };

  bool differ(EncodingAttr a, EncodingAttr b) const {
    return comparesOnlyTypes
               ? a.getStorage().getKind() != b.getStorage().getKind()
               : a != b;
  }
  StringAttr nameUser(Operation *user);

  bool comparesOnlyTypes;
  /// Those whose parameters an encoding can hold, in the order they run.
  llvm::MapVector<Operation *, EncodingAttr> qdqOps;
  llvm::MapVector<Value, Annotation> annotations;
  DenseMap<Value, Chain> chains;
  nn::UniqueNames userNames;
};
} // namespace

LogicalResult Annotator::readQDQ(ModuleOp module) {
  QuantPatternDialect::UserAttrHelper userName(module.getContext());
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (StringAttr name = userName.getAttr(op))
      userNames.claim(name);
    if (!isa<QuantizeOp, DequantizeOp>(op))
      return WalkResult::advance();
    llvm::Expected<EncodingAttr> encoding =
        isa<QuantizeOp>(op) ? describe(cast<QuantizeOp>(op))
                            : describe(cast<DequantizeOp>(op));
    if (!encoding)
      return diagnose(op->getLoc(), encoding.takeError());
    if (*encoding)
      qdqOps[op] = *encoding;
    else
      explainLeftOut(op, "its parameters are computed as the model runs");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

LogicalResult Annotator::foldConstants() {
  DenseMap<std::pair<Value, EncodingAttr>, Value> folded;
  DenseSet<Operation *> replaced;
  for (auto [op, encoding] : qdqOps) {
    auto dequantize = dyn_cast<DequantizeOp>(op);
    if (!dequantize || !matchConstant(dequantize.getInput()))
      continue;
    Value stored = dequantize.getInput();
    Value &constant = folded[{stored, encoding}];
    if (!constant) {
      llvm::Expected<ElementsAttr> data = evaluateConstantData(dequantize);
      if (!data)
        return diagnose(stored.getLoc(), data.takeError());
      OpBuilder builder(op->getContext());
      builder.setInsertionPointAfterValue(stored);
      constant = createConstant(builder, stored.getLoc(), *data);
      annotations[constant].encoding = encoding;
    }
    dequantize.replaceAllUsesWith(constant);
    replaced.insert(op);
  }
  qdqOps.remove_if([&](auto &entry) { return replaced.contains(entry.first); });
  for (Operation *op : replaced)
    op->erase();
  return success();
}

StringAttr Annotator::nameUser(Operation *user) {
  QuantPatternDialect::UserAttrHelper name(user->getContext());
  if (!name.isAttrPresent(user))
    name.setAttr(user,
                 StringAttr::get(user->getContext(),
                                 userNames.claim(nn::getLayerName(user))));
  return name.getAttr(user);
}

void Annotator::annotateProducers(ModuleOp module) {
  for (auto [op, encoding] : qdqOps) {
    Value input = op->getOperand(0);
    Chain chain = chains.lookup_or(input, Chain{input, encoding, nullptr});
    chain.last = encoding;
    if (!canAnnotate(chain.source)) {
      explainLeftOut(op, "it reads an argument of a block, which cannot have "
                         "attributes");
      continue;
    }
    chains[op->getResult(0)] = chain;
    if (!getEncoding(chain.source))
      annotations.try_emplace(chain.source, Annotation{chain.first, {}});
  }

  module.walk([&](Operation *user) {
    if (qdqOps.contains(user) || isa<ChooseQParamsOp>(user))
      return;
    for (OpOperand &use : user->getOpOperands()) {
      auto [source, first, last] = chains.lookup(use.get());
      auto *found = annotations.find(source);
      // A value that is quantized in two ways has the first as its encoding.
      if (found == annotations.end() ||
          (!differ(first, last) && !differ(found->second.encoding, last)))
        continue;
      auto result = dyn_cast<OpResult>(source);
      found->second.requantizations.push_back(
          RequantizeAttr::get(user->getContext(), first.getKind(),
                              result ? result.getResultNumber() : 0,
                              nameUser(user), use.getOperandNumber(), last));
    }
  });
  for (auto &[value, annotation] : annotations)
    annotate(value, annotation.encoding, annotation.requantizations);
}

/// Whether a `dequantize` with `b` undoes a `quantize` with `a`.
static bool areInverse(EncodingAttr a, EncodingAttr b) {
  return a.getStorage().getKind() == b.getStorage().getKind() &&
         a.getScale() == b.getScale() && a.getZeroPoint() == b.getZeroPoint() &&
         a.getAxis() == b.getAxis() && a.getBlocks() == b.getBlocks();
}

void Annotator::removePairs() {
  for (auto [op, encoding] : qdqOps) {
    auto quantize = op->getOperand(0).getDefiningOp<QuantizeOp>();
    if (!quantize || !chains.contains(quantize))
      continue;
    if (areInverse(qdqOps.lookup(quantize), encoding))
      op->getResult(0).replaceAllUsesWith(quantize.getInput());
    else
      explainLeftOut(op, "it rescales its input, which was quantized with "
                         "other parameters");
  }
}

namespace {
struct QuantWriteEncodingsPass
    : quant_pattern::impl::QuantWriteEncodingsBase<QuantWriteEncodingsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    nn::eraseDeadOps(module);

    Annotator annotator(skipAdvancedRequant);
    if (failed(annotator.readQDQ(module)) || failed(annotator.foldConstants()))
      return signalPassFailure();
    annotator.annotateProducers(module);
    if (removeQDQ)
      annotator.removePairs();
    nn::eraseDeadOps(module);
  }
};
} // namespace
