//===- FusedAttention.cpp - ONNX Runtime's attention ops ------------------===//

#include "Attention.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

/// `mask` has each sequence's end, and maybe then its start; or a 0 for each
/// key to hide. Such a key is not left out, but gets a low score.
static void hidePadding(Node &n, Attention &a, const Tensor &mask) {
  float filler = n.getFloat("mask_filter_value", -10000);
  if (!mask || !mask.checkRank(1, 3))
    return;
  Tensor sees;
  if (mask.rank() > 1) {
    sees = mask.rank() == 2 ? mask.unsqueeze(1).unsqueeze(1) > 0
                            : mask.unsqueeze(1) > 0;
  } else {
    Size batch = a.query.size(0);
    bool hasStarts = mask.size(0) == batch * 2;
    Tensor limits =
        mask.to(DataType::Int64).reshape({hasStarts ? 2 : 1, batch});
    Tensor places = n.b.iota(a.key.size(2), 3, 4);
    sees = places < limits.pick(0, 0).along(0, 4);
    if (hasStarts)
      sees = sees & (places >= limits.pick(0, 1).along(0, 4));
  }
  a.addBias(where(sees, 0, filler));
}

static void hideFuture(Node &n, Attention &a) {
  Size past = a.key.size(2) - a.query.size(2);
  a.isCausal = n.getFlag("unidirectional") && past == 0;
  if (n.getFlag("unidirectional") && past != 0)
    a.restrict(a.getDistances(past) <= 0);
}

/// `project` gives some of the columns of the layer before the attention.
static Tensor attendToSelf(Node &n, const Tensor &mask, const Tensor &past,
                           const Tensor &bias,
                           function_ref<Tensor(Size, Size)> project) {
  n.b.check(!n.getFlag("do_rotary") && !n.getFlag("past_present_share_buffer"),
            "rotary embeddings and shared buffers are not supported");
  Axes given = n.getInts("qkv_hidden_sizes", 3, 0, 1);
  Tensor offsets = n.optional(2);
  Tensors parts;
  Size start = 0;
  for (int64_t own : given) {
    Size width = own ? own : floorDivide(n.input(1).size(1), 3);
    Tensor y = project(start, width);
    parts.push_back(splitHeads(offsets ? y + offsets.slice(0, start, width) : y,
                               n.getCount("num_heads")));
    start = start + width;
  }
  Attention a{parts[0], parts[1], parts[2], n.getFloat("scale", 0)};
  if (past) {
    a.key = concat({past.pick(0, 0), a.key}, 2);
    a.value = concat({past.pick(0, 1), a.value}, 2);
  }
  if (n.wants(1))
    n.set(1, stack({a.key, a.value}, 0));
  a.bias = bias;
  hidePadding(n, a, mask);
  hideFuture(n, a);
  return joinHeads(a.run());
}

static Tensor attention(Node &n) {
  Tensor x = n.input(0), weight = n.input(1);
  return attendToSelf(n, n.optional(3), n.optional(4), n.optional(5),
                      [&](Size start, Size width) {
                        return matmul(x, weight.slice(1, start, width));
                      });
}

static Tensor quantizedAttention(Node &n) {
  Rounded x{n.input(0), n.input(3), n.optional(6)};
  Tensor scale = n.input(4), zero = n.optional(7);
  return attendToSelf(
      n, n.optional(5), n.optional(8), {}, [&](Size start, Size width) {
        auto cut = [&](const Tensor &all) {
          return all && all.count() != 1 ? all.slice(-1, start, width) : all;
        };
        return multiplyRounded(
            x, dequantize(cut(n.input(1)), cut(scale), cut(zero), 1));
      });
}

static Tensor multiHeadAttention(Node &n) {
  int64_t heads = n.getCount("num_heads");
  Tensor bias = n.optional(3);
  Size start = 0;
  Tensors parts;
  for (size_t index : {0, 1, 2}) {
    // Keys and values that already have their heads have their bias too.
    Tensor x = n.input(index);
    if (x.rank() != 4 && bias)
      x = x + bias.slice(0, start, x.size(2));
    start = start + n.input(0).size(2);
    parts.push_back(x.rank() == 4 && index > 0 ? x : splitHeads(x, heads));
  }
  Attention a{parts[0], parts[1], parts[2], n.getFloat("scale", 0)};
  if (Tensor past = n.optional(6)) {
    a.key = concat({past, a.key}, 2);
    a.value = concat({n.input(7), a.value}, 2);
  }
  n.set(1, a.key);
  n.set(2, a.value);
  a.bias = n.optional(5);
  hidePadding(n, a, n.optional(4));
  hideFuture(n, a);
  return joinHeads(a.run());
}

