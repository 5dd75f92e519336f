//===- Avx2Winograd.cpp - Winograd's method with AVX2 ---------------------===//

#include "Avx2Tile.h"
#include "Winograd.h"

using namespace qopt_runtime;
using winograd::planes;

namespace {
struct Avx2 {
  using Words = avx2::Words;
  using Sums = avx2::Sums;
  using Panel = avx2::Panel;
  static constexpr size_t words = 16, panelWidth = avx2::panelWidth,
                          vectors = 2, headerBytes = sizeof(avx2::PanelHeader);
  /// A slice's transformed weights stay in the first cache.
  static constexpr size_t channelsOfSlice = 64;

  static Words load(const int8_t *from) { return avx2::loadWords(from); }

  static void multiply(const int16_t *inputs, size_t rows, size_t stride,
                       const int16_t *weights, size_t depth, Sums *sums,
                       bool adds) {
    auto run = [&](auto finish) {
      avx2::multiplyPanel(inputs, rows, stride, weights, depth, nullptr, 0,
                          finish);
    };
    if (adds)
      return run([=](size_t row, Sums low, Sums high) {
        sums[2 * planes * row] += low;
        sums[2 * planes * row + 1] += high;
      });
    run([=](size_t row, Sums low, Sums high) {
      sums[2 * planes * row] = low;
      sums[2 * planes * row + 1] = high;
    });
  }

  static void store(const GemmProblem &p, const Panel &panel, size_t pixel,
                    const Sums (&sums)[4], size_t count) {
    panel.storePixels(p, pixel, sums, count);
  }
};
} // namespace

bool qopt_runtime::suitsAvx2Winograd(const GemmProblem &p,
                                     const int8_t *filters) {
  // The transform of the weights costs about as much as three rows, and the
  // others add a quarter.
  return 5 * (winograd::countSquares(p) + 3) < countPixels(p) &&
         winograd::fits<Avx2>(p, filters);
}

const GemmKernel qopt_runtime::avx2Winograd{
    "avx2Winograd", winograd::layOut<Avx2>, avx2::pack, winograd::gather<Avx2>,
    winograd::multiply<Avx2>};
