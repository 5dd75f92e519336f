//===- StackPlanes.cpp - A conv in three dimensions as one in two ---------===//
//
// Each plane of the result is an image of its own, whose channels are those of
// all the planes that its window covers.
//
//===----------------------------------------------------------------------===//

#include "NodeLowering.h"

#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

Value xnn::concatenate(ImplicitLocOpBuilder &b, ArrayRef<Value> inputs,
                       RankedTensorType type, int64_t axis) {
  auto segments = llvm::to_vector_of<Value, 6>(inputs);
  while (segments.size() > 1) {
    SmallVector<Value> rest = std::exchange(segments, {});
    for (size_t first = 0; first < rest.size(); first += maxConcatenated) {
      ArrayRef<Value> some =
          ArrayRef(rest).slice(first).take_front(maxConcatenated);
      Sizes sizes = getSizes(type);
      if (some.size() != rest.size())
        sizes[axis] =
            llvm::accumulate(some, Size(), [&](Size sum, Value segment) {
              return sum + getSizes(segment)[axis];
            });
      segments.push_back(
          some.size() == 1
              ? some.front()
              : ConcatenateOp::create(b, withSizes(type, sizes), some, axis));
    }
  }
  return segments.front();
}

static Value padWithZeros(ImplicitLocOpBuilder &b, Value value, size_t axis,
                          int64_t before, int64_t after) {
  if (before == 0 && after == 0)
    return value;
  Sizes sizes = getSizes(value);
  sizes[axis] = sizes[axis] + before + after;
  SmallVector<int64_t> begin(sizes.size()), end(sizes.size());
  begin[axis] = before;
  end[axis] = after;
  return PadOp::create(b, withSizes(value.getType(), sizes), value, begin, end,
                       APFloat(0.0f));
}

Value xnn::stackPlanes(ImplicitLocOpBuilder &b, Value volumes,
                       nn::ConvOp conv) {
  Sizes sizes = getSizes(volumes);
  Size batch = sizes[0], plane = countElements(ArrayRef(sizes).drop_front(2));
  int64_t depth = sizes[1].getDim(), count = conv.getType().getDimSize(2);
  Window window = conv.getWindows().front();
  auto reshape = [&](Value value, ArrayRef<Size> wanted) -> Value {
    return ReshapeOp::create(b, value, wanted);
  };

  // Tap `i` of result `j` reads plane `firsts[i] + j * stride`.
  SmallVector<int64_t> firsts;
  for (int64_t tap : llvm::seq(window.size))
    firsts.push_back((tap * window.dilation - window.padBegin) *
                     (conv.getTransposed() ? -1 : 1));
  int64_t stride = window.stride;
  if (conv.getTransposed()) {
    volumes = padWithZeros(b, reshape(volumes, {batch, depth, 1, plane}), 2, 0,
                           stride - 1);
    depth *= std::exchange(stride, 1);
  }
  // XNNPACK cannot slice with a step, so the step becomes a dimension.
  int64_t before = std::max<int64_t>(-*llvm::min_element(firsts), 0);
  int64_t steps =
      std::max((*llvm::max_element(firsts) + before) / stride + count,
               llvm::divideCeilSigned(before + depth, stride));
  volumes = padWithZeros(b, reshape(volumes, {batch, depth, plane}), 1, before,
                         steps * stride - before - depth);
  volumes = reshape(volumes, {batch, steps, stride, plane});

  int64_t groups = conv.getGroupsAttr().getInt(), channels = sizes[4].getDim();
  Sizes pixels{batch * count * sizes[2] * sizes[3] * groups, channels / groups};
  auto taps = llvm::map_to_vector(firsts, [&](int64_t first) {
    first += before;
    Value slice =
        steps * stride == count
            ? volumes
            : SliceOp::create(
                  b, withSizes(volumes.getType(), {batch, count, 1, plane}),
                  volumes,
                  ArrayRef<int64_t>{0, first / stride, first % stride, 0});
    return reshape(slice, pixels);
  });
  pixels.back() = pixels.back() * window.size;
  return reshape(concatenate(b, taps, withSizes(volumes.getType(), pixels), 1),
                 {batch * count, sizes[2], sizes[3], channels * window.size});
}
