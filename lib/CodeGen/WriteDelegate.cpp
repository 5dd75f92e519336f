//===- WriteDelegate.cpp - From xnn ops to a plan's subgraph --------------===//

#include "WriteDelegate.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"
#include "qopt/Support/Packing.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;
using llvm::Expected;
using qopt_plan::NodeT;
using qopt_plan::Operator;
using qopt_plan::ValueType;

namespace {

class DelegateWriter {
public:
  DelegateWriter(WeightTable &weights, SizeTable &sizes)
      : weights(weights), sizes(sizes) {}

  Error writeNode(Operation *op);
  Error writeResult(Value result, uint32_t buffer);

  qopt_plan::DelegateT delegate;

private:
  uint32_t addValue(Value like);
  Expected<uint32_t> getId(Value value);
  Expected<uint32_t> addFilter(xnn::ConstantOp filter, Operation *user);
  uint32_t quantizeDynamically(Operation *user, uint32_t id);

  WeightTable &weights;
  SizeTable &sizes;
  DenseMap<Value, uint32_t> ids;
  DenseMap<std::pair<uint32_t, ValueType>, uint32_t> dynamicIds;
  /// The results of nodes that are not bound to a buffer yet.
  DenseSet<uint32_t> internal;
};

} // namespace

uint32_t DelegateWriter::addValue(Value like) {
  auto type = cast<RankedTensorType>(like.getType());
  qopt_plan::ValueT &value =
      *delegate.values.emplace_back(std::make_unique<qopt_plan::ValueT>());
  value.shape = sizes.insert(getSizes(type));
  Type element = type.getElementType();
  if (auto uniform = dyn_cast<quant::UniformQuantizedType>(element)) {
    value.type = ValueType::Int8;
    value.scale = static_cast<float>(uniform.getScale());
    value.zero_point = static_cast<int32_t>(uniform.getZeroPoint());
  } else if (element.isInteger(32)) {
    value.type = ValueType::BiasInt32;
  }
  return delegate.values.size() - 1;
}

/// The argument whose bytes `value` has, if any.
static BlockArgument findArgument(Value value) {
  while (isa_and_present<quant::StorageCastOp, xnn::ReshapeOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return dyn_cast<BlockArgument>(value);
}

static bool isOnlyReturned(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    return isa<func::ReturnOp, quant::StorageCastOp>(user);
  });
}

/// At an edge, a buffer takes another shape without a copy.
static bool isFreeReshape(Operation *op) {
  return isa_and_present<xnn::ReshapeOp>(op) &&
         (findArgument(op->getResult(0)) || isOnlyReturned(op));
}

/// Adds a constant or an input when it is first used. Each cast of an argument
/// is an input of its own, since each may have other parameters.
Expected<uint32_t> DelegateWriter::getId(Value value) {
  if (auto found = ids.find(value); found != ids.end())
    return found->second;
  uint32_t id = ids[value] = addValue(value);

  if (auto constant = value.getDefiningOp<xnn::ConstantOp>()) {
    if (Error error = weights.insert(constant.getValue())
                          .moveInto(delegate.values[id]->data))
      return error;
    return id;
  }
  BlockArgument argument = findArgument(value);
  if (!argument)
    return makeError("a delegate can only cast its arguments and results");
  delegate.externals.emplace_back(id, argument.getArgNumber(), false);
  return id;
}

static bool isDynamic(Operation *op) { return op->hasAttr("dynamic"); }

