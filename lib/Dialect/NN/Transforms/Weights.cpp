//===- Weights.cpp - Weights in other spellings ---------------------------===//
//
// An einsum with a parameter, a product with the weight on the left, and a
// batched product with stacked experts are all linear layers.
//
//===----------------------------------------------------------------------===//

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// A smaller matrix is not worth a layer of its own, and is likely to be
/// geometry. A taller stack is no set of experts.
static constexpr int64_t minElements = 1024, maxMatrices = 256;

namespace {
/// Builds ops that are named after `op`.
class Parts {
public:
  Parts(RewriterBase &rewriter, Operation *op) : b(rewriter), op(op) {}

  OriginAttr name(const Twine &suffix) {
    return renameOrigin(getOrigin(op),
                        b.getStringAttr(getLayerName(op) + suffix));
  }
  Value reshape(Value value, const Sizes &sizes) {
    return b.createOrFold<ReshapeOp>(op->getLoc(),
                                     withSizes(value.getType(), sizes), value,
                                     name(".reshape"));
  }
  /// Swaps the last two dimensions.
  Value transpose(Value value) {
    Sizes sizes = getSizes(value);
    auto order = llvm::to_vector(llvm::seq<int64_t>(sizes.size()));
    std::swap(sizes.back(), sizes.end()[-2]);
    std::swap(order.back(), order.end()[-2]);
    return PermuteOp::create(b, op->getLoc(), withSizes(value.getType(), sizes),
                             value, order, name(".permute"));
  }
  Value multiply(Value input, Value weight, const Twine &suffix) {
    Sizes sizes = getSizes(input);
    sizes.back() = getSizes(weight).back();
    return MmOp::create(b, op->getLoc(), withSizes(input.getType(), sizes),
                        input, weight, name(suffix));
  }
  Value multiplyStack(Value input, ArrayRef<Value> weights, size_t axis);

private:
  RewriterBase &b;
  Operation *op;
};
} // namespace

/// Each slice of `input` along `axis` has its own weight.
Value Parts::multiplyStack(Value input, ArrayRef<Value> weights, size_t axis) {
  Sizes sizes = getSizes(input);
  bool isShared = std::exchange(sizes[axis], 1) == 1;
  SmallVector<Value> results;
  SmallVector<int64_t> offsets(sizes.size()), strides(sizes.size(), 1);
  for (Value weight : weights) {
    Value slice =
        isShared ? input
                 : SliceOp::create(b, op->getLoc(),
                                   withSizes(input.getType(), sizes), input,
                                   offsets, strides, name(".slice"));
    results.push_back(multiply(slice, weight, "." + Twine(offsets[axis]++)));
  }
  sizes = getSizes(results.front());
  sizes[axis] = static_cast<int64_t>(weights.size());
  return CatOp::create(b, op->getLoc(), withSizes(input.getType(), sizes),
                       results, axis, name(".cat"));
}

/// Each matrix of `stack`, with a column for each output. Empty if the data is
/// missing.
static SmallVector<Value> splitMatrices(RewriterBase &rewriter, Value stack,
                                        bool transposes) {
  ArrayRef<int64_t> matrix = getShape(stack).take_back(2);
  int64_t count = llvm::product_of(getShape(stack).drop_back(2));
  auto all = llvm::expectedToOptional(
      reshapeElements(matchConstant(stack), {count * matrix[0], matrix[1]}));
  SmallVector<Value> matrices;
  for (int64_t i = 0; all && i < count; ++i) {
    auto own = llvm::expectedToOptional(
        sliceElements(*all, {i * matrix[0], 0}, matrix, {1, 1}));
    if (own && transposes)
      own = llvm::expectedToOptional(permuteElements(*own, {1, 0}));
    if (!own)
      return {};
    matrices.push_back(deriveConstant(rewriter, stack, *own));
  }
  return matrices;
}

bool nn::recomposeWeights(RewriterBase &rewriter, Operation *op) {
  auto matmul = dyn_cast<MatmulOp>(op);
  if (matmul ? matmul.getExact() : !isa<MmOp>(op))
    return false;
  bool isOnLeft = static_cast<bool>(matchConstant(op->getOperand(0)));
  Value stack = op->getOperand(!isOnLeft), input = op->getOperand(isOnLeft);
  Sizes result = getSizes(op->getResult(0));
  if ((!matmul && !isOnLeft) || !matchConstant(stack) || matchConstant(input) ||
      getShape(stack).size() < 2 || !hasKnownSizes(input.getType()) ||
      llvm::product_of(getShape(stack).take_back(2)) < minElements)
    return false;
  // The matrices lie along one dimension.
  ArrayRef<int64_t> batch = getShape(stack).drop_back(2);
  int64_t count = llvm::product_of(batch);
  const auto *along = llvm::find(batch, count);
  if (count == 0 || count > maxMatrices || (count != 1 && along == batch.end()))
    return false;
  SmallVector<Value> weights = splitMatrices(rewriter, stack, isOnLeft);
  if (weights.empty())
    return false;

  Parts parts(rewriter, op);
  Sizes sizes = getSizes(input);
  sizes.insert(sizes.begin(), result.size() - sizes.size(), 1);
  input = parts.reshape(input, sizes);
  if (isOnLeft)
    input = parts.transpose(input);
  Value product =
      count == 1
          ? parts.multiply(input, weights.front(), "")
          : parts.multiplyStack(input, weights,
                                result.size() - 2 - (batch.end() - along));
  rewriter.replaceOp(
      op, parts.reshape(isOnLeft ? parts.transpose(product) : product, result));
  return true;
}
