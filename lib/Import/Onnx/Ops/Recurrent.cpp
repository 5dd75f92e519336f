//===- Recurrent.cpp - LSTM, GRU and RNN ----------------------------------===//

#include "Converters.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

namespace {
struct Activation {
  std::string name;
  std::optional<float> alpha = {}, beta = {};
};

/// One direction of a layer. What the node leaves out is null.
struct Direction {
  Tensor inputWeight, hiddenWeight, bias, peepholes;
  Tensors states;
  ArrayRef<Activation> activations;
  bool isReversed;
};

class RecurrentLayer {
public:
  explicit RecurrentLayer(Node &n);
  Tensor run();

private:
  void readActivations();
  /// These two give all hidden states, and then the last states.
  Tensors buildOp(const Direction &direction) const;
  Tensors buildLoop(const Direction &direction) const;
  Tensors step(const Direction &direction, const Tensor &fromInput,
               ArrayRef<Tensor> states) const;

  Node &n;
  GraphBuilder &b;
  bool isLSTM, isGRU, isBatchFirst, resetsLate, couplesGates;
  int64_t gates, numDirections;
  StringRef way;
  float clip;
  Tensor x, lengths;
  std::vector<Activation> activations;
  /// Whether `nn.recurrent` has these activations.
  bool isPlain = true;
};
} // namespace

RecurrentLayer::RecurrentLayer(Node &n)
    : n(n), b(n.b), isLSTM(n.getOp() == "LSTM"), isGRU(n.getOp() == "GRU"),
      isBatchFirst(n.getFlag("layout")),
      resetsLate(n.getFlag("linear_before_reset")),
      couplesGates(n.getFlag("input_forget")), gates(isLSTM  ? 4
                                                     : isGRU ? 3
                                                             : 1),
      way(n.getChoice("direction", {"forward", "reverse", "bidirectional"})),
      clip(n.getFloat("clip", INFINITY)), x(n.input(0)),
      lengths(n.optional(4)) {
  n.ignore({"hidden_size"});
  numDirections = way == "bidirectional" ? 2 : 1;
  x.checkRank(3, 3);
  x = isBatchFirst ? x.moveAxis(0, 1) : x;
  // Exporters give each of a batch the whole length.
  if (Value same = lengths ? b.nn.getCompact(lengths.getValue()) : nullptr;
      same && SizeValues::isSmall(same.getType()) &&
      llvm::all_of(b.values.get(same),
                   [&](auto length) { return length.top == x.size(0); }))
    lengths = {};
  readActivations();
}

void RecurrentLayer::readActivations() {
  std::vector<std::string> own{"Tanh"};
  if (isLSTM || isGRU)
    own.insert(own.begin(), "Sigmoid");
  if (isLSTM)
    own.emplace_back("Tanh");
  const auto *names = n.find<std::vector<std::string>>("activations");
  size_t count = own.size() * numDirections;
  if (names &&
      !b.check(names->size() >= count, "it needs {0} activations", count))
    return;
  // Only the activations that have a parameter take one from its list.
  auto read = [&](StringRef name) {
    const auto *values = n.find<SmallVector<float>>(name);
    return values ? ArrayRef<float>(*values) : ArrayRef<float>();
  };
  ArrayRef<float> alphas = read("activation_alpha"),
                  betas = read("activation_beta");
  for (size_t i : llvm::seq(count)) {
    Activation activation{
        StringRef(names ? (*names)[i] : own[i % own.size()]).lower()};
    StringRef name = activation.name;
    bool hasBoth =
        llvm::is_contained({"affine", "scaledtanh", "hardsigmoid"}, name);
    if (!alphas.empty() &&
        (hasBoth ||
         llvm::is_contained({"leakyrelu", "thresholdedrelu", "elu"}, name)))
      activation.alpha = alphas.consume_front();
    if (!betas.empty() && hasBoth)
      activation.beta = betas.consume_front();
    isPlain &= name.equals_insensitive(own[i % own.size()]) ||
               (gates == 1 && name == "relu");
    activations.push_back(activation);
  }
}

Tensors RecurrentLayer::buildOp(const Direction &direction) const {
  // ONNX orders the gates (i, o, f, c) and (z, r, h).
  Axes order = isLSTM ? Axes{0, 2, 3, 1} : isGRU ? Axes{1, 0, 2} : Axes{0};
  auto reorder = [&](const Tensor &all) {
    return concat(llvm::map_to_vector(
                      order,
                      [&](int64_t gate) { return all.chunk(0, gate, gates); }),
                  0)
        .getValue();
  };
  auto others =
      llvm::map_to_vector(direction.states, std::mem_fn(&Tensor::getValue));
  SmallVector<Type> lastTypes(ValueRange(others).getTypes());
  others.append(
      {reorder(direction.inputWeight), reorder(direction.hiddenWeight)});
  if (direction.bias)
    others.append({reorder(direction.bias.chunk(0, 0, 2)),
                   reorder(direction.bias.chunk(0, 1, 2))});
  if (b.hasFailed())
    return Tensors(1 + lastTypes.size(), x);
  Sizes sizes = x.sizesWith(2, direction.states[0].size(1));
  StringRef kind = isLSTM  ? "lstm"
                   : isGRU ? "gru"
                           : StringRef(direction.activations[0].name);
  auto op = RecurrentOp::create(
      b.nn, NNBuilder::getTensor(sizes, b.nn.getF32Type()), lastTypes, kind,
      x.getValue(), others, direction.isReversed, OriginAttr());
  return llvm::map_to_vector<4>(op.getResults(), [&](Value result) {
    return Tensor(b, result, x.getType());
  });
}

