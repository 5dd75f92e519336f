//===- ControlFlow.cpp - Subgraphs and sequences --------------------------===//

#include "Converters.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

static constexpr int64_t maxUnrolled = 256;

static Tensors toTensors(GraphBuilder &b, ArrayRef<Item> items) {
  return llvm::map_to_vector<4>(items, [&](const Item &item) {
    b.check(static_cast<bool>(item.tensor),
            "it cannot pass a sequence in or out of its subgraph");
    return item.tensor ? item.tensor : b.number(0);
  });
}

static SmallVector<Item> toItems(ArrayRef<Tensor> tensors) {
  return llvm::to_vector_of<Item>(tensors);
}

static SmallVector<Item> listInputs(Node &n, size_t first, size_t end) {
  return llvm::map_to_vector(llvm::seq(std::min(first, end), end),
                             [&](size_t index) { return n.item(index); });
}

static Tensor call(Node &n) {
  if (const GraphDef *body = n.getGraph("body"))
    n.setAll(n.call(
        *body,
        listInputs(n, 0, std::max(n.countInputs(), body->inputs.size()))));
  return {};
}

static Tensor branch(Node &n) {
  GraphBuilder &b = n.b;
  Tensor condition = n.input(0).reshape({});
  const GraphDef *yes = n.getGraph("then_branch"),
                 *no = n.getGraph("else_branch");
  if (b.hasFailed())
    return {};
  Size truth = b.values.get(condition.getValue())[0].top;
  if (!truth.isStatic() && !(truth.isKnown() && n.isSpecialized())) {
    n.setAll(toItems(b.branch(condition, [&](bool holds) {
      const GraphDef &side = holds ? *yes : *no;
      return toTensors(b, truth.isKnown() ? n.callWithOwnSizes(side)
                                          : n.call(side, {}));
    })));
    if (b.failure && !truth.isKnown())
      b.failure->causes.push_back(condition.getValue());
    if (!b.failure || !truth.isKnown())
      return {};
    n.specialize();
  }

  // The examples may not reach a region. Exporters test for what they expect,
  // as for a size of 1 before they squeeze it.
  std::optional<int64_t> example = b.solver.getExample(truth);
  bool holds = b.solver.isEquality(truth) && b.isInRegion()
                   ? true
                   : example.value_or(1) != 0;
  b.check(truth.isStatic() || b.solver.requireEqual(truth, holds),
          "its branches cannot be joined");
  n.setAll(n.call(holds ? *yes : *no, {}));
  return {};
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

static void unroll(Node &n, const GraphDef &body, int64_t count, Tensor goesOn,
                   SmallVector<Item> carried) {
  GraphBuilder &b = n.b;
  SmallVector<Tensors> stacks(body.outputs.size() - 1 - carried.size());
  for (int64_t turn = 0; turn < count && !b.hasFailed(); ++turn) {
    if (goesOn && b.fixIntegers(goesOn, "the condition of a loop whose shapes "
                                        "change") == Axes{0})
      break;
    SmallVector<Item> arguments{b.size(turn), b.number(1, DataType::Bool)};
    llvm::append_range(arguments, carried);
    SmallVector<Item> results = n.call(body, arguments);
    goesOn = goesOn ? toTensors(b, results[0])[0] : goesOn;
    std::copy_n(results.begin() + 1, carried.size(), carried.begin());
    for (auto [all, x] : llvm::zip(
             stacks, toTensors(b, ArrayRef(results).take_back(stacks.size()))))
      all.push_back(x);
  }
  for (const Tensors &all : stacks)
    if (b.check(!all.empty(), "it gathers values, but never runs"))
      carried.push_back(stack(all, 0));
  n.setAll(carried);
}

static Tensor loop(Node &n) {
  GraphBuilder &b = n.b;
  Tensor count = n.optional(0), starts = n.optional(1);
  SmallVector<Item> carried = listInputs(n, 2, n.countInputs());
  const GraphDef *body = n.getGraph("body");
  if (!body ||
      !b.check(body->outputs.size() > carried.size(),
               "its body gives too few values") ||
      !b.check(count || starts, "it never ends"))
    return {};
  std::optional<int64_t> fixed =
      count ? matchInteger(count.getValue()) : std::nullopt;
  bool canUnroll = fixed && *fixed <= maxUnrolled;
  if (!canUnroll || !n.isSpecialized()) {
    auto step = [&](const Tensor &turn, ArrayRef<Tensor> now) {
      SmallVector<Item> arguments{turn, b.number(1, DataType::Bool)};
      llvm::append_range(arguments, now);
      Tensors results = toTensors(b, n.call(*body, arguments));
      return GraphBuilder::Step{
          Tensors(ArrayRef(results).slice(1, now.size())),
          Tensors(ArrayRef(results).drop_front(1 + now.size())),
          starts ? results[0] : Tensor()};
    };
    n.setAll(toItems(b.repeat(count, starts, toTensors(b, carried), step)));
    if (b.failure && count)
      b.failure->causes.push_back(count.getValue());
    if (!b.failure || !canUnroll)
      return {};
    n.specialize();
  }
  unroll(n, *body, fixed.value_or(0), starts, carried);
  return {};
}

static Tensor scan(Node &n) {
  GraphBuilder &b = n.b;
  Tensors inputs = n.getOpset() < 9 ? Tensors() : n.allInputs();
  size_t count = n.getCount("num_scan_inputs");
  const GraphDef *body = n.getGraph("body");
  if (!b.check(n.getOpset() >= 9, "it is supported from opset 9 on") ||
      !b.check(count <= inputs.size() &&
                   body->outputs.size() >= inputs.size() - count,
               "its body does not fit its inputs"))
    return {};
  size_t numStates = inputs.size() - count;
  size_t numStacks = body->outputs.size() - numStates;

  Tensors sequences;
  for (auto [x, axis, reverses] :
       llvm::zip(ArrayRef(inputs).take_back(count),
                 n.getInts("scan_input_axes", count, 0, INT32_MIN),
                 n.getInts("scan_input_directions", count, 0, 0))) {
    Tensor own = (reverses ? x.flip(axis) : x).moveAxis(axis, 0);
    Size length = (sequences.empty() ? own : sequences[0]).size(0);
    sequences.push_back(own.restate(own.sizesWith(0, length)));
  }
  Tensors results = b.repeat(
      b.size(sequences[0].size(0)), {}, ArrayRef(inputs).take_front(numStates),
      [&](const Tensor &turn, ArrayRef<Tensor> states) {
        SmallVector<Item> arguments = toItems(states);
        for (const Tensor &x : sequences)
          arguments.push_back(x.index(turn));
        Tensors next = toTensors(b, n.call(*body, arguments));
        return GraphBuilder::Step{
            Tensors(ArrayRef(next).take_front(numStates)),
            Tensors(ArrayRef(next).drop_front(numStates))};
      });
  for (auto [x, axis, reverses] :
       llvm::zip(llvm::drop_begin(results, numStates),
                 n.getInts("scan_output_axes", numStacks, 0, INT32_MIN),
                 n.getInts("scan_output_directions", numStacks, 0, 0)))
    x = (reverses ? x.flip(0) : x).moveAxis(0, axis);
  n.setAll(toItems(results));
  return {};
}

//===----------------------------------------------------------------------===//
// Sequences
//===----------------------------------------------------------------------===//

/// The place that input `index` names among `count`, by default the last.
static std::optional<size_t> findPlace(Node &n, size_t index, size_t length,
                                       size_t count) {
  Tensor given = n.optional(index);
  Axes places = given ? n.b.fixIntegers(given, "its position")
                      : Axes{static_cast<int64_t>(count) - 1};
  size_t place = places.size() != 1 ? count
                 : places[0] < 0    ? length + places[0]
                                    : places[0];
  return n.b.check(place < count, "its position is outside the sequence")
             ? std::optional(place)
             : std::nullopt;
}

static Tensor giveSequence(Node &n, Tensors sequence) {
  n.set(0, Item(std::move(sequence)));
  return {};
}

static Tensor sequenceAt(Node &n) {
  Tensors all = n.sequence(0);
  std::optional<size_t> place = findPlace(n, 1, all.size(), all.size());
  return place ? all[*place] : Tensor();
}

static Tensor sequenceInsert(Node &n) {
  Tensors all = n.sequence(0);
  if (std::optional<size_t> place = findPlace(n, 2, all.size(), all.size() + 1))
    all.insert(all.begin() + *place, n.input(1));
  return giveSequence(n, all);
}

static Tensor sequenceErase(Node &n) {
  Tensors all = n.sequence(0);
  if (std::optional<size_t> place = findPlace(n, 1, all.size(), all.size()))
    all.erase(all.begin() + *place);
  return giveSequence(n, all);
}

static Tensor concatFromSequence(Node &n) {
  Tensors all = n.sequence(0);
  return n.b.check(!all.empty(), "its sequence is empty")
             ? (n.getFlag("new_axis") ? stack : concat)(all, n.getInt("axis"))
             : Tensor();
}

static Tensor passOn(Node &n) {
  n.set(0, n.item(0));
  return {};
}

ArrayRef<Converter> qopt::onnx::getControlFlowConverters() {
  constexpr StringLiteral fixedPosition = "a fixed position";
  static const Converter all[] = {
      {callOp, call},
      {"ConcatFromSequence", concatFromSequence},
      {"Identity", passOn},
      {"If", branch,
       "branches of equal ranks, unless sizes or settings choose"},
      {"Loop", loop,
       "shapes that change, and sequences, need a fixed count up to 256"},
      {"OptionalGetElement", passOn},
      {"OptionalHasElement",
       [](Node &n) {
         Item item = n.item(0);
         return n.b.number(item.tensor || item.sequence, DataType::Bool);
       }},
      {"Scan", scan, "from opset 9"},
      {"SequenceAt", sequenceAt, fixedPosition},
      {"SequenceConstruct",
       [](Node &n) { return giveSequence(n, n.allInputs()); }},
      {"SequenceEmpty",
       [](Node &n) {
         n.ignore({"dtype"});
         return giveSequence(n, {});
       }},
      {"SequenceErase", sequenceErase, fixedPosition},
      {"SequenceInsert", sequenceInsert, fixedPosition},
      {"SequenceLength",
       [](Node &n) {
         return n.b.size(static_cast<int64_t>(n.sequence(0).size()));
       }},
  };
  return all;
}