/// Adds a filter that is not in f32, in the form that suits `user`.
Expected<uint32_t> DelegateWriter::addFilter(xnn::ConstantOp filter,
                                             Operation *user) {
  Expected<ConstantData> data = ConstantData::read(filter.getValue());
  if (!data)
    return data.takeError();
  uint32_t id = addValue(filter);
  qopt_plan::ValueT &value = *delegate.values[id];
  bool computesInFloat =
      getElementTypeOrSelf(user->getOperand(0)).isF32() && !isDynamic(user);
  bool isFullyConnected = isa<xnn::FullyConnectedOp>(user);

  value.type = ValueType::FilterHalf;
  value.widen = computesInFloat;
  if (!filter.getType().getElementType().isF16()) {
    Expected<xnn::FilterScales> scales = xnn::FilterScales::read(filter);
    if (!scales)
      return scales.takeError();
    // Only the fully connected kernels read 4 bits, or bytes beside floats.
    bool packs = scales->fitsFourBits &&
                 (computesInFloat || (isFullyConnected && isDynamic(user)));
    value.type = packs ? ValueType::FilterInt4 : ValueType::FilterInt8;
    // The kernel for bytes beside floats wrongly scales the bias too.
    value.widen &= !isFullyConnected || packs || scales->groups != 1 ||
                   user->getNumOperands() > 2;
    ArrayRef<float> all = scales->scales;
    value.scales_are_bf16 =
        scales->groups != 1 && llvm::all_of(all, isBrainFloat);
    value.scales = static_cast<int32_t>(
        value.scales_are_bf16
            ? weights.insertValues<uint16_t>(packBrainFloats(all))
            : weights.insertValues(all));
  }
  value.data = static_cast<int32_t>(
      value.type == ValueType::FilterInt4
          ? weights.insert(packFourBits(data->getValues<int8_t>(),
                                        filter.getType().getDimSize(0)))
          : weights.insert(std::move(*data)));
  return id;
}

/// Layers that read the same input share its quantized form.
uint32_t DelegateWriter::quantizeDynamically(Operation *user, uint32_t id) {
  ValueType type = isa<xnn::FullyConnectedOp>(user) ? ValueType::DynamicRows
                                                    : ValueType::DynamicImages;
  auto [entry, isNew] = dynamicIds.try_emplace({id, type});
  if (isNew) {
    NodeT &convert = *delegate.nodes.emplace_back(std::make_unique<NodeT>());
    convert.op = Operator::Convert;
    convert.inputs = {id};
    convert.layer = nn::getLayerName(user);
    convert.output = entry->second = addValue(user->getOperand(0));
    delegate.values.back()->type = type;
  }
  return entry->second;
}

static Operator getOperator(xnn::UnaryKind kind) {
  switch (kind) {
  case xnn::UnaryKind::Abs:
    return Operator::Abs;
  case xnn::UnaryKind::Elu:
    return Operator::Elu;
  case xnn::UnaryKind::Gelu:
    return Operator::Gelu;
  case xnn::UnaryKind::Hardswish:
    return Operator::Hardswish;
  case xnn::UnaryKind::LeakyRelu:
    return Operator::LeakyRelu;
  case xnn::UnaryKind::Negate:
    return Operator::Negate;
  case xnn::UnaryKind::Sigmoid:
    return Operator::Sigmoid;
  case xnn::UnaryKind::Tanh:
    return Operator::Tanh;
  }
  llvm_unreachable("every kind has an operator");
}

static void writeWindows(NodeT &node, ArrayRef<Window> windows) {
  for (const Window &window : windows)
    node.windows.emplace_back(window.size, window.stride, window.dilation,
                              window.padBegin, window.padEnd);
}

