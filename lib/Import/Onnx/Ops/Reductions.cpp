//===- Reductions.cpp - Reductions, scans and losses ----------------------===//

#include "Converters.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

template <auto combine>
static Tensor reduce(Node &n) {
  Tensor x = n.input(0);
  Axes axes = n.findFixed("axes", 1).value_or(Axes());
  if (!n.getFlag("noop_with_empty_axes") && axes.empty())
    axes = x.axesFrom(0);
  Tensor result = std::invoke(combine, x, axes);
  return n.getFlag("keepdims", true) ? result : result.squeeze(axes);
}

static Tensor sumMagnitudes(const Tensor &x, ArrayRef<int64_t> axes) {
  return abs(x).sum(axes);
}

static Tensor sumSquares(const Tensor &x, ArrayRef<int64_t> axes) {
  return (x * x).sum(axes);
}

static Tensor length(const Tensor &x, ArrayRef<int64_t> axes) {
  return x.getBuilder()
      .map<SqrtOp>(sumSquares(x.toFloat(), axes))
      .to(x.getType());
}

static Tensor logSum(const Tensor &x, ArrayRef<int64_t> axes) {
  return x.getBuilder().map<LogOp>(x.sum(axes));
}

/// What to take off before an exponential, so that it cannot overflow.
static Tensor findShift(const Tensor &x, ArrayRef<int64_t> axes) {
  Tensor greatest = x.greatest(axes);
  return where(abs(greatest) < INFINITY, greatest, 0);
}

static Tensor logSumExp(const Tensor &x, ArrayRef<int64_t> axes) {
  Tensor shift = findShift(x, axes);
  return logSum(x.getBuilder().map<ExpOp>(x - shift), axes) + shift;
}

template <typename OpT>
static Tensor findPlace(const Tensor &x, int64_t axis) {
  GraphBuilder &b = x.getBuilder();
  b.check(b.solver.requireAtMost(1, x.size(axis)), "its axis is empty");
  return b.make<OpT>(DataType::Int64, x.sizesWith(axis, 1), x.widen(),
                     x.findAxis(axis));
}

template <typename OpT>
static Tensor argReduce(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.getInt("axis", 0);
  Tensor place =
      n.getFlag("select_last_index")
          ? n.b.size(x.size(axis) - 1) - findPlace<OpT>(x.flip(axis), axis)
          : findPlace<OpT>(x, axis);
  return n.getFlag("keepdims", true) ? place : place.squeeze(axis);
}

template <typename OpT, int identity>
static Tensor scan(Node &n) {
  Tensor x = n.input(0), wide = x.widen();
  Axes axes = n.b.fixIntegers(n.input(1), "its axis");
  if (!n.b.check(axes.size() == 1, "it needs one axis"))
    return x;
  int64_t axis = x.findAxis(axes[0]);
  bool reverses = n.getFlag("reverse");
  wide = reverses ? wide.flip(axis) : wide;
  if (n.getFlag("exclusive"))
    wide = wide.pad(axis, 1, -1, identity);
  wide =
      n.b.make<OpT>(wide.getType(), wide.sizes(), wide, axis).to(x.getType());
  return reverses ? wide.flip(axis) : wide;
}

static Tensor logCumSumExp(Node &n) {
  int64_t axis = n.getInt("axis", 0);
  Tensor x = n.input(0).moveAxis(axis, 0);
  Sizes item = reduceSizes(x.sizes(), 0, /*keepDims=*/false);
  Tensors results = n.b.repeat(
      n.b.size(x.size(0)), {}, n.b.number(-INFINITY, x.getType()).expand(item),
      [&](const Tensor &turn, ArrayRef<Tensor> total) {
        Tensor next =
            logSumExp(stack({total[0], x.index(turn)}, 0), 0).squeeze(0);
        return GraphBuilder::Step{{next}, {next}};
      });
  return results.back().moveAxis(0, axis);
}

//===----------------------------------------------------------------------===//
// Softmaxes
//===----------------------------------------------------------------------===//

static Tensor applyToRows(const Tensor &x, int64_t axis, int64_t opset,
                          function_ref<Tensor(const Tensor &, int64_t)> apply) {
  axis = x.findAxis(axis);
  if (opset >= 13 || x.count(axis + 1) == 1)
    return apply(x, axis);
  return apply(x.flatten(axis), axis).reshape(x.sizes());
}

