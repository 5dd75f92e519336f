//===- Cells.cpp - The gates of recurrent layers --------------------------===//

#include "Lowerings.h"
#include "Scalars.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// The polynomial for tanh is shorter than that for an exponential.
static Value sigmoid(Scalars &s, Value x) {
  Value half = s.number(0.5, x);
  return s.add(s.mul(math::TanhOp::create(s.b, s.mul(x, half)), half), half);
}

SmallVector<Value> nn::lowerCell(LinalgBuilder &b, CellOp op) {
  Scalars s(b);
  RankedTensorType type = op.getState().getType();
  Sizes sizes = getSizes(type);
  sizes.insert(sizes.begin() + 1, CellOp::countGates(op.getKind()));
  Value fromInput = b.createReshape(op.getFromInput(), sizes),
        fromHidden = b.createReshape(op.getFromHidden(), sizes);
  // `body` gets the two terms of each of `gates`, and then the state.
  auto compute = [&](ArrayRef<int64_t> gates, Value state,
                     LinalgBuilder::Body body) {
    Indices own = b.getLoops(0, 2);
    SmallVector<Value> inputs;
    SmallVector<Indices> indices;
    for (int64_t gate : gates) {
      inputs.append({fromInput, fromHidden});
      indices.append(2, Indices{own[0], b.getAffineConstantExpr(gate), own[1]});
    }
    inputs.push_back(state);
    indices.append(2, own);
    return b.createGeneric(inputs, b.createEmpty(type), indices, body);
  };
  auto open = [&](ValueRange x) { return sigmoid(s, s.add(x[0], x[1])); };
  auto tanh = [&](Value x) -> Value { return math::TanhOp::create(b, x); };

  if (op.getKind() == "lstm") {
    Value cell = compute({0, 1, 2}, op.getState(), [&](ValueRange x) {
      Value kept = s.mul(open(x.drop_front(2)), x[6]);
      Value entering = open(x);
      return s.add(kept, s.mul(entering, tanh(s.add(x[4], x[5]))));
    });
    return {compute(3, cell,
                    [&](ValueRange x) {
                      Value leaving = open(x);
                      return s.mul(leaving, tanh(x[2]));
                    }),
            cell};
  }
  if (op.getKind() == "gru")
    return {compute({0, 1, 2}, op.getState(), [&](ValueRange x) {
      Value fresh = tanh(s.add(x[4], s.mul(open(x), x[5])));
      Value update = open(x.drop_front(2));
      return s.add(fresh, s.mul(update, s.sub(x[6], fresh)));
    })};
  return {compute(0, op.getState(), [&](ValueRange x) {
    Value sum = s.add(x[0], x[1]);
    return op.getKind() == "tanh" ? tanh(sum) : s.max(sum, s.number(0, sum));
  })};
}
