//===- Grouping.cpp - Merge nodes into delegates --------------------------===//
//
// Every op gets a stage: even on the host, odd in XNNPACK, and never less than
// that of an op it depends on. A path that leaves a stage cannot come back to
// it, so nodes of one stage can merge without forming a cycle.
//
//===----------------------------------------------------------------------===//

#include "Grouping.h"

#include "qopt/Dialect/NN/IR/NNOps.h"

#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

/// Whether `op`, or an op in it, makes a size with any of `symbols`.
static bool hasSymbols(Operation *op, ArrayRef<unsigned> symbols) {
  return op
      ->walk([&](Operation *inner) {
        Sizes sizes;
        for (Value result : inner->getResults())
          llvm::append_range(sizes, hasKnownSizes(result.getType())
                                        ? getSizes(result)
                                        : Sizes{nn::matchSize(result)});
        return llvm::any_of(
                   sizes,
                   [&](Size size) { return nn::dependsOn(size, symbols); })
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

Dependencies::Dependencies(Block &block) {
  Operation *previous = nullptr;
  Operation *setter = nullptr;
  SmallVector<unsigned> symbols;
  for (Operation &op : block) {
    if (setter && hasSymbols(&op, symbols))
      setters[&op] = setter;
    if (isMemoryEffectFree(&op))
      continue;
    previousEffect[&op] = std::exchange(previous, &op);
    op.walk([&](nn::SetSizeOp set) {
      symbols.push_back(set.getSymbol());
      setter = &op;
    });
  }
}

SmallVector<Operation *> Dependencies::get(Operation *op) const {
  SmallVector<Operation *> result;
  if (Operation *previous = previousEffect.lookup(op))
    result.push_back(previous);
  if (Operation *setter = setters.lookup(op))
    result.push_back(setter);
  op->walk([&](Operation *nested) {
    for (Value operand : nested->getOperands())
      if (operand.getDefiningOp() && operand.getParentBlock() == op->getBlock())
        result.push_back(operand.getDefiningOp());
  });
  return result;
}

namespace {

/// A node, or an op on the host.
struct Vertex {
  const Node *node = nullptr;
  unsigned stage = 0;
  SmallVector<unsigned, 2> users;
};

class Grouper {
public:
  Grouper(Block &block, const NodeSet &all);

  void delay();
  void joinSiblings();
  std::vector<Group> getGroups() const;

private:
  void addVertex(const Node *node, ArrayRef<Operation *> ops,
                 ArrayRef<Operation *> dependencies);
  void delayTogether(ArrayRef<unsigned> members);

  /// In an order in which they can run.
  std::vector<Vertex> vertices;
  DenseMap<Operation *, unsigned> vertexOf;
  llvm::EquivalenceClasses<unsigned> merged;
};

} // namespace

/// Gives the vertex the earliest stage that it can have.
void Grouper::addVertex(const Node *node, ArrayRef<Operation *> ops,
                        ArrayRef<Operation *> dependencies) {
  unsigned id = vertices.size(), stage = 0;
  SmallVector<unsigned> producers;
  for (Operation *dependency : dependencies)
    if (auto found = vertexOf.find(dependency); found != vertexOf.end())
      producers.push_back(found->second);
  for (unsigned producer : producers) {
    vertices[producer].users.push_back(id);
    stage = std::max(stage, vertices[producer].stage);
  }
  if ((stage % 2 == 1) != (node != nullptr))
    ++stage;

  vertices.push_back({node, stage, {}});
  for (Operation *op : ops)
    vertexOf[op] = id;
  merged.insert(id);
  for (unsigned producer : producers)
    if (node && vertices[producer].stage == stage)
      merged.unionSets(producer, id);
}

Grouper::Grouper(Block &block, const NodeSet &all) {
  Dependencies dependencies(block);
  auto next = all.nodes.begin();
  for (Operation &op : block) {
    if (next != all.nodes.end() && next->root == &op) {
      const Node &node = *next++;
      addVertex(&node, node.getOps(),
                llvm::map_to_vector(node.getInputs(), [](Value input) {
                  return input.getDefiningOp();
                }));
    } else if (!vertexOf.contains(&op) && !all.isAbsorbed(&op)) {
      addVertex(nullptr, &op, dependencies.get(&op));
    }
  }
}

/// Moves a host op as late as its users allow, and a group into the stage of
/// its first users if those are nodes.
void Grouper::delayTogether(ArrayRef<unsigned> members) {
  constexpr unsigned lastStage = UINT_MAX - 1;
  SmallVector<unsigned> users;
  unsigned stage = lastStage;
  for (unsigned member : members) {
    for (unsigned user : vertices[member].users) {
      if (merged.isEquivalent(user, member))
        continue;
      users.push_back(user);
      stage = std::min(stage, vertices[user].stage);
    }
  }

  if (!vertices[members.front()].node) {
    vertices[members.front()].stage = stage - stage % 2;
    return;
  }
  if (stage % 2 == 0)
    return;
  for (unsigned member : members)
    vertices[member].stage = stage;
  for (unsigned user : users)
    if (vertices[user].stage == stage)
      merged.unionSets(user, members.front());
}

/// The earliest stages leave a group apart from a later one that it feeds, when
/// that one also waits for the host. Going backwards joins them.
void Grouper::delay() {
  llvm::MapVector<unsigned, SmallVector<unsigned>> byLeader;
  for (unsigned id : llvm::seq<unsigned>(vertices.size()))
    byLeader[merged.getLeaderValue(id)].push_back(id);
  auto units = byLeader.takeVector();
  llvm::stable_sort(units, [&](const auto &lhs, const auto &rhs) {
    return vertices[lhs.first].stage < vertices[rhs.first].stage;
  });
  for (const auto &unit : llvm::reverse(units))
    delayTogether(unit.second);
}

/// Dynamic layers in one delegate share the quantized form of their input.
void Grouper::joinSiblings() {
  DenseMap<std::pair<Value, unsigned>, unsigned> firstReader;
  for (auto [id, vertex] : llvm::enumerate(vertices))
    if (vertex.node && vertex.node->precision == Precision::Dynamic)
      for (Value input : vertex.node->getInputs())
        merged.unionSets(
            firstReader.try_emplace({input, vertex.stage}, id).first->second,
            id);
}

std::vector<Group> Grouper::getGroups() const {
  std::vector<Group> groups;
  DenseMap<unsigned, size_t> groupOf;
  for (auto [id, vertex] : llvm::enumerate(vertices)) {
    if (!vertex.node)
      continue;
    auto [entry, isNew] =
        groupOf.try_emplace(merged.getLeaderValue(id), groups.size());
    if (isNew)
      groups.emplace_back();
    groups[entry->second].push_back(vertex.node);
  }
  return groups;
}

std::vector<Group> xnn::groupNodes(Block &block, const NodeSet &all,
                                   bool joinsSiblings) {
  Grouper grouper(block, all);
  if (joinsSiblings)
    grouper.joinSiblings();
  grouper.delay();
  return grouper.getGroups();
}
