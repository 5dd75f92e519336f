//===- Annotations.cpp - Encodings on ops and arguments -------------------===//

#include "Annotations.h"

#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static constexpr StringRef encodingsName =
    QuantPatternDialect::EncodingsAttrHelper::getNameStr();
static constexpr StringRef requantizeName =
    QuantPatternDialect::RequantizeAttrHelper::getNameStr();

//===----------------------------------------------------------------------===//
// Reading and writing
//===----------------------------------------------------------------------===//

/// The function whose argument `value` is, or null.
static FunctionOpInterface getFunction(Value value) {
  Block *block = value.getParentBlock();
  return isa<BlockArgument>(value) && block->isEntryBlock()
             ? dyn_cast_or_null<FunctionOpInterface>(block->getParentOp())
             : nullptr;
}

/// The place of `value` in the lists that it shares with an op's other results.
static unsigned getPosition(Value value) {
  auto result = dyn_cast<OpResult>(value);
  return result ? result.getResultNumber() : 0;
}

static ArrayRef<Attribute> getList(Value value, StringRef name) {
  ArrayAttr list;
  if (Operation *op = value.getDefiningOp())
    list = op->getAttrOfType<ArrayAttr>(name);
  else if (FunctionOpInterface function = getFunction(value))
    list = function.getArgAttrOfType<ArrayAttr>(
        cast<BlockArgument>(value).getArgNumber(), name);
  return list ? list.getValue() : ArrayRef<Attribute>();
}

static void setList(Value value, StringRef name, ArrayRef<Attribute> entries) {
  auto list = ArrayAttr::get(value.getContext(), entries);
  if (Operation *op = value.getDefiningOp())
    op->setDiscardableAttr(name, list);
  else
    getFunction(value).setArgAttr(cast<BlockArgument>(value).getArgNumber(),
                                  name, list);
}

EncodingAttr quant_pattern::getEncoding(Value value) {
  ArrayRef<Attribute> list = getList(value, encodingsName);
  return list.empty() ? nullptr
                      : dyn_cast<EncodingAttr>(list[getPosition(value)]);
}

SmallVector<RequantizeAttr> quant_pattern::getRequantizations(Value value) {
  SmallVector<RequantizeAttr> own;
  for (Attribute entry : getList(value, requantizeName))
    if (cast<RequantizeAttr>(entry).getResult() == getPosition(value))
      own.push_back(cast<RequantizeAttr>(entry));
  return own;
}

bool quant_pattern::canAnnotate(Value value) {
  return isa<OpResult>(value) || getFunction(value);
}

void quant_pattern::annotate(Value value, EncodingAttr encoding,
                             ArrayRef<RequantizeAttr> requantizations) {
  Operation *op = value.getDefiningOp();
  SmallVector<Attribute> list(getList(value, encodingsName));
  list.resize(op ? op->getNumResults() : 1, UnitAttr::get(value.getContext()));
  list[getPosition(value)] = encoding;
  setList(value, encodingsName, list);
  if (requantizations.empty())
    return;
  list = llvm::to_vector(getList(value, requantizeName));
  llvm::append_range(list, requantizations);
  setList(value, requantizeName, list);
}

//===----------------------------------------------------------------------===//
// Verifying
//===----------------------------------------------------------------------===//

LogicalResult EncodingAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   EncodingKind kind, StorageAttr storage,
                                   DenseElementsAttr scale,
                                   DenseElementsAttr zeroPoint,
                                   std::optional<int64_t> axis,
                                   DenseI64ArrayAttr blocks) {
  if (axis.has_value() != (kind == EncodingKind::PerChannel))
    return emitError()
           << "per_channel needs an axis, and no other kind has one";
  if (kind == EncodingKind::Dynamic || kind == EncodingKind::DynamicSymmetric)
    return !scale && !zeroPoint
               ? success()
               : emitError() << "a dynamic encoding has no scale or zero point";
  if (blocks)
    return emitError() << "only a dynamic encoding has blocks";
  if (!scale || !zeroPoint || !scale.getElementType().isF32() ||
      !zeroPoint.getElementType().isSignlessInteger(32) ||
      scale.getType().getShape() != zeroPoint.getType().getShape())
    return emitError()
           << "expected a scale in f32 and a zero point in i32, of one shape";
  int64_t rank = scale.getType().getRank();
  if (kind != EncodingKind::PerGroup && rank != (axis ? 1 : 0))
    return emitError() << stringifyEnum(kind) << " needs parameters of rank "
                       << (axis ? 1 : 0) << ", not " << rank;
  if (llvm::any_of(scale.getValues<float>(),
                   [](float s) { return !std::isnormal(s) || s < 0; }))
    return emitError() << "each scale must be a positive, normal number";
  if (llvm::any_of(zeroPoint.getValues<int32_t>(), [&](int32_t z) {
        return z < storage.getMin() || z > storage.getMax();
      }))
    return emitError() << "each zero point must be within the storage's range";
  return success();
}

/// Lowerings carry attributes over to other types, of which this asks nothing.
static bool fits(EncodingAttr encoding, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return true;
  ArrayRef<int64_t> blocks;
  if (encoding.getScale())
    blocks = encoding.getScale().getType().getShape();
  else if (encoding.getBlocks())
    blocks = encoding.getBlocks();
  if (std::optional<int64_t> axis = encoding.getAxis())
    return *axis >= 0 && *axis < tensor.getRank() &&
           tensor.getDimSize(*axis) == blocks.front();
  return blocks.empty() ||
         llvm::all_of_zip(blocks, tensor.getShape(),
                          [](int64_t count, int64_t size) {
                            return count == 1 || count == size ||
                                   (count > 0 && size > 0 && size % count == 0);
                          });
}

LogicalResult quant_pattern::verifyAnnotation(Operation *op,
                                              NamedAttribute attr,
                                              TypeRange types) {
  auto check = [&](EncodingAttr encoding, Type type) -> LogicalResult {
    if (!encoding || fits(encoding, type))
      return success();
    return op->emitError() << "an encoding in " << attr.getName()
                           << " does not fit " << type;
  };
  // Bufferization leaves an op its attributes, but not its results.
  if (types.empty())
    return success();
  auto list = dyn_cast<ArrayAttr>(attr.getValue());
  if (attr.getName() == encodingsName) {
    if (!list || list.size() != types.size() ||
        !llvm::all_of(list, llvm::IsaPred<EncodingAttr, UnitAttr>))
      return op->emitError() << attr.getName()
                             << " must list an encoding or 'unit' for each of "
                             << types.size() << " values";
    return success(llvm::all_of_zip(list, types, [&](Attribute a, Type type) {
      return succeeded(check(dyn_cast<EncodingAttr>(a), type));
    }));
  }

  if (!list || !llvm::all_of(list, llvm::IsaPred<RequantizeAttr>))
    return op->emitError() << attr.getName()
                           << " must be a list of #quant_pattern.requantize";
  for (auto entry : list.getAsRange<RequantizeAttr>()) {
    if (entry.getResult() >= types.size())
      return op->emitError() << attr.getName() << " names result "
                             << entry.getResult() << ", which does not exist";
    if (failed(check(entry.getTo(), types[entry.getResult()])))
      return failure();
  }
  return success();
}
