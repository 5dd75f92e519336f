//===- Fingerprint.cpp - The --quant-fingerprint pass ---------------------===//

#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/xxhash.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTFINGERPRINT
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static uint64_t digest(StringRef bytes) { return llvm::xxh3_64bits(bytes); }

static std::string format(StringRef summary) {
  return llvm::formatv("{0:x-16}", digest(summary));
}

/// The digest of each constant that a layer reads.
using ConstantDigests = DenseMap<Attribute, uint64_t>;

/// Whether the layers of version 1 of the statistics include `op`. Later ones
/// take over only what was no layer then, so they leave that digest as it is.
static bool isLayerOfVersion1(Operation *op) {
  static const llvm::StringSet<> kinds{"abs",
                                       "adaptive_avg_pool",
                                       "adaptive_max_pool",
                                       "add",
                                       "addmm",
                                       "attention",
                                       "avg_pool",
                                       "batch_norm",
                                       "cat",
                                       "conv",
                                       "div",
                                       "elu",
                                       "embedding",
                                       "expand",
                                       "gelu",
                                       "hardsigmoid",
                                       "hardswish",
                                       "hardtanh",
                                       "layer_norm",
                                       "leaky_relu",
                                       "linear",
                                       "matmul",
                                       "max_pool",
                                       "maximum",
                                       "mean",
                                       "minimum",
                                       "mm",
                                       "mul",
                                       "neg",
                                       "pad",
                                       "permute",
                                       "relu",
                                       "reshape",
                                       "resize_bilinear",
                                       "rms_norm",
                                       "rotary",
                                       "rsqrt",
                                       "sigmoid",
                                       "silu",
                                       "slice",
                                       "softmax",
                                       "sub",
                                       "sum",
                                       "tanh"};
  if (!isa<nn::NNDialect>(op->getDialect()))
    return true;
  if (isa<nn::SumOp>(op))
    return getElementTypeOrSelf(op->getResult(0)).isF32();
  return kinds.contains(op->getName().stripDialect()) && !nn::isFiniteClamp(op);
}

static FailureOr<std::string> digestLayers(ModuleOp module,
                                           ConstantDigests &constants) {
  std::string summary;
  llvm::raw_string_ostream os(summary);
  WalkResult result = module.walk([&](nn::LayerOpInterface layer) {
    if (isInterrupted())
      return WalkResult::interrupt();
    if (!isLayerOfVersion1(layer))
      return WalkResult::advance();
    os << layer->getName() << '(';
    for (Value operand : layer->getOperands()) {
      if (ElementsAttr attr = matchConstant(operand)) {
        llvm::Expected<ConstantData> data = ConstantData::read(attr);
        if (failed(diagnose(operand.getLoc(), data.takeError())))
          return WalkResult::interrupt();
        os << (constants[attr] = digest(llvm::toStringRef(data->getBytes())));
      }
      os << ',';
    }
    return WalkResult::advance();
  });
  if (result.wasInterrupted())
    return failure();
  return format(summary);
}

/// Another batch size gives more copies of a row, or counts further.
static uint64_t digestAtAnyBatchSize(ElementsAttr attr) {
  auto data = llvm::expectedToOptional(ConstantData::read(attr));
  if (!data || attr.empty())
    return 0;
  StringRef bytes = llvm::toStringRef(data->getBytes());
  if (attr.getElementType().isInteger(64) &&
      llvm::equal(data->getValues<int64_t>(), llvm::seq(attr.size())))
    return digest(bytes.take_front(sizeof(int64_t)));
  ArrayRef<int64_t> shape = attr.getShapedType().getShape();
  for (size_t unit : {bytes.size() / attr.size(),
                      bytes.size() / (shape.empty() ? 1 : shape.front())})
    if (bytes.drop_front(unit) == bytes.drop_back(unit))
      return digest(bytes.take_front(unit));
  return digest(bytes);
}

namespace {
/// Gives each value a digest of the op that makes it, and of that op's
/// operands. So the order of the ops does not matter, and neither do their
/// names.
class GraphDigester {
public:
  explicit GraphDigester(const ConstantDigests &constants)
      : constants(constants) {}

  /// Writes what the region gives, stores and checks.
  void writeRegion(raw_ostream &os, Region &region);

private:
  uint64_t digestOperand(OpOperand &use);
  uint64_t digestOp(Operation &op);

  const ConstantDigests &constants;
  DenseMap<Value, uint64_t> values;
  unsigned depth = 0;
};
} // namespace

/// An integer in the body of a linalg op is often a size. It counts only where
/// it meets an element of an operand, and does not keep that within a tensor.
static bool mayBeSize(OpOperand &use) {
  Operation *op = use.getOwner();
  return isa<arith::MinSIOp>(op) ||
         llvm::none_of(op->getOperands(), [](Value operand) {
           if (auto widened = operand.getDefiningOp<arith::ExtSIOp>())
             operand = widened.getIn();
           auto argument = dyn_cast<BlockArgument>(operand);
           return argument &&
                  isa<linalg::LinalgOp>(argument.getOwner()->getParentOp());
         });
}

