//===- Outlining.cpp - Turn groups into functions -------------------------===//

#include "Outlining.h"

#include "qopt/Dialect/XNN/IR/XNNOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

namespace {

/// A copy of a group's ops, which becomes the body of its delegate.
class DelegateBody {
public:
  explicit DelegateBody(const Group &group);

  /// Adds the function to `symbols`, and creates a call of it.
  func::CallOp finish(ArrayRef<Value> results, SymbolTable &symbols,
                      const Twine &name);

  /// The values that the arguments stand for.
  SmallVector<Value> inputs;

private:
  void copy(Operation *op, ArrayRef<Value> nodeInputs);
  Value getInput(Value value);

  const Group &group;
  std::unique_ptr<Block> block = std::make_unique<Block>();
  OpBuilder builder;
  /// One node may take in a copy of the op whose result another receives as an
  /// argument, so the two are kept apart.
  IRMapping copies, arguments;
  DenseSet<Value> nodeResults;
};

} // namespace

Value DelegateBody::getInput(Value value) {
  if (nodeResults.contains(value))
    return copies.lookup(value);
  if (!arguments.contains(value)) {
    arguments.map(value, block->addArgument(value.getType(), value.getLoc()));
    inputs.push_back(value);
  }
  return arguments.lookup(value);
}

/// What is not an input of the node is a constant, a q/dq op or its parameters,
/// so this recurses a few levels deep at most.
void DelegateBody::copy(Operation *op, ArrayRef<Value> nodeInputs) {
  SmallVector<Value> operands;
  for (Value operand : op->getOperands()) {
    bool isInput = llvm::is_contained(nodeInputs, operand);
    if (!isInput && !copies.contains(operand))
      copy(operand.getDefiningOp(), nodeInputs);
    operands.push_back(isInput ? getInput(operand) : copies.lookup(operand));
  }
  builder.clone(*op, copies)->setOperands(operands);
}

DelegateBody::DelegateBody(const Group &group)
    : group(group), builder(group.front()->root->getContext()) {
  builder.setInsertionPointToStart(block.get());
  for (const Node *node : group) {
    SmallVector<Value, 2> nodeInputs = node->getInputs();
    for (Operation *op : node->getOps())
      copy(op, nodeInputs);
    nodeResults.insert(node->getResult());
  }
}

func::CallOp DelegateBody::finish(ArrayRef<Value> results, SymbolTable &symbols,
                                  const Twine &name) {
  Location loc = group.front()->root->getLoc();
  auto returned = func::ReturnOp::create(
      builder, loc,
      llvm::map_to_vector(results, [&](Value v) { return copies.lookup(v); }));
  auto function =
      func::FuncOp::create(loc, name.str(),
                           builder.getFunctionType(block->getArgumentTypes(),
                                                   returned.getOperandTypes()));
  function.setPrivate();
  function.setNoInline(true);
  XNNDialect::DelegateAttrHelper(builder.getContext())
      .setAttr(function, builder.getUnitAttr());
  function.getBody().push_back(block.release());
  symbols.insert(function);

  builder.setInsertionPoint(group.back()->root);
  return func::CallOp::create(builder, loc, function, inputs);
}

/// Hoists each op above its first user, and otherwise keeps the order. Unlike
/// `sortTopologically`, this is linear and keeps side effects in their order.
static void restoreOrder(Block &block, const Dependencies &dependencies) {
  SmallVector<Operation *> order;
  DenseSet<Operation *> visited;
  // Each op is pushed twice: to visit its dependencies, and then to be placed.
  SmallVector<std::pair<Operation *, bool>> stack;
  for (Operation &op : llvm::reverse(block))
    stack.emplace_back(&op, false);
  while (!stack.empty()) {
    auto [op, isReady] = stack.pop_back_val();
    if (isReady) {
      order.push_back(op);
    } else if (visited.insert(op).second) {
      stack.emplace_back(op, true);
      SmallVector<Operation *> before = dependencies.get(op);
      for (Operation *dependency : llvm::reverse(before))
        stack.emplace_back(dependency, false);
    }
  }
  for (Operation *op : order)
    op->moveBefore(&block, block.end());
}

void xnn::outlineGroups(Block &block, ArrayRef<Group> groups,
                        const NodeSet &all, SymbolTable &symbols,
                        unsigned firstNumber) {
  // Taken before the calls exist, which would seem to have side effects.
  Dependencies dependencies(block);

  std::vector<DelegateBody> bodies;
  bodies.reserve(groups.size());
  DenseSet<Value> passedToDelegates;
  SetVector<Operation *> replaced;
  for (const Group &group : groups) {
    passedToDelegates.insert_range(bodies.emplace_back(group).inputs);
    for (const Node *node : group)
      replaced.insert_range(node->getOps());
  }
  auto isUsedOnHost = [&](Value value) {
    return llvm::any_of(value.getUsers(), [&](Operation *user) {
      return !replaced.contains(user);
    });
  };
  for (Operation &op : llvm::reverse(block))
    if (all.isAbsorbed(&op) && llvm::none_of(op.getResults(), isUsedOnHost))
      replaced.insert(&op);

  SmallVector<std::pair<Value, Value>> replacements;
  for (auto [index, group, body] : llvm::enumerate(groups, bodies)) {
    SmallVector<Value> results;
    for (const Node *node : group)
      if (Value result = node->getResult();
          passedToDelegates.contains(result) || isUsedOnHost(result))
        results.push_back(result);
    func::CallOp call =
        body.finish(results, symbols, "delegate_" + Twine(firstNumber + index));
    for (auto [from, to] : llvm::zip_equal(results, call.getResults()))
      replacements.emplace_back(from, to);
  }

  for (auto [from, to] : replacements)
    from.replaceAllUsesWith(to);
  for (Operation *op : replaced)
    op->dropAllReferences();
  for (Operation *op : replaced)
    op->erase();
  restoreOrder(block, dependencies);
}
