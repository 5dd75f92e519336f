//===- RaiseEmbedding.cpp - Rows that a linalg op looks up ----------------===//

#include "Import/Raising.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::qopt;

/// Whether `op` asserts only that `index` is one of `numRows`.
static bool checksBounds(cf::AssertOp op, ArrayRef<Value> index,
                         int64_t numRows) {
  auto compare = op.getArg().getDefiningOp<arith::CmpIOp>();
  APInt bound;
  if (!compare || !llvm::is_contained(index, compare.getLhs()) ||
      !matchPattern(compare.getRhs(), m_ConstantInt(&bound)))
    return false;
  return compare.getPredicate() == arith::CmpIPredicate::slt
             ? bound.getSExtValue() == numRows
             : compare.getPredicate() == arith::CmpIPredicate::sge &&
                   bound.isZero();
}

Value qopt::raiseEmbedding(NNBuilder &b, Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || generic.getNumDpsInputs() != 1 || generic.getNumLoops() == 0)
    return nullptr;
  unsigned last = generic.getNumLoops() - 1;
  SmallVector<AffineMap> maps = generic.getIndexingMapsArray();
  Block &body = *generic.getBody();
  auto extract = body.back().getOperand(0).getDefiningOp<tensor::ExtractOp>();
  if (!extract || extract.getIndices().size() != 2 || !maps[1].isIdentity() ||
      maps[0] != maps[1].dropResult(last))
    return nullptr;

  Value indices = op->getOperand(0), table = extract.getTensor();
  Value index = body.getArgument(0);
  auto row = extract.getIndices()[0].getDefiningOp<arith::IndexCastOp>();
  auto column = extract.getIndices()[1].getDefiningOp<linalg::IndexOp>();
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (!row || row.getIn() != index || !column || column.getDim() != last ||
      !isa<TensorType>(indices.getType()) ||
      !(index.getType().isSignlessInteger(32) ||
        index.getType().isSignlessInteger(64)) ||
      table.getParentBlock() == &body || getShape(table)[0] < 1 ||
      getShape(table)[1] != shape.back())
    return nullptr;
  int64_t numRows = getShape(table)[0];
  for (Operation &scalar : body)
    if (auto check = dyn_cast<cf::AssertOp>(scalar);
        check ? !checksBounds(check, {index, row}, numRows)
              : !isMemoryEffectFree(&scalar))
      return nullptr;

  // The assertions would end the process, where this ends the run.
  bool isChecked = !body.getOps<cf::AssertOp>().empty();
  auto named = op->getLoc()->findInstanceOf<NameLoc>();
  if (isChecked)
    nn::CheckIndicesOp::create(
        b, named ? named.getName().getValue() : "embedding", indices,
        nn::createSize(b, op->getLoc(), numRows), /*wraps=*/false);
  return b.make<nn::EmbeddingOp>(shape, table, indices);
}
