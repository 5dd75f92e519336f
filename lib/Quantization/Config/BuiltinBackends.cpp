//===- BuiltinBackends.cpp - The backends that qopt brings ----------------===//

#include "qopt/Config/Backend.h"

using namespace mlir;
using namespace mlir::qopt;

static constexpr llvm::StringLiteral xnnpack = R"yaml(
name: xnnpack
guards_accuracy: true
dtype_configs:
  static: {input: [i8, u8], output: [i8, u8], weight: [i8, i4]}
  dynamic: {input: [i8, u8], weight: [i8, i4], dynamic: true, per_token: true}
  fp16: {input: f16, weight: f16, dynamic: true}
  weight-only: {weight: [i8, i4, f16]}
  table: {weight: [i8, u8, i4, f16]}

fusions:
  - pattern: (relu|hardtanh, (batch_norm, conv|linear))
    fold: batch_norm
  - pattern: (batch_norm, conv|linear)
    fold: batch_norm
  - pattern: (relu|hardtanh, conv|linear|addmm|mm|add|sub|mul)

patterns:
  - pattern: conv|linear|mm
    dtype_configs: [static, dynamic, fp16, weight-only]
    weight: 1
    bias: 2
  - pattern: addmm
    dtype_configs: [static, dynamic, fp16, weight-only]
    weight: 2
    bias: 0
  - pattern: embedding
    dtype_configs: table
    weight: 0
  - pattern: add|sub|mul|mean|global_avg_pool
    dtype_configs: static
  - pattern: elu|gelu|hardsigmoid|hardswish|leaky_relu|sigmoid|silu|tanh
    dtype_configs: static
  - pattern: relu|hardtanh|max_pool|resize_bilinear|cat|pad|slice|reshape|permute
    dtype_configs: static
    observation: shared
  - pattern: adaptive_max_pool
    dtype_configs: static
    observation: shared
)yaml";

static constexpr llvm::StringLiteral executorch = R"yaml(
name: executorch
dtype_configs:
  weighted-int8: {input: u8, output: u8, weight: i8, bias: f32}
  plain-int8: {input: u8, output: u8}
  dynamic-int8: {input: u8, output: f32, weight: i8, bias: f32, dynamic: true}
  dynamic-fp16: {input: f16, output: f32, weight: f16, bias: f32, dynamic: true}

fusions:
  - pattern: (relu, conv[rank=4,transposed=false])

patterns:
  - pattern: linear
    dtype_configs: [weighted-int8, dynamic-int8, dynamic-fp16]
    weight: 1
    bias: 2
  - pattern: conv[rank=4,transposed=false]
    dtype_configs: weighted-int8
    weight: 1
    bias: 2
  - pattern: add[tensors=1]
    dtype_configs: weighted-int8
    observation: shared
  - pattern: add
    dtype_configs: weighted-int8
  - pattern: >
      adaptive_avg_pool[rank=4] | global_avg_pool[rank=4] | relu |
      hardtanh[min=0,max=6] | reshape[call=squeeze] | reshape[call=reshape] |
      permute[call=permute]
    dtype_configs: plain-int8
    observation: shared
  - pattern: batch_norm[rank=4]
    dtype_configs: plain-int8
)yaml";

static Backend describe(StringRef text) {
  Backend backend = llvm::cantFail(Backend::parse(text, "built-in"));
  backend.source = backend.name;
  return backend;
}

Backend *Backend::lookUpBuiltin(StringRef name) {
  static std::array<Backend, 2> builtins{describe(xnnpack),
                                         describe(executorch)};
  for (Backend &backend : builtins)
    if (name.equals_insensitive(backend.name))
      return &backend;
  return nullptr;
}
