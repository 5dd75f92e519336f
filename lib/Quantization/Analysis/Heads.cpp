//===- Heads.cpp - The head of a language model ---------------------------===//

#include "Heads.h"
#include "qopt/Dialect/NN/Transforms/Vocabulary.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Groups.h"
#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;

static bool haveEqualData(Value first, Value second) {
  ElementsAttr lhs = matchConstant(first), rhs = matchConstant(second);
  if (!lhs || !rhs || lhs.getType() != rhs.getType())
    return false;
  auto x = llvm::expectedToOptional(ConstantData::read(lhs));
  auto y = llvm::expectedToOptional(ConstantData::read(rhs));
  return x && y && x->getBytes() == y->getBytes();
}

DenseSet<Operation *>
quant_pattern::findHeadsAndTiedTables(ArrayRef<Operation *> layers) {
  SmallVector<nn::EmbeddingOp> lookUps;
  DenseMap<Block *, nn::WeightedOpInterface> lastLayers;
  for (Operation *op : layers) {
    if (auto lookUp = dyn_cast<nn::EmbeddingOp>(op))
      lookUps.push_back(lookUp);
    else if (auto layer = dyn_cast<nn::WeightedOpInterface>(op))
      lastLayers[getGroupOrSelf(op)->getBlock()] = layer;
  }

  DenseSet<Operation *> found;
  for (nn::EmbeddingOp lookUp : lookUps) {
    nn::WeightedOpInterface last =
        lastLayers.lookup(getGroupOrSelf(lookUp)->getBlock());
    if (!last || isa<nn::ConvOp>(last) ||
        getShape(last->getResult(0)).back() != nn::getVocabularySize(lookUp))
      continue;
    found.insert(last);
    // An encoder may have the same table.
    for (nn::EmbeddingOp other : lookUps)
      if (!found.contains(other) &&
          haveEqualData(other.getTable(), last.getWeight()))
        found.insert(other);
  }
  return found;
}