Tensors RecurrentLayer::step(const Direction &direction,
                             const Tensor &fromInput,
                             ArrayRef<Tensor> states) const {
  auto apply = [&](size_t index, const Tensor &sum, bool clips = true) {
    const auto &[name, alpha, beta] = direction.activations[index];
    return activate(clips ? clamp(sum, -clip, clip) : sum, name, alpha, beta);
  };
  // The gates from `first` on, as the hidden state's layer gives them.
  auto project = [&](const Tensor &state, int64_t first, int64_t count) {
    Size width = state.size(1);
    Tensor y = linear(
        state, direction.hiddenWeight.slice(0, width * first, width * count));
    return direction.bias ? y + direction.bias.slice(0, width * (gates + first),
                                                     width * count)
                          : y;
  };
  Tensor hidden = states[0];
  if (isGRU) {
    Tensor both = apply(0, fromInput.slice(1, 0, hidden.size(1) * 2) +
                               project(hidden, 0, 2));
    Tensor update = both.chunk(1, 0, 2), reset = both.chunk(1, 1, 2);
    Tensor fresh = apply(1, fromInput.chunk(1, 2, 3) +
                                (resetsLate ? reset * project(hidden, 2, 1)
                                            : project(reset * hidden, 2, 1)));
    return {fresh + update * (hidden - fresh)};
  }
  Tensor sums = fromInput + project(hidden, 0, gates);
  if (!isLSTM)
    return {apply(0, sums)};

  auto gate = [&](int64_t index, const Tensor &cell) {
    Tensor sum = sums.chunk(1, index, 4);
    return apply(0, direction.peepholes
                        ? sum + direction.peepholes.chunk(0, index, 3) * cell
                        : sum);
  };
  Tensor admit = gate(0, states[1]);
  Tensor keep = couplesGates ? b.number(1) - admit : gate(2, states[1]);
  Tensor cell = keep * states[1] + admit * apply(1, sums.chunk(1, 3, 4));
  return {gate(1, cell) * apply(2, cell, /*clips=*/false), cell};
}

Tensors RecurrentLayer::buildLoop(const Direction &direction) const {
  Tensor fromInputs = linear(x, direction.inputWeight);
  if (direction.bias)
    fromInputs = fromInputs + direction.bias.chunk(0, 0, 2);
  Tensor limits = lengths ? lengths.to(DataType::Int64).unsqueeze(1) : Tensor();
  Tensors results =
      b.repeat(b.size(x.size(0)), {}, direction.states,
               [&](const Tensor &turn, ArrayRef<Tensor> states) {
                 Tensor time =
                     direction.isReversed ? b.size(x.size(0) - 1) - turn : turn;
                 Tensors next = step(direction, fromInputs.index(time), states);
                 if (!limits)
                   return GraphBuilder::Step{next, {next[0]}};
                 Tensor runs = time < limits, output = where(runs, next[0], 0);
                 for (auto [state, before] : llvm::zip(next, states))
                   state = where(runs, state, before);
                 return GraphBuilder::Step{next, {output}};
               });
  Tensor all = results.pop_back_val();
  results.insert(results.begin(), direction.isReversed ? all.flip(0) : all);
  return results;
}

Tensor RecurrentLayer::run() {
  Size width = n.input(2).size(-1), rows = width * gates;
  auto read = [&](size_t index, Sizes sizes, int64_t which) {
    Tensor all = index < 3 ? n.input(index) : n.optional(index);
    if (!all)
      return all;
    all.checkFloat();
    sizes.insert(sizes.begin(), numDirections);
    bool isState = index == 5 || index == 6;
    return (isState && isBatchFirst ? all.moveAxis(0, 1) : all)
        .restate(sizes)
        .pick(0, which);
  };
  x.checkFloat();
  x = x.restate(x.sizesWith(2, n.input(1).size(-1)));

  SmallVector<Tensors> outputs(isLSTM ? 3 : 2);
  size_t each = activations.size() / numDirections;
  for (int64_t which : llvm::seq(numDirections)) {
    Direction direction{read(1, {rows, x.size(2)}, which),
                        read(2, {rows, width}, which),
                        read(3, {rows * 2}, which),
                        isLSTM ? read(7, {width * 3}, which) : Tensor(),
                        {},
                        ArrayRef(activations).slice(which * each, each),
                        way == "reverse" || which == 1};
    for (size_t index : llvm::seq<size_t>(5, isLSTM ? 7 : 6)) {
      Tensor state = read(index, {x.size(1), width}, which);
      direction.states.push_back(
          state ? state : b.zeros({x.size(1), width}, x.getType()));
    }
    if (b.hasFailed())
      return x;
    bool fitsOp = isPlain && !lengths && !direction.peepholes &&
                  !couplesGates && clip == INFINITY && (!isGRU || resetsLate) &&
                  x.count() != 0 && width.getDim() > 0;
    for (auto [all, own] :
         llvm::zip(outputs, fitsOp ? buildOp(direction) : buildLoop(direction)))
      all.push_back(own);
  }
  for (size_t index : llvm::seq<size_t>(1, outputs.size()))
    n.set(index, stack(outputs[index], isBatchFirst ? 1 : 0));
  Tensor all = stack(outputs[0], 1);
  return isBatchFirst ? all.moveAxis(2, 0) : all;
}

ArrayRef<Converter> qopt::onnx::getRecurrentConverters() {
  constexpr auto convert = [](Node &n) { return RecurrentLayer(n).run(); };
  static const Converter all[] = {
      {"GRU", convert}, {"LSTM", convert}, {"RNN", convert}};
  return all;
}