uint64_t GraphDigester::digestOperand(OpOperand &use) {
  Attribute constant;
  if (!matchPattern(use.get(), m_Constant(&constant)))
    return values.lookup(use.get());
  if (auto elements = dyn_cast<ElementsAttr>(constant)) {
    if (auto known = constants.find(elements);
        known != constants.end() && isa<nn::LayerOpInterface>(use.getOwner()))
      return known->second;
    return digestAtAnyBatchSize(elements);
  }
  if (isa<IntegerAttr>(constant) && mayBeSize(use))
    return 0;
  return digest(llvm::formatv("{0}", constant).str());
}

/// Writes those that say what `op` computes, at any sizes.
static void writeAttributes(raw_ostream &os, Operation &op) {
  if (auto slice = dyn_cast<nn::SliceOp>(op)) {
    // A slice that reaches the end starts at an offset that follows the size.
    for (auto [offset, size, whole] : llvm::zip(
             slice.getOffsets(), getShape(slice), getShape(slice.getInput())))
      os << (offset != 0 && size >= 0 && offset + size == whole ? -1 : offset)
         << ',';
    os << slice.getStridesAttr();
    return;
  }
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    // Which dimensions broadcast follows from the shapes.
    for (AffineMap map : structured.getIndexingMapsArray())
      if (!map.isMinorIdentityWithBroadcasting())
        os << map;
    for (utils::IteratorType kind : structured.getIteratorTypesArray())
      os << llvm::to_underlying(kind);
    return;
  }
  if (isa<nn::AdaptiveAvgPoolOp, nn::AdaptiveMaxPoolOp>(op))
    llvm::interleaveComma(getShape(op.getResult(0)).drop_front(2), os);
  // Other attributes of an op on tensors may hold shapes.
  bool takesAll = isa<nn::LayerOpInterface>(op) ||
                  nn::has<nn::Primitive>(&op) ||
                  llvm::none_of(op.getResultTypes(), llvm::IsaPred<ShapedType>);
  for (NamedAttribute attribute : op.getAttrDictionary())
    if (!isa<nn::OriginAttr, AffineMapAttr>(attribute.getValue()) &&
        (takesAll ||
         isa<FloatAttr, IntegerAttr, SymbolRefAttr>(attribute.getValue())))
      os << attribute.getName() << attribute.getValue();
}

uint64_t GraphDigester::digestOp(Operation &op) {
  // Whether these are needed depends on the sizes.
  if (isa<nn::ExpandOp, nn::ReshapeOp>(op))
    return digestOperand(op.getOpOperand(0));
  std::string summary;
  llvm::raw_string_ostream os(summary);
  os << op.getName() << '(';
  for (OpOperand &use : op.getOpOperands())
    if (!use.get().getType().isIndex() || !isa<tensor::EmptyOp>(op))
      os << digestOperand(use) << ',';
  for (Type type : op.getResultTypes())
    os << getElementTypeOrSelf(type);
  writeAttributes(os, op);
  for (Region &region : op.getRegions())
    writeRegion(os, region);
  return digest(summary);
}

void GraphDigester::writeRegion(raw_ostream &os, Region &region) {
  ++depth;
  for (Block &block : region) {
    for (BlockArgument argument : block.getArguments())
      values[argument] = digest(
          llvm::formatv("{0}.{1}", depth, argument.getArgNumber()).str());
    for (Operation &op : block) {
      if (op.hasTrait<OpTrait::ConstantLike>() || isa<nn::CheckIndicesOp>(op))
        continue;
      uint64_t whole = digestOp(op);
      for (OpResult result : op.getResults())
        values[result] = whole + result.getResultNumber();
      if (op.getNumResults() == 0)
        os << whole << ';';
    }
  }
  --depth;
}

/// The front end knows the source model best. Without one, that is the IR.
static std::string digestGraph(ModuleOp module,
                               const ConstantDigests &constants) {
  if (StringAttr source =
          nn::NNDialect::SourceAttrHelper(module.getContext()).getAttr(module))
    return source.str();
  std::string summary;
  llvm::raw_string_ostream os(summary);
  GraphDigester digester(constants);
  for (Operation &op : module)
    for (Region &region : op.getRegions())
      digester.writeRegion(os, region);
  return format(summary);
}

namespace {
struct QuantFingerprintPass
    : quant_pattern::impl::QuantFingerprintBase<QuantFingerprintPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    ConstantDigests constants;
    FailureOr<std::string> layers = digestLayers(module, constants);
    if (failed(layers))
      return signalPassFailure();
    Builder builder(module);
    QuantPatternDialect::ModelAttrHelper(&getContext())
        .setAttr(module, builder.getStringAttr(*layers));
    QuantPatternDialect::GraphAttrHelper(&getContext())
        .setAttr(module, builder.getStringAttr(digestGraph(module, constants)));
    markAllAnalysesPreserved();
  }
};
} // namespace
