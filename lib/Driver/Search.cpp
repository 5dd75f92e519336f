//===- Search.cpp - Find the few items that do the harm -------------------===//
//
// While several layers each ruin a model, taking any one out gains nothing. So
// this measures what a group does with all others out, and takes those losses
// to add up, as the powers of independent noises do. It splits only the groups
// that matter, so k culprits among n items take about k log n trials (adaptive
// group testing; Du and Hwang, "Combinatorial Group Testing and Its
// Applications").
//
//===----------------------------------------------------------------------===//

#include "Search.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace mlir;
using namespace mlir::qopt;

/// A split that could save less of the whole cost is not worth its trials.
static constexpr double minSaving = 0.002;

CulpritSearch::CulpritSearch(std::vector<Item> given, double total,
                             Measure measure)
    : items(std::move(given)), measure(std::move(measure)) {
  auto all = llvm::seq(items.size());
  groups.push_back(makeGroup({all.begin(), all.end()}, total));
  llvm::stable_sort(groups.front().members, [&](size_t a, size_t b) {
    return items[a].traits < items[b].traits;
  });
}

CulpritSearch::Group CulpritSearch::makeGroup(std::vector<size_t> members,
                                              double loss) const {
  double cost = 0;
  for (size_t member : members)
    cost += items[member].cost;
  return {std::move(members), cost, std::max(loss, 0.0)};
}

/// The greedy answer to a knapsack problem: it keeps the groups with the least
/// loss for their cost. Returns the cost of the others.
double CulpritSearch::choose(double budget) {
  llvm::stable_sort(groups, [](const Group &a, const Group &b) {
    return a.loss / a.cost < b.loss / b.cost;
  });
  double cost = 0;
  for (Group &group : groups) {
    group.isRemoved = group.loss > budget;
    (group.isRemoved ? cost : budget) +=
        group.isRemoved ? group.cost : -group.loss;
  }
  return cost;
}

/// At the border nearest the middle, among those of the first trait that
/// differs.
std::pair<CulpritSearch::Group, CulpritSearch::Group>
CulpritSearch::split(const Group &group) const {
  ArrayRef<size_t> members = group.members;
  auto rank = [&](size_t border) {
    const auto &before = items[members[border - 1]].traits,
               &after = items[members[border]].traits;
    return std::pair(llvm::mismatch(before, after).first - before.begin(),
                     std::max(border, members.size() - border));
  };
  size_t best = 1;
  for (size_t border : llvm::seq<size_t>(2, members.size()))
    best = rank(border) < rank(best) ? border : best;
  return {makeGroup(members.take_front(best).vec(), 0),
          makeGroup(members.drop_front(best).vec(), 0)};
}

llvm::Expected<std::vector<size_t>> CulpritSearch::solve(double budget,
                                                         int trials) {
  double whole = 0;
  for (const Item &item : items)
    whole += item.cost;
  for (double cost = choose(budget); trials > 0; cost = choose(budget)) {
    // A part of a removed group may be harmless. A part of a kept one may be
    // cheap to remove, and leave room for others.
    auto getSaving = [&](const Group &group) {
      if (group.members.size() == 1)
        return 0.0;
      return group.isRemoved ? group.cost
             : budget > 0    ? cost * group.loss / budget / 2
                             : 0.0;
    };
    auto group = llvm::max_element(groups, [&](const Group &a, const Group &b) {
      return getSaving(a) < getSaving(b);
    });
    if (getSaving(*group) <= minSaving * whole)
      break;

    auto [first, second] = split(*group);
    --trials;
    if (llvm::Error error = measure(first.members).moveInto(first.loss))
      return error;
    second.loss = group->loss - first.loss;
    // The difference of two large losses says little, since they saturate.
    if (first.loss > group->loss / 2) {
      --trials;
      if (llvm::Error error = measure(second.members).moveInto(second.loss))
        return error;
    }
    first.loss = std::max(first.loss, 0.0);
    second.loss = std::max(second.loss, 0.0);
    *group = std::move(first);
    groups.push_back(std::move(second));
  }

  std::vector<size_t> removed;
  for (const Group &group : groups)
    if (group.isRemoved)
      llvm::append_range(removed, group.members);
  return removed;
}