Tensor qopt::onnx::softmaxOfOpset(const Tensor &x, int64_t axis,
                                  int64_t opset) {
  return applyToRows(x, axis, opset, std::mem_fn(&Tensor::softmax));
}

static Tensor logSoftmax(const Tensor &x, int64_t axis) {
  // Added to the 1 of the greatest, a small sum of the others would be lost.
  GraphBuilder &b = x.getBuilder();
  Tensor shifted = x - x.greatest(axis), isGreatest = equal(shifted, 0);
  Tensor others = where(isGreatest, 0, b.map<ExpOp>(shifted)).sum(axis);
  return shifted - b.map<Log1pOp>(isGreatest.toFloat().sum(axis) - 1 + others);
}

static Tensor hardmax(const Tensor &x, int64_t axis) {
  Tensor places = x.getBuilder().iota(x.size(axis), axis, x.rank());
  return equal(findPlace<ArgmaxOp>(x, axis), places).to(x.getType());
}

static int64_t getRowAxis(Node &n) {
  return n.getInt("axis", n.getOpset() >= 13 ? -1 : 1);
}

template <Tensor (*apply)(const Tensor &, int64_t)>
static Tensor onRows(Node &n) {
  return applyToRows(n.input(0), getRowAxis(n), n.getOpset(), apply);
}

//===----------------------------------------------------------------------===//
// Losses
//===----------------------------------------------------------------------===//

static Tensor likelihoodLoss(Node &n, const Tensor &logs) {
  Tensor labels = n.input(1).to(DataType::Int64), weights = n.optional(2);
  Tensor counts = n.b.number(1, DataType::Bool).expand(labels.sizes());
  if (n.find<int64_t>("ignore_index"))
    counts = unequal(labels, n.getInt("ignore_index"));
  labels = where(counts, labels, 0);
  n.b.assertThat((labels >= 0) & (labels < logs.size(1)),
                 "a label is not one of the classes");
  Tensor factors =
      weights ? where(counts, weights.index(labels), 0) : counts.toFloat();
  Tensor picked =
      logs.gather(1, labels.unsqueeze(1).restate(logs.sizesWith(1, 1)))
          .squeeze(1);
  Tensor losses = where(counts, -picked * factors, 0);
  StringRef reduction = n.getChoice("reduction", {"mean", "sum", "none"});
  if (reduction == "none")
    return losses;
  Tensor total = losses.flatten().sum(0);
  return (reduction == "sum" ? total : total / factors.flatten().sum(0))
      .reshape({});
}

static Tensor crossEntropyLoss(Node &n) {
  Tensor logs = logSoftmax(n.input(0), 1);
  n.set(1, logs);
  return likelihoodLoss(n, logs);
}

ArrayRef<Converter> qopt::onnx::getReductionConverters() {
  static const Converter all[] = {
      {"ArgMax", argReduce<ArgmaxOp>},
      {"ArgMin", argReduce<ArgminOp>},
      {"CumProd", scan<CumprodOp, 1>},
      {"CumSum", scan<CumsumOp, 0>},
      {"Hardmax", onRows<hardmax>},
      {"LogCumSumExp", logCumSumExp},
      {"LogSoftmax", onRows<logSoftmax>},
      {"NegativeLogLikelihoodLoss",
       [](Node &n) { return likelihoodLoss(n, n.input(0)); }},
      {"ReduceL1", reduce<sumMagnitudes>},
      {"ReduceL2", reduce<length>},
      {"ReduceLogSum", reduce<logSum>},
      {"ReduceLogSumExp", reduce<logSumExp>},
      {"ReduceMax", reduce<&Tensor::greatest>},
      {"ReduceMean", reduce<&Tensor::mean>},
      {"ReduceMin", reduce<&Tensor::least>},
      {"ReduceProd", reduce<&Tensor::product>},
      {"ReduceSum", reduce<&Tensor::sum>},
      {"ReduceSumSquare", reduce<sumSquares>},
      {"Softmax",
       [](Node &n) {
         return softmaxOfOpset(n.input(0), getRowAxis(n), n.getOpset());
       }},
      {"SoftmaxCrossEntropyLoss", crossEntropyLoss},
  };
  return all;
}
