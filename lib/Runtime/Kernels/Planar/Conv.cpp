//===- Conv.cpp - A float conv on channels-first tensors ------------------===//

#include "Conv.h"
#include "Runtime/Format/Verify.h"

#include <algorithm>
#include <utility>

using namespace qopt_runtime;

/// A block's sheets stay in the second cache while the weights pass by.
static constexpr size_t floatsOfBlock = size_t(1) << 16;
/// Whole tiles for every width of vectors.
static constexpr size_t pixelsOfTiles = 96;
/// Beyond this, a block gains nothing, and leaves the threads fewer tasks.
static constexpr size_t maxPixelsOfBlock = 12 * pixelsOfTiles;

static ConvKernel &selectKernel() {
#ifdef __x86_64__
  uint32_t level = getHostTarget().level;
  if (level != 3)
    return level < 3 ? convolveBlock4 : convolveBlock16;
#endif
  return convolveBlock8;
}

/// Beyond its length, sharing would gather more and not less.
static bool canShare(const GemmAxis &axis, size_t length) {
  return axis.stride == 1 && axis.dilation <= length;
}

/// The first block, which no other exceeds.
static ConvBlock chooseBlock(const ConvProblem &p, size_t threads) {
  size_t planes = p.batch * p.groups * p.z.output;
  size_t most = std::min(
      maxPixelsOfBlock,
      roundUp(divideUp(p.y.output * p.x.output, divideUp(threads, planes)),
              pixelsOfTiles));
  bool slides = p.outChannels == 1 && p.y.size > 1 && canShare(p.y, 1) &&
                canShare(p.x, std::min(p.x.output, pixelsOfTiles));
  ConvBlock block{};
  auto fits = [&](size_t rows, size_t columns) {
    block.rows = rows;
    block.columns = columns;
    block.rowsShare = canShare(p.y, rows);
    block.columnsShare = slides || (rows == 1 && canShare(p.x, columns));
    return getByteSize({countSheets(p, block), countLines(p, block),
                        getLineLength(p, block)},
                       1) <= floatsOfBlock;
  };
  size_t columns = std::min(p.x.output, slides ? pixelsOfTiles : most);
  while (!fits(1, columns) && columns > pixelsOfTiles)
    columns = (columns - 1) / pixelsOfTiles * pixelsOfTiles;
  if (columns < p.x.output && !slides)
    return block;

  size_t step = slides ? rowsOfSlide : 1;
  size_t rows = roundUp(std::min(divideUp(most, columns), p.y.output), step);
  while (!fits(rows, columns) && (rows - step) * columns >= pixelsOfTiles)
    rows -= step;
  // Equal blocks leave no thread waiting.
  fits(roundUp(divideUp(p.y.output, divideUp(p.y.output, rows)), step),
       columns);
  return block;
}

void qopt_runtime::convolve(const ConvProblem &p, void *const *buffers,
                            const ThreadPool &pool, Memory &scratch) {
  ConvKernel &kernel = selectKernel();
  ConvBlock full = chooseBlock(p, pool.getCount());
  size_t rows = full.rows, columns = full.columns;
  size_t offsetBytes = getPaddedSize(getByteSize(
      {p.inChannels, p.z.size, p.y.size, p.x.size}, sizeof(size_t)));
  size_t bytes =
      offsetBytes +
      getPaddedSize(getByteSize({countSheets(p, full), getSheetStride(p, full)},
                                sizeof(float)));
  scratch.reserve(bytes * pool.getCount());

  size_t across = divideUp(p.x.output, columns),
         down = divideUp(p.y.output, rows);
  pool.forEach(p.batch * p.groups * p.z.output * down * across,
               [&](size_t thread, size_t task) {
                 auto take = [&](size_t count) {
                   return std::exchange(task, task / count) % count;
                 };
                 ConvBlock block = full;
                 block.firstColumn = take(across) * columns;
                 block.columns =
                     std::min(columns, p.x.output - block.firstColumn);
                 block.firstRow = take(down) * rows;
                 block.rows = std::min(rows, p.y.output - block.firstRow);
                 block.plane = take(p.z.output);
                 block.group = take(p.groups);
                 block.image = task;
                 char *own = scratch.get() + thread * bytes;
                 kernel(p, block, buffers, reinterpret_cast<size_t *>(own),
                        reinterpret_cast<float *>(own + offsetBytes));
               });
}