static Tensor rotateAt(const Tensor &x, const Tensor &places, const Tensor &cos,
                       const Tensor &sin, bool isInterleaved) {
  Tensor cosines = take(cos, places);
  return rotate(x, cosines, take(sin, places), isInterleaved);
}

/// A single position is that of the first token.
static Tensor spreadPositions(const Tensor &given, Size tokens) {
  Tensor places = given.to(DataType::Int64);
  return given.rank() == 2
             ? places
             : places.reshape({}) + given.getBuilder().iota(tokens, 1, 2);
}

static Tensor rotaryEmbedding(Node &n) {
  Tensor given = n.input(0), cos = n.input(2), sin = n.input(3);
  n.b.check(!n.getFlag("is_packed_batching") && n.getFloat("scale", 1) == 1,
            "packed batches and scales are not supported");
  int64_t heads = n.getInt("num_heads", 0),
          width = n.getInt("rotary_embedding_dim", 0);
  Tensor x = given.rank() == 4
                 ? given
                 : splitHeads(given, heads > 0 ? heads
                                               : floorDivide(given.size(2),
                                                             cos.size(1) * 2));
  if (width > 0) {
    cos = cos.slice(1, 0, width / 2);
    sin = sin.slice(1, 0, width / 2);
  }
  x = rotateAt(x, spreadPositions(n.input(1), x.size(2)), cos, sin,
               n.getFlag("interleaved"));
  return given.rank() == 4 ? x : joinHeads(x);
}

static Tensor groupQueryAttention(Node &n) {
  GraphBuilder &b = n.b;
  int64_t heads = n.getCount("num_heads"), groups = n.getCount("kv_num_heads");
  b.check(n.getInt("smooth_softmax", 0) != 1,
          "a smooth softmax is not supported");
  Attention a{{}, {}, {}, n.getFloat("scale", 0), n.getFloat("softcap", 0)};
  if (n.optional(1)) {
    a.query = splitHeads(n.input(0), heads);
    a.key = splitHeads(n.input(1), groups);
    a.value = splitHeads(n.input(2), groups);
  } else {
    Tensor all = splitHeads(n.input(0), heads + 2 * groups);
    a.query = all.slice(1, 0, heads);
    a.key = all.slice(1, heads, groups);
    a.value = all.slice(1, heads + groups, groups);
  }

  // The cache grows by the new tokens, and no sequence of a batch is shorter.
  Tensor past = n.optional(3);
  Size tokens = a.query.size(2), before = past ? past.size(2) : 0;
  b.assertThat(equal(n.input(6), before + tokens),
               "the cache must hold just the past tokens");
  Tensor lengths = n.input(5).to(DataType::Int64).along(0, 4) + 1;
  b.assertThat(equal(lengths, before + tokens) | equal(b.size(before), 0),
               "with a cache, the sequences of a batch must be equally long");
  bool isInterleaved = n.getFlag("rotary_interleaved");
  if (n.getFlag("do_rotary")) {
    Tensor all = b.iota(tokens, 1, 2) + before;
    if (Tensor places = n.optional(9))
      all = where(equal(b.size(before), 0), all + places.flatten().pick(0, 0),
                  places);
    for (Tensor *x : {&a.query, &a.key})
      *x = rotateAt(*x, all, n.input(7), n.input(8), isInterleaved);
  }
  if (past) {
    a.key = concat({past, a.key}, 2);
    a.value = concat({n.input(4), a.value}, 2);
  }
  n.set(1, a.key);
  n.set(2, a.value);
  a.bias = n.optional(10);
  a.restrict(a.getDistances(before) <= 0);
  if (int64_t reach = n.getInt("local_window_size", -1); reach >= 0)
    a.restrict(a.getDistances(before) > -reach);
  return joinHeads(a.run());
}

ArrayRef<Converter> qopt::onnx::getFusedAttentionConverters() {
  constexpr StringLiteral plain = "no rotary embedding, and no shared buffer";
  static const Converter all[] = {
      {"com.microsoft.Attention", attention, plain},
      {"com.microsoft.GroupQueryAttention", groupQueryAttention,
       "a cache that grows, with sequences of one length"},
      {"com.microsoft.MultiHeadAttention", multiHeadAttention,
       "no packed inputs, and no shared buffer"},
      {"com.microsoft.QAttention", quantizedAttention, plain},
      {"com.microsoft.RotaryEmbedding", rotaryEmbedding, "no packed batches"},
  };
  return all;
}
