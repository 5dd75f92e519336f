//===- ExpandRecurrent.cpp - The --nn-expand-recurrent pass ---------------===//
//
//                                  %gates = nn.linear %x, %wi
//   nn.recurrent %x, %h, ...  =>   scf.for %t ... iter_args(%all, %h) {
//                                    %own = nn.linear %h, %wh
//                                    %next = nn.cell %gates[%t], %own, %h
//                                    %all[%t] = %next }
//
//===----------------------------------------------------------------------===//

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"
#include "qopt/Dialect/NN/Transforms/Passes.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::qopt::nn {
#define GEN_PASS_DEF_NNEXPANDRECURRENT
#include "qopt/Dialect/NN/Transforms/Passes.h.inc"
} // namespace mlir::qopt::nn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// A batch of this size fills a GEMM's tiles by itself. Each step then computes
/// its own gates, which so never leave the cache.
static constexpr int64_t minBatchForOwnGates = 8;

static Value createLinear(ImplicitLocOpBuilder &b, RecurrentOp op,
                          StringRef role, Value input, Value weight,
                          Value bias) {
  Sizes sizes = getSizes(input);
  sizes.back() = getSizes(weight).front();
  return LinearOp::create(
      b, withSizes(input.getType(), sizes), input, weight, bias,
      renameOrigin(getOrigin(op),
                   b.getStringAttr(getLayerName(op) + "." + role)));
}

/// Returns the next states.
static SmallVector<Value> createStep(ImplicitLocOpBuilder &b, RecurrentOp op,
                                     Value fromInput, ValueRange states) {
  Value fromHidden = createLinear(b, op, "hidden", states.front(),
                                  op.getWeight(1), op.getBias(1));
  SmallVector<Value> next =
      CellOp::create(
          b, SmallVector<Type>(states.size(), states.back().getType()),
          op.getKindAttr(), fromInput, fromHidden, states.back(), getOrigin(op))
          .getResults();
  if (Value projection = op.getProjection())
    next.front() = createLinear(b, op, "projection", next.front(), projection,
                                /*bias=*/nullptr);
  return next;
}

static void expand(RecurrentOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto computeGates = [&](Value input) {
    return createLinear(b, op, "input", input, op.getWeight(0), op.getBias(0));
  };
  bool hasOwnGates = getShape(op.getInput())[1] >= minBatchForOwnGates;
  Value sequence = hasOwnGates ? op.getInput() : computeGates(op.getInput());
  Sizes sizes = getSizes(sequence);
  Size steps = sizes.front();
  sizes.erase(sizes.begin());
  SmallVector<Value> carried{FillOp::create(
      b, op.getOutput().getType(),
      arith::ConstantOp::create(b, b.getF32FloatAttr(0)), /*origin=*/nullptr)};
  llvm::append_range(carried, op.getStates());
  Value zero = createSize(b, b.getLoc(), 0),
        end = createSize(b, b.getLoc(), steps),
        one = createSize(b, b.getLoc(), 1);
  auto loop = scf::ForOp::create(b, zero, end, one, carried);

  b.setInsertionPointToStart(loop.getBody());
  Value step = loop.getInductionVar();
  if (op.getReverse())
    step = arith::SubIOp::create(b, createSize(b, b.getLoc(), steps - 1), step);
  Value place = FillOp::create(
      b, RankedTensorType::get({}, b.getI64Type()),
      arith::IndexCastOp::create(b, b.getI64Type(), step), /*origin=*/nullptr);
  DenseI64ArrayAttr firstAxis = b.getDenseI64ArrayAttr(0);
  Value item = IndexOp::create(b, withSizes(sequence.getType(), sizes),
                               sequence, place, firstAxis, /*origin=*/nullptr);
  SmallVector<Value> next =
      createStep(b, op, hasOwnGates ? computeGates(item) : item,
                 loop.getRegionIterArgs().drop_front());
  Value output = loop.getRegionIterArgs().front();
  next.insert(next.begin(),
              IndexPutOp::create(b, output.getType(), output, next.front(),
                                 place, firstAxis, /*accumulate=*/nullptr,
                                 /*reduce=*/nullptr, /*origin=*/nullptr));
  scf::YieldOp::create(b, next);
  op->replaceAllUsesWith(loop);
  op.erase();
}

namespace {
struct NNExpandRecurrentPass
    : nn::impl::NNExpandRecurrentBase<NNExpandRecurrentPass> {
  void runOnOperation() override { getOperation().walk(expand); }
};
} // namespace
