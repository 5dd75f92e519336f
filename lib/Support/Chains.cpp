//===- Chains.cpp - Weights whose products add up in 16 bits --------------===//

#include "qopt/Support/Chains.h"

#include <algorithm>
#include <array>

using namespace mlir::qopt;

template <int64_t Length>
static bool areSafe(const int8_t *row, int64_t blocks) {
  int unsafe = 0;
  for (int64_t block = 0; block < blocks; ++block, row += 2 * Length) {
    for (int64_t chain = 0; chain < 2; ++chain) {
      int positive = 0, negative = 0, bits = 0;
      for (int64_t member = 0; member < Length; ++member) {
        // NOLINTNEXTLINE(*-signed-char-misuse)
        int weight = row[locateInChain(Length, chain, member)];
        positive += std::max(weight, 0);
        negative -= std::min(weight, 0);
        bits |= weight;
      }
      unsafe |= bits & (getChainUnit(std::max(positive, negative)) - 1);
    }
  }
  return unsafe == 0;
}

bool mlir::qopt::hasSafeChains(const int8_t *row, int64_t size,
                               int64_t length) {
  auto check = length == 2 ? areSafe<2> : length == 4 ? areSafe<4> : areSafe<6>;
  int64_t rest = size % (2 * length);
  std::array<int8_t, 2 * maxChainLength> last{};
  std::copy_n(row + size - rest, rest, last.begin());
  return check(row, size / (2 * length)) && check(last.data(), 1);
}
