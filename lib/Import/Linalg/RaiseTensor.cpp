//===- RaiseTensor.cpp - Data movement of the tensor dialect --------------===//

#include "Import/Raising.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Expected;

/// Whether each is a constant that nn's attributes can hold.
static bool areAllFrom(ArrayRef<int64_t> values, int64_t least) {
  return llvm::all_of(
      values, [&](int64_t v) { return v >= least && llvm::isInt<32>(v); });
}

static Expected<Value> raise(NNBuilder &b, tensor::PadOp op) {
  Value padding = op.getConstantPaddingValue();
  std::optional<float> number = padding ? matchNumber(padding) : std::nullopt;
  auto before = getConstantIntValues(op.getMixedLowPad());
  auto after = getConstantIntValues(op.getMixedHighPad());
  if (!number || !before || !after || !areAllFrom(*before, 0) ||
      !areAllFrom(*after, 0))
    return makeError("its padding is not constant");
  return b.pad(op.getSource(), *before, *after, *number);
}

static Expected<Value> raise(NNBuilder &b, tensor::ExtractSliceOp op) {
  if (!areAllFrom(op.getStaticOffsets(), 0) ||
      !areAllFrom(op.getStaticStrides(), 1))
    return makeError("its offsets or strides are not constant");
  return b.reshape(b.slice(op.getSource(), op.getStaticOffsets(),
                           op.getStaticSizes(), op.getStaticStrides()),
                   getShape(op));
}

Expected<Value> qopt::raiseTensor(NNBuilder &b, Operation *op,
                                  const Repeats &repeats) {
  SmallVector<int64_t> shape(getShape(op->getResult(0)));
  return TypeSwitch<Operation *, Expected<Value>>(op)
      .Case<tensor::ExtractSliceOp, tensor::PadOp>(
          [&](auto op) { return raise(b, op); })
      .Case<tensor::CastOp, tensor::CollapseShapeOp, tensor::ReshapeOp>(
          [&](auto) { return b.reshape(op->getOperand(0), shape); })
      .Case([&](tensor::ExpandShapeOp expand) {
        // Such as the bias of a grouped convolution.
        Value compact = repeats.getCompact(expand.getSrc());
        for (auto [size, dims] :
             llvm::zip(getShape(compact), expand.getReassociationIndices()))
          for (int64_t dim : dims)
            shape[dim] = size == 1 ? 1 : shape[dim];
        return b.reshape(compact, shape);
      })
      .Case([&](tensor::ConcatOp concat) {
        return b.make<nn::CatOp>(shape, concat.getInputs(), concat.getDim());
      })
      .Default([](Operation *) { return makeError("nn has nothing like it"); });
}
