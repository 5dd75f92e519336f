//===- Attention.cpp - ONNX's own attention ops ---------------------------===//

#include "Attention.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

Tensor qopt::onnx::splitHeads(const Tensor &x, Size heads) {
  x.checkRank(3, 3);
  return x.unflatten(2, heads).moveAxis(2, 1);
}

Tensor qopt::onnx::joinHeads(const Tensor &x) {
  return x.moveAxis(1, 2).flatten(2);
}

/// Each head of `x` serves a run of the `heads`.
static Tensor repeatHeads(const Tensor &x, Size heads) {
  Tensor single = x.unsqueeze(2);
  return single.expand(single.sizesWith(2, floorDivide(heads, x.size(1))))
      .reshape(x.sizesWith(1, heads));
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

void Attention::restrict(const Tensor &sees) {
  visible = visible ? visible & sees : sees;
}

void Attention::addBias(const Tensor &more) {
  bias = bias ? bias + more : more;
}

Tensor Attention::getDistances(const Operand &offset) const {
  GraphBuilder &b = query.getBuilder();
  return b.iota(key.size(2), 3, 4) - (b.iota(query.size(2), 2, 4) + offset);
}

float Attention::getScale() const {
  if (scale != 0)
    return scale;
  int64_t width =
      query.getBuilder().solver.fix(query.size(3), "its heads' width");
  return 1 / std::sqrt(static_cast<float>(width));
}

Tensor Attention::joinMasks(bool withCausal) const {
  Attention all = *this;
  if (withCausal && isCausal)
    all.restrict(getDistances(0) <= 0);
  return !bias         ? all.visible
         : all.visible ? where(all.visible, bias, -INFINITY)
                       : bias;
}

Tensor Attention::score(Stage last) const {
  GraphBuilder &b = query.getBuilder();
  Tensor scores =
      matmul(query, repeatHeads(key, query.size(1)).transpose()) * getScale();
  if (last >= Stage::Capped && softCap > 0)
    scores = b.map<TanhOp>(scores / softCap) * softCap;
  Tensor mask = joinMasks(/*withCausal=*/true);
  if (last >= Stage::Biased && mask)
    scores = mask.isFloat() ? scores + mask : where(mask, scores, -INFINITY);
  if (last < Stage::Weights)
    return scores;
  return where(equal(scores.greatest(3), -INFINITY), 0, scores.softmax(3));
}

Tensor Attention::run() const {
  GraphBuilder &b = query.getBuilder();
  for (const Tensor &x : {query, key, value})
    if (!x.checkFloat() || !x.checkRank(4, 4))
      return query;
  if (softCap > 0 || !query.size(1).isStatic() || !key.size(1).isStatic() ||
      key.count() == 0)
    return matmul(score(Stage::Weights), repeatHeads(value, query.size(1)));

  Size batch = query.size(0), groups = key.size(1), keys = key.size(2);
  Tensor mask = joinMasks(/*withCausal=*/false);
  if (mask) {
    Tensor both[] = {mask.withRank(4),
                     b.zeros(query.sizesWith(3, keys), DataType::Bool)};
    align(both);
    mask = both[0];
  }
  return b.make<AttentionOp>(
      query.getType(), query.sizesWith(3, value.size(3)), query,
      key.restate({batch, groups, keys, query.size(3)}),
      value.restate({batch, groups, keys, value.size(3)}), mask,
      APFloat(getScale()), isCausal, ArrayRef<int64_t>(),
      /*nan_if_blind=*/false);
}

static Tensor attention(Node &n) {
  n.ignore({"softmax_precision", "q_num_heads", "kv_num_heads"});
  Attention a{n.input(0), n.input(1), n.input(2), n.getFloat("scale", 0),
              n.getFloat("softcap", 0)};
  bool isFlat = a.query.rank() == 3;
  if (isFlat) {
    a.query = splitHeads(a.query, n.getCount("q_num_heads"));
    a.key = splitHeads(a.key, n.getCount("kv_num_heads"));
    a.value = splitHeads(a.value, n.getCount("kv_num_heads"));
  }
  Tensor past = n.optional(4), lengths = n.optional(6);
  if (past) {
    a.key = concat({past, a.key}, 2);
    a.value = concat({n.input(5), a.value}, 2);
  }
  n.set(1, a.key);
  n.set(2, a.value);

  // A mask that is too short hides the rest.
  if (Tensor mask = n.optional(3)) {
    Size missing = a.key.size(2) - mask.size(-1);
    if (n.b.solver.getExample(missing).value_or(0) > 0)
      mask = mask.pad(-1, 0, missing, mask.isFloat() ? -INFINITY : 0);
    if (mask.getType() == DataType::Bool)
      a.restrict(mask);
    else
      a.addBias(mask.toFloat());
  }
  Tensor offset = n.b.size(past ? past.size(2) : 0);
  if (lengths) {
    a.restrict(n.b.iota(a.key.size(2), 3, 4) < lengths.along(0, 4));
    offset = lengths.along(0, 4) - a.query.size(2);
  }
  Tensor distances = a.getDistances(offset);
  a.isCausal = n.getFlag("is_causal") && !past && !lengths;
  if (n.getFlag("is_causal") && !a.isCausal)
    a.restrict(distances <= 0);
  if (int64_t reach = n.getInt("left_window_size", -1); reach >= 0)
    a.restrict(distances >= -reach);
  if (int64_t reach = n.getInt("right_window_size", -1); reach >= 0)
    a.restrict(distances <= reach);

  int64_t stage = n.getInt("qk_matmul_output_mode", 0);
  if (n.wants(3) &&
      n.b.check(stage >= 0 && stage <= 3, "it has no such output mode"))
    n.set(3, a.score(static_cast<Attention::Stage>(stage)));
  return isFlat ? joinHeads(a.run()) : a.run();
}

//===----------------------------------------------------------------------===//
// Rotary embeddings
//===----------------------------------------------------------------------===//

Tensor qopt::onnx::rotate(const Tensor &x, const Tensor &cosines,
                          const Tensor &sines, bool isInterleaved) {
  Tensor cos = cosines.withRank(3).unsqueeze(1),
         sin = sines.withRank(3).unsqueeze(1);
  Size pairs = cos.size(3);
  Tensor turned = x.slice(3, 0, pairs * 2);
  if (isInterleaved) {
    Tensor first = x.slice(3, 0, pairs, 2), second = x.slice(3, 1, pairs, 2);
    turned = stack({first * cos - second * sin, first * sin + second * cos}, 4)
                 .flatten(3);
  } else {
    // In this form it is recomposed.
    Tensor swapped = concat({-turned.chunk(3, 1, 2), turned.chunk(3, 0, 2)}, 3);
    turned = turned * concat({cos, cos}, 3) + swapped * concat({sin, sin}, 3);
  }
  return concat({turned, x.slice(3, pairs * 2, x.size(3) - pairs * 2)}, 3);
}

static Tensor rotaryEmbedding(Node &n) {
  n.ignore({"num_heads"});
  Tensor given = n.input(0), places = n.optional(3);
  Tensor x =
      given.rank() == 3 ? splitHeads(given, n.getCount("num_heads")) : given;
  int64_t width = n.getInt("rotary_embedding_dim", 0);
  auto read = [&](size_t index) {
    Tensor table = places ? take(n.input(index), places) : n.input(index);
    return table.restate(
        table.sizesWith(-1, floorDivide(width ? width : x.size(3), 2)));
  };
  Tensor cos = read(1);
  x = rotate(x, cos, read(2), n.getFlag("interleaved"));
  return given.rank() == 3 ? joinHeads(x) : x;
}

//===----------------------------------------------------------------------===//
// Linear attention
//===----------------------------------------------------------------------===//

static Tensor linearAttention(Node &n) {
  n.ignore({"chunk_size"});
  GraphBuilder &b = n.b;
  int64_t queryHeads = n.getCount("q_num_heads"),
          keyHeads = n.getCount("kv_num_heads");
  int64_t heads =
      n.getInt("v_num_heads", 0) ? n.getCount("v_num_heads") : keyHeads;
  queryHeads = std::max(queryHeads, heads);
  StringRef rule =
      n.getChoice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  // Each of these is `tokens x batch x heads x width x 1`.
  auto read = [&](size_t index, Size own, Size wanted) {
    return repeatHeads(splitHeads(n.input(index), own), wanted)
        .moveAxis(2, 0)
        .unsqueeze(4);
  };
  Tensor query = read(0, n.getCount("q_num_heads"), queryHeads);
  Tensor key = read(1, keyHeads, heads),
         value = read(2, heads, heads).transpose();
  Tensor decay = rule.starts_with("gated") ? b.map<ExpOp>(read(4, heads, heads))
                                           : Tensor();
  Tensor rate =
      rule.ends_with("delta") ? read(5, n.input(5).size(2), heads) : Tensor();
  Sizes sizes{key.size(1), heads, key.size(3), value.size(4)};
  Tensor past = n.optional(3);
  float scale = n.getFloat("scale", 0);
  Tensor factor = scale != 0 ? b.number(scale)
                             : b.map<RsqrtOp>(b.size(key.size(3)).toFloat());

  Tensors results = b.repeat(
      b.size(key.size(0)), {},
      past ? past.restate(sizes) : b.zeros(sizes, query.getType()),
      [&](const Tensor &turn, ArrayRef<Tensor> carried) {
        Tensor state = decay ? carried[0] * decay.index(turn) : carried[0];
        Tensor k = key.index(turn), update = value.index(turn);
        if (rate)
          update = (update - (state * k).sum(2)) * rate.index(turn);
        state = state + k * update;
        GraphBuilder::Step step{
            {state},
            {(query.index(turn) * repeatHeads(state, queryHeads)).sum(2)}};
        if (n.wants(2))
          step.items.push_back(state);
        return step;
      });
  n.set(1, results[0]);
  n.set(2, results.back().moveAxis(0, 1));
  return results[1].moveAxis(0, 1).flatten(2) * factor;
}

ArrayRef<Converter> qopt::onnx::getAttentionConverters() {
  static const Converter all[] = {
      {"Attention", attention},
      {"LinearAttention", linearAttention},
      {"RotaryEmbedding", rotaryEmbedding},
  };
  return all;
}
