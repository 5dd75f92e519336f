//===- InferSizes.cpp - The sizes of results ------------------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// How many places `window` has along `size`.
static Size slide(const Window &window, Size size) {
  if (size.isStatic())
    return window.getOutputSize(size.getDim());
  Size room = size + (window.padBegin + window.padEnd - window.getExtent());
  return room.apply(AffineExprKind::FloorDiv, window.stride) + 1;
}

Sizes ConvOp::inferSizes(Adaptor op) {
  ArrayRef<int64_t> weight = getShape(op.getWeight());
  Sizes sizes = getSizes(op.getInput());
  sizes[1] = op.getTransposed()
                 ? weight[1] * static_cast<int64_t>(op.getGroups())
                 : weight[0];
  for (auto [window, size] : llvm::zip(
           zipWindows(weight.drop_front(2), op.getStrides(), op.getDilations(),
                      op.getPadBegin(), op.getPadEnd()),
           llvm::drop_begin(sizes, 2))) {
    if (!op.getTransposed())
      size = slide(window, size);
    else if (size != 0)
      size = (size - 1) * window.stride +
             (window.getExtent() - window.padBegin - window.padEnd);
  }
  return sizes;
}

template <typename Adaptor>
static Sizes inferPool(Adaptor op, ArrayRef<int64_t> dilations) {
  Sizes sizes = getSizes(op.getInput());
  for (auto [window, size] :
       llvm::zip(zipWindows(op.getKernel(), op.getStrides(), dilations,
                            op.getPadding(), op.getPadding()),
                 llvm::drop_begin(sizes, 2)))
    size = slide(op.getCeilMode() ? window.roundedUp(size.getDim()) : window,
                 size);
  return sizes;
}

Sizes MaxPoolOp::inferSizes(Adaptor op) {
  return inferPool(op, op.getDilations());
}

Sizes AvgPoolOp::inferSizes(Adaptor op) { return inferPool(op, {}); }

template <typename Adaptor>
static Sizes inferGemm(Adaptor op, size_t channelAxis) {
  Sizes sizes = getSizes(op.getInput());
  sizes.back() = getSizes(op.getWeight())[channelAxis];
  return sizes;
}

Sizes LinearOp::inferSizes(Adaptor op) { return inferGemm(op, 0); }
Sizes MmOp::inferSizes(Adaptor op) { return inferGemm(op, 1); }
Sizes AddmmOp::inferSizes(Adaptor op) { return inferGemm(op, 1); }

Sizes MatmulOp::inferSizes(Adaptor op) {
  Sizes lhs = getSizes(op.getLhs()), rhs = getSizes(op.getRhs());
  Sizes sizes =
      broadcastSizes(ArrayRef(lhs).drop_back(2), ArrayRef(rhs).drop_back(2));
  sizes.append({lhs[lhs.size() - 2], rhs.back()});
  return sizes;
}

Sizes EmbeddingOp::inferSizes(Adaptor op) {
  Sizes sizes = getSizes(op.getInput());
  sizes.push_back(getSizes(op.getTable()).back());
  return sizes;
}

Sizes AttentionOp::inferSizes(Adaptor op) {
  Sizes sizes = getSizes(op.getQuery());
  sizes.back() = getSizes(op.getValue()).back();
  ArrayRef<int64_t> swapped = op.getTokensFirst();
  if (llvm::is_contained(swapped, 0) != llvm::is_contained(swapped, 3))
    std::swap(sizes[1], sizes[2]);
  return sizes;
}

Sizes PermuteOp::inferSizes(Adaptor op) {
  return Sizes(applyPermutation(ArrayRef<Size>(getSizes(op.getInput())),
                                op.getPermutation()));
}

Sizes CatOp::inferSizes(Adaptor op) {
  Sizes sizes = getSizes(op.getInputs().front());
  for (Value input : op.getInputs().drop_front())
    sizes[op.getAxis()] = sizes[op.getAxis()] + getSizes(input)[op.getAxis()];
  return sizes;
}

Sizes PadOp::inferSizes(Adaptor op) {
  Sizes sizes = getSizes(op.getInput());
  for (auto [size, before, after] :
       llvm::zip(sizes, op.getPadBegin(), op.getPadEnd()))
    size = size + (before + after);
  return sizes;
}
