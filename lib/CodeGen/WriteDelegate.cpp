//===- WriteDelegate.cpp - From xnn ops to a plan's subgraph --------------===//

#include "WritePlan.h"

#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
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
  explicit DelegateWriter(WeightTable &weights) : weights(weights) {}

  Error writeNode(Operation *op);
  Error writeResult(Value result, uint32_t buffer);

  qopt_plan::DelegateT delegate;

private:
  uint32_t addValue(Value like);
  Expected<uint32_t> getId(Value value);

  WeightTable &weights;
  DenseMap<Value, uint32_t> ids;
  /// The results of nodes that are not bound to a buffer yet.
  DenseSet<uint32_t> internal;
};

} // namespace

uint32_t DelegateWriter::addValue(Value like) {
  auto type = cast<RankedTensorType>(like.getType());
  qopt_plan::ValueT &value =
      *delegate.values.emplace_back(std::make_unique<qopt_plan::ValueT>());
  value.shape.assign(type.getShape().begin(), type.getShape().end());
  Type element = type.getElementType();
  if (auto uniform = dyn_cast<quant::UniformQuantizedType>(element)) {
    value.type = ValueType::Int8;
    value.scales = {static_cast<float>(uniform.getScale())};
    value.zero_point = static_cast<int32_t>(uniform.getZeroPoint());
  } else if (auto axis =
                 dyn_cast<quant::UniformQuantizedPerAxisType>(element)) {
    value.type = ValueType::FilterInt8;
    value.scales.assign(axis.getScales().begin(), axis.getScales().end());
  } else if (element.isInteger(32)) {
    // XNNPACK demands scales, but derives a bias's from the input and filter.
    value.type = ValueType::BiasInt32;
    value.scales.assign(type.getNumElements(), 1);
  }
  return delegate.values.size() - 1;
}

/// Adds a constant or an input when it is first used. Each cast of an argument
/// is an input of its own, since each may have other parameters.
Expected<uint32_t> DelegateWriter::getId(Value value) {
  if (auto found = ids.find(value); found != ids.end())
    return found->second;
  uint32_t id = ids[value] = addValue(value);

  if (auto constant = value.getDefiningOp<xnn::ConstantOp>()) {
    Expected<qopt_plan::Buffer> data = weights.insert(constant.getValue());
    if (!data)
      return data.takeError();
    delegate.values[id]->data = std::make_unique<qopt_plan::Buffer>(*data);
    return id;
  }
  auto cast = value.getDefiningOp<quant::StorageCastOp>();
  auto argument = dyn_cast<BlockArgument>(cast ? cast.getInput() : value);
  if (!argument)
    return makeError("a delegate can only cast its arguments and results");
  delegate.externals.emplace_back(id, argument.getArgNumber(), false);
  return id;
}

static void writeWindows(NodeT &node, ArrayRef<Window> windows) {
  for (const Window &window : windows)
    node.windows.emplace_back(window.size, window.stride, window.dilation,
                              window.padBegin, window.padEnd);
}

static Operator writeOperator(NodeT &node, Operation *op) {
  return TypeSwitch<Operation *, Operator>(op)
      .Case([](xnn::AddOp) { return Operator::Add; })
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
      .Case([&](xnn::ConvolutionOp conv) {
        writeWindows(node, conv.getWindows());
        node.groups = conv.getGroups();
        return Operator::Convolution;
      })
      .Case([&](xnn::MaxPoolingOp pool) {
        writeWindows(node, pool.getWindows());
        return Operator::MaxPooling;
      })
      .Case([&](xnn::MeanOp mean) {
        llvm::append_range(node.axes, mean.getAxes());
        return Operator::Mean;
      })
      .Case([&](xnn::TransposeOp transpose) {
        llvm::append_range(node.axes, transpose.getPermutation());
        return Operator::Transpose;
      })
      .DefaultUnreachable("every xnn node has an operator");
}

Error DelegateWriter::writeNode(Operation *op) {
  NodeT &node = *delegate.nodes.emplace_back(std::make_unique<NodeT>());
  node.op = writeOperator(node, op);
  if (auto min = op->getAttrOfType<FloatAttr>("min"))
    node.min = min.getValue().convertToFloat();
  if (auto max = op->getAttrOfType<FloatAttr>("max"))
    node.max = max.getValue().convertToFloat();
  for (Value operand : op->getOperands())
    if (Error error = getId(operand).moveInto(node.inputs.emplace_back()))
      return error;
  node.output = ids[op->getResult(0)] = addValue(op->getResult(0));
  internal.insert(node.output);
  return Error::success();
}

Error DelegateWriter::writeResult(Value result, uint32_t buffer) {
  if (auto cast = result.getDefiningOp<quant::StorageCastOp>())
    result = cast.getInput();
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
                                                   WeightTable &weights) {
  DelegateWriter writer(weights);
  for (xnn::NodeOpInterface node : delegate.getOps<xnn::NodeOpInterface>())
    if (Error error = writer.writeNode(node))
      return error;
  uint32_t buffer = delegate.getNumArguments();
  for (Value result : delegate.front().back().getOperands())
    if (Error error = writer.writeResult(result, buffer++))
      return error;
  return std::move(writer.delegate);
}
