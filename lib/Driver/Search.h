//===- Search.h - Find the few items that do the harm ---------------------===//

#ifndef QOPT_LIB_DRIVER_SEARCH_H
#define QOPT_LIB_DRIVER_SEARCH_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::qopt {

/// Items each add an unknown loss, and removing one has a known cost. This
/// finds a cheap set whose removal leaves a given loss at most.
class CulpritSearch {
public:
  struct Item {
    double cost;
    /// Items that are alike in the first of these, and then in the next, tend
    /// to do the same harm.
    SmallVector<std::string, 2> traits;
  };

  /// The loss that the items with these numbers add, with all others removed.
  using Measure = std::function<llvm::Expected<double>(ArrayRef<size_t>)>;

  /// `total` is the loss of all items.
  CulpritSearch(std::vector<Item> items, double total, Measure measure);

  /// Measures about `trials` times at most, and returns the items to remove.
  /// Another call builds on what this one has found.
  llvm::Expected<std::vector<size_t>> solve(double budget, int trials);

private:
  struct Group {
    std::vector<size_t> members;
    double cost, loss;
    bool isRemoved = false;
  };

  Group makeGroup(std::vector<size_t> members, double loss) const;
  double choose(double budget);
  std::pair<Group, Group> split(const Group &group) const;

  std::vector<Item> items;
  Measure measure;
  std::vector<Group> groups;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_DRIVER_SEARCH_H