static Operator writeOperator(NodeT &node, Operation *op) {
  return TypeSwitch<Operation *, Operator>(op)
      .Case([](xnn::AddOp) { return Operator::Add; })
      .Case([&](xnn::BatchMatrixMultiplyOp product) {
        node.transposes_rhs = product.getTransposesRhs();
        return Operator::BatchMatrixMultiply;
      })
      .Case([](xnn::DivideOp) { return Operator::Divide; })
      .Case([](xnn::MaximumOp) { return Operator::Maximum; })
      .Case([](xnn::MinimumOp) { return Operator::Minimum; })
      .Case([](xnn::SoftmaxOp) { return Operator::Softmax; })
      .Case([](xnn::ClampOp) { return Operator::Clamp; })
      .Case([](xnn::ConvertOp) { return Operator::Convert; })
      .Case([](xnn::FullyConnectedOp) { return Operator::FullyConnected; })
      .Case([](xnn::MultiplyOp) { return Operator::Multiply; })
      .Case([](xnn::ReshapeOp) { return Operator::Reshape; })
      .Case([](xnn::SubtractOp) { return Operator::Subtract; })
      .Case([&](xnn::AveragePoolingOp pool) {
        writeWindows(node, pool.getWindows());
        return Operator::AveragePooling;
      })
      .Case<xnn::ConvolutionOp, xnn::DeconvolutionOp>([&](auto conv) {
        writeWindows(node, conv.getWindows());
        node.groups = conv.getGroups();
        return isa<xnn::ConvolutionOp>(op) ? Operator::Convolution
                                           : Operator::Deconvolution;
      })
      .Case([&](xnn::ConcatenateOp concatenate) {
        node.axes = {concatenate.getAxis()};
        return Operator::Concatenate;
      })
      .Case([&](xnn::PadOp pad) {
        llvm::append_range(node.offsets, pad.getPadBegin());
        node.alpha = pad.getValue().convertToFloat();
        return Operator::Pad;
      })
      .Case([&](xnn::ResizeBilinearOp resize) {
        node.align_corners = resize.getAlignCorners();
        return Operator::ResizeBilinear;
      })
      .Case([&](xnn::SliceOp slice) {
        llvm::append_range(node.offsets, slice.getOffsets());
        return Operator::Slice;
      })
      .Case([&](xnn::UnaryOp unary) {
        node.alpha = unary.getAlpha().convertToFloat();
        return getOperator(unary.getKind());
      })
      .Case([&](xnn::MaxPoolingOp pool) {
        writeWindows(node, pool.getWindows());
        return Operator::MaxPooling;
      })
      .Case<xnn::MeanOp, xnn::SumOp>([&](auto reduction) {
        llvm::append_range(node.axes, reduction.getAxes());
        return isa<xnn::MeanOp>(op) ? Operator::Mean : Operator::Sum;
      })
      .Case([&](xnn::TransposeOp transpose) {
        llvm::append_range(node.axes, transpose.getPermutation());
        return Operator::Transpose;
      })
      .DefaultUnreachable("every xnn node has an operator");
}

Error DelegateWriter::writeNode(Operation *op) {
  if (Error error = checkInterrupt())
    return error;
  NodeT node;
  node.op = writeOperator(node, op);
  if (auto min = op->getAttrOfType<FloatAttr>("min"))
    node.min = min.getValue().convertToFloat();
  if (auto max = op->getAttrOfType<FloatAttr>("max"))
    node.max = max.getValue().convertToFloat();
  for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
    bool isNarrowFilter =
        index == 1 && !getElementTypeOrSelf(operand).isF32() &&
        isa<xnn::ConvolutionOp, xnn::DeconvolutionOp, xnn::FullyConnectedOp>(
            op);
    Expected<uint32_t> id =
        isNarrowFilter ? addFilter(operand.getDefiningOp<xnn::ConstantOp>(), op)
                       : getId(operand);
    if (!id)
      return id.takeError();
    node.inputs.push_back(*id);
  }
  node.layer = nn::getLayerName(op);
  if (isDynamic(op))
    node.inputs[0] = quantizeDynamically(op, node.inputs[0]);
  node.output = ids[op->getResult(0)] = addValue(op->getResult(0));
  internal.insert(node.output);
  delegate.nodes.push_back(std::make_unique<NodeT>(std::move(node)));
  return Error::success();
}

Error DelegateWriter::writeResult(Value result, uint32_t buffer) {
  if (auto cast = result.getDefiningOp<quant::StorageCastOp>())
    result = cast.getInput();
  if (isFreeReshape(result.getDefiningOp()))
    result = result.getDefiningOp()->getOperand(0);
  Expected<uint32_t> id = getId(result);
  if (!id)
    return id.takeError();

  // An input, a constant, or a result that is returned twice needs a copy.
  if (!internal.erase(*id)) {
    NodeT &copy = *delegate.nodes.emplace_back(std::make_unique<NodeT>());
    copy.op = Operator::Reshape;
    copy.inputs = {*id};
    copy.output = *id = addValue(result);
  }
  delegate.externals.emplace_back(*id, buffer, true);
  return Error::success();
}

Expected<qopt_plan::DelegateT> qopt::writeDelegate(func::FuncOp delegate,
                                                   WeightTable &weights,
                                                   SizeTable &sizes) {
  DelegateWriter writer(weights, sizes);
  for (xnn::NodeOpInterface node : delegate.getOps<xnn::NodeOpInterface>())
    if (Error error =
            isFreeReshape(node) ? Error::success() : writer.writeNode(node))
      return error;
  uint32_t buffer = delegate.getNumArguments();
  for (Value result : delegate.front().back().getOperands())
    if (Error error = writer.writeResult(result, buffer++))
      return error;
  return std::move(writer.delegate);
}
